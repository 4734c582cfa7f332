"""A spectrum as its file gives it, and what the file says of the observation."""

from dataclasses import dataclass, field
from typing import Annotated

import numpy as np
from numpy.typing import NDArray

from survey_scorer.columns import Column
from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.even_axis import Axis, EvenAxis
from survey_scorer.spectra.grid import Wavelengths

#: The most pixels in a spectrum: 16 times as many as HARPS has.
MAX_PIXELS = 5_000_000
MIN_PIXELS = 100
#: The most spectra in a file. A plate of BOSS has 1,000, and DESI's largest files some thousands.
MAX_SPECTRA = 50_000


@dataclass(frozen=True)
class Observation:
    """What was observed, when and how. A field is None where the file does not say.

    Each field is described by its `Column`, and becomes that column of `scores.parquet`.
    """

    star: Annotated[
        str | None, Column("Name, as the manifest or the header writes it", "meta.id")
    ] = None
    ra: Annotated[
        float | None,
        Column(
            "Right ascension in the header, or else in the manifest", "pos.eq.ra;meta.main", "deg"
        ),
    ] = None
    dec: Annotated[
        float | None,
        Column("Declination in the header, or else in the manifest", "pos.eq.dec;meta.main", "deg"),
    ] = None
    mjd: Annotated[
        float | None, Column("Start of the exposure, as a Modified Julian Date", "time.start", "d")
    ] = None
    instrument: Annotated[str | None, Column("Spectrograph", "meta.id;instr")] = None
    barycentric: Annotated[
        bool | None, Column("Whether rv_kms is barycentric", "meta.code;pos.frame")
    ] = None
    simulated: Annotated[bool, Column("Whether the file is from the simulator", "meta.code")] = (
        False
    )
    pointing_arcsec: Annotated[
        float | None,
        Column(
            "Error of the position; null if it is only where the telescope pointed",
            "stat.error;pos.eq",
            "arcsec",
        ),
    ] = None
    object_class: Annotated[
        str | None,
        Column("star, white dwarf, galaxy or quasar, if the survey says", "src.class"),
    ] = None
    coadded: Annotated[
        bool | None,
        Column("Whether it is a sum over several nights, or over unknown ones", "meta.code;obs"),
    ] = None
    reduction: Annotated[
        str | None,
        Column("Pipeline and mode, as far as they set the velocities' zero point", "meta.software"),
    ] = None


class _AxisField:
    """A dataclass field that is given an array or an `EvenAxis`, and reads as an array.

    The array of an `EvenAxis` is built only when the field is first read, which a run never does.
    """

    def __get__(self, exposure: "Exposure | None", owner: type) -> Wavelengths:
        if exposure is None:
            raise AttributeError  # which tells `dataclass` that the field has no default
        if "_wavelengths" not in vars(exposure):
            vars(exposure)["_wavelengths"] = exposure.axis[:]
        return vars(exposure)["_wavelengths"]

    def __set__(self, exposure: "Exposure", axis: Axis) -> None:
        vars(exposure)["_axis"] = axis


@dataclass(frozen=True)
class Exposure:
    """One spectrum on its file's own pixels, as a layout yields it.

    Parameters
    ----------
    wavelength_air
        The centres of the pixels, in air and in Angstrom, strictly rising. It is given as an array
        or an `EvenAxis`, and always reads as an array.
    flux
        The flux of each pixel, at any scale. A gap is NaN, or a run of one value.
    resolving_power
        The resolving power at 5500 A, if known. NaN, or a value not above zero, counts as unknown.
    observation
        The star's name, position, date and so on.
    member
        The spectrum's row in a file of many spectra, counted from 0.
    berv_kms
        The barycentric correction that the pipeline says it has applied.

    Raises
    ------
    UnusableSpectrumError
        If the arrays differ in shape, are too short or too long, or the wavelengths do not rise.
    """

    wavelength_air: _AxisField = _AxisField()
    flux: NDArray[np.floating]  # type: ignore[misc]  # the field above has no default
    resolving_power: float | None = None
    observation: Observation = field(default_factory=Observation)
    member: int = 0
    berv_kms: float | None = None

    @property
    def axis(self) -> Axis:
        """The wavelengths as they were given, which spares building the array of an even axis."""
        return vars(self)["_axis"]

    def __post_init__(self) -> None:
        power = 0.0 if self.resolving_power is None else float(self.resolving_power)
        object.__setattr__(self, "resolving_power", power if 0 < power < np.inf else None)
        axis = self.axis
        check_pixels(self.flux.size)
        if self.flux.ndim != 1 or self.flux.shape != axis.shape:
            raise UnusableSpectrumError(
                "no spectrum",
                f"the flux has shape {self.flux.shape}, the axis {axis.shape}",
            )
        if self.flux.size < MIN_PIXELS:
            raise UnusableSpectrumError("no spectrum", f"only {self.flux.size} pixels")
        if not isinstance(axis, EvenAxis) and not (axis[1:] > axis[:-1]).all():
            raise UnusableSpectrumError(
                "unmerged orders", "the wavelengths turn back or repeat; merge the orders first"
            )


def check_pixels(count: int) -> None:
    """Reject a spectrum as `too large` if it has more than `MAX_PIXELS`."""
    if count > MAX_PIXELS:
        raise UnusableSpectrumError("too large", f"{count:,} pixels; the limit is {MAX_PIXELS:,}")


def check_spectra(count: int) -> None:
    """Reject a file as `too large` if it has more than `MAX_SPECTRA`."""
    if count > MAX_SPECTRA:
        raise UnusableSpectrumError("too large", f"{count:,} spectra; the limit is {MAX_SPECTRA:,}")


def make_rising(wavelength: Wavelengths, flux: NDArray) -> tuple[Wavelengths, NDArray]:
    """Drop the pixels that have no wavelength, and reverse a spectrum that runs red to blue."""
    placed = (wavelength > 0) & (wavelength < np.inf)
    if flux.shape == wavelength.shape and not placed.all():
        wavelength, flux = wavelength[placed], flux[placed]
    if wavelength.size and wavelength[0] > wavelength[-1]:
        return wavelength[::-1].copy(), flux[::-1]
    return wavelength, flux
