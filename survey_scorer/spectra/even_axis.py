"""An axis of evenly spaced wavelengths, which needs no array and is quick to resample."""

import bisect
from dataclasses import dataclass, field, replace
from typing import overload

import numpy as np

from survey_scorer.spectra.grid import Wavelengths

#: An axis counts as even if no pixel is further off than this share of a step: 0.05 m/s for HARPS.
TOLERANCE = 1e-4


@dataclass(frozen=True)
class EvenAxis:
    """Evenly spaced wavelengths, indexed and searched like an array. `axis[:]` makes that array."""

    start: float
    """The wavelength of the pixel `reference`."""
    step: float
    """Above zero."""
    size: int
    reference: float = 0.0
    listed: Wavelengths | None = field(default=None, compare=False)
    """The wavelengths with their own rounding, if a file has listed them."""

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
        return (range(self.size)[index] - self.reference) * self.step + self.start

    def searchsorted(self, wavelength: float) -> int:
        """The number of pixels that lie below a wavelength."""
        near = int(min(max((wavelength - self[0]) / self.step, 0), self.size))
        return bisect.bisect_left(self, wavelength, max(near - 1, 0), min(near + 2, self.size))

    def __len__(self) -> int:
        return self.size


Axis = Wavelengths | EvenAxis


def even_axis(start: float, step: float, size: int, reference: float = 0.0) -> EvenAxis | None:
    """An `EvenAxis`, or None unless it is above zero and its step is far above rounding errors."""
    axis = EvenAxis(start, step, size, reference)
    if size > 1 and 0 < axis[0] < axis[-1] < np.inf and step > 1e-10 * max(axis[-1], abs(start)):
        return axis
    return None


def as_even(wavelength: Wavelengths) -> EvenAxis | None:
    """The even axis that has these wavelengths, if there is one."""
    from survey_scorer.spectra.resampling import lies_on_line  # which imports this module

    if wavelength.ndim != 1 or wavelength.size < 2:
        return None
    first, last = float(wavelength[0]), float(wavelength[-1])
    axis = even_axis(first, (last - first) / (wavelength.size - 1), wavelength.size)
    if axis is None or not lies_on_line(wavelength, first, axis.step, TOLERANCE * axis.step):
        return None
    return replace(axis, listed=wavelength)


def pixels_within(axis: Axis, blue: float, red: float) -> slice:
    """The pixels whose centres lie from `blue` up to `red`."""
    return slice(int(axis.searchsorted(blue)), int(axis.searchsorted(red)))
