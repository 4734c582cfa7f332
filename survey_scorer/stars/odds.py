"""Converts between probabilities and log odds.

`scipy.special` has both functions, but importing it adds a tenth to the CPU time that the client
of a short run takes (0.1 s), and nothing else in such a run needs it.
"""

from typing import Any

import numpy as np


def logit(probability: Any) -> Any:
    """The log odds of a probability, or of an array or a Series of them."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(np.divide(probability, 1 - probability))


def finite_logit(probability: Any) -> Any:
    """The log odds of a probability that may have rounded to 0 or 1, and so is held within them."""
    return logit(np.clip(probability, 1e-15, 1 - 1e-15))


def expit(log_odds: Any) -> Any:
    """The probability that has these log odds. It is the inverse of `logit`."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-log_odds))
