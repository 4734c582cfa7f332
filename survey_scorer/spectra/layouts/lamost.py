"""LAMOST at low resolution: a table in recent releases, and an image of five rows in older ones."""

from collections.abc import Iterator

import numpy as np

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.axis import vacuum_to_air
from survey_scorer.spectra.classes import pipeline_class
from survey_scorer.spectra.dates import mjd_of
from survey_scorer.spectra.exposure import Exposure, Observation, make_rising
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.header import Header
from survey_scorer.spectra.layouts import fibres
from survey_scorer.spectra.provenance import LONGEST_NIGHT_DAYS, major_version

#: The nominal resolving power. The files give none, and the true one varies from fibre to fibre.
RESOLVING_POWER = 1800.0
#: How far the observatory's local time is ahead of UTC.
LOCAL_TIME_DAYS = 8 / 24
_MINUTES_PER_DAY = 1440
_NO_TARGET = ("SKY", "DEAD", "UNUSED", "POSERR")


def recognises(file: FitsFile) -> bool:
    """Whether the file is LAMOST's, and has a COADD table or an image of five rows."""
    if file.header.upper("TELESCOP") != "LAMOST":
        return False
    if file[0].is_empty:
        return any(hdu.name.startswith("COADD") for hdu in file)
    return len(file[0].shape) == 2 and file[0].shape[0] == 5


def read(file: FitsFile) -> Iterator[Exposure]:
    """Yield the file's one spectrum, unless its fibre has no target or no data."""
    header = file.header
    if file.get("COADD_B") or file.get("COADD_R"):
        raise UnusableSpectrumError(
            "too little coverage", "LAMOST's medium resolution has two short arms, and is not read"
        )
    if any(header.upper(card) in _NO_TARGET for card in ("FIB_TYPE", "FIBERTYP", "OBJTYPE")):
        return
    if file[0].is_empty:
        coadd = file["COADD"]
        flux, ivar, axis = (coadd.column(name).ravel() for name in ("flux", "ivar", "wavelength"))
    else:
        flux, ivar, axis, *_ = file[0].image()
    if (ivar > 0).any():
        axis, flux = make_rising(axis.astype(np.float64), fibres.mask_unweighted(flux, ivar))
        wavelength = axis if header.text("VACUUM") == "False" else vacuum_to_air(axis)
        yield Exposure(wavelength, flux, RESOLVING_POWER, _observation(header))


def _observation(header: Header) -> Observation:
    ra, dec = fibres.position(header.number("RA"), header.number("DEC"))
    return Observation(
        star=header.text("DESIG"),
        ra=ra,
        dec=dec,
        pointing_arcsec=fibres.POINTING_ARCSEC,
        mjd=_start(header),
        instrument="LAMOST",
        # Heliocentric and barycentric velocities differ by 0.013 km/s at most.
        barycentric=header.text("HELIO") != "False",
        object_class=pipeline_class(header.upper("CLASS"), header.text("SUBCLASS") or ""),
        coadded=_spans_nights(header),
        reduction=major_version(header.text("VERSPIPE")) or "1D",
    )


def _spans_nights(header: Header) -> bool | None:
    """Whether the exposures are of more than one night, or None if the header has no times."""
    # LMJMLIST has the minute of each exposure, and may be filled up with zeros.
    minutes = [int(word) for word in header.upper("LMJMLIST").split("-") if word.isdecimal()]
    days = [minute / _MINUTES_PER_DAY for minute in minutes if minute]
    if not days:
        ends = mjd_of(header.text("DATE-BEG")), mjd_of(header.text("DATE-END"))
        days = [day for day in ends if day]
    return max(days) - min(days) > LONGEST_NIGHT_DAYS if days else None


def _start(header: Header) -> float | None:
    """The MJD of the first exposure, from DATE-BEG or LMJMLIST, which are always in local time.

    DATE-OBS is not used. It claims to be in UTC, but is often local time.
    """
    local = mjd_of(header.text("DATE-BEG"))
    first_minute = header.upper("LMJMLIST").partition("-")[0]
    if not local and first_minute.isdecimal():
        local = int(first_minute) / _MINUTES_PER_DAY
    return local - LOCAL_TIME_DAYS if local else header.number("MJD")
