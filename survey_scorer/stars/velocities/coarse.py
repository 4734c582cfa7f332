"""Finds the chance of a companion from velocities that are too coarse to show a planet.

A survey has millions of such stars, so all are done at once, and no orbit is fitted.
"""

from functools import cache

import numpy as np
from numpy.typing import NDArray

from survey_scorer.stars.odds import expit, logit
from survey_scorer.stars.velocities import populations
from survey_scorer.stars.velocities.populations import AMPLITUDES_MS, PERIODS_DAYS, Floats

#: Surveys understate some of their errors. Each pair is a factor, and the share of stars with it.
_ERROR_FACTORS = ((1.0, 0.85), (2.0, 0.13), (4.0, 0.02))
#: The rms that a companion adds to the nights. The first stands for all that cannot be seen.
_SCATTERS_MS = np.geomspace(30, 60_000, 12)


def companion_chance(
    rv_ms: Floats,
    variance: Floats,
    zero_point: NDArray[np.intp],
    star_of_zero_point: NDArray[np.intp],
    baseline_days: Floats,
) -> Floats:
    """Each star's chance of a companion, whose orbit is treated as scatter between the nights.

    Parameters
    ----------
    rv_ms, variance, zero_point
        For each night, its velocity, the variance of that, and the number of its zero point.
    star_of_zero_point
        For each zero point, the number of its star.
    baseline_days
        For each star, the longest time that one of its zero points spans.
    """

    def log_likelihood(total_variance: Floats) -> Floats:
        """Each star's Gaussian log likelihood, integrated over its zero points."""
        weight = 1 / total_variance
        total_weight = np.bincount(zero_point, weight)
        weighted_sum = np.bincount(zero_point, weight * rv_ms)
        about_zero = np.bincount(zero_point, weight * rv_ms**2 + np.log(total_variance))
        about_mean = about_zero - weighted_sum**2 / total_weight + np.log(total_weight)
        return -np.bincount(star_of_zero_point, about_mean) / 2

    log_single = np.logaddexp.reduce(
        [np.log(share) + log_likelihood(factor**2 * variance) for factor, share in _ERROR_FACTORS]
    )
    baseline_bin = populations.period_bin(baseline_days)
    log_binary = np.full_like(log_single, -np.inf)
    for scatter, log_share in zip(_SCATTERS_MS, _log_scatter_shares(), strict=True):
        is_unseen = scatter == _SCATTERS_MS[0]
        log_fit = log_single if is_unseen else log_likelihood(variance + scatter**2)
        log_binary = np.logaddexp(log_binary, log_share[baseline_bin] + log_fit)
    return expit(logit(populations.COMPANION_RATE) + log_binary - log_single)


@cache
def _log_scatter_shares() -> Floats:
    """The log share of companions at each scatter, for a baseline of each of `PERIODS_DAYS`."""
    kind = populations.CLOSE_COMPANION
    amplitudes = populations.amplitude_shares()[:, :: populations.SUBSTEPS, kind]
    orbits = populations.period_shares()[kind][:, None] * amplitudes
    edges = np.r_[0, np.sqrt(_SCATTERS_MS[1:] * _SCATTERS_MS[:-1]), np.inf]
    shares = []
    for baseline in PERIODS_DAYS:
        # Over part of a cycle, a sinusoid varies by only this fraction of its rms.
        fraction = np.sqrt(1 - np.sinc(baseline / PERIODS_DAYS) ** 2)
        shares.append(np.histogram(np.outer(fraction, AMPLITUDES_MS), edges, weights=orbits)[0])
    return np.log(np.maximum(np.transpose(shares), 1e-12))
