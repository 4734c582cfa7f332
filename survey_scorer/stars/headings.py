"""The position and the V magnitude in a table of stars, under the headings that people use."""

import logging
import re

import pandas as pd

from survey_scorer.tables import positions

logger = logging.getLogger(__name__)

#: What may follow an angle's name, as in `RAJ2000` or `Dec (deg)`.
_FRAME_OR_UNIT = r"_?(?:j?2000|icrs|deg|degs|degrees)|_d"
_HOURS = r"_(?:h|hr|hrs|hour|hours)"
_RA = re.compile(
    rf"(?:f_)?(?:r_?a|right_ascension)(?:{_FRAME_OR_UNIT}|{_HOURS}|_?h_?m_?s|_hh_mm_ss)*"
)
_DEC = re.compile(rf"(?:f_)?(?:de|decl?|declination)(?:{_FRAME_OR_UNIT}|_?d_?m_?s|_dd_mm_ss)*")
#: Beside one of these, `ra_h` has only the whole hours.
_MINUTES = {"ram", "ra_m", "ra_min"}
_MAGNITUDES = ("vmag", "f_vmag", "flux_v", "mag_v", "v_mag", "sy_vmag")
#: In a table with one of these columns, `V` is vanadium.
_ELEMENTS = {"ti", "cr", "mn", "ni", "sc"}
#: A magnitude outside these is a table's way to say that it has none, as 99.99 is.
POSSIBLE_VMAG = (-2.0, 30.0)


def position_headings(table: pd.DataFrame) -> tuple[str, str] | None:
    """The columns of right ascension and declination. `ra` and `dec` come before any others."""
    if "ra" not in table and not _MINUTES.isdisjoint(table.columns):
        return None
    ra = next(filter(_RA.fullmatch, [*table.filter(["ra"]), *table]), None)
    dec = next(filter(_DEC.fullmatch, [*table.filter(["dec"]), *table]), None)
    return (ra, dec) if ra and dec else None


def star_positions(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """The positions in degrees. It warns of a table that seems to have some but gives none."""
    headings = position_headings(table)
    if headings is None:
        if unread := [name for name in table if re.match(r"(r_?a|dec)(h?$|_)", name)]:
            logger.warning(
                f"{table.attrs['path']} has `{unread[0]}`, but its positions were not read. Give "
                "them in two columns, `ra` and `dec`, in degrees or as 01:44:04.1 and -15:56:15."
            )
        return positions(table[[]])
    angles = table[list(headings)].set_axis(["ra", "dec"], axis=1)
    units = table.attrs.get("units", {})
    in_hours = re.search(rf"{_HOURS}(_|$)", headings[0]) and "_h_m" not in headings[0]
    ra_unit = units.get(headings[0], "h" if in_hours else None)
    angles.attrs = table.attrs | {"units": {"ra": ra_unit, "dec": units.get(headings[1])}}
    return positions(angles)


def magnitude_heading(table: pd.DataFrame) -> str | None:
    """The column of V magnitudes."""
    plain = ("v",) if _ELEMENTS.isdisjoint(table.columns) else ()
    return next(filter(table.__contains__, (*_MAGNITUDES, *plain)), None)
