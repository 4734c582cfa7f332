"""Medians of a few thousand values, for which `np.median` spends most of its time on overheads."""

import numpy as np
from numpy.typing import NDArray

#: A Gaussian's standard deviation over its median absolute deviation.
SIGMA_PER_MAD = 1.4826


def median(values: NDArray[np.floating]) -> float:
    """The median of one or more values with no NaN among them, just as `np.median` gives it."""
    ordered = values.copy()
    ordered.sort()
    return _middle(ordered)


def positive_median(values: NDArray[np.float64]) -> float | None:
    """The median of the finite values above 0, or None if there are none."""
    ordered = np.sort(values)
    positive = ordered[ordered.searchsorted(0, side="right") : ordered.searchsorted(np.inf)]
    return _middle(positive) if positive.size else None


def _middle(ordered: NDArray[np.floating]) -> float:
    half = ordered.size // 2
    return float(ordered[half] if ordered.size % 2 else (ordered[half - 1] + ordered[half]) / 2)
