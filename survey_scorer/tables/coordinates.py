"""Reading the positions in a table, under the headings and in the notations that people use."""

import logging
import re
import warnings
from collections.abc import Collection
from contextlib import suppress
from typing import TypeVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from survey_scorer.tables.headings import column_name
from survey_scorer.tables.values import (
    MINUS_SIGNS,
    NUMBER,
    as_cells,
    numbers,
    optional_numbers,
    refuse_rows,
    without_blanks,
)

logger = logging.getLogger(__name__)

Angles = TypeVar("Angles", pd.Series, np.ndarray)

#: What may follow an angle's name, as in `RAJ2000` or `Dec (deg)`.
_FRAME_OR_UNIT = r"_?(?:j?2000|icrs|deg|degs|degrees)|_d"
_HOURS = r"_(?:h|hr|hrs|hour|hours)"
_RA = re.compile(
    rf"(?:f_)?(?:r_?a|right_ascension)(?:{_FRAME_OR_UNIT}|{_HOURS}|_?h_?m_?s|_hh_mm_ss)*"
)
_DEC = re.compile(rf"(?:f_)?(?:de|decl?|declination)(?:{_FRAME_OR_UNIT}|_?d_?m_?s|_dd_mm_ss)*")
#: Beside one of these, `ra_h` has only the whole hours.
_MINUTES = {"ram", "ra_m", "ra_min"}
#: CDS and the journals give each part a column: RAh, RAm, RAs, DE-, DEd, DEm and DEs.
_RA_PARTS, _DEC_SIGN, _DEC_PARTS = ("rah", "ram", "ras"), "de", ("ded", "dem", "des")
#: SIMBAD's web pages give both angles in one column.
_SIMBAD = re.compile(r"coord\d_(?:icrs|fk5)_j2000.*")
#: The size in degrees of each other unit of angle.
_DEGREES_IN = {"rad": 180 / np.pi, **dict.fromkeys(("h", "hr", "hour", "hours", "hourangle"), 15)}


def position_columns(names: Collection[str]) -> list[str] | None:
    """The columns that hold the position, or None if there are none.

    There are two for right ascension and declination, one in SIMBAD's layout, and more in CDS's.
    `ra` and `dec` come before any others.
    """
    ra = "ra" if "ra" in names else next(filter(_RA.fullmatch, names), None)
    dec = "dec" if "dec" in names else next(filter(_DEC.fullmatch, names), None)
    has_parts = all(name in names for name in (*_RA_PARTS[:2], *_DEC_PARTS[:2]))
    if has_parts and dec == _DEC_SIGN:  # That is `DE-`, and not the declination.
        dec = next((name for name in names if name != dec and _DEC.fullmatch(name)), None)
    if ra and dec:
        has_only_whole_hours = re.search(f"{_HOURS}$", ra) and not _MINUTES.isdisjoint(names)
        if not has_only_whole_hours:
            return [ra, dec]
    if has_parts:
        return [name for name in (*_RA_PARTS, _DEC_SIGN, *_DEC_PARTS) if name in names]
    return list(filter(_SIMBAD.fullmatch, names))[:1] or None


def has_positions(table: pd.DataFrame) -> bool:
    """Whether a table has columns that `positions` can read."""
    return position_columns(table.columns) is not None


