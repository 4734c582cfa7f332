"""What the usual cards of a header say about an observation."""

import contextlib
import math
import re
import warnings
from datetime import UTC, datetime, timedelta

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.exposure import Observation
from survey_scorer.spectra.header import Header
from survey_scorer.spectra.provenance import is_coadded, read_reduction
from survey_scorer.spectra.resolution import REFERENCE_WAVELENGTH, RESOLVING_POWER

MJD_ZERO = datetime(1858, 11, 17, tzinfo=UTC)
JD_OF_MJD_ZERO = 2_400_000.5

#: Each list of cards is in order of preference.
_NAME_CARDS = (
    "OBJECT",
    "ESO OBS TARG NAME",
    "TNG OBS TARG NAME",
    "OHP TARG NAME",
    "TARGNAME",
    "OBJNAME",
    "OBJ_NAME",
    "TARGET",
)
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
_DAY_CARDS = ("DATE-OBS", "DATE_OBS", "DATE-BEG", "UTDATE", "UT-DATE", "DATE-AVG")
_CLOCK_CARDS = ("TIME-OBS", "UT", "UTSTART", "UT-START", "UT-TIME", "UTC-OBS", "UTC")
_JULIAN_CARDS = (
    *("MJD-BEG", "EXPSTART", "MJD_OBS", "MJDOBS", "UTMJD_S", "MJD", "MJD-AVG"),
    *("JD", "JD-OBS", "JD_OBS", "HJD", "BJD"),
)
#: What observers and their software write where they have no name for the star.
PLACEHOLDER = re.compile(
    r"(?i)\W*|(?:no.?name|none|null|nan|n/?a|unknown|undefined|object|star|std|target|science"
    r"|spectrum|test)(?:,.*)?"
)
#: The words of a product that is not a star's spectrum, as in `ERRORBAR_SCI_POINT_REDL`.
_NO_STARLIGHT = re.compile("ERR|ERRORS?|ERRORBAR|VARIANCE|WEIGHTS?|SKY|BKG|BLAZE|FLAT|ARC")
#: The words of which ESO's pipelines make the names of their products.
_PRODUCT_WORD = re.compile(
    "RED|REDUCED|SCI|SCIENCE|FLUX|FLUXCAL|MERGED?|MERGE[12]D|RESAMPLED|WCALIB|S[12]D|IDP|FINAL"
    f"|SLIT|POINT|EXTND|LSS|MOS|IFU|BLUE|REDL|REDU|UVB|VIS|NIR|STD|A|B|{_NO_STARLIGHT.pattern}"
)
#: An EPOCH card is the old name of EQUINOX, but these values are the dates of Gaia's positions.
_GAIA_EPOCHS = (2015.0, 2015.5, 2016.0)


def read_observation(header: Header) -> Observation:
    ra, dec = _position(header)
    return Observation(
        star=_star(header),
        ra=ra,
        dec=dec,
        mjd=_mjd(header),
        instrument=header.upper("INSTRUME") or None,
        barycentric=_is_barycentric(header),
        simulated=header.text("SIMULATD") == "True",
        coadded=is_coadded(header),
        reduction=read_reduction(header),
    )


def read_resolving_power(header: Header) -> float | None:
    if (stated := header.number("SPEC_RES")) and stated > 0:
        return stated
    if header.text("TPLLIB") and (fwhm := header.number("FWHM")):  # a template library, in A
        return REFERENCE_WAVELENGTH / fwhm
    instrument = header.upper("INSTRUME")
    if instrument in ("HARPS", "ESPRESSO") and (mode := header.upper("ESO INS MODE")):
        return RESOLVING_POWER.get(mode) or RESOLVING_POWER[instrument]
    return RESOLVING_POWER.get(instrument)


def mjd_of(date: str | None) -> float | None:
    """The Modified Julian Date of a date in ISO form. It is in UTC unless it says otherwise."""
    try:
        moment = datetime.fromisoformat(date or "")
    except ValueError:
        return None
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - MJD_ZERO) / timedelta(days=1)


def check_product(header: Header) -> None:
    """Refuse a pipeline's file of errors, sky or the like, which has a spectrum's cards."""
    named = header.upper("OBJECT")
    product = header.upper("ESO PRO CATG") or (named if _is_product(named) else "")
    if "TELL_SPECTRUM" in product or any(map(_NO_STARLIGHT.fullmatch, product.split("_"))):
        raise UnusableSpectrumError("no spectrum", f"the product {product} is not a star's flux")


def _star(header: Header) -> str | None:
    """A name that many stars share would make one star of them all, so it is passed over."""
    product = header.upper("ESO PRO CATG")
    is_galah = header.upper("INSTRUME") == "HERMES-2DF"  # whose OBJECT may be the field
    for keyword in ("OBJ_NAME", *_NAME_CARDS) if is_galah else _NAME_CARDS:
        name = header.upper(keyword)
        if name != product and not PLACEHOLDER.fullmatch(name) and not _is_product(name):
            return header.text(keyword)
    return None


def _is_product(name: str) -> bool:
    known = [bool(_PRODUCT_WORD.fullmatch(word)) for word in name.split("_")]
    return known[0] and sum(known) > 1


