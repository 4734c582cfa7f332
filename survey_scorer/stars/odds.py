"""Probabilities and log odds. SciPy has both functions, but is slow to import for a short run."""

from typing import Any

import numpy as np


def logit(probability: Any) -> Any:
    """The log odds of a probability, or of an array or a Series of them."""
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.log(np.divide(probability, 1 - probability))


def expit(log_odds: Any) -> Any:
    """The inverse of `logit`."""
    with np.errstate(over="ignore"):
        return 1 / (1 + np.exp(-log_odds))
