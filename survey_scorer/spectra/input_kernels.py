"""The numba kernels that make a model's input. They follow the rules of `kernels`.

Both the store's grids and a model's are even, so these need no arrays of wavelength.
"""

import math

import numpy as np
from numpy.typing import NDArray

from survey_scorer.spectra.compiling import inlined, kernel
from survey_scorer.spectra.grid import Flux

#: `convolve` holds its weights constant over this many pixels.
BLOCK = 256
#: If two grids' pixels differ in width by less than the share `_LIKE_WIDTH`, the grids drift apart
#: by under half a pixel in `_SHIFT_BLOCK` pixels.
_LIKE_WIDTH, _SHIFT_BLOCK = 1 / 256, 128
#: A Gaussian is cut off at this many sigma.
_REACH_SIGMAS = 4
_NEARLY_ONE = np.nextafter(np.float32(1), np.float32(0))


@kernel
def rebin_even(flux: Flux, first: float, width: float, count: int) -> Flux:
    """Resample onto `count` pixels of one `width` that begin at `first`, conserving flux.

    `first` and `width` are in pixels of `flux`, counted from its blue edge. An output pixel is NaN
    if it overlaps a missing one or the end of the spectrum.
    """
    rebinned = np.empty(count, dtype=np.float32)
    for start in range(0, count, _SHIFT_BLOCK):
        block, left = rebinned[start : start + _SHIFT_BLOCK], first + start * width
        if abs(width - 1) < _LIKE_WIDTH and 2 <= left < flux.size - block.size - 3:
            _shift(flux, left, width, block)
        else:
            _average(flux, left, width, block)
    return rebinned


@inlined
def _average(flux: Flux, first: float, width: float, rebinned: Flux) -> None:
    """Fill `rebinned` as `rebin_even` describes, for pixels of any width."""
    for output in range(rebinned.size):
        left = first + output * width
        right = left + width
        if not (left >= 0 and right <= flux.size):  # which a NaN fails too
            rebinned[output] = np.nan
            continue
        blue, red = np.uint64(left), np.uint64(math.ceil(right) - 1)
        total = flux[blue] if red > blue else np.float32(0)
        for pixel in range(blue + np.uint64(1), red):
            total += flux[pixel]
        total += flux[red] * np.float32(right - red) - flux[blue] * np.float32(left - blue)
        rebinned[output] = total * np.float32(1 / width)


@inlined
def _shift(flux: Flux, first: float, width: float, rebinned: Flux) -> None:
    """Fill `rebinned` as `rebin_even` describes, for pixels of almost the input's width.

    Each then overlaps three input pixels at most, which allows a loop that is vectorised.
    """
    zero, one = np.float32(0), np.float32(1)
    # The pixel of `flux` that the middle of this stretch overlaps the most.
    nearest = int(first + (width - 1) * (rebinned.size + 1) / 2 + 0.5)
    offset, slip, whole = np.float32(first - nearest), np.float32(width - 1), np.float32(width)
    blue, centre, red = flux[nearest - 1 :], flux[nearest:], flux[nearest + 1 :]
    for i in range(rebinned.size):
        left = offset + slip * np.float32(np.int32(i))
        of_blue, of_red = max(-left, zero), max(left + slip, zero)
        total = (whole - of_blue - of_red) * centre[i]
        total += of_blue * blue[i] if of_blue > 0 else zero
        total += of_red * red[i] if of_red > 0 else zero
        rebinned[i] = total * (one / whole)


def blur(flux: Flux, sigma: NDArray[np.float64]) -> Flux:
    """Convolve with a Gaussian whose `sigma`, in pixels, is given for each pixel."""
    return convolve(flux, gaussian_weights(sigma[block_middles(flux.size)]))


def block_middles(pixels: int) -> NDArray[np.int64]:
    """The middle pixel of each `BLOCK`, of which the last may be short."""
    starts = np.arange(0, pixels, BLOCK)
    return starts + np.minimum(pixels - starts, BLOCK) // 2


