"""A star's probability of a giant planet, updated by the evidence of its velocities."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, logit

from survey_scorer.stars.velocities.populations import Floats


class Calibration(NamedTuple):
    """The factors on a log likelihood ratio above and below 0. A ratio of 1 stays 1."""

    rising: float
    sinking: float

    def __call__(self, log_ratio: Floats) -> Floats:
        return log_ratio * np.where(log_ratio > 0, self.rising, self.sinking)


#: Fitted to Keck's velocities (Butler et al. 2017), with the ends of each factor's 95% interval.
#: `python -m benchmarks.velocities` prints them.
CALIBRATION = Calibration(0.7, 1.0)
WEAKEST, STRONGEST = Calibration(0.5, 0.7), Calibration(0.9, 1.3)
#: The model is never trusted beyond odds of about 20,000 to 1.
LARGEST_LOG_RATIO = 10.0


def update(
    evidence: pd.DataFrame,
    prior: pd.Series,
    low: pd.Series | None = None,
    high: pd.Series | None = None,
) -> pd.DataFrame:
    """Multiply each star's odds of a giant by the calibrated likelihood ratio of its velocities.

    Parameters
    ----------
    evidence
        The result of `summarise`. It need not have every star.
    prior
        The probability of a giant, by star.
    low, high
        The ends of the prior's 95% interval, in the same order. By default the prior is exact.

    Returns
    -------
    `p_giant`, `p_giant_low`, `p_giant_high`, `p_companion`, `searched`, `n_velocities` and
    `rv_rms_ms`, on the index of `prior`.
    """
    found = evidence.reindex(prior.index)
    before, lowest, highest = (
        (prior if given is None else given).to_numpy(float, na_value=np.nan)
        for given in (prior, low, high)
    )
    raw, raw_low, raw_high = (
        found[f"log_ratio{end}"].fillna(0).to_numpy(float) for end in ("", "_low", "_high")
    )
    shift = _limited(CALIBRATION(raw))
    # The doubts about the jitter, the calibration and the prior are independent.
    calibrations = _limited(np.array([WEAKEST(raw), STRONGEST(raw)]))
    down = np.hypot(shift - _limited(CALIBRATION(raw_low)), shift - calibrations.min(axis=0))
    up = np.hypot(_limited(CALIBRATION(raw_high)) - shift, calibrations.max(axis=0) - shift)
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


def _limited(log_ratio: Floats) -> Floats:
    return LARGEST_LOG_RATIO * np.tanh(log_ratio / LARGEST_LOG_RATIO)


def _shifted(probability: Floats, log_ratio: Floats) -> Floats:
    return np.where(log_ratio == 0, probability, expit(logit(probability) + log_ratio))


def _widening(prior: Floats, end: Floats, doubt: Floats) -> Floats:
    """How much further out, in log odds, an end of the prior's interval lies with `doubt` added."""
    with np.errstate(invalid="ignore"):
        own = np.nan_to_num(np.abs(logit(end) - logit(prior)), posinf=0)
    return np.hypot(own, doubt) - own
