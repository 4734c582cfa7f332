"""Where the telescope pointed, from the many ways in which headers give it."""

import contextlib
import math
import re
import warnings

from survey_scorer.spectra.header import Header

#: The cards of right ascension and declination, in order of preference.
_POSITION_CARDS = (
    ("RA", "DEC"),
    ("ALPHA", "DELTA"),
    ("RA_TARG", "DEC_TARG"),
    ("OBJCTRA", "OBJCTDEC"),
    ("OBJRA", "OBJDEC"),
    ("RA_OBS", "DEC_OBS"),
    ("RA_DEG", "DEC_DEG"),
    ("RA-D", "DEC-D"),
    ("TARGRA", "TARGDEC"),
    ("OBJ_RA", "OBJ_DEC"),
    ("CAT-RA", "CAT-DEC"),
)
#: An EPOCH card is the old name of EQUINOX, but these values are the dates of Gaia's positions.
_GAIA_EPOCHS = (2015.0, 2015.5, 2016.0)
_DEGREES_PER_HOUR = 15


def read_position(header: Header) -> tuple[float | None, float | None]:
    """The right ascension and the declination in degrees, for the equinox J2000.

    A pair of cards that is incomplete, or that is (0, 0), is used only if there is no better one.
    """
    fallback = None
    for ra_card, dec_card in _POSITION_CARDS:
        if not header.text(ra_card) and not header.text(dec_card):
            continue
        ra = _degrees(header, ra_card, is_ra=True)
        dec = _degrees(header, dec_card, is_ra=False)
        if ra is None or dec is None or ra == dec == 0:
            fallback = fallback or (ra, dec)
            continue
        comment_says_j2000 = re.search("J2000|ICRS", header.comment(ra_card).upper())
        if comment_says_j2000 and not header.text("EQUINOX"):
            return ra, dec
        return _to_j2000(header, ra, dec)
    return fallback or (None, None)


def _degrees(header: Header, keyword: str, *, is_ra: bool) -> float | None:
    """The coordinate in a card, in degrees, or None if it is absent, unreadable or impossible."""
    number = header.number(keyword)
    degrees: float | None
    if number is not None:
        degrees = _number_in_degrees(number, header.comment(keyword).lower(), is_ra=is_ra)
    elif text := header.text(keyword):
        degrees = _text_in_degrees(text, is_ra=is_ra)
    else:
        return None
    lowest, highest = (0, 360) if is_ra else (-90, 90)
    return degrees if degrees is not None and lowest <= degrees <= highest else None


def _number_in_degrees(number: float, comment: str, *, is_ra: bool) -> float:
    """Convert a number from the unit that its card's comment names. By default that is degrees."""
    if re.search(r"radian|\[rad\]", comment):  # as in HARPS-N
        return math.degrees(number)
    if re.search("(hh|dd)mmss", comment):  # sexagesimal digits with no marks between them
        whole, rest = divmod(abs(number), 10_000)
        minutes, seconds = divmod(rest, 100)
        angle = math.copysign(whole + minutes / 60 + seconds / 3600, number)
        return angle * _DEGREES_PER_HOUR if is_ra else angle
    if is_ra and number <= 24:
        first_unit = re.search(r"deg|[\[(]h[])]|\b(hrs?|hours?|hourangle|hh\.h+)\b", comment)
        if first_unit and first_unit[0] != "deg":
            return number * _DEGREES_PER_HOUR
    return number


def _text_in_degrees(text: str, *, is_ra: bool) -> float | None:
    """Convert a sexagesimal angle, or give None if the text is not one."""
    from astropy.coordinates import Angle  # slow to import, and seldom needed

    with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
        return float(Angle(text, unit="hourangle" if is_ra else "deg").deg)
    return None


def _to_j2000(header: Header, ra: float, dec: float) -> tuple[float, float]:
    """Precess a position from the header's equinox to J2000."""
    system = header.upper("RADESYS") or header.upper("RADECSYS")
    letter, year = _equinox(header, system)
    if system == "ICRS" or year == 2000 or not 1800 < year < 2100:
        return ra, dec
    from astropy.coordinates import SkyCoord  # slow to import, and seldom needed

    # By the FITS standard, an equinox before 1984 is Besselian where no system is named.
    is_unnamed = not letter and not system
    is_besselian = letter == "B" or system.startswith("FK4") or (is_unnamed and year < 1984)
    frame, equinox = ("fk4", f"B{year}") if is_besselian else ("fk5", f"J{year}")
    with warnings.catch_warnings(action="ignore"):
        position = SkyCoord(ra, dec, unit="deg", frame=frame, equinox=equinox).icrs
    return float(position.ra.deg), float(position.dec.deg)


def _equinox(header: Header, system: str) -> tuple[str, float]:
    """The equinox's letter (B, J or none) and its year. By default it is that of the `system`."""
    epoch_is_a_date = (
        header.number("EPOCH") in _GAIA_EPOCHS or "obs" in header.comment("EPOCH").lower()
    )
    epoch = "" if epoch_is_a_date else header.upper("EPOCH")
    stated = re.fullmatch(r"([BJ]?)([\d.E+]+)", header.upper("EQUINOX") or epoch)
    if stated:
        with contextlib.suppress(ValueError):
            return stated[1], float(stated[2])
    return "", 1950.0 if system.startswith("FK4") else 2000.0
