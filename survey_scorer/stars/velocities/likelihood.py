"""The likelihood of one star's nightly velocities, for each population, noise and amplitude."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from survey_scorer.stars.velocities import kernels, populations
from survey_scorer.stars.velocities.populations import AMPLITUDES_MS, NOISES_MS, Floats

#: The integral over period takes this many samples, half of them near the periodogram's peaks.
SAMPLES = 320
#: An orbit would have been seen if it adds this much to chi-squared.
SEEN_CHI_SQUARED = 25.0
_STEPS_IN_A_PEAK = 4
_LONGEST_SCAN_DAYS = 20_000
#: The lowest frequencies are spaced evenly in their logarithm, up to this many even steps.
_FIRST_EVEN_STEP, _LOGARITHMIC_STEPS = 12, 96


class StarNights(NamedTuple):
    """One star's nights. `zero_point` numbers the free offsets from 0."""

    days: Floats
    rv_ms: Floats
    error_ms: Floats
    zero_point: NDArray[np.intp]

    def without(self, night: int) -> "StarNights":
        kept = np.arange(self.days.size) != night
        return StarNights(
            self.days[kept], self.rv_ms[kept], self.error_ms[kept], self.zero_point[kept]
        )

    @property
    def freedom(self) -> int:
        """The number of nights, less the offsets."""
        return self.days.size - int(self.zero_point.max()) - 1


@dataclass(frozen=True)
class Noise:
    """A series under several levels of white noise, which are the first axis of each array.

    `kernels` describes `basis` and `weighted`.
    """

    weight: Floats
    basis: Floats
    weighted: Floats
    chi_squared: Floats
    log_likelihood: Floats

    @classmethod
    def of(cls, series: StarNights, noises_ms: Floats, slope_ms_day: float = 0) -> "Noise":
        """Integrate over the offsets, and over a trend whose slope has the given rms."""
        weight = 1 / (series.error_ms**2 + noises_ms[:, None] ** 2)
        member = series.zero_point == np.arange(series.zero_point.max() + 1)[:, None]
        basis = weight[:, None] * member
        totals = basis.sum(axis=2)
        basis /= np.sqrt(totals)[..., None]
        log_determinant = np.log(totals).sum(axis=1) - np.log(weight).sum(axis=1)

        def times_inverse_covariance(values: Floats) -> Floats:
            return weight * values - np.einsum("lv,lvn->ln", (basis * values).sum(axis=2), basis)

        if slope_ms_day:
            trend = slope_ms_day * series.days
            along = times_inverse_covariance(trend)
            size = 1 + (along * trend).sum(axis=1)
            basis = np.concatenate([basis, (along / np.sqrt(size)[:, None])[:, None]], axis=1)
            log_determinant += np.log(size)
        weighted = times_inverse_covariance(series.rv_ms)
        chi_squared = (weighted * series.rv_ms).sum(axis=1)
        return cls(weight, basis, weighted, chi_squared, -(chi_squared + log_determinant) / 2)

    def level(self, index: int) -> tuple[Floats, Floats, Floats]:
        """The kernels' arguments for one level."""
        return self.weight[index], self.basis[index], self.weighted[index]


class Likelihood(NamedTuple):
    """Log likelihoods at each of `NOISES_MS`, and the share of giants seen through that noise."""

    noise_only: Floats
    signals: Floats
    """(populations, noises, amplitudes)"""
    searched: Floats