def positions(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Right ascension and declination in degrees, with NaN where they are not given.

    A position that cannot be read is refused, with its row. A table that seems to have positions
    under other headings gives a warning.
    """
    columns = position_columns(table.columns)
    if columns is None:
        _warn_of_unread_positions(table)
        return pd.Series(np.nan, table.index), pd.Series(np.nan, table.index)
    if len(columns) == 1:
        table, columns = _split_simbads_column(table, columns[0]), ["ra", "dec"]
    if len(columns) == 2:
        ra_column, dec_column = columns
        ra, dec = _degrees(table, ra_column, is_ra=True), _degrees(table, dec_column, is_ra=False)
    else:
        ra_column, dec_column = _RA_PARTS[0], _DEC_PARTS[0]
        ra, dec = 15 * _add_parts(table, _RA_PARTS), _add_parts(table, _DEC_PARTS)
        if _DEC_SIGN in table:
            dec = dec.mask(table[_DEC_SIGN].isin(["-", *MINUS_SIGNS]), -dec.abs())
    refuse_rows(table, ra_column, (ra < 0) | (ra > 360), "it must be from 0 to 360 degrees")
    refuse_rows(table, dec_column, dec.abs() > 90, "it must be from -90 to 90 degrees")
    return ra, dec


def _warn_of_unread_positions(table: pd.DataFrame) -> None:
    pattern = r"(?:r_?a|dec)(?:h?$|h?_|j2000|b?1950|deg)"
    unread = [name for name in table if re.match(pattern, name)]
    if unread:
        logger.warning(
            f"{table.attrs.get('path', 'the table')} has `{unread[0]}`, but its positions were not "
            "read. Give them for J2000 in two columns, `ra` and `dec`, in degrees or as "
            "01:44:04.1 and -15:56:15."
        )


def _split_simbads_column(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """The table with `ra` and `dec`, from cells such as `01 44 04.1 -15 56 15`."""
    cells = table[column].astype("string")
    cells = cells.mask(cells.str.contains("No Coord|^[~=-]+$", na=False))
    parts = cells.str.extract(r"^([\d.: ]+?)\s*([+-][\d.: ]+)")
    unread = cells.notna() & parts[0].isna()
    refuse_rows(table, column, unread, "write both angles, as in 01 44 04.1 -15 56 15")
    return table.assign(ra=parts[0], dec=parts[1])


def _add_parts(table: pd.DataFrame, columns: tuple[str, str, str]) -> pd.Series:
    """An angle from its columns of whole hours or degrees, minutes and any seconds."""
    whole, minutes, seconds = (optional_numbers(table, column) for column in columns)
    return _from_sexagesimal(whole, minutes, seconds.fillna(0))


def _from_sexagesimal(whole: Angles, minutes: Angles, seconds: Angles) -> Angles:
    """Add minutes and seconds to whole hours or degrees, whose sign they take even from `-0`."""
    return np.copysign(np.abs(whole) + minutes / 60 + seconds / 3600, whole)


def _degrees(table: pd.DataFrame, column: str, *, is_ra: bool) -> pd.Series:
    """A column of angles in degrees. Each cell is a decimal number or sexagesimal."""
    unit = column_name(table.attrs.get("units", {}).get(column, ""))
    if not unit and re.search(rf"{_HOURS}(_|$)", column) and "_h_m" not in column:
        unit = "h"
    scale = _DEGREES_IN.get(unit, 1)
    if pd.api.types.is_numeric_dtype(table[column]):
        return table[column].astype(float) * scale

    cells = without_blanks(as_cells(table[column]))
    is_decimal = pc.match_substring_regex(cells, f"^{NUMBER}$").fill_null(True).to_numpy()
    degrees = np.empty(len(table))
    degrees[is_decimal] = numbers(table.loc[is_decimal, [column]], column) * scale
    degrees[~is_decimal] = _sexagesimal_degrees(cells.filter(~is_decimal), in_hours=is_ra)
    unread = pd.Series(~is_decimal & np.isnan(degrees), table.index)
    refuse_rows(table, column, unread, "write degrees, or sexagesimal such as 01:44:04.1")
    return pd.Series(degrees, table.index)


def _sexagesimal_degrees(cells: pa.ChunkedArray, *, in_hours: bool) -> np.ndarray:
    """Angles such as `01:44:04.1` or `-15d56m15s` in degrees, with NaN for what is no angle."""
    cells = pc.replace_substring(cells, ",", ".")
    # astropy takes a tenth of a millisecond for each angle, so the usual notations are read here.
    usual = (
        rf"^(?P<whole>[+-]?\d{{1,2}})[{'h' if in_hours else 'd°'}: ] *(?P<minutes>[0-5]?\d)"
        r"""[m': ] *(?P<seconds>[0-5]?\d(?:\.\d*)?)[s"]?$"""
    )
    parts = pc.extract_regex(cells, usual)
    whole, minutes, seconds = (
        pc.struct_field(parts, [place]).cast(pa.float64()).to_numpy() for place in range(3)
    )
    degrees = _from_sexagesimal(whole, minutes, seconds)
    degrees *= 15 if in_hours else 1

    unusual = np.flatnonzero(np.isnan(degrees))
    if len(unusual):
        from astropy.coordinates import Angle  # slow to import

        with warnings.catch_warnings(action="ignore"):
            for row, cell in zip(unusual, cells.take(unusual).to_pylist(), strict=True):
                with suppress(ValueError):
                    degrees[row] = Angle(cell, unit="hourangle" if in_hours else "deg").deg
    return degrees
