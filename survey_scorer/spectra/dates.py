"""The date of an observation, from the many ways in which headers give it."""

import re
from datetime import UTC, datetime, timedelta

from survey_scorer.spectra.header import Header

MJD_ZERO = datetime(1858, 11, 17, tzinfo=UTC)
JD_OF_MJD_ZERO = 2_400_000.5

#: Each list of cards is in order of preference.
_DAY_CARDS = ("DATE-OBS", "DATE_OBS", "DATE-BEG", "UTDATE", "UT-DATE", "DATE-AVG")
_CLOCK_CARDS = ("TIME-OBS", "UT", "UTSTART", "UT-START", "UT-TIME", "UTC-OBS", "UTC")
_JULIAN_CARDS = (
    *("MJD-BEG", "EXPSTART", "MJD_OBS", "MJDOBS", "UTMJD_S", "MJD", "MJD-AVG"),
    *("JD", "JD-OBS", "JD_OBS", "HJD", "BJD"),
)


def read_mjd(header: Header) -> float | None:
    """The start of the exposure as a Modified Julian Date, or None if no card gives it.

    A date with no time of day is the last resort.
    """
    stated = _julian(header, "MJD-OBS")
    if stated and _has_time_of_day(stated):
        return stated
    clock = _time_of_day(header)
    days = [_iso_day(day) for day in map(header.upper, _DAY_CARDS) if day]

    candidates = [stated]
    candidates += [mjd_of(day if ":" in day else f"{day}T{clock}") for day in days]
    candidates += [_julian(header, keyword) for keyword in _JULIAN_CARDS]
    candidates += [mjd_of(day) for day in days]
    found = [mjd for mjd in candidates if mjd]
    if not found:
        return None
    return next(filter(_has_time_of_day, found), found[0])


def mjd_of(date: str | None) -> float | None:
    """Convert a date in ISO form to a Modified Julian Date, or give None if it is not one.

    The date is in UTC unless it says otherwise.
    """
    try:
        moment = datetime.fromisoformat(date or "")
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - MJD_ZERO) / timedelta(days=1)


def _has_time_of_day(mjd: float) -> bool:
    return mjd % 1 != 0


def _time_of_day(header: Header) -> str | None:
    """The time of day in ISO form, from the first card that has it in decimal hours or colons."""
    for keyword in _CLOCK_CARDS:
        text, hours = header.upper(keyword), header.number(keyword)
        if hours is not None and 0 <= hours < 24:
            return (datetime.min + timedelta(hours=hours)).time().isoformat()
        if ":" in text:
            return re.sub(r"^(?=\d:)", "0", text)  # ISO needs two digits of hours
    return None


def _julian(header: Header, keyword: str) -> float | None:
    """The MJD in a card that holds a Julian date, modified or not, whichever its name says."""
    days = header.number(keyword) or 0
    mjd = days - JD_OF_MJD_ZERO if days > JD_OF_MJD_ZERO else days
    return mjd if 15_000 < mjd < 90_000 else None  # 1900 to 2105


def _iso_day(day: str) -> str:
    """Rewrite DD/MM/YY, which FITS used until 1999, and YYYY/MM/DD in ISO form.

    A year under 50 could be of either century, or could be the day, so it makes no date.
    """
    return re.sub(r"^(\d\d)/(\d\d)/([5-9]\d)$", r"19\3-\2-\1", day).replace("/", "-")
