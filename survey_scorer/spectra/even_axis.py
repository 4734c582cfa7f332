"""An axis of evenly spaced wavelengths, which needs no array and is quick to resample."""

import bisect
from dataclasses import dataclass, field, replace
from typing import overload

import numpy as np

from survey_scorer.spectra.compiling import kernel
from survey_scorer.spectra.grid import Wavelengths

#: An axis counts as even if no pixel is further off than this share of a step: 0.05 m/s for HARPS.
TOLERANCE = 1e-4


@dataclass(frozen=True)
class EvenAxis:
    """Evenly spaced wavelengths, indexed and searched like an array. `axis[:]` makes that array."""

    start: float
    """The wavelength of the pixel `reference`."""
    step: float
    """The distance between pixels, which is above zero."""
    size: int
    reference: float = 0.0
    """The pixel, counted from 0, that has the wavelength `start`."""
    listed: Wavelengths | None = field(default=None, compare=False)
    """The wavelengths exactly as a file lists them, if it does. Indexing then gives these."""

    @property
    def shape(self) -> tuple[int]:
        return (self.size,)

    @overload
    def __getitem__(self, index: int) -> float: ...
    @overload
    def __getitem__(self, index: slice) -> Wavelengths: ...
    def __getitem__(self, index: int | slice) -> float | Wavelengths:
        if self.listed is not None:
            return self.listed[index]
        if isinstance(index, slice):
            pixels = np.arange(*index.indices(self.size), dtype=np.float64)
            return (pixels - self.reference) * self.step + self.start
        pixel = range(self.size)[index]  # which checks the index, and resolves a negative one
        return (pixel - self.reference) * self.step + self.start

    def searchsorted(self, wavelength: float) -> int:
        """The number of pixels that lie below a wavelength."""
        # Rounding may put this estimate a pixel off, so its neighbours are searched too.
        near = int(min(max((wavelength - self[0]) / self.step, 0), self.size))
        return bisect.bisect_left(self, wavelength, max(near - 1, 0), min(near + 2, self.size))

    def __len__(self) -> int:
        return self.size


#: The wavelengths of a spectrum's pixels. `axis[:]` is an array in either case.
Axis = Wavelengths | EvenAxis


def even_axis(start: float, step: float, size: int, reference: float = 0.0) -> EvenAxis | None:
    """Make an `EvenAxis`, or give None if these values do not describe a usable one."""
    axis = EvenAxis(start, step, size, reference)
    rises_from_above_zero = size > 1 and 0 < axis[0] < axis[-1] < np.inf
    if not rises_from_above_zero:
        return None
    step_outweighs_rounding = step > 1e-10 * max(axis[-1], abs(start))
    return axis if step_outweighs_rounding else None


def as_even(wavelength: Wavelengths) -> EvenAxis | None:
    """Describe an array of wavelengths as an `EvenAxis`, or give None if they are not even."""
    if wavelength.ndim != 1 or wavelength.size < 2:
        return None
    first, last = float(wavelength[0]), float(wavelength[-1])
    axis = even_axis(first, (last - first) / (wavelength.size - 1), wavelength.size)
    if axis is None or not _lies_on_line(wavelength, first, axis.step, TOLERANCE * axis.step):
        return None
    return replace(axis, listed=wavelength)


@kernel
def _lies_on_line(values: Wavelengths, first: float, step: float, tolerance: float) -> bool:
    """Whether each value is within `tolerance` of `first` plus its index times `step`."""
    within = True
    for i in range(values.size):
        within &= abs(values[i] - (first + step * np.int32(i))) <= tolerance
    return within


def pixels_within(axis: Axis, blue: float, red: float) -> slice:
    """The pixels whose centres lie from `blue` up to `red`."""
    return slice(int(axis.searchsorted(blue)), int(axis.searchsorted(red)))
