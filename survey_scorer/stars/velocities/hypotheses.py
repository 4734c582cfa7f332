"""Weighs one star's precise velocities between a giant, a companion and a quiet star.

There are four *cases*: without and with a giant, each without and with a companion. Their log
evidence is found for three expected jitters, so it is an array (jitters, giant, companion).
"""

from typing import NamedTuple

import numpy as np

from survey_scorer.stars.velocities import populations
from survey_scorer.stars.velocities.likelihood import Likelihood, Noise, StarNights, likelihood
from survey_scorer.stars.velocities.populations import COMPANION_RATE, Floats

#: The evidence is also found for an expected jitter that is this many times higher and lower.
_JITTER_FACTOR = 1.6
#: The chance that a night's velocity is simply wrong, by anything from 10 m/s to 100 km/s.
_OUTLIER_RATE, _OUTLIER_E_FOLDS = 0.003, np.log(1e4)
_MOST_OUTLIERS = 12
#: How far a night or a trend must stand out before it is worth a fit of its own.
_OUTLIER_SIGMAS, _TREND_SIGMAS = 4.0, 3.0
#: The share of companions whose pull is within a factor of about two of any slope that is seen.
_SHARE_NEAR_A_SLOPE = 0.15
#: The chance that a star with one companion, or one giant, has another.
_SECOND_RATE = 0.25
#: A star with no giant and no companion shows only jitter, or also one of these signals.
_QUIET_RATES = {populations.SMALL_PLANET: 0.25, populations.CYCLE: 0.25, populations.SPOTS: 0.15}


class StarEvidence(NamedTuple):
    """What one star's velocities say, whatever its prior."""

    log_ratio: float
    """The log of their likelihood with a giant over that without."""
    log_ratio_low: float
    """The least of that log ratio for the expected jitter, a higher and a lower one."""
    log_ratio_high: float
    """The greatest of those three."""
    companion_if_giant: float
    """The chance of a companion if the star has a giant."""
    companion_if_none: float
    """The chance of a companion if it has no giant."""
    searched: float
    """The share of giants that the velocities would have shown."""


class _Explanations(NamedTuple):
    """The evidence for each explanation of the velocities, as an array (jitters, noises)."""

    quiet: Floats
    giant: Floats
    companion: Floats
    log_unit: float
    """The log of the factor that was taken out of all three, so that they do not underflow."""


def weigh_star(nights: StarNights, jitter_ms: float) -> StarEvidence:
    """Weigh a star with two nights or more on each zero point. `jitter_ms` is NaN if unknown."""
    is_known = bool(np.isfinite(jitter_ms))
    jitter_ms = jitter_ms if is_known else populations.TYPICAL_JITTER_MS
    expected = jitter_ms * _JITTER_FACTOR ** np.array([0, -1, 1])
    jitter_priors = np.array([populations.jitter_prior(ms, known=is_known) for ms in expected])
    cases, searched = _cases(nights, jitter_ms, jitter_priors)

    # Nights that stand far out may be real or mistakes, so the evidence of both views is summed.
    inliers, log_chance_of_outliers = _without_outliers(nights, jitter_ms)
    if inliers is not nights:
        inlier_cases, inlier_searched = _cases(inliers, jitter_ms, jitter_priors)
        inlier_cases += log_chance_of_outliers
        if inlier_cases[0].max() > cases[0].max():
            searched = inlier_searched
        cases = np.logaddexp(cases, inlier_cases)

    by_giant = np.logaddexp.reduce(cases, axis=2)
    log_ratios = by_giant[:, 1] - by_giant[:, 0]
    companion_if_none, companion_if_giant = np.exp(cases[0, :, 1] - by_giant[0])
    return StarEvidence(
        log_ratio=log_ratios[0],
        log_ratio_low=log_ratios.min(),
        log_ratio_high=log_ratios.max(),
        companion_if_giant=companion_if_giant,
        companion_if_none=companion_if_none,
        searched=searched,
    )


def _cases(nights: StarNights, jitter_ms: float, jitter_priors: Floats) -> tuple[Floats, float]:
    """The log evidence of each case, with the companion's prior, and the share of giants searched.

    `jitter_priors` has a result of `jitter_prior` for each expected jitter, the likeliest first.
    """
    signal_priors = np.array([populations.signal_prior(prior) for prior in jitter_priors])
    fit = likelihood(nights, jitter_ms)
    quiet, giant, companion, log_unit = _explanations(fit, jitter_priors, signal_priors)
    # A star that seems to have only a companion may also have a giant that these nights miss.
    both_rate = COMPANION_RATE * (1 - jitter_priors @ fit.searched).clip(0.02, 1)[:, None]
    without_giant = [(1 - COMPANION_RATE) * quiet, COMPANION_RATE * companion]
    with_giant = [(1 - both_rate) * giant, both_rate * companion]
    # The axes become (jitters, giant, companion, noises).
    by_noise = np.array([without_giant, with_giant]).transpose(2, 0, 1, 3)
    cases = _log(by_noise.sum(axis=3)) + log_unit

    slope = _slope_ms_day(nights, jitter_ms)
    if slope:
        on_trend = _cases_on_trend(nights, jitter_ms, slope, jitter_priors, signal_priors)
        cases = np.maximum(cases, on_trend)
    noise_weight = by_noise[0].sum(axis=(0, 1))
    searched = float(noise_weight @ fit.searched / noise_weight.sum())
    return cases, min(searched, 1)


