"""The description of a model's input. `normalise` carries it out, for training and scoring."""

from typing import Any, Literal, Self

from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, model_validator

from survey_scorer.settings import Settings
from survey_scorer.spectra.grid import PAPER_GRID, STORE_GRID, Grid

#: The ranges of rest wavelength that are hidden from a model by default. Each is widened by
#: 500 km/s on both sides: a band moves in the rest frame, so a mask that followed it would show
#: the model the star's velocity.
BLANKED_BANDS = (
    (3700.0, 3790.0),  # where HARPS begins
    (5295.0, 5347.0),  # the gap between the HARPS detectors
    (6264.0, 6326.0),  # telluric oxygen, gamma band
    (6855.0, 7000.0),  # telluric oxygen, B band
)


class Preprocessing(Settings):
    """How a model's input is made from a stored spectrum.

    The defaults remove what identifies a star or an instrument, but not the star's chemistry.
    """

    steps: Literal["default", "paper"] = "default"
    """The procedure. `default` shifts to rest, blurs, blanks and divides by the continuum. `paper`
    only resamples and divides by a cubic."""
    grid: Grid = PAPER_GRID
    """The pixels of the model's input."""
    bins: PositiveInt = 25
    """The number of equal parts that the grid is cut into, one for each voter."""
    resolving_power: PositiveFloat = 48_000
    """The resolving power at 5500 A that spectra are blurred to. For other wavelengths, see
    `resolution.fwhm_angstrom`."""
    continuum: Literal["mean", "percentile", "gaussian"] = "mean"
    """How the continuum is estimated: by the mean or the 90th percentile in windows, or for a
    coarse grid by a Gaussian-weighted mean."""
    continuum_width: PositiveFloat = 6.0
    """The width of a window, or the sigma of the Gaussian, in Angstrom."""
    blank: tuple[tuple[float, float], ...] = BLANKED_BANDS
    """Ranges of rest wavelength that are set to 1 in every spectrum."""
    bridge: NonNegativeFloat = 0.0
    """A gap of up to this many Angstrom is bridged with a straight line, and counts as covered."""
    min_coverage: float = Field(default=0.8, gt=0, le=1)
    """A spectrum with a smaller share of the grid is not scored."""

    @model_validator(mode="before")
    @classmethod
    def _from_name(cls, value: Any) -> Any:
        """Let a settings file give just the name of the steps, as in `"paper"`."""
        return {"steps": value} if isinstance(value, str) else value

    @model_validator(mode="after")
    def _check_grid(self) -> Self:
        if self.grid.pixels % self.bins:
            raise ValueError(f"{self.grid.pixels} pixels do not divide into {self.bins} bins")
        if self.grid.start < STORE_GRID.start or self.grid.end > STORE_GRID.end:
            raise ValueError(f"the grid must lie within {STORE_GRID.start}-{STORE_GRID.end} A")
        if self.grid.step < STORE_GRID.step:
            raise ValueError(f"pixels cannot be finer than the store's {STORE_GRID.step} A")
        return self

    @property
    def bin_pixels(self) -> int:
        """The number of pixels in a bin."""
        return self.grid.pixels // self.bins

    def bin_slice(self, index: int) -> slice:
        """The pixels of a bin, counted from 0."""
        return slice(index * self.bin_pixels, (index + 1) * self.bin_pixels)

    def bin_range(self, index: int) -> tuple[float, float]:
        """The blue and red edges of a bin, in Angstrom."""
        width = self.bin_pixels * self.grid.step
        return self.grid.start + index * width, self.grid.start + (index + 1) * width
