"""What the usual cards of a header say about an observation."""

import re

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.dates import read_mjd
from survey_scorer.spectra.exposure import Observation
from survey_scorer.spectra.header import Header
from survey_scorer.spectra.pointing import read_position
from survey_scorer.spectra.provenance import is_coadded, read_reduction
from survey_scorer.spectra.resolution import REFERENCE_WAVELENGTH, RESOLVING_POWER

#: The cards that may name the star, in order of preference.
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


def read_observation(header: Header) -> Observation:
    """Read the star's name, position, date and instrument from the cards that most files use.

    Parameters
    ----------
    header
        The header of the HDU that holds the spectrum, or the primary header.

    Returns
    -------
    The observation, with None for whatever the header does not say.
    """
    ra, dec = read_position(header)
    return Observation(
        star=_star(header),
        ra=ra,
        dec=dec,
        mjd=read_mjd(header),
        instrument=header.upper("INSTRUME") or None,
        barycentric=_is_barycentric(header),
        simulated=header.text("SIMULATD") == "True",
        coadded=is_coadded(header),
        reduction=read_reduction(header),
    )


def read_resolving_power(header: Header) -> float | None:
    """The resolving power at 5500 A that a header states or its instrument has, or else None."""
    stated = header.number("SPEC_RES")
    if stated and stated > 0:
        return stated
    fwhm = header.number("FWHM") if header.text("TPLLIB") else None  # a template library, in A
    if fwhm:
        return REFERENCE_WAVELENGTH / fwhm
    instrument = header.upper("INSTRUME")
    mode = header.upper("ESO INS MODE") if instrument in ("HARPS", "ESPRESSO") else None
    if mode:
        return RESOLVING_POWER.get(mode) or RESOLVING_POWER[instrument]
    return RESOLVING_POWER.get(instrument)


def check_product(header: Header) -> None:
    """Reject a pipeline's file of errors, sky or the like, which has a spectrum's cards."""
    named = header.upper("OBJECT")
    product = header.upper("ESO PRO CATG") or (named if _is_product(named) else "")
    if "TELL_SPECTRUM" in product or any(map(_NO_STARLIGHT.fullmatch, product.split("_"))):
        raise UnusableSpectrumError("no spectrum", f"the product {product} is not a star's flux")


def _star(header: Header) -> str | None:
    """The star's name, from the first card that holds no placeholder and no product's name.

    Many stars share such a name, which would make one star of them all.
    """
    product = header.upper("ESO PRO CATG")
    is_galah = header.upper("INSTRUME") == "HERMES-2DF"  # there, OBJECT may name the field
    cards = ("OBJ_NAME", *_NAME_CARDS) if is_galah else _NAME_CARDS
    for keyword in cards:
        name = header.upper(keyword)
        if name != product and not PLACEHOLDER.fullmatch(name) and not _is_product(name):
            return header.text(keyword)
    return None


def _is_product(name: str) -> bool:
    """Whether a name is that of a pipeline's product: its first word and another are such words."""
    first, *others = name.split("_")
    return bool(_PRODUCT_WORD.fullmatch(first)) and any(map(_PRODUCT_WORD.fullmatch, others))


def _is_barycentric(header: Header) -> bool | None:
    """Whether the wavelengths are in the barycentric frame, or None if the header does not show."""
    if header.text("DOPCOR01") or header.text("DOPCOR"):  # IRAF has shifted it, usually to rest
        return False
    frame = header.upper("SPECSYS")
    if frame:
        return frame.startswith(("BARY", "HELIO"))
    # The HARPS pipeline corrects its merged spectra without saying so.
    return True if header.upper("INSTRUME") in ("HARPS", "HARPN") else None