def _cases_on_trend(
    nights: StarNights,
    jitter_ms: float,
    slope_ms_day: float,
    jitter_priors: Floats,
    signal_priors: Floats,
) -> Floats:
    """The log evidence of each case, if the velocities are a trend with another signal upon it.

    One sinusoid cannot fit that. The trend may come from a distant companion, a distant giant or a
    magnetic cycle.
    """
    fit = likelihood(nights, jitter_ms, slope_ms_day)
    *by_noise, log_unit = _explanations(fit, jitter_priors, signal_priors)
    quiet, giant, companion = np.sum(by_noise, axis=2)

    # The chance of such a trend from each of its three causes.
    periods = populations.PERIODS_DAYS
    steep = populations.giants_above(slope_ms_day * periods / (2 * np.pi), periods)
    is_slow = periods > np.ptp(nights.days)
    slow = np.where(is_slow, populations.period_shares()[populations.GIANT], 0)
    by_giant = slow @ steep / 2
    trend_in_cycles = slope_ms_day * nights.days.std() / populations.CYCLE_MS
    by_cycle = _QUIET_RATES[populations.CYCLE] * np.exp(-trend_in_cycles) / 2
    by_companion = COMPANION_RATE * _SHARE_NEAR_A_SLOPE

    neither = by_cycle * quiet
    only_companion = by_companion * (quiet + _SECOND_RATE * companion)
    only_giant = by_giant * quiet + (by_cycle + _SECOND_RATE * by_giant) * giant
    both = by_companion * giant
    cases = np.transpose([[neither, only_companion], [only_giant, both]], (2, 0, 1))
    return _log(cases) + log_unit


def _explanations(fit: Likelihood, jitter_priors: Floats, signal_priors: Floats) -> _Explanations:
    """Apply the priors to a star's likelihoods, and sum them over the amplitudes."""
    log_unit = max(fit.signals.max(), fit.noise_only.max())
    signals = (signal_priors * np.exp(fit.signals - log_unit)).sum(axis=3)
    quiet = (1 - sum(_QUIET_RATES.values())) * jitter_priors * np.exp(fit.noise_only - log_unit)
    quiet += sum(rate * signals[:, population] for population, rate in _QUIET_RATES.items())
    companion = signals[:, populations.CLOSE_COMPANION] + signals[:, populations.WIDE_COMPANION]
    return _Explanations(quiet, signals[:, populations.GIANT], companion, log_unit)


def _log(values: Floats) -> Floats:
    """The logarithm, which stays finite where a value has underflowed to 0."""
    return np.log(np.maximum(values, np.finfo(float).tiny))


def _without_outliers(nights: StarNights, jitter_ms: float) -> tuple[StarNights, float]:
    """Remove the few nights that stand far from the rest, if there are any.

    It returns the other nights, and the log likelihood of the removed ones as mistakes.
    """
    result, log_chance = (nights, 0.0), 0.0
    most_outliers = min(1 + nights.freedom // 15, _MOST_OUTLIERS, nights.freedom - 1)
    for _ in range(most_outliers):
        noise = Noise.of(nights, np.array([jitter_ms]))
        weight, basis, weighted = noise.level(0)
        is_paired = np.bincount(nights.zero_point)[nights.zero_point] > 1
        precision = np.where(is_paired, weight - (basis**2).sum(axis=0), np.inf)
        # This is how far chi-squared would fall without each night.
        fall = weighted**2 / precision
        worst = int(fall.argmax())
        if fall[worst] < _OUTLIER_SIGMAS**2:
            break
        residual_ms = weighted[worst] / precision[worst]
        density = 1 / (2 * abs(residual_ms) * _OUTLIER_E_FOLDS)
        # The likelihoods leave out a factor of 1 / sqrt(2 pi) for each night.
        log_chance += np.log(_OUTLIER_RATE * density * np.sqrt(2 * np.pi))
        nights = nights.without(worst)
        # Outliers hide each other, so the search goes on past one that does not stand out from
        # the scatter of the rest.
        reduced_chi_squared = (noise.chi_squared[0] - fall[worst]) / nights.freedom
        if fall[worst] > _OUTLIER_SIGMAS**2 * reduced_chi_squared:
            result = nights, log_chance
    return result


def _slope_ms_day(nights: StarNights, jitter_ms: float) -> float:
    """The size of the trend, if there is a clear one with more than noise around it. Else 0."""
    if nights.freedom < 4:
        return 0
    noise = Noise.of(nights, np.array([jitter_ms]))
    weight, basis, weighted = noise.level(0)
    precision = weight @ nights.days**2 - ((basis @ nights.days) ** 2).sum()
    slope = weighted @ nights.days / precision
    fall = slope**2 * precision
    reduced_chi_squared = (noise.chi_squared[0] - fall) / (nights.freedom - 1)
    is_clear = fall > _TREND_SIGMAS**2 * reduced_chi_squared
    return abs(slope) if is_clear and reduced_chi_squared > 1 else 0
