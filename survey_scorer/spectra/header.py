"""What a FITS header says about an observation. A card that cannot be parsed counts as absent."""

import contextlib
import math
import re
import warnings
from datetime import UTC, datetime, timedelta

import rustfits
from astropy.io import fits

from survey_scorer.spectra.exposure import Observation
from survey_scorer.spectra.resolution import REFERENCE_WAVELENGTH, RESOLVING_POWER

MJD_ZERO = datetime(1858, 11, 17, tzinfo=UTC)
JD_OF_MJD_ZERO = 2_400_000.5


class Header:
    """The cards of an HDU, and under them any that it inherits.

    A HARPS header has 3,000 cards and we want a dozen, so only those asked for are parsed.
    """

    def __init__(self, hdu: rustfits.HDU, *, inherit: "Header | None" = None) -> None:
        self._cards: list[str] = hdu.header.cards
        self._plain = {c[:8].rstrip(): c for c in reversed(self._cards) if c[:1] != "H"}
        if inherit:
            self._cards += inherit._cards
            self._plain = inherit._plain | self._plain

    def card(self, keyword: str) -> str | None:
        """A keyword with spaces is a HIERARCH one. Others that begin with H are not indexed."""
        if " " not in keyword:
            return self._plain.get(keyword)
        prefix = f"HIERARCH {keyword}"
        return next((card for card in self._cards if card.startswith(prefix)), None)

    def text(self, keyword: str) -> str | None:
        if (card := self.card(keyword)) is None:
            return None
        with warnings.catch_warnings(action="ignore"), contextlib.suppress(fits.VerifyError):
            value = fits.Card.fromstring(card).value
            if not isinstance(value, fits.Undefined):
                return str(value).strip() or None
        return None

    def number(self, keyword: str) -> float | None:
        """The value as a finite number, also where the file has put it in quotes."""
        try:
            value = float(self.text(keyword) or "nan")
        except ValueError:
            return None
        return value if math.isfinite(value) else None


def read_observation(header: Header) -> Observation:
    instrument = (header.text("INSTRUME") or "").upper() or None
    frame = header.text("SPECSYS")
    barycentric: bool | None
    if frame:
        barycentric = frame.upper().startswith(("BARY", "HELIO"))
    else:  # the HARPS pipeline corrects its merged spectra without saying so
        barycentric = True if instrument in ("HARPS", "HARPN") else None
    ra, dec = (
        ("ALPHA", "DELTA") if header.card("ALPHA") and not header.card("RA") else ("RA", "DEC")
    )
    return Observation(
        star=_star(header),
        ra=_degrees(header, ra, sexagesimal_unit="hourangle", limits=(0, 360)),
        dec=_degrees(header, dec, sexagesimal_unit="deg", limits=(-90, 90)),
        mjd=_mjd(header),
        instrument=instrument,
        barycentric=barycentric,
        simulated=header.text("SIMULATD") == "True",
    )


def read_resolving_power(header: Header, instrument: str | None) -> float | None:
    if (stated := header.number("SPEC_RES")) and stated > 0:
        return stated
    if header.text("TPLLIB") and (fwhm := header.number("FWHM")):  # a template library, in A
        return REFERENCE_WAVELENGTH / fwhm
    if instrument == "HARPS" and header.text("ESO INS MODE") == "EGGS":
        return RESOLVING_POWER["EGGS"]
    return RESOLVING_POWER.get(instrument or "")


def _star(header: Header) -> str | None:
    name = header.text("OBJECT")
    # ESO sometimes puts the kind of frame there, which would make one star of all that have it.
    if name is None or name.upper().partition(",")[0] in ("OBJECT", "STAR", "STD"):
        return header.text("ESO OBS TARG NAME") or header.text("TNG OBS TARG NAME")
    return name


def _degrees(
    header: Header, keyword: str, *, sexagesimal_unit: str, limits: tuple[int, int]
) -> float | None:
    degrees = header.number(keyword)
    comment = (header.card(keyword) or "").lower().partition("/")[2]
    if degrees is not None and re.search(r"radian|\[rad\]", comment):  # as in HARPS-N
        degrees = math.degrees(degrees)
    elif degrees is not None and re.search(r"[\[(](h|hrs?|hours?)[])]", comment):
        degrees *= 15
    if degrees is None and (text := header.text(keyword)):
        from astropy.coordinates import Angle  # slow to import, and seldom needed

        with warnings.catch_warnings(action="ignore"), contextlib.suppress(ValueError):
            degrees = float(Angle(text, unit=sexagesimal_unit).deg)
    return degrees if degrees is not None and limits[0] <= degrees <= limits[1] else None


def _mjd(header: Header) -> float | None:
    if mjd := header.number("MJD-OBS"):
        return mjd - JD_OF_MJD_ZERO if mjd > JD_OF_MJD_ZERO else mjd
    day, clock = header.text("DATE-OBS") or "", header.text("TIME-OBS") or header.text("UT") or ""
    try:
        start = datetime.fromisoformat(f"{day}T{clock}" if "T" not in day and ":" in clock else day)
    except ValueError:
        return None
    return (start.replace(tzinfo=start.tzinfo or UTC) - MJD_ZERO) / timedelta(days=1)