@kernel
def gaussian_weights(sigma: NDArray[np.float64]) -> NDArray[np.float32]:
    """Make a row of a Gaussian's weights, from its centre outwards, for each `sigma` in pixels."""
    weights = np.zeros((sigma.size, int(_REACH_SIGMAS * sigma.max() + 0.5) + 1), dtype=np.float32)
    for row in range(sigma.size):
        weights[row, 0] = total = 1.0
        for offset in range(1, int(_REACH_SIGMAS * sigma[row] + 0.5) + 1):
            weights[row, offset] = math.exp(-0.5 * (offset / sigma[row]) ** 2)
            total += 2 * weights[row, offset]
        for offset in range(weights.shape[1]):
            weights[row, offset] /= total
    return weights


@kernel
def convolve(flux: Flux, weights: NDArray[np.float32]) -> Flux:
    """Blur each `BLOCK` of pixels with its row of `gaussian_weights`, or all with the only row.

    Missing pixels get no weight, and the result is NaN where they would have had half of it.
    """
    reach = weights.shape[1] - 1
    blurred = np.empty_like(flux)
    values = np.empty(BLOCK + 2 * reach, dtype=np.float32)
    present, weight_present = np.empty_like(values), np.empty(BLOCK, dtype=np.float32)
    for start in range(0, flux.size, BLOCK):
        block, row = blurred[start : start + BLOCK], weights[min(start // BLOCK, len(weights) - 1)]
        around = flux[max(start - reach, 0) : start + block.size + reach]
        if count_present(around) == block.size + 2 * reach:
            _weighted_sums(around, row, block)
            continue
        # Beside a gap or an end, divide by the weight of the pixels that are there.
        values[:] = present[:] = 0
        beyond_end = max(reach - start, 0)
        inner_values, inner_present = values[beyond_end:], present[beyond_end:]
        for i in range(around.size):
            missing = np.isnan(around[i])
            inner_values[i] = 0 if missing else around[i]
            inner_present[i] = 0 if missing else 1
        _weighted_sums(values, row, block)
        _weighted_sums(present, row, weight_present)
        for i in range(block.size):
            block[i] = block[i] / weight_present[i] if weight_present[i] > 0.5 else np.nan
    return blurred


@inlined
def _weighted_sums(around: Flux, weights: Flux, sums: Flux) -> None:
    """Fill `sums` with the convolution of `around` with symmetric `weights`.

    `around` is longer than `sums` at each end, by the reach of the weights.
    """
    reach = weights.size - 1
    centre, weight = around[reach:], weights[0]
    for i in range(sums.size):
        sums[i] = weight * centre[i]
    for offset in range(1, reach + 1):
        blue, red, weight = around[reach - offset :], around[reach + offset :], weights[offset]
        if weight:
            for i in range(sums.size):
                sums[i] += weight * (blue[i] + red[i])


@kernel
def count_present(flux: Flux) -> int:
    """The number of pixels that are not NaN."""
    count = np.int32(0)
    for i in range(flux.size):
        count = np.int32(count + (not np.isnan(flux[i])))  # numba would widen it to 64 bits
    return int(count)


@kernel
def average_parts(flux: Flux, parts: int) -> Flux:
    """The mean of each `parts` pixels, and NaN if one of them is missing."""
    means = np.zeros(flux.size // parts, dtype=np.float32)
    for part in range(parts):
        pixels = flux[part::parts]
        for i in range(means.size):
            means[i] += pixels[i] / np.float32(parts)
    return means


@kernel
def flatten(flux: Flux, continuum: Flux, lowest: float, highest: float, flat: Flux) -> None:
    """Fill `flat` with flux over continuum, clipped to the range from `lowest` to `highest`.

    It is exactly 1 where the flux is missing or the continuum is not above zero, and nowhere else,
    since a model recognises a missing pixel by that value.
    """
    low, high = np.float32(lowest), np.float32(highest)
    for i in range(flat.size):
        ratio = flux[i] / continuum[i]
        ratio = _NEARLY_ONE if ratio == 1 else ratio
        ratio = ratio if (continuum[i] > 0) & (not np.isnan(ratio)) else np.float32(1)
        ratio = low if ratio < low else ratio
        flat[i] = high if ratio > high else ratio