def likelihood(series: StarNights, jitter_ms: float, slope_ms_day: float = 0) -> Likelihood:
    """Integrate over period and phase. `jitter_ms` only guides the choice of periods."""
    periods, widths = sample_periods(series, jitter_ms, slope_ms_day)
    bins = populations.period_bin(periods)
    by_period = populations.period_shares()[:, bins] * widths
    by_period /= by_period.sum(axis=1, keepdims=True)
    wide = periods > populations.WIDE_BASELINES * np.ptp(series.days)
    by_period[populations.CLOSE_COMPANION] *= ~wide
    by_period[populations.WIDE_COMPANION] *= wide
    if slope_ms_day:  # Without its repeats, a giant cannot be told from a bend in the trend.
        by_period[populations.GIANT] *= periods < np.ptp(series.days) / 2
    prior = np.ascontiguousarray(by_period.T), bins, populations.amplitude_shares()

    noise = Noise.of(series, NOISES_MS, slope_ms_day)
    waves = _waves(series.days, 1 / periods)
    levels = range(NOISES_MS.size)
    sums = np.array([kernels.normal_equations(*waves, *noise.level(level)) for level in levels])
    gains = np.full((len(by_period), NOISES_MS.size, AMPLITUDES_MS.size), -np.inf)
    # Where even a perfect fit would be negligible, the noise is too high to be worth trying.
    perfect = noise.log_likelihood + noise.chi_squared / 2
    for level in np.flatnonzero(perfect > noise.log_likelihood.max() - kernels.NEGLIGIBLE):
        gains[:, level] = kernels.marginalise(sums[level], AMPLITUDES_MS, *prior)
    faintest_ms = np.sqrt(SEEN_CHI_SQUARED / np.maximum(sums[:, 0] + sums[:, 1], 1e-30))
    seen = populations.giants_above(faintest_ms, periods) * by_period[populations.GIANT]
    return Likelihood(noise.log_likelihood, gains + noise.log_likelihood[:, None], seen.sum(axis=1))


def sample_periods(
    series: StarNights, jitter_ms: float, slope_ms_day: float
) -> tuple[Floats, Floats]:
    """Periods at which to evaluate the likelihood, and the width in log period of each.

    A short period fits years of velocities only within a narrow peak, which a fixed grid of this
    size would miss. So a quick periodogram decides where the samples go.
    """
    edges, fit = _periodogram(series, jitter_ms, slope_ms_day)
    # A peak can lie between two steps, and then its neighbours need samples as well.
    fit[1:-1] = np.maximum(fit[1:-1], np.maximum(fit[:-2], fit[2:]))
    fit -= fit.max()
    width = np.diff(edges)
    peaks = [width * np.exp(fit * power) for power in (1, 8 / max(-fit.min(), 8))]
    chance = width / width.sum() / 2 + sum(peak / peak.sum() for peak in peaks) / 4
    cumulative = np.concatenate([[0], chance.cumsum()])
    quantiles = (np.arange(SAMPLES) + 0.5) / SAMPLES
    cell = np.searchsorted(cumulative, quantiles) - 1
    widths = width[cell] / chance[cell] / SAMPLES
    return np.exp(-edges[cell] - (quantiles - cumulative[cell]) * SAMPLES * widths), widths


def _periodogram(
    series: StarNights, jitter_ms: float, slope_ms_day: float
) -> tuple[Floats, Floats]:
    """The edges of cells in log frequency, and a rough log likelihood of a sinusoid in each."""
    step = 1 / (_STEPS_IN_A_PEAK * np.clip(np.ptp(series.days), 100, _LONGEST_SCAN_DAYS))
    first = _FIRST_EVEN_STEP * step
    count = int((1 / populations.SHORTEST_DAYS - first) / step)
    low = np.linspace(-np.log(populations.LONGEST_DAYS), np.log(first), _LOGARITHMIC_STEPS + 1)

    noise = Noise.of(series, np.array([jitter_ms]), slope_ms_day)
    slow = _waves(series.days, np.exp((low[1:] + low[:-1]) / 2))
    turn = 2 * np.pi * series.days
    blocks = count // kernels.BLOCK + 1
    fast = kernels.scan(turn * (first + step / 2), turn * step, blocks, *noise.level(0))
    cc, ss, cs, cv, sv = np.hstack(
        [kernels.normal_equations(*slow, *noise.level(0)), fast[:, :count]]
    )
    ridge = 1e-9 * noise.weight.sum()
    cc, ss = cc + ridge, ss + ridge
    gain = (ss * cv**2 - 2 * cs * cv * sv + cc * sv**2) / (cc * ss - cs**2)
    # The scatter is left free, but cannot be less than the noise or than the grid's own misfit.
    left = np.maximum(noise.chi_squared - gain, 0) + series.freedom + 0.02 * noise.chi_squared
    edges = np.concatenate([low, np.log(first + step * np.arange(1, count + 1))])
    return edges, -series.freedom / 2 * np.log(left)


def _waves(days: Floats, frequencies: Floats) -> tuple[Floats, Floats]:
    cycles = days[:, None] * frequencies
    # Single precision is many times quicker, and within one cycle it is good to a part in 10^7.
    phase = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
    return np.cos(phase).astype(float), np.sin(phase).astype(float)
