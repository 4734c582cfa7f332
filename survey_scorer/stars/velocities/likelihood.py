"""Finds the likelihood of one star's velocities, for each population, noise and amplitude."""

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
#: The periodogram has this many frequencies in the width of a peak, up to the longest baseline.
_STEPS_IN_A_PEAK, _LONGEST_SCAN_DAYS = 4, 20_000
#: Its lowest frequencies, up to the twelfth even step, are 96 that are even in their logarithm.
_FIRST_EVEN_STEP, _LOGARITHMIC_STEPS = 12, 96


class StarNights(NamedTuple):
    """One star's nightly velocities, as arrays with an entry for each night."""

    days: Floats
    """The time since the star's mean date."""
    rv_ms: Floats
    error_ms: Floats
    zero_point: NDArray[np.intp]
    """The number of the night's zero point, from 0."""

    def without(self, night: int) -> "StarNights":
        """All the nights but this one."""
        kept = np.arange(self.days.size) != night
        return StarNights(
            self.days[kept], self.rv_ms[kept], self.error_ms[kept], self.zero_point[kept]
        )

    @property
    def freedom(self) -> int:
        """The degrees of freedom: the number of nights, less the number of zero points."""
        return self.days.size - int(self.zero_point.max()) - 1


@dataclass(frozen=True)
class Noise:
    """The fit of a star's nights by white noise alone, at several levels of that noise.

    The levels are the first axis of each array. `kernels` describes the first three.
    """

    weight: Floats
    basis: Floats
    weighted: Floats
    chi_squared: Floats
    log_likelihood: Floats

    @classmethod
    def of(cls, nights: StarNights, noises_ms: Floats, slope_ms_day: float = 0) -> "Noise":
        """Fit the nights, integrating over their zero points and a trend of this rms slope."""
        weight = 1 / (nights.error_ms**2 + noises_ms[:, None] ** 2)
        is_on_zero_point = nights.zero_point == np.arange(nights.zero_point.max() + 1)[:, None]
        basis = weight[:, None] * is_on_zero_point  # (levels, zero points, nights)
        totals = basis.sum(axis=2)
        basis /= np.sqrt(totals)[..., None]
        log_determinant = np.log(totals).sum(axis=1) - np.log(weight).sum(axis=1)

        def times_inverse_covariance(values: Floats) -> Floats:
            along_basis = (basis * values).sum(axis=2)
            return weight * values - np.einsum("lv,lvn->ln", along_basis, basis)

        if slope_ms_day:
            trend = slope_ms_day * nights.days
            along = times_inverse_covariance(trend)
            size = 1 + (along * trend).sum(axis=1)
            trend_vector = along / np.sqrt(size)[:, None]
            basis = np.concatenate([basis, trend_vector[:, None]], axis=1)
            log_determinant += np.log(size)
        weighted = times_inverse_covariance(nights.rv_ms)
        chi_squared = (weighted * nights.rv_ms).sum(axis=1)
        return cls(weight, basis, weighted, chi_squared, -(chi_squared + log_determinant) / 2)

    def level(self, index: int) -> tuple[Floats, Floats, Floats]:
        """The `weight`, `basis` and `weighted` of one level, as the kernels take them."""
        return self.weight[index], self.basis[index], self.weighted[index]


class Likelihood(NamedTuple):
    """The likelihoods of a star's nights, at each of the levels of noise in `NOISES_MS`."""

    noise_only: Floats
    """The log likelihood with no signal."""
    signals: Floats
    """The log likelihood with a sinusoid: (populations, noises, amplitudes)."""
    searched: Floats
    """The share of giants that would be seen through that noise."""


def likelihood(nights: StarNights, jitter_ms: float, slope_ms_day: float = 0) -> Likelihood:
    """Find the likelihoods of a star's nights, integrated over a sinusoid's period and phase.

    `jitter_ms` only guides the choice of periods. With `slope_ms_day`, a trend of that rms is
    fitted too.
    """
    periods, widths = sample_periods(nights, jitter_ms, slope_ms_day)
    bins = populations.period_bin(periods)
    by_period = populations.period_shares()[:, bins] * widths
    by_period /= by_period.sum(axis=1, keepdims=True)
    is_wide = periods > populations.WIDE_BASELINES * np.ptp(nights.days)
    by_period[populations.CLOSE_COMPANION, is_wide] = 0
    by_period[populations.WIDE_COMPANION, ~is_wide] = 0
    if slope_ms_day:  # Without its repeats, a giant cannot be told from a bend in the trend.
        by_period[populations.GIANT, periods >= np.ptp(nights.days) / 2] = 0
    prior = np.ascontiguousarray(by_period.T), bins, populations.amplitude_shares()

    noise = Noise.of(nights, NOISES_MS, slope_ms_day)
    waves = _waves(nights.days, 1 / periods)
    levels = range(NOISES_MS.size)
    sums = np.array([kernels.normal_equations(*waves, *noise.level(level)) for level in levels])
    gains = np.full((len(by_period), NOISES_MS.size, AMPLITUDES_MS.size), -np.inf)
    # Where even a perfect fit would be negligible, the noise is too high to be worth trying.
    perfect = noise.log_likelihood + noise.chi_squared / 2
    for level in np.flatnonzero(perfect > noise.log_likelihood.max() - kernels.NEGLIGIBLE):
        gains[:, level] = kernels.marginalise(sums[level], AMPLITUDES_MS, *prior)

    chi_squared_of_unit_rms = np.maximum(sums[:, 0] + sums[:, 1], 1e-30)
    faintest_ms = np.sqrt(SEEN_CHI_SQUARED / chi_squared_of_unit_rms)
    seen = populations.giants_above(faintest_ms, periods) * by_period[populations.GIANT]
    return Likelihood(noise.log_likelihood, gains + noise.log_likelihood[:, None], seen.sum(axis=1))


