"""Resampling as `kernels.rebin` does, but faster, for axes that are even or known beforehand."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from survey_scorer.spectra import kernels
from survey_scorer.spectra.compiling import exact_kernel, inlined, kernel
from survey_scorer.spectra.even_axis import TOLERANCE, Axis, EvenAxis
from survey_scorer.spectra.grid import Flux, Grid, Wavelengths

#: `_rebin_to_finer` always writes this many pixels at once, so that its loop is vectorised.
WRITE_WIDTH = 32


def rebin_to_grid(axis: Axis, flux: Flux, grid: Grid) -> Flux:
    """Resample flux from `axis` onto `grid`, conserving it.

    This is fastest if the axis is even, and a whole number of its pixels make one of the grid.
    """
    if isinstance(axis, EvenAxis):
        parts = round(grid.step / axis.step)
        drift_pixels = abs(grid.step / axis.step - parts) * grid.pixels
        if drift_pixels < TOLERANCE:
            edge = (grid.start - axis[0]) / axis.step + 0.5  # the grid's start, in pixels of `axis`
            first = math.floor(edge + TOLERANCE)
            phase = edge - first if edge - first > TOLERANCE else 0.0
            return _rebin_whole(flux, first, phase, parts, grid.pixels)
    return kernels.rebin(axis[:], flux, grid.edges)


@exact_kernel  # copies are recognised by a digest of this flux, so every worker must agree on it
def _rebin_whole(flux: Flux, first: int, phase: float, parts: int, pixels: int) -> Flux:
    """Resample onto `pixels` pixels that are each `parts` input pixels wide.

    The first begins `phase` of the way into the input pixel `first`. For HARPS this is several
    times as fast as `input_kernels.rebin_even`, which takes any width.
    """
    rebinned = np.full(pixels, np.nan, dtype=np.float32)
    touched = parts + (phase > 0)  # the input pixels that one output pixel overlaps
    start = max(-(first // parts), 0)
    end = min((flux.size - first - touched) // parts + 1, pixels)
    if start < end:
        source, target = flux[first + start * parts :], rebinned[start:end]
        if parts == 3:  # as for HARPS. LLVM vectorises the loop only if the number is a constant
            _average_parts(source, target, np.float32(phase), 3, touched)
        else:
            _average_parts(source, target, np.float32(phase), parts, touched)
    return rebinned


@inlined
def _average_parts(source: Flux, target: Flux, phase: np.float32, parts: int, touched: int) -> None:
    """Fill `target` with means of `source`, as `_rebin_whole` describes."""
    last, share = source[touched - 1 :], np.float32(1 / parts)
    for output in range(target.size):
        total = (np.float32(1) - phase) * source[parts * output] + phase * last[parts * output]
        for part in range(1, parts):
            total += source[parts * output + part]
        target[output] = total * share


class Rebinning(NamedTuple):
    """The weights that resample a grid onto other pixels, worked out once for many spectra.

    Those pixels must lie inside the grid, and be at most twice as wide as its own.
    """

    first: NDArray[np.uint32]
    """For each output pixel, the first pixel of the grid that it overlaps."""
    shares: Flux
    """Of shape (2, outputs): how much of an output pixel lies in the two pixels after that."""
    runs: NDArray[np.uint32] | None
    """For each pixel of the grid, the first output pixel that begins in it or after it. It is None
    unless the grid is much coarser than the output."""

    @classmethod
    def between(cls, grid: Grid, edges: Wavelengths) -> "Rebinning":
        """Work out the weights from `grid` to the pixels that lie between `edges`."""
        places = (edges - grid.start) / grid.step  # in pixels of the grid
        first, widths = np.floor(places[:-1]), np.diff(places)
        if places[0] < 0 or places[-1] > grid.pixels - 2 or widths.max() > 2:
            raise ValueError("the pixels are too wide for the grid, or are not inside it")
        ends = places[1:] - first  # of each output pixel, from the start of its first grid pixel
        shares = np.clip([ends - 1, ends - 2], 0, 1) / widths
        runs = np.searchsorted(first, np.arange(grid.pixels + 1)).astype(np.uint32)
        coarse = widths.max() < 0.25
        return cls(first.astype(np.uint32), shares.astype(np.float32), runs if coarse else None)

    def apply(self, flux: Flux) -> Flux:
        """Resample a flux that is on the grid."""
        if self.runs is None:
            return _rebin_to_alike(flux, self.first, self.shares[0], self.shares[1])
        return _rebin_to_finer(flux, self.runs, self.shares[0])


@kernel
def _rebin_to_alike(flux: Flux, first: NDArray[np.uint32], second: Flux, third: Flux) -> Flux:
    """Resample onto pixels of about the same width, given the weights of a `Rebinning`.

    Each output is the flux of its `first` pixel, mixed with its shares of the next two.
    """
    rebinned, zero = np.empty(first.size, dtype=np.float32), np.float32(0)
    next_flux, third_flux = flux[1:], flux[2:]
    for output in range(first.size):
        pixel = first[output]
        own, after, last = flux[pixel], next_flux[pixel], third_flux[pixel]
        # A missing pixel that has no share must not make the result NaN.
        from_second = second[output] * (after - own) if second[output] > zero else zero
        from_third = third[output] * (last - own) if third[output] > zero else zero
        rebinned[output] = own + from_second + from_third
    return rebinned


@kernel
def _rebin_to_finer(flux: Flux, runs: NDArray[np.uint32], second: Flux) -> Flux:
    """Resample onto much finer pixels, given the weights of a `Rebinning`.

    All outputs that begin in one pixel have its flux, but the last may reach into the next pixel.
    """
    rebinned = np.empty(second.size + WRITE_WIDTH, dtype=np.float32)
    for pixel in range(flux.size - 1):
        start, end, own = np.int64(runs[pixel]), np.int64(runs[pixel + 1]), flux[pixel]
        if start == end:
            continue
        for block in range(start, end, WRITE_WIDTH):  # the next pixel overwrites what goes too far
            for i in range(WRITE_WIDTH):
                rebinned[np.uint64(block + i)] = own
        if second[end - 1] > 0:
            rebinned[end - 1] = own + second[end - 1] * (flux[pixel + 1] - own)
    return rebinned[: second.size]
