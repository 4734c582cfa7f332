"""A 1-D image with its wavelengths in the header, as a HARPS s1d, or in another extension."""

import re
from collections.abc import Iterator

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.axis import image_axis
from survey_scorer.spectra.even_axis import Axis
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.layouts import plain
from survey_scorer.spectra.layouts.gaps import marks_pixels, with_gaps


def recognises(file: FitsFile) -> bool:
    """Every file that no other layout takes comes here, to be read or told what it lacks."""
    return True


def read(file: FitsFile) -> Iterator[Exposure]:
    hdu = plain.spectrum_hdu(file)
    if hdu is None:
        raise _no_spectrum(file)
    header, shape = hdu.header, hdu.shape
    # IRAF follows the spectrum with its raw form, the sky and the error, as further bands.
    banded = len(shape) == 3 and header.text("BANDID1")
    pixels = plain.count_pixels(shape[1:] if banded else shape)
    beside = {
        other.name.lower(): other
        for other in file
        if other is not hdu and other.shape == shape and not other.is_table
    }
    bands = hdu.image().reshape(-1, pixels)
    # A band's card begins with what it is: `spectrum - background fit, weights variance`.
    kinds = [re.split(r"\W", header.upper(f"BANDID{n + 1}").lower())[0] for n in range(len(bands))]
    own = next((n for n, kind in enumerate(kinds) if not (banded and marks_pixels(kind))), 0)
    flux = with_gaps(bands[own], beside, lambda name: beside[name].image().reshape(-1, pixels)[own])
    if banded:
        flux = with_gaps(flux, kinds, lambda kind: bands[kinds.index(kind)])

    listed = beside.get("wave") or beside.get("wavelength")
    axis: Axis
    if listed and header.number("CRVAL1") in (None, 0, 1):  # these count pixels
        axis, unit = listed.image().ravel()[:pixels], listed.header.text("BUNIT")
    else:
        axis, unit = image_axis(header, pixels), header.text("CUNIT1")
    # In the FITS standard WAVE is a vacuum wavelength and AWAV an air one.
    vacuum = plain.is_vacuum(header, unit, header.upper("CTYPE1").partition("-")[0] == "WAVE")
    yield plain.to_exposure(header, axis, flux, unit=unit, vacuum=vacuum)


def _no_spectrum(file: FitsFile) -> UnusableSpectrumError:
    if file.header.text("PRODCATG") == "SCIENCE.SPECTRUM" and len(file.hdus) == 1:
        return UnusableSpectrumError("cut short", "it ends before the table that it announces")
    filled = [hdu for hdu in file if not hdu.is_empty]
    if columns := ", ".join(name.upper() for hdu in filled for name in hdu.columns):
        found = f"no WAVE and FLUX among the columns {columns[:200]}"
    elif filled:
        found = f"no flux, but only {', '.join(hdu.name or 'errors' for hdu in filled)[:200]}"
    else:
        found = "no data"
    return UnusableSpectrumError("no spectrum", f"the file has {found}")