def _is_barycentric(header: Header) -> bool | None:
    if header.text("DOPCOR01") or header.text("DOPCOR"):  # IRAF has shifted it, usually to rest
        return False
    frame = header.upper("SPECSYS")
    if frame:
        return frame.startswith(("BARY", "HELIO"))
    # The HARPS pipeline corrects its merged spectra without saying so.
    return True if header.upper("INSTRUME") in ("HARPS", "HARPN") else None


def _position(header: Header) -> tuple[float | None, float | None]:
    """Right ascension and declination in degrees, for the equinox J2000."""
    first = None
    for ra_card, dec_card in (cards for cards in _POSITION_CARDS if any(map(header.text, cards))):
        ra = _degrees(header, ra_card, sexagesimal_unit="hourangle", limits=(0, 360))
        dec = _degrees(header, dec_card, sexagesimal_unit="deg", limits=(-90, 90))
        if ra is not None and dec is not None and (ra or dec):
            said_so = re.search("J2000|ICRS", header.comment(ra_card).upper())
            return (
                (ra, dec) if said_so and not header.text("EQUINOX") else _to_j2000(header, ra, dec)
            )
        first = first or (ra, dec)
    return first or (None, None)


def _degrees(
    header: Header, keyword: str, *, sexagesimal_unit: str, limits: tuple[int, int]
) -> float | None:
    degrees, comment = header.number(keyword), header.comment(keyword).lower()
    if degrees is not None and re.search(r"radian|\[rad\]", comment):  # as in HARPS-N
        degrees = math.degrees(degrees)
    elif degrees is not None and re.search("(hh|dd)mmss", comment):  # digits with no marks between
        whole, rest = divmod(abs(degrees), 10_000)
        degrees = math.copysign(whole + rest // 100 / 60 + rest % 100 / 3600, degrees)
        degrees *= 15 if sexagesimal_unit == "hourangle" else 1
    elif degrees is not None and sexagesimal_unit == "hourangle" and degrees <= 24:
        unit = re.search(r"deg|[\[(]h[])]|\b(hrs?|hours?|hourangle|hh\.h+)\b", comment)
        degrees *= 15 if unit and unit[0] != "deg" else 1
    if degrees is None and (text := header.text(keyword)):
        from astropy.coordinates import Angle  # slow to import, and seldom needed

        with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
            degrees = float(Angle(text, unit=sexagesimal_unit).deg)
    return degrees if degrees is not None and limits[0] <= degrees <= limits[1] else None


def _to_j2000(header: Header, ra: float, dec: float) -> tuple[float, float]:
    system = header.upper("RADESYS") or header.upper("RADECSYS")
    is_a_date = header.number("EPOCH") in _GAIA_EPOCHS or "obs" in header.comment("EPOCH").lower()
    epoch = "" if is_a_date else header.upper("EPOCH")
    stated = re.fullmatch(r"([BJ]?)([\d.E+]+)", header.upper("EQUINOX") or epoch)
    letter, year = "", 1950.0 if system.startswith("FK4") else 2000.0
    if stated:
        with contextlib.suppress(ValueError):
            letter, year = stated[1], float(stated[2])
    if system == "ICRS" or year == 2000 or not 1800 < year < 2100:
        return ra, dec
    from astropy.coordinates import SkyCoord

    # The FITS standard: where no system is named, an equinox before 1984 is Besselian.
    besselian = letter == "B" or system.startswith("FK4") or (not letter + system and year < 1984)
    frame, equinox = ("fk4", f"B{year}") if besselian else ("fk5", f"J{year}")
    with warnings.catch_warnings(action="ignore"):
        position = SkyCoord(ra, dec, unit="deg", frame=frame, equinox=equinox).icrs
    return float(position.ra.deg), float(position.dec.deg)


def _mjd(header: Header) -> float | None:
    """The start of the exposure. A date with no time of day is the last resort."""
    if (mjd := _julian(header, "MJD-OBS")) and mjd % 1:
        return mjd
    clock = next(filter(None, (_clock(header, keyword) for keyword in _CLOCK_CARDS)), None)
    days = [_iso_day(day) for day in map(header.upper, _DAY_CARDS) if day]
    timed = [mjd_of(day if ":" in day else f"{day}T{clock}") for day in days]
    julian = [_julian(header, keyword) for keyword in _JULIAN_CARDS]
    found = [date for date in (mjd, *timed, *julian, *map(mjd_of, days)) if date]
    return next((date for date in found if date % 1), found[0] if found else None)


def _clock(header: Header, keyword: str) -> str | None:
    """A time of day in ISO form, from one with colons or from hours with decimals."""
    text, hours = header.upper(keyword), header.number(keyword)
    if hours is not None and 0 <= hours < 24:
        return (datetime.min + timedelta(hours=hours)).time().isoformat()
    return re.sub(r"^(?=\d:)", "0", text) if ":" in text else None


def _julian(header: Header, keyword: str) -> float | None:
    """A card that holds a Julian date, modified or not, whichever its name says."""
    days = header.number(keyword) or 0
    mjd = days - JD_OF_MJD_ZERO if days > JD_OF_MJD_ZERO else days
    return mjd if 15_000 < mjd < 90_000 else None  # 1900 to 2105


def _iso_day(day: str) -> str:
    """FITS wrote dates as DD/MM/YY until 1999, and some instruments write YYYY/MM/DD.

    A year under 50 could be of either century, or could be the day, so it makes no date.
    """
    return re.sub(r"^(\d\d)/(\d\d)/([5-9]\d)$", r"19\3-\2-\1", day).replace("/", "-")
