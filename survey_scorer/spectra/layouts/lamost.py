"""LAMOST at low resolution: a table in recent releases, and an image of five rows in older ones."""

from collections.abc import Iterator

import numpy as np

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.axis import vacuum_to_air
from survey_scorer.spectra.classes import pipeline_class
from survey_scorer.spectra.exposure import Exposure, Observation, rising
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.header import Header
from survey_scorer.spectra.layouts import fibres
from survey_scorer.spectra.observation import mjd_of
from survey_scorer.spectra.provenance import LONGEST_NIGHT_DAYS, major_version

#: The nominal value. The files give none, and the true one varies from fibre to fibre.
RESOLVING_POWER = 1800.0
LOCAL_TIME_DAYS = 8 / 24
_NO_TARGET = ("SKY", "DEAD", "UNUSED", "POSERR")


def recognises(file: FitsFile) -> bool:
    if file.header.upper("TELESCOP") != "LAMOST":
        return False
    if file[0].is_empty:
        return any(hdu.name.startswith("COADD") for hdu in file)
    return len(file[0].shape) == 2 and file[0].shape[0] == 5


def read(file: FitsFile) -> Iterator[Exposure]:
    header = file.header
    if file.get("COADD_B") or file.get("COADD_R"):
        raise UnusableSpectrumError(
            "too little coverage", "LAMOST's medium resolution has two short arms, and is not read"
        )
    if any(header.upper(card) in _NO_TARGET for card in ("FIB_TYPE", "FIBERTYP", "OBJTYPE")):
        return
    if file[0].is_empty:
        columns = (file["COADD"].column(name) for name in ("flux", "ivar", "wavelength"))
        flux, ivar, axis = map(np.ravel, columns)
    else:
        flux, ivar, axis, *_ = file[0].image()
    if (ivar > 0).any():
        axis, flux = rising(axis.astype(np.float64), fibres.weighted(flux, ivar))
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
    """LMJMLIST has the minute of each exposure, and may be filled up with zeros."""
    minutes = [int(word) for word in header.upper("LMJMLIST").split("-") if word.isdecimal()]
    days = [minute / 1440 for minute in minutes if minute]
    days = days or [day for card in ("DATE-BEG", "DATE-END") if (day := mjd_of(header.text(card)))]
    return max(days) - min(days) > LONGEST_NIGHT_DAYS if days else None


def _start(header: Header) -> float | None:
    """DATE-OBS claims to be in UTC, but is often local time. These two cards always are."""
    minute = header.upper("LMJMLIST").partition("-")[0]
    local = mjd_of(header.text("DATE-BEG")) or (int(minute) / 1440 if minute.isdecimal() else None)
    return local - LOCAL_TIME_DAYS if local else header.number("MJD")
