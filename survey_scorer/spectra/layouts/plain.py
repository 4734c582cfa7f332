"""What the two general layouts, `table` and `image`, have in common."""

import math

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.axis import to_air_angstrom
from survey_scorer.spectra.even_axis import EvenAxis, as_even
from survey_scorer.spectra.exposure import Exposure, check_pixels, make_rising
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.hdu import Hdu
from survey_scorer.spectra.header import Header
from survey_scorer.spectra.layouts.gaps import marks_pixels
from survey_scorer.spectra.observation import check_product, read_observation, read_resolving_power
from survey_scorer.spectra.provenance import read_berv

#: Names of columns and of extensions, in order of preference.
IN_AIR = ("wave_air", "wavelength_air", "awav")
IN_VACUUM = ("wave_vac", "wavelength_vac", "loglam")
WAVELENGTHS = (*IN_AIR, "wave", "wavelength", "lambda", *IN_VACUUM)
FLUXES = ("flux", "flux_reduced", "flux_el")
#: Names of the extension that holds the spectrum.
_SPECTRA = (*FLUXES, "sci", "spectrum", "spec", "data")
#: Extensions that go with a spectrum and are not one, beside its errors, weights and flags.
_COMPANIONS = {*WAVELENGTHS, "sky", "background", "blaze", "continuum", "telluric", "snr"}


def spectrum_hdu(file: FitsFile) -> Hdu | None:
    """Find the HDU that holds the spectrum, or give None if none can.

    Of those that can, the primary HDU or one that is named as the flux is preferred to the first.
    """
    possible = [hdu for hdu in file if _may_be_spectrum(hdu)]
    for hdu in possible:
        if hdu is file[0] or hdu.name.lower() in _SPECTRA:
            return hdu
    return possible[0] if possible else None


def count_pixels(shape: tuple[int, ...]) -> int:
    """Count the pixels of an array, and reject it if more than one axis is longer than 1."""
    pixels = math.prod(shape)
    check_pixels(pixels)
    if pixels and pixels != max(shape):
        size = " x ".join(map(str, shape))
        raise UnusableSpectrumError(
            "unmerged orders", f"the data are 2-D ({size}); use the merged 1-D spectrum (s1d)"
        )
    return pixels


def is_vacuum(header: Header, unit: str | None, implied: bool) -> bool:
    """Whether the wavelengths are in vacuum.

    A card or a `unit` that names the medium outright overrules what the type of the axis has
    `implied`.
    """
    if header.text("XSL_ID"):  # the X-shooter Spectral Library is in air, whatever its cards say
        return False
    medium = header.upper("AIRORVAC") or header.upper("VACUUM")
    if medium:
        return medium.startswith(("VAC", "T", "Y", "1"))
    return "vacuum" in (unit or "").lower() or implied


def to_exposure(
    header: Header, axis: NDArray | EvenAxis, flux: NDArray, *, unit: str | None, vacuum: bool
) -> Exposure:
    """Make an `Exposure` of an axis in `unit` and its flux, with what the usual cards say."""
    check_product(header)
    if not isinstance(axis, EvenAxis):
        axis = np.ascontiguousarray(axis, dtype=np.float64)
        axis = as_even(axis) or axis
    if not isinstance(axis, EvenAxis):
        axis, flux = make_rising(axis, flux)
    return Exposure(
        wavelength_air=to_air_angstrom(axis, unit, vacuum=vacuum),
        flux=flux,
        resolving_power=read_resolving_power(header),
        observation=read_observation(header),
        berv_kms=read_berv(header),
    )


def _may_be_spectrum(hdu: Hdu) -> bool:
    """Whether an HDU has data that are not errors, flags, sky or the like."""
    if hdu.is_empty:
        return False
    if hdu.is_table:
        return bool(hdu.find_column(*WAVELENGTHS) and hdu.find_column(*FLUXES))
    name = hdu.name.lower()
    is_companion = hdu.header.upper("HDUCLAS2") in ("ERROR", "QUALITY") or name in _COMPANIONS
    return not is_companion and not marks_pixels(name)
