"""From what a file calls its spectral axis to air wavelengths in Angstrom."""

import math
import re

import numpy as np

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.even_axis import Axis, even_axis
from survey_scorer.spectra.grid import STORE_GRID, Wavelengths
from survey_scorer.spectra.header import Header
from survey_scorer.spectra.multispec import multispec_axis

ANGSTROMS_PER_UNIT = {"angstrom": 1.0, "nm": 10.0, "um": 1e4, "micron": 1e4, "m": 1e10}
#: The FITS standard's axes that are not wavelengths, or are neither linear nor logarithmic in them.
_OTHER_AXIS = re.compile(
    r"(FREQ|ENER|WAVN|VRAD|VOPT|ZOPT|VELO|BETA).*|[A-Z]{4}-(?!LOG|LIN|WAV$)[A-Z0-9]{3}(-.*)?"
)


def image_axis(header: Header, pixels: int) -> Axis:
    """The axis of a 1-D image, in the file's own unit and medium."""
    kind = header.upper("CTYPE1")
    if kind.startswith("MULTISPE"):
        return multispec_axis(header, pixels)
    if _OTHER_AXIS.fullmatch(kind) or header.number("DC-FLAG") == 2:
        named = f"CTYPE1 = {kind}" if _OTHER_AXIS.fullmatch(kind) else "DC-FLAG = 2"
        raise UnusableSpectrumError(
            "no wavelengths", f"the axis ({named}) is not linear in wavelength; resample it first"
        )
    start, step = header.number("CRVAL1"), header.number("CD1_1")
    factors = [value for value in map(header.number, ("CDELT1", "PC1_1")) if value]
    if not step and factors:  # one that is absent counts as 1
        step = math.prod(factors)
    if start is None or not step or (start in (0, 1) and step == 1):  # those count pixels
        raise UnusableSpectrumError(
            "no wavelengths", "the image has no linear or logarithmic axis in CRVAL1 and CDELT1"
        )
    reference = header.number("CRPIX1")
    reference = 0 if reference is None else reference - 1
    holds_logarithm = header.number("DC-FLAG") == 1 or kind.startswith("LOG") or 3.3 < start < 4.1
    even = even_axis(start, step, pixels, reference)
    if even and not holds_logarithm and not kind.endswith("-LOG"):
        return even
    with np.errstate(all="ignore"):
        axis = (np.arange(pixels, dtype=np.float64) - reference) * step
        if holds_logarithm:
            if start > 100:
                raise UnusableSpectrumError(
                    "no wavelengths", f"the axis is logarithmic, but CRVAL1 is {start}"
                )
            # IRAF's convention: the cards hold the logarithm, usually to base 10.
            return 10 ** (start + axis) if start < 5 else np.exp(start + axis)
        if kind.endswith("-LOG"):  # the FITS standard's: the cards hold wavelengths
            return start * np.exp(axis / start)
    axis += start
    return axis


def to_air_angstrom(axis: Axis, unit: str | None, *, vacuum: bool) -> Axis:
    """Convert a rising axis. Unit cards are often wrong, so one that puts the spectrum outside
    the optical gives way to a unit that puts it inside."""
    stated = ANGSTROMS_PER_UNIT.get((unit or "").lower(), 1.0)
    optical = (
        factor
        for factor in (stated, *ANGSTROMS_PER_UNIT.values())
        if axis.size and axis[0] < STORE_GRID.end / factor and axis[-1] > STORE_GRID.start / factor
    )
    factor = next(optical, stated)
    wavelength = axis if factor == 1 else axis[:] * factor
    return vacuum_to_air(wavelength[:]) if vacuum else wavelength


def vacuum_to_air(wavelength: Wavelengths) -> Wavelengths:
    """Morton 2000, the IAU standard. It has poles in the far ultraviolet, which stays as it is."""
    wavenumber_squared = (1e4 / np.maximum(wavelength, 2000.0)) ** 2
    return wavelength / (
        1.0000834254
        + 0.02406147 / (130 - wavenumber_squared)
        + 0.00015998 / (38.9 - wavenumber_squared)
    )
