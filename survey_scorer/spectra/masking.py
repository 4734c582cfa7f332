"""Kernels that find the gaps and the spikes of a spectrum.

Both are rare, so each kernel first makes a quick test of a block of pixels, and looks closely only
where that finds something.
"""

import numpy as np

from survey_scorer.spectra.compiling import inlined, kernel
from survey_scorer.spectra.grid import Flux, Wavelengths

#: This many equal values in a row are a filled gap: measured flux never repeats so.
CONSTANT_RUN = 10
#: A step in wavelength this many times the one beside it is a gap with no rows.
WAVELENGTH_JUMP = 5.0
#: Three pixels are on a straight line if they bend by less than this share of their flux.
STRAIGHT = 1e-5
#: The quick tests take this many pixels at a time.
BLOCK = 512


@kernel
def mask_filled(flux: Flux) -> None:
    """Replace infinities, and runs of one value, with NaN in place."""
    stride = CONSTANT_RUN // 2  # a long run holds many pairs of pixels that are this far apart
    for first in range(0, flux.size, BLOCK):
        block, ahead = flux[first : first + BLOCK], flux[first + stride : first + stride + BLOCK]
        suspect = ahead.size < block.size
        for i in range(ahead.size):
            suspect |= (block[i] == ahead[i]) | (abs(block[i]) == np.float32(np.inf))
        if not suspect:
            continue
        for start in range(first, first + block.size):
            end = start + 1
            while end < flux.size and flux[end] == flux[start]:
                end += 1
            if end - start >= CONSTANT_RUN or np.isinf(flux[start]):
                flux[start:end] = np.nan


@kernel
def mask_jumps(wavelength: Wavelengths, flux: Flux) -> None:
    """Set the flux to NaN, in place, in the two pixels beside each jump in wavelength."""
    blue, centre, red, inner = wavelength[:-2], wavelength[1:-1], wavelength[2:], flux[1:-1]
    for i in range(inner.size):
        before, after = centre[i] - blue[i], red[i] - centre[i]
        jump = max(before, after) > WAVELENGTH_JUMP * min(before, after)
        inner[i] = np.nan if jump else inner[i]


@kernel
def without_straight_lines(flux: Flux, shortest: int) -> Flux:
    """Copy the flux, with NaN wherever at least `shortest` pixels lie on a straight line.

    Someone who interpolates a spectrum onto a grid draws such a line across each gap.
    """
    masked, end = flux.copy(), 0
    for probe in range(1, flux.size - 1, shortest):
        if probe >= end and _is_straight(flux, probe):
            start, end = probe, probe + 1
            while start > 1 and _is_straight(flux, start - 1):
                start -= 1
            while end < flux.size - 1 and _is_straight(flux, end):
                end += 1
            if end - start >= shortest:
                masked[start - 1 : end + 1] = np.nan
    return masked


@inlined
def _is_straight(flux: Flux, pixel: int) -> bool:
    bend = flux[pixel - 1] + flux[pixel + 1] - 2 * flux[pixel]
    return abs(bend) < STRAIGHT * abs(flux[pixel])


@kernel
def count_present_and_beyond(flux: Flux, limit: float) -> tuple[int, int]:
    """How many pixels are not NaN, and how many are further than `limit` from zero."""
    present = beyond = np.int32(0)
    for i in range(flux.size):
        present = np.int32(present + (not np.isnan(flux[i])))  # numba would widen it to 64 bits
        beyond = np.int32(beyond + (abs(flux[i]) > np.float32(limit)))
    return int(present), int(beyond)


@kernel
def bridge_outliers(flux: Flux, lowest: Flux, highest: Flux, widest: int) -> Flux:
    """Draw a straight line across each run of at most `widest` pixels that are out of limits.

    `lowest` and `highest` give the limits of each pixel. At an end of the spectrum the line is
    level. If there is no such run, `flux` is not copied.
    """
    bridged, copied, end = flux, False, 0
    for first in range(0, flux.size, BLOCK):
        block, low, high = flux[first : first + BLOCK], lowest[first:], highest[first:]
        suspect = False
        for i in range(block.size):
            suspect |= (block[i] < low[i]) | (block[i] > high[i])
        if not suspect:
            continue
        for start in range(first, first + block.size):
            if start < end:
                continue
            end = start
            while end < flux.size and (flux[end] < lowest[end] or flux[end] > highest[end]):
                end += 1
            if 0 < end - start <= min(widest, flux.size - 1):
                if not copied:
                    bridged, copied = flux.copy(), True
                blue = np.float64(flux[start - 1 if start else end])
                red = np.float64(flux[end if end < flux.size else start - 1])
                for i in range(start, end):
                    bridged[i] = blue + (red - blue) * (i - start + 1) / (end - start + 1)
    return bridged
