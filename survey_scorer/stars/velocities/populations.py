"""The priors on period, amplitude and noise for each *population* of things that move a star.

A signal is a sinusoid, and its amplitude here is its rms, K / sqrt(2). The star is taken to have
about one solar mass.
"""

from collections.abc import Callable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

#: The number of each population. A companion is a brown dwarf or a star, and a cycle is magnetic.
GIANT, CLOSE_COMPANION, WIDE_COMPANION, SMALL_PLANET, CYCLE, SPOTS = range(6)
SHORTEST_DAYS, LONGEST_DAYS = 1.5, 1e6
#: A companion is wide if its period is over this many times the span of the velocities, which then
#: cannot show its orbit's shape.
WIDE_BASELINES = 4
#: The amplitudes at which the likelihood is found.
AMPLITUDES_MS = np.geomspace(0.7, 60_000, 22)
#: `amplitude_shares` has this many entries for each step of `AMPLITUDES_MS`.
SUBSTEPS = 8
#: The levels of white noise, beyond the stated errors, at which the likelihood is found.
NOISES_MS = np.r_[np.geomspace(0.6, 60, 19), np.geomspace(100, 60_000, 13)]
#: The share of stars with a companion above 13 Jupiter masses and within `LONGEST_DAYS`.
COMPANION_RATE = 0.25
#: The jitter of a star of which nothing is known.
TYPICAL_JITTER_MS = 3.5
#: The median rms of a magnetic cycle, and the scatter in its logarithm.
CYCLE_MS, _CYCLE_WIDTH = 2.0, 0.6

_PERIOD_EDGES = np.linspace(np.log(SHORTEST_DAYS), np.log(LONGEST_DAYS), 257)
#: The periods at which the priors are tabulated.
PERIODS_DAYS = np.exp((_PERIOD_EDGES[1:] + _PERIOD_EDGES[:-1]) / 2)
#: The rms that one Jupiter mass gives the Sun, in a circular orbit of one day seen edge on.
_JUPITER_RMS_MS = 203.3 / np.sqrt(2)
_JUPITERS_IN_SUN = 1047.6
#: The star's mass and the orbit's eccentricity blur an amplitude. Each pair is a width in its
#: logarithm, and the share of stars with that width.
_BLUR = ((0.15, 0.98), (0.5, 0.02))
#: The share of small planets above 0.08 Jupiter masses, whose periods are those of giants.
_SUB_SATURNS = 0.2
#: A distribution is held as its values at these quantiles.
_QUANTILES = (np.arange(400) + 0.5) / 400
#: Eccentricity and further planets leave residuals, which count as white noise. Each pair is
#: their rms as a fraction of the sinusoid's, and the share of systems that have it.
_PLANET_MISFIT = ((0, 0.25), (0.1, 0.25), (0.3, 0.3), (0.7, 0.17), (1.5, 0.03))
_BINARY_MISFIT = ((0, 0.1), (0.01, 0.1), (0.03, 0.1), (0.1, 0.2), (0.3, 0.3), (0.8, 0.2))
_NO_MISFIT = ((0, 1),)


def period_bin(period_days: Floats) -> NDArray[np.intp]:
    """For each period, the index of the nearest of `PERIODS_DAYS`."""
    place = (np.log(period_days) - _PERIOD_EDGES[0]) / (_PERIOD_EDGES[1] - _PERIOD_EDGES[0])
    return place.astype(np.intp).clip(0, PERIODS_DAYS.size - 1)


@cache
def period_shares() -> Floats:
    """The share of each population at each of `PERIODS_DAYS`: (populations, periods)."""
    period = PERIODS_DAYS
    # Cumming et al. (2008) find a slow rise to 2,000 days, with a step near 300. Beyond that we
    # let it fall, since the score counts only the giants that searches have found.
    giant = np.where(period < 2000, (period / 2000) ** 0.26, (period / 2000) ** -0.7)
    giant *= np.where(period < 300, 0.4, 1)
    giant += 0.2 * np.exp(-0.5 * (np.log(period / 3.5) / 0.35) ** 2)  # hot Jupiters
    giant[period > 15_000] = 0
    giant /= giant.sum()
    companion = np.exp(-0.5 * ((np.log10(period) - 5.03) / 2.28) ** 2)  # Raghavan et al. 2010

    def spread_over(wanted: NDArray[np.bool_], share: float) -> Floats:
        return np.where(wanted, share / np.count_nonzero(wanted), 0)

    small = spread_over(giant > 0, 1 - _SUB_SATURNS) + _SUB_SATURNS * giant
    cycle = (period > 700) & (period < 10_000)
    spots = spread_over(period < 60, 0.7) + spread_over(giant > 0, 0.3)  # mostly at the rotation
    shares = np.array([giant, companion, companion, small, cycle, spots])
    return shares / shares.sum(axis=1, keepdims=True)


@cache
def amplitude_shares() -> Floats:
    """The share of orbits within half a step of each amplitude: (periods, amplitudes, populations).

    Every `SUBSTEPS`-th amplitude is one of `AMPLITUDES_MS`, and the shares of those add up to 1.
    Those of spots depend on the star, so they are 1 here, and `signal_prior` applies them.
    """
    # Mass ratios are uniform, and orbits are oriented at random.
    ratio, cosine = np.meshgrid(_QUANTILES[2::5], _QUANTILES[2::5])
    mass = 13 + ratio.ravel() * (_JUPITERS_IN_SUN - 13)
    projected = np.maximum(mass * np.sqrt(1 - cosine.ravel() ** 2), 13)
    companion = _binned(projected * (1 + mass / _JUPITERS_IN_SUN) ** (-2 / 3))
    # Small planets are even in log mass, from 0.005 to 0.08 Jupiters and from there to 0.3.
    light, heavy = _binned(0.005 * 16**_QUANTILES), _binned(0.08 * 3.75**_QUANTILES)
    giant_periods, small_periods = period_shares()[[GIANT, SMALL_PLANET], :, None]
    small = light + (heavy - light) * _SUB_SATURNS * giant_periods / small_periods.clip(1e-30)
    cycle = _near_amplitudes(
        lambda log_rms: _normal_cdf((log_rms - np.log(CYCLE_MS)) / _CYCLE_WIDTH)
    )
    giant, spots = _binned(_giant_masses()), 1
    return np.dstack(np.broadcast_arrays(giant, companion, companion, small, cycle, spots))


