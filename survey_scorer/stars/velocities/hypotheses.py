"""One star's precise velocities, weighed between a giant, a companion and a quiet star."""

from typing import NamedTuple

import numpy as np

from survey_scorer.stars.velocities import populations
from survey_scorer.stars.velocities.likelihood import Likelihood, Noise, StarNights, likelihood
from survey_scorer.stars.velocities.populations import COMPANION_RATE, Floats

#: The evidence is also found for an expected jitter that is this many times higher and lower.
JITTER_DOUBT = 1.6
#: The chance that a night's velocity is simply wrong, by anything from 10 m/s to 100 km/s.
WILD_RATE, _WILD_E_FOLDS = 0.003, np.log(1e4)
_MOST_WILD_NIGHTS = 12
#: How far a night or a trend must stand out before it is worth a fit of its own.
_WILD_SIGMAS, _TREND_SIGMAS = 4.0, 3.0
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
    log_ratio_high: float
    companion_if_giant: float
    """The chance of a companion if the star has a giant."""
    companion_if_none: float
    searched: float


def weigh_star(series: StarNights, jitter_ms: float) -> StarEvidence:
    """Weigh a series with two nights or more for each zero point. `jitter_ms` may be NaN."""
    known = bool(np.isfinite(jitter_ms))
    jitter_ms = jitter_ms if known else populations.TYPICAL_JITTER_MS
    expected = jitter_ms * JITTER_DOUBT ** np.array([0, -1, 1])
    jitters = np.array([populations.jitter_prior(value, known=known) for value in expected])
    cases, searched = _cases(series, jitter_ms, jitters)
    tame, log_chance = _without_wild_nights(series, jitter_ms)
    if tame is not series:
        other_cases, other_searched = _cases(tame, jitter_ms, jitters)
        other_cases += log_chance
        if other_cases[0].max() > cases[0].max():
            searched = other_searched
        cases = np.logaddexp(cases, other_cases)
    totals = np.logaddexp.reduce(cases, axis=2)
    ratios = totals[:, 1] - totals[:, 0]
    if_none, if_giant = np.exp(cases[0, :, 1] - totals[0])
    return StarEvidence(ratios[0], ratios.min(), ratios.max(), if_giant, if_none, searched)


def _cases(series: StarNights, jitter_ms: float, jitters: Floats) -> tuple[Floats, float]:
    """The log evidence for (jitters, without and with a giant, without and with a companion).

    Each includes the companion's prior. The second result is the share of giants searched.
    """
    priors = np.array([populations.signal_prior(jitter) for jitter in jitters])
    fit = likelihood(series, jitter_ms)
    quiet, giant, companion, scale = _by_noise(fit, jitters, priors)
    # A star that seems to have only a companion may also have a giant that these nights miss.
    both_rate = COMPANION_RATE * (1 - jitters @ fit.searched).clip(0.02, 1)[:, None]
    by_noise = np.array(
        [
            [(1 - COMPANION_RATE) * quiet, COMPANION_RATE * companion],
            [(1 - both_rate) * giant, both_rate * companion],
        ]
    ).transpose(2, 0, 1, 3)
    cases = _log(by_noise.sum(axis=3)) + scale
    if slope := _slope_ms_day(series, jitter_ms):
        cases = np.maximum(cases, _cases_on_trend(series, jitter_ms, slope, jitters, priors))
    noise = by_noise[0].sum(axis=(0, 1))
    return cases, min(float(noise @ fit.searched / noise.sum()), 1)


def _cases_on_trend(
    series: StarNights, jitter_ms: float, slope_ms_day: float, jitters: Floats, priors: Floats
) -> Floats:
    """`_cases` for a trend with another signal upon it, which one sinusoid cannot fit.

    The trend may come from a distant companion, a distant giant or a magnetic cycle.
    """
    *signals, scale = _by_noise(likelihood(series, jitter_ms, slope_ms_day), jitters, priors)
    quiet, giant, companion = np.sum(signals, axis=2)
    periods = populations.PERIODS_DAYS
    steep = populations.giants_above(slope_ms_day * periods / (2 * np.pi), periods)
    slow = populations.period_shares()[populations.GIANT] * (periods > np.ptp(series.days))
    by_giant = slow @ steep / 2
    trend_in_cycles = slope_ms_day * series.days.std() / populations.CYCLE_MS
    by_cycle = _QUIET_RATES[populations.CYCLE] * np.exp(-trend_in_cycles) / 2
    by_companion = COMPANION_RATE * _SHARE_NEAR_A_SLOPE
    cases = [
        [by_cycle * quiet, by_companion * (quiet + _SECOND_RATE * companion)],
        [by_giant * quiet + (by_cycle + _SECOND_RATE * by_giant) * giant, by_companion * giant],
    ]
    return _log(np.transpose(cases, (2, 0, 1))) + scale


def _by_noise(
    fit: Likelihood, jitters: Floats, priors: Floats
) -> tuple[Floats, Floats, Floats, float]:
    """The evidence for a quiet star, a giant and a companion, and the log of their unit.

    Each is (jitters, noises).
    """
    scale = max(fit.signals.max(), fit.noise_only.max())
    signals = (priors * np.exp(fit.signals - scale)).sum(axis=3)
    quiet = (1 - sum(_QUIET_RATES.values())) * jitters * np.exp(fit.noise_only - scale)
    quiet += sum(rate * signals[:, population] for population, rate in _QUIET_RATES.items())
    companion = signals[:, populations.CLOSE_COMPANION] + signals[:, populations.WIDE_COMPANION]
    return quiet, signals[:, populations.GIANT], companion, scale


def _log(values: Floats) -> Floats:
    return np.log(np.maximum(values, np.finfo(float).tiny))


def _without_wild_nights(series: StarNights, jitter_ms: float) -> tuple[StarNights, float]:
    """The series less the few nights that stand far from the rest, and their log likelihood."""
    found, log_chance = (series, 0.0), 0.0
    # Wild nights hide each other, so the search goes on past one that does not stand out.
    for _ in range(min(1 + series.freedom // 15, _MOST_WILD_NIGHTS, series.freedom - 1)):
        noise = Noise.of(series, np.array([jitter_ms]))
        weight, basis, weighted = noise.level(0)
        paired = np.bincount(series.zero_point)[series.zero_point] > 1
        precision = np.where(paired, weight - (basis**2).sum(axis=0), np.inf)
        removed = weighted**2 / precision
        night = int(removed.argmax())
        if removed[night] < _WILD_SIGMAS**2:
            break
        density = 1 / (2 * abs(weighted[night] / precision[night]) * _WILD_E_FOLDS)
        # The likelihoods leave out a factor of 1 / sqrt(2 pi) for each night.
        log_chance += np.log(WILD_RATE * density * np.sqrt(2 * np.pi))
        series = series.without(night)
        scatter = (noise.chi_squared[0] - removed[night]) / series.freedom
        if removed[night] > _WILD_SIGMAS**2 * scatter:
            found = series, log_chance
    return found


def _slope_ms_day(series: StarNights, jitter_ms: float) -> float:
    """The size of a clear trend with more than noise around it, and otherwise 0."""
    if series.freedom < 4:
        return 0
    noise = Noise.of(series, np.array([jitter_ms]))
    weight, basis, weighted = noise.level(0)
    precision = weight @ series.days**2 - ((basis @ series.days) ** 2).sum()
    slope = weighted @ series.days / precision
    scatter = (noise.chi_squared[0] - slope**2 * precision) / (series.freedom - 1)
    return abs(slope) if scatter > 1 and slope**2 * precision > _TREND_SIGMAS**2 * scatter else 0
