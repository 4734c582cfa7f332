"""Filling the gaps that are too narrow for a model to see."""

import numpy as np

from survey_scorer.spectra.compiling import inlined, kernel
from survey_scorer.spectra.grid import Flux

#: Pixels are searched for gaps in blocks of this many.
BLOCK = 256


@kernel
def bridge_gaps(flux: Flux, widest: int) -> Flux:
    """Draw a straight line across each run of at most `widest` NaNs that has flux on both sides.

    Each end of the line is the mean of a stretch a quarter as long as the gap, since in a sharp
    spectrum the one pixel beside a gap may lie in the core of a line.
    """
    bridged = flux.copy()
    end = 0
    while end < flux.size:
        if end % BLOCK == 0 and not _has_gap(flux[end : end + BLOCK]):
            end += BLOCK
            continue
        if not np.isnan(flux[end]):
            end += 1
            continue
        start = end
        while end < flux.size and np.isnan(flux[end]):
            end += 1
        length = end - start
        if start > 0 and end < flux.size and length <= widest:
            reach = max(length // 4, 1)  # the pixels that are averaged on each side
            blue = np.nanmean(flux[max(start - reach, 0) : start])
            red = np.nanmean(flux[end : end + reach])
            for i in range(length):
                bridged[start + i] = blue + (red - blue) * (i + (reach + 1) / 2) / (length + reach)
    return bridged


@inlined
def _has_gap(flux: Flux) -> bool:
    found = False
    for i in range(flux.size):
        found |= np.isnan(flux[i])
    return found