def giants_above(rms_ms: Floats, period_days: Floats) -> Floats:
    """The share of the giants of a period that move their star by more than `rms_ms`."""
    mass = rms_ms * np.cbrt(period_days) / _JUPITER_RMS_MS
    return np.interp(mass, _giant_masses(), 1 - _QUANTILES, left=1, right=0)


def jitter_prior(jitter_ms: float, *, known: bool) -> Floats:
    """The chance that a star's jitter is each of `NOISES_MS`, when `jitter_ms` is expected.

    If the star's activity is not `known`, there is a good chance that its jitter is far higher.
    """
    width, tail = (0.5, 0.05) if known else (0.55, 0.25)
    core = _log_normal(NOISES_MS, jitter_ms, width)
    return (1 - tail) * core + tail * _log_normal(NOISES_MS, 3 * jitter_ms, 1.0)


def signal_prior(jitter: Floats) -> Floats:
    """Turn a result of `jitter_prior` into the prior of (populations, noises, amplitudes)."""
    return np.einsum("j,jpna->pna", jitter, _noise_given_jitter())


def _log_normal(grid: Floats, median: float | Floats, width: float) -> Floats:
    """The share of a log-normal distribution that lies nearest to each point of `grid`."""
    return np.diff(_normal_cdf((_log_edges(grid) - np.log(median)) / width))


@cache
def _giant_masses() -> Floats:
    """Quantiles of M sin i from 0.3 to 13 Jupiter masses, by the law of Cumming et al. (2008)."""
    lightest, heaviest = 0.3**-0.31, 13**-0.31
    return (lightest + _QUANTILES * (heaviest - lightest)) ** (-1 / 0.31)


def _log_edges(grid: Floats) -> Floats:
    """The logs of the edges of the cells around a grid's points. The outer two are infinite."""
    return np.concatenate([[-np.inf], np.log(grid[1:] * grid[:-1]) / 2, [np.inf]])


def _binned(jupiter_masses: Floats) -> Floats:
    """The `amplitude_shares` of a population with these values of M sin i."""
    log_mass = np.linspace(-10, 12, 441)
    sample = np.quantile(np.log(jupiter_masses), _QUANTILES)
    lighter = sum(
        share * _normal_cdf((log_mass[:, None] - sample) / width).mean(axis=1)
        for width, share in _BLUR
    )
    log_jupiter = np.log(_JUPITER_RMS_MS / np.cbrt(PERIODS_DAYS))[:, None]
    return _near_amplitudes(lambda log_rms: np.interp(log_rms - log_jupiter, log_mass, lighter))


def _near_amplitudes(share_below: Callable[[Floats], Floats]) -> Floats:
    """The `amplitude_shares` of a population, from its cumulative share in log amplitude."""
    lowest, highest = np.log(AMPLITUDES_MS[[0, -1]])
    centres = np.linspace(lowest, highest, (AMPLITUDES_MS.size - 1) * SUBSTEPS + 1)
    half = np.log(AMPLITUDES_MS[1] / AMPLITUDES_MS[0]) / 2
    lower, upper = share_below(centres - half), share_below(centres + half)
    lower[..., 0], upper[..., -1] = 0, 1
    return np.maximum(upper - lower, 1e-12)


@cache
def _noise_given_jitter() -> Floats:
    """The chance of each total noise, as (jitters, populations, noises, amplitudes)."""
    misfits = {
        GIANT: _PLANET_MISFIT,
        CLOSE_COMPANION: _BINARY_MISFIT,
        WIDE_COMPANION: _NO_MISFIT,
        SMALL_PLANET: _PLANET_MISFIT,
        CYCLE: _NO_MISFIT,
        SPOTS: _NO_MISFIT,
    }
    weights = np.stack([_with_misfit(misfits[number]) for number in sorted(misfits)], axis=1)
    # Spots move a star by somewhat less than its jitter, at its rotation and over longer times.
    weights[:, SPOTS] *= _log_normal(AMPLITUDES_MS, 0.6 * NOISES_MS[:, None], 0.4)[:, None]
    return weights


def _with_misfit(misfit: Sequence[tuple[float, float]]) -> Floats:
    """The chance of each total noise, for one population: (jitters, noises, amplitudes)."""
    weights = np.zeros((NOISES_MS.size, NOISES_MS.size, AMPLITUDES_MS.size))
    jitter, amplitude = np.indices((NOISES_MS.size, AMPLITUDES_MS.size))
    for fraction, share in misfit:
        total = np.hypot(NOISES_MS[jitter], fraction * AMPLITUDES_MS[amplitude])
        noise = np.searchsorted(_log_edges(NOISES_MS), np.log(total)) - 1
        weights[jitter, noise, amplitude] += share
    return weights


def _normal_cdf(sigmas: Floats) -> Floats:
    from scipy.special import ndtr  # slow to import, and stars with one night do not need it

    return ndtr(sigmas)
