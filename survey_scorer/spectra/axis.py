"""Converting a file's spectral axis to air wavelengths in Angstrom."""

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
    """Work out the axis of a 1-D image from its header, in the file's own unit and medium."""
    kind = header.upper("CTYPE1")
    if kind.startswith("MULTISPE"):
        return multispec_axis(header, pixels)
    if _OTHER_AXIS.fullmatch(kind):
        raise _not_linear(f"CTYPE1 = {kind}")
    if header.number("DC-FLAG") == 2:
        raise _not_linear("DC-FLAG = 2")
    start, step, reference = _start_step_and_reference(header)

    # By IRAF's convention the cards hold logarithms. Optical ones lie in this range, to base 10.
    cards_are_logs = header.number("DC-FLAG") == 1 or kind.startswith("LOG") or 3.3 < start < 4.1
    # By the FITS standard's, the axis is logarithmic but the cards hold wavelengths.
    is_standard_log = kind.endswith("-LOG")
    if cards_are_logs and start > 100:
        raise UnusableSpectrumError(
            "no wavelengths", f"the axis is logarithmic, but CRVAL1 is {start}"
        )
    is_linear = not cards_are_logs and not is_standard_log
    even = even_axis(start, step, pixels, reference) if is_linear else None
    if even:
        return even
    with np.errstate(all="ignore"):
        offsets = (np.arange(pixels, dtype=np.float64) - reference) * step
        if cards_are_logs:
            return 10 ** (start + offsets) if start < 5 else np.exp(start + offsets)
        if is_standard_log:
            return start * np.exp(offsets / start)
        return start + offsets


def _start_step_and_reference(header: Header) -> tuple[float, float, float]:
    """The axis's value at its reference pixel, its step, and that pixel counted from 0."""
    start, step = header.number("CRVAL1"), header.number("CD1_1")
    factors = [value for value in map(header.number, ("CDELT1", "PC1_1")) if value]
    if not step and factors:  # a factor that is absent counts as 1
        step = math.prod(factors)
    only_counts_pixels = start in (0, 1) and step == 1
    if start is None or not step or only_counts_pixels:
        raise UnusableSpectrumError(
            "no wavelengths", "the image has no linear or logarithmic axis in CRVAL1 and CDELT1"
        )
    reference = header.number("CRPIX1")
    return start, step, 0 if reference is None else reference - 1


def _not_linear(card: str) -> UnusableSpectrumError:
    return UnusableSpectrumError(
        "no wavelengths", f"the axis ({card}) is not linear in wavelength; resample it first"
    )


def to_air_angstrom(axis: Axis, unit: str | None, *, vacuum: bool) -> Axis:
    """Convert a rising axis in `unit`, and in vacuum if `vacuum` is set, to Angstrom in air."""
    factor = _angstroms_per_unit(axis, unit)
    wavelength = axis if factor == 1 else axis[:] * factor
    return vacuum_to_air(wavelength[:]) if vacuum else wavelength


def _angstroms_per_unit(axis: Axis, unit: str | None) -> float:
    """The factor for the stated unit, unless only another one puts the axis in the optical.

    The cards that state a unit are often wrong.
    """
    stated = ANGSTROMS_PER_UNIT.get((unit or "").lower(), 1.0)
    if not axis.size:
        return stated
    for factor in (stated, *ANGSTROMS_PER_UNIT.values()):
        if axis[0] < STORE_GRID.end / factor and axis[-1] > STORE_GRID.start / factor:
            return factor
    return stated


def vacuum_to_air(wavelength: Wavelengths) -> Wavelengths:
    """Convert wavelengths in Angstrom from vacuum to air, by the IAU's formula (Morton 2000).

    The formula has poles in the far ultraviolet, so below 2000 A its value at 2000 A is used.
    """
    wavenumber_squared = (1e4 / np.maximum(wavelength, 2000.0)) ** 2
    return wavelength / (
        1.0000834254
        + 0.02406147 / (130 - wavenumber_squared)
        + 0.00015998 / (38.9 - wavenumber_squared)
    )
