"""Resampling as `kernels.rebin` does, but faster, for axes that are even or known beforehand."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from survey_scorer.spectra import kernels
from survey_scorer.spectra.compiling import exact_kernel, inlined, kernel
from survey_scorer.spectra.even_axis import TOLERANCE, Axis, EvenAxis
from survey_scorer.spectra.grid import Flux, Grid, Wavelengths

#: `_rebin_to_finer` writes this many pixels at once.
STROKE = 32


def rebin_to_grid(axis: Axis, flux: Flux, grid: Grid) -> Flux:
    """Resample, conserving flux. It is fastest if a pixel of `grid` is a whole number of pixels."""
    if isinstance(axis, EvenAxis):
        parts = round(grid.step / axis.step)
        if abs(grid.step / axis.step - parts) * grid.pixels < TOLERANCE:
            edge = (grid.start - axis[0]) / axis.step + 0.5
            first = math.floor(edge + TOLERANCE)
            phase = edge - first if edge - first > TOLERANCE else 0.0
            return _rebin_whole(flux, first, phase, parts, grid.pixels)
    return kernels.rebin(axis[:], flux, grid.edges)


@kernel
def lies_on_line(values: Wavelengths, first: float, step: float, tolerance: float) -> bool:
    """Whether each value is within `tolerance` of `first` plus its index times `step`."""
    within = True
    for i in range(values.size):
        within &= abs(values[i] - (first + step * np.int32(i))) <= tolerance
    return within


@exact_kernel  # copies of an exposure are told by a digest of this flux, on whichever worker
def _rebin_whole(flux: Flux, first: int, phase: float, parts: int, pixels: int) -> Flux:
    """Each output pixel is `parts` wide. The first begins `phase` of the way into pixel `first`.

    For HARPS it is several times as fast as `input_kernels.rebin_even`, which takes any width.
    """
    rebinned = np.full(pixels, np.nan, dtype=np.float32)
    touched = parts + (phase > 0)
    start = max(-(first // parts), 0)
    end = min((flux.size - first - touched) // parts + 1, pixels)
    if start < end:
        source, target = flux[first + start * parts :], rebinned[start:end]
        if parts == 3:  # that of HARPS. LLVM vectorises the loop only for a number that it can see
            _average_parts(source, target, np.float32(phase), 3, touched)
        else:
            _average_parts(source, target, np.float32(phase), parts, touched)
    return rebinned


@inlined
def _average_parts(source: Flux, target: Flux, phase: np.float32, parts: int, touched: int) -> None:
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
        places = (edges - grid.start) / grid.step
        first, widths = np.floor(places[:-1]), np.diff(places)
        if places[0] < 0 or places[-1] > grid.pixels - 2 or widths.max() > 2:
            raise ValueError("the pixels are too wide for the grid, or are not inside it")
        shares = np.clip(places[1:] - first - [[1], [2]], 0, 1) / widths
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
    """Each output is the flux of its `first` pixel, mixed with its shares of the next two."""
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
    """All outputs that begin in one pixel have its flux, but the last may reach into the next."""
    rebinned = np.empty(second.size + STROKE, dtype=np.float32)
    for pixel in range(flux.size - 1):
        start, end, own = np.int64(runs[pixel]), np.int64(runs[pixel + 1]), flux[pixel]
        if start == end:
            continue
        for stroke in range(start, end, STROKE):  # the next pixel overwrites what goes too far
            for i in range(STROKE):
                rebinned[np.uint64(stroke + i)] = own
        if second[end - 1] > 0:
            rebinned[end - 1] = own + second[end - 1] * (flux[pixel + 1] - own)
    return rebinned[: second.size]
