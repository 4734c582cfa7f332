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

#: At 5500 A, for a file that does not give the width of its lines.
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
    """At 5500 A, from the sigma of the line profile at each pixel."""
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
    """SDSS names an object after its position, cut off and not rounded."""
    hundredths, tenths = int(ra % 360 * 24_000 + 1e-6), int(abs(dec) * 36_000 + 1e-6)
    hours = f"{hundredths // 360_000:02}{hundredths // 6000 % 60:02}{hundredths % 6000 / 100:05.2f}"
    degrees = f"{tenths // 36_000:02}{tenths // 600 % 60:02}{tenths % 600 / 10:04.1f}"
    return f"SDSS J{hours}{'-' if dec < 0 else '+'}{degrees}"
