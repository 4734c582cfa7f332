"""What a header says of how a spectrum was made: by which pipeline, and from how many nights."""

import re

from survey_scorer.spectra.header import Header
from survey_scorer.spectra.resolution import MODES

#: Exposures that span more days than this are not of one night.
LONGEST_NIGHT_DAYS = 0.6

#: Each list of cards is in order of preference.
_PIPELINE_CARDS = (
    *("PROCSOFT", "ESO DRS VERSION", "ESO PRO REC1 PIPE ID"),
    *("TNG DRS VERSION", "TNG PRO REC1 PIPE ID"),
)
_BERV_CARDS = ("ESO DRS BERV", "ESO DRS BARYCORR", "ESO QC BERV", "TNG DRS BERV", "TNG QC BERV")


def read_reduction(header: Header) -> str | None:
    """The pipeline and its major version, and the instrument's mode unless it is the usual one.

    A HARPS s1d and the Phase 3 table that was converted from it both give `DRS 3`.
    """
    instrument = header.upper("INSTRUME")
    software = next(filter(None, map(header.text, _PIPELINE_CARDS)), "")
    # The first pipeline of HARPS gives the instrument's name as its own, as in `HARPS_3.8`.
    pipeline = major_version(re.sub(r"^HARP[SN][_ ](?=\d)", "DRS ", software))
    mode = header.upper("ESO INS MODE") if instrument in ("HARPS", "ESPRESSO") else None
    if mode not in MODES:
        return pipeline
    return f"{pipeline} {mode}" if pipeline else mode


def major_version(software: str | None) -> str | None:
    """Shorten `espdr/3.0.1` to `espdr 3`, and `v5_10_0` to `v5`."""
    named = re.match(r"\D*\d*", software or "")
    return re.sub(r"[\W_]+", " ", named[0] if named else "").strip() or None


def is_coadded(header: Header) -> bool | None:
    """Whether the spectrum is a sum over several nights or over unknown ones.

    The result is None if the header has no date and shows no sum.
    """
    start, end = header.number("MJD-OBS"), header.number("MJD-END")
    days = end - start if start and end else None
    if header.text("M_EPOCH") == "True" or (days or 0) > LONGEST_NIGHT_DAYS:
        return True
    if (header.number("NCOMBINE") or 1) > 1 or header.text("IMCMB002"):
        # Someone who sums files keeps the first one's dates. A pipeline lists them all.
        lists_exposures = header.text("PROV2") or header.text("PROVXTN") == "True"
        return days is None or not lists_exposures
    return False if start else None


def read_berv(header: Header) -> float | None:
    """The barycentric correction in km/s, from a pipeline that applies it."""
    values = (header.number(card) for card in _BERV_CARDS)
    return next((value for value in values if value is not None), None)
