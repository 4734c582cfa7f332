"""Evenly spaced grids of air wavelength, in Angstrom."""

import numpy as np
from numpy.typing import NDArray
from pydantic import PositiveFloat, PositiveInt

from survey_scorer.settings import Settings

Wavelengths = NDArray[np.float64]  # float32 is too coarse to resample with
Flux = NDArray[np.float32]

SPEED_OF_LIGHT_KMS = 299_792.458


class Grid(Settings):
    """Pixels of one width."""

    start: PositiveFloat
    """Blue edge of the first pixel."""
    step: PositiveFloat
    """Width of a pixel."""
    pixels: PositiveInt

    @property
    def end(self) -> float:
        """Red edge of the last pixel."""
        return self.start + self.step * self.pixels

    @property
    def edges(self) -> Wavelengths:
        return self.start + self.step * np.arange(self.pixels + 1, dtype=np.float64)

    @property
    def centres(self) -> Wavelengths:
        return self.start + self.step * (np.arange(self.pixels, dtype=np.float64) + 0.5)

    def between(self, blue: float, red: float) -> slice:
        """The pixels that overlap a range of wavelength."""
        first = int(np.floor((blue - self.start) / self.step))
        last = int(np.ceil((red - self.start) / self.step))
        return slice(max(first, 0), max(min(last, self.pixels), 0))


#: Section 3.6 of the paper.
PAPER_GRID = Grid(start=3781.5, step=0.03, pixels=104_350)

#: The paper's grid and 500 pixels more at each end: 15 A, or 650 km/s at the red one.
STORE_GRID = Grid(start=3766.5, step=0.03, pixels=105_350)