def sample_periods(
    nights: StarNights, jitter_ms: float, slope_ms_day: float
) -> tuple[Floats, Floats]:
    """Choose periods at which to evaluate the likelihood, and give each one's width in log period.

    A short period fits years of velocities only within a narrow peak, which a fixed grid of this
    size would miss. So a quick periodogram decides where the samples go.
    """
    edges, fit = _periodogram(nights, jitter_ms, slope_ms_day)
    # A peak can lie between two steps, and then its neighbours need samples as well.
    fit[1:-1] = np.maximum(fit[1:-1], np.maximum(fit[:-2], fit[2:]))
    fit -= fit.max()
    width = np.diff(edges)
    # Half of the samples are spread evenly, a quarter follow the periodogram, and a quarter follow
    # it flattened to a range of 8 e-folds, so that lesser peaks get some too.
    sharp = width * np.exp(fit)
    flattened = width * np.exp(fit * (8 / max(-fit.min(), 8)))
    chance = width / width.sum() / 2 + (sharp / sharp.sum() + flattened / flattened.sum()) / 4
    cumulative = np.concatenate([[0], chance.cumsum()])
    quantiles = (np.arange(SAMPLES) + 0.5) / SAMPLES
    cell = np.searchsorted(cumulative, quantiles) - 1
    widths = width[cell] / chance[cell] / SAMPLES
    log_frequency = edges[cell] + (quantiles - cumulative[cell]) * SAMPLES * widths
    return np.exp(-log_frequency), widths


def _periodogram(
    nights: StarNights, jitter_ms: float, slope_ms_day: float
) -> tuple[Floats, Floats]:
    """The edges of cells in log frequency, and a rough log likelihood of a sinusoid in each."""
    step = 1 / (_STEPS_IN_A_PEAK * np.clip(np.ptp(nights.days), 100, _LONGEST_SCAN_DAYS))
    first = _FIRST_EVEN_STEP * step
    count = int((1 / populations.SHORTEST_DAYS - first) / step)
    low = np.linspace(-np.log(populations.LONGEST_DAYS), np.log(first), _LOGARITHMIC_STEPS + 1)

    noise = Noise.of(nights, np.array([jitter_ms]), slope_ms_day)
    slow = _waves(nights.days, np.exp((low[1:] + low[:-1]) / 2))
    turn = 2 * np.pi * nights.days
    blocks = count // kernels.BLOCK + 1
    fast = kernels.scan(turn * (first + step / 2), turn * step, blocks, *noise.level(0))
    cc, ss, cs, cv, sv = np.hstack(
        [kernels.normal_equations(*slow, *noise.level(0)), fast[:, :count]]
    )
    ridge = 1e-9 * noise.weight.sum()
    cc, ss = cc + ridge, ss + ridge
    gain = (ss * cv**2 - 2 * cs * cv * sv + cc * sv**2) / (cc * ss - cs**2)
    # The scatter is left free, but cannot be less than the noise or than the grid's own misfit.
    left = np.maximum(noise.chi_squared - gain, 0) + nights.freedom + 0.02 * noise.chi_squared
    edges = np.concatenate([low, np.log(first + step * np.arange(1, count + 1))])
    return edges, -nights.freedom / 2 * np.log(left)


def _waves(days: Floats, frequencies: Floats) -> tuple[Floats, Floats]:
    """The cosine and the sine, each (nights, frequencies), of every night's phase."""
    cycles = days[:, None] * frequencies
    # Single precision is many times quicker, and within one cycle it is good to a part in 10^7.
    phase = (2 * np.pi * (cycles - np.rint(cycles))).astype(np.float32)
    return np.cos(phase).astype(float), np.sin(phase).astype(float)
