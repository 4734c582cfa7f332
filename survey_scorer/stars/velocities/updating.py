"""Updates each star's probability of a giant planet by the evidence of its velocities."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from survey_scorer.stars.odds import expit, logit
from survey_scorer.stars.velocities.populations import Floats


class RatioCalibration(NamedTuple):
    """Turns the model's log likelihood ratio into one that agrees with the planets announced.

    A ratio of 1 stays 1, so velocities that say nothing change nothing, however many they are.
    """

    rising: float
    """The share of a ratio's excess over 1 that counts."""
    sinking: float
    """The power to which a ratio under 1 is raised."""

    def __call__(self, log_ratio: Floats) -> Floats:
        excess = np.expm1(log_ratio.clip(0, 100))
        calibrated = np.log1p(self.rising * excess) + self.sinking * np.minimum(log_ratio, 0)
        # A ratio R above 1 becomes (R + 1/L) / (1 + R/L), which levels off at L = LARGEST_RATIO.
        # One below 1 is treated alike.
        size, log_floor = np.abs(calibrated), -np.log(LARGEST_RATIO)
        limited = np.logaddexp(0, log_floor - size) - np.logaddexp(-size, log_floor)
        return np.sign(calibrated) * limited


#: The model is never trusted beyond these odds, for a giant or against one.
LARGEST_RATIO = 3000
#: The calibration fitted to Keck's velocities (Butler et al. 2017), and the two ends of each of its
#: numbers' 95% intervals. `python -m benchmarks.velocities` prints them.
CALIBRATION = RatioCalibration(0.22, 1.20)
WEAKEST, STRONGEST = RatioCalibration(0.08, 0.72), RatioCalibration(0.44, 2.21)


def update_probabilities(
    evidence: pd.DataFrame,
    prior: pd.Series,
    low: pd.Series | None = None,
    high: pd.Series | None = None,
) -> pd.DataFrame:
    """Multiply each star's odds of a giant by the calibrated likelihood ratio of its velocities.

    Parameters
    ----------
    evidence
        The result of `velocity_evidence`. It need not have every star.
    prior
        The probability of a giant, by star.
    low, high
        The ends of the prior's 95% interval, in the same order. By default the prior is exact.

    Returns
    -------
    pandas.DataFrame
        `p_giant`, `p_giant_low`, `p_giant_high`, `p_companion`, `searched`, `n_velocities` and
        `rv_rms_ms`, on the index of `prior`.
    """
    found = evidence.reindex(prior.index)
    before = prior.to_numpy(float, na_value=np.nan)
    lowest = before if low is None else low.to_numpy(float, na_value=np.nan)
    highest = before if high is None else high.to_numpy(float, na_value=np.nan)
    raw = found["log_ratio"].fillna(0).to_numpy(float)
    raw_low = found["log_ratio_low"].fillna(0).to_numpy(float)
    raw_high = found["log_ratio_high"].fillna(0).to_numpy(float)
    shift = CALIBRATION(raw)
    # The errors of the jitter, the calibration and the prior are independent, so they are added
    # in quadrature.
    calibrations = np.array([WEAKEST(raw), STRONGEST(raw)])
    down = np.hypot(shift - CALIBRATION(raw_low), shift - calibrations.min(axis=0))
    up = np.hypot(CALIBRATION(raw_high) - shift, calibrations.max(axis=0) - shift)
    p_giant = _shifted(before, shift)
    if_giant, if_none = found["companion_if_giant"], found["companion_if_none"]
    columns = {
        "p_giant": p_giant,
        "p_giant_low": _shifted(lowest, shift - _widening(before, lowest, down)),
        "p_giant_high": _shifted(highest, shift + _widening(before, highest, up)),
        "p_companion": (if_none + p_giant * (if_giant - if_none)).to_numpy(float),
        "searched": found["searched"].fillna(0).to_numpy(float),
        "n_velocities": found["n_velocities"].fillna(0).to_numpy(int),
        "rv_rms_ms": found["rv_rms_ms"].to_numpy(float),
    }
    return pd.DataFrame(columns, prior.index)


def _shifted(probability: Floats, log_ratio: Floats) -> Floats:
    """Multiply the odds by a ratio. A ratio of 1 leaves the probability exactly as it was."""
    return np.where(log_ratio == 0, probability, expit(logit(probability) + log_ratio))


def _widening(prior: Floats, end: Floats, error: Floats) -> Floats:
    """How much further out an end of the prior's interval lies with `error` added, in log odds."""
    with np.errstate(invalid="ignore"):
        own = np.nan_to_num(np.abs(logit(end) - logit(prior)), posinf=0)
    return np.hypot(own, error) - own
