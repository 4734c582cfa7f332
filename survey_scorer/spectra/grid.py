"""Evenly spaced grids of air wavelength, in Angstrom."""

from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt

from survey_scorer.settings import Settings

Wavelengths = NDArray[np.float64]  # float32 is too coarse to resample with
Flux = NDArray[np.float32]

SPEED_OF_LIGHT_KMS = 299_792.458


class Grid(Settings):
    """A row of pixels of equal width, in air wavelength and in Angstrom."""

    start: PositiveFloat
    """The blue edge of the first pixel."""
    step: PositiveFloat
    """The width of a pixel."""
    pixels: PositiveInt

    @property
    def end(self) -> float:
        """The red edge of the last pixel."""
        return self.start + self.step * self.pixels

    @property
    def edges(self) -> Wavelengths:
        """The wavelengths that bound the pixels, of which there is one more than of pixels."""
        return _positions(self.start, self.step, self.pixels + 1)

    @property
    def centres(self) -> Wavelengths:
        """The wavelength of the middle of each pixel."""
        return _positions(self.start + self.step / 2, self.step, self.pixels)

    def between(self, blue: float, red: float) -> slice:
        """The pixels that overlap a range of wavelength."""
        first = int(np.floor((blue - self.start) / self.step))
        last = int(np.ceil((red - self.start) / self.step))
        return slice(max(first, 0), max(min(last, self.pixels), 0))


@lru_cache(maxsize=16)
def _positions(first: float, step: float, count: int) -> Wavelengths:
    positions = first + step * np.arange(count, dtype=np.float64)
    positions.flags.writeable = False  # every caller gets this same array
    return positions


#: The grid of Zammit & Zarb Adami (2024), section 3.6.
PAPER_GRID = Grid(start=3781.5, step=0.03, pixels=104_350)

#: The store's finest grid. It is the paper's with 500 pixels more at each end, to leave room for
#: a shift to rest: 15 A, or 650 km/s at the red end.
STORE_GRID = Grid(start=3766.5, step=0.03, pixels=105_350)

#: The grids that spectra are stored on, from fine to coarse. All cover the same range. They are
#: few, because the spectra of one batch need an array for each grid.
STORE_GRIDS = (
    STORE_GRID,
    Grid(start=STORE_GRID.start, step=0.21, pixels=15_050),
    Grid(start=STORE_GRID.start, step=0.75, pixels=4_214),
)
