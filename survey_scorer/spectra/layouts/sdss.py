"""What the layouts of SDSS have in common. All are in vacuum, and all but one barycentric."""

import math

import numpy as np
from numpy.typing import NDArray

from survey_scorer.spectra.exposure import Observation
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.grid import Wavelengths
from survey_scorer.spectra.header import Header
from survey_scorer.spectra.layouts import fibres
from survey_scorer.spectra.provenance import major_version
from survey_scorer.spectra.resolution import FWHM_PER_SIGMA, REFERENCE_WAVELENGTH

#: The resolving power at 5500 A of a file that does not give the width of its lines.
USUAL_RESOLVING_POWER = 1800.0
FIRST_BOSS_PLATE = 3510
#: The unit of a dispersion is a pixel of 1e-4 in log10 of the wavelength.
_PIXEL = 1e-4 * math.log(10)


def is_image_of_a_plate(file: FitsFile) -> bool:
    """Whether the primary HDU is an image of calibrated spectra, of one fibre or of all.

    Its axis is the logarithm of the wavelength.
    """
    header = file.header
    is_sdss = header.upper("TELESCOP").startswith("SDSS")
    return is_sdss and len(file[0].shape) == 2 and 3 < (header.number("CRVAL1") or 0) < 5


def resolving_power(wavelength: Wavelengths, dispersion: NDArray | None) -> float:
    """The resolving power at 5500 A, from the line profile's sigma at each pixel, if given."""
    if dispersion is None or dispersion.shape != wavelength.shape:
        return USUAL_RESOLVING_POWER
    near = dispersion[(np.abs(wavelength - REFERENCE_WAVELENGTH) < 250) & (dispersion > 0)]
    if not near.size:
        return USUAL_RESOLVING_POWER
    return round(1 / (FWHM_PER_SIGMA * _PIXEL * float(np.median(near))), 0)


def observation(
    header: Header, ra: float | None, dec: float | None, object_class: str | None = None
) -> Observation:
    """The observation of the fibre at a position. The header's RA and DEC are the plate's."""
    ra, dec = fibres.position(ra, dec)
    seconds = header.number("TAI-BEG") or header.number("TAI")
    plate = header.number("PLATEID") or FIRST_BOSS_PLATE
    nights = set(header.upper("MJDLIST").split())
    return Observation(
        star=None if ra is None or dec is None else _designation(ra, dec),
        ra=ra,
        dec=dec,
        pointing_arcsec=fibres.POINTING_ARCSEC,
        mjd=seconds / 86_400 if seconds else header.number("MJD"),
        instrument="SDSS" if plate < FIRST_BOSS_PLATE else "BOSS",
        barycentric=True,
        object_class=object_class,
        coadded=len(nights) > 1 if nights else None,
        reduction=major_version(header.text("VERS2D")) or "spec2d",
    )


def _designation(ra: float, dec: float) -> str:
    """The name that SDSS gives the object at a position, whose digits are cut off, not rounded."""
    # In hundredths of a second of time, and tenths of an arcsecond.
    hours, hundredths = divmod(int(ra % 360 * 24_000 + 1e-6), 360_000)
    minutes, hundredths = divmod(hundredths, 6000)
    degrees, tenths = divmod(int(abs(dec) * 36_000 + 1e-6), 36_000)
    arcminutes, tenths = divmod(tenths, 600)
    sign = "-" if dec < 0 else "+"
    return (
        f"SDSS J{hours:02}{minutes:02}{hundredths / 100:05.2f}"
        f"{sign}{degrees:02}{arcminutes:02}{tenths / 10:04.1f}"
    )
