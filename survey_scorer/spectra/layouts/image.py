"""A 1-D image with its wavelengths in the header, as a HARPS s1d, or in another extension."""

import re
from collections.abc import Iterator

from numpy.typing import NDArray

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.axis import image_axis
from survey_scorer.spectra.even_axis import Axis
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.hdu import Hdu
from survey_scorer.spectra.header import Header
from survey_scorer.spectra.layouts import plain
from survey_scorer.spectra.layouts.gaps import marks_pixels, mask_bad_pixels


def recognises(file: FitsFile) -> bool:
    """Accept every file, so that one that no other layout takes is read or told what it lacks."""
    return True


def read(file: FitsFile) -> Iterator[Exposure]:
    """Yield the file's one spectrum."""
    hdu = plain.spectrum_hdu(file)
    if hdu is None:
        raise _no_spectrum(file)
    header = hdu.header
    beside = {
        other.name.lower(): other
        for other in file
        if other is not hdu and other.shape == hdu.shape and not other.is_table
    }
    flux = _flux(hdu, beside)

    listed = beside.get("wave") or beside.get("wavelength")
    axis: Axis
    if listed and header.number("CRVAL1") in (None, 0, 1):  # such cards only count pixels
        axis, unit = listed.image().ravel()[: flux.size], listed.header.text("BUNIT")
    else:
        axis, unit = image_axis(header, flux.size), header.text("CUNIT1")
    # In the FITS standard WAVE is a vacuum wavelength and AWAV an air one.
    axis_type = header.upper("CTYPE1").partition("-")[0]
    vacuum = plain.is_vacuum(header, unit, implied=axis_type == "WAVE")
    yield plain.to_exposure(header, axis, flux, unit=unit, vacuum=vacuum)


def _flux(hdu: Hdu, beside: dict[str, Hdu]) -> NDArray:
    """The spectrum in an image, with NaN wherever its bands or the images `beside` it say."""
    # IRAF may add the raw spectrum, the sky and the error, as further bands of one image.
    has_bands = len(hdu.shape) == 3 and hdu.header.text("BANDID1")
    pixels = plain.count_pixels(hdu.shape[1:] if has_bands else hdu.shape)
    bands = hdu.image().reshape(-1, pixels)
    kinds = [_band_kind(hdu.header, band) for band in range(len(bands))] if has_bands else []
    flux_band = next((band for band, kind in enumerate(kinds) if not marks_pixels(kind)), 0)

    def load_image(name: str) -> NDArray:
        return beside[name].image().reshape(-1, pixels)[flux_band]

    flux = mask_bad_pixels(bands[flux_band], beside, load_image)
    if has_bands:
        flux = mask_bad_pixels(flux, kinds, lambda kind: bands[kinds.index(kind)])
    return flux


def _band_kind(header: Header, band: int) -> str:
    """The first word of a band's card, as in `spectrum - background fit, weights variance`."""
    return re.split(r"\W", header.upper(f"BANDID{band + 1}").lower())[0]


def _no_spectrum(file: FitsFile) -> UnusableSpectrumError:
    """The error for a file in which no HDU is a spectrum, saying what it has instead."""
    if file.header.text("PRODCATG") == "SCIENCE.SPECTRUM" and len(file.hdus) == 1:
        return UnusableSpectrumError("cut short", "it ends before the table that it announces")
    filled = [hdu for hdu in file if not hdu.is_empty]
    columns = ", ".join(name.upper() for hdu in filled for name in hdu.columns)
    if columns:
        found = f"no WAVE and FLUX among the columns {columns[:200]}"
    elif filled:
        found = f"no flux, but only {', '.join(hdu.name or 'errors' for hdu in filled)[:200]}"
    else:
        found = "no data"
    return UnusableSpectrumError("no spectrum", f"the file has {found}")
