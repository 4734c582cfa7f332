"""Reading tables of stars: an export of SIMBAD, a catalogue such as Hypatia, or a user's own."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.stars import names
from survey_scorer.stars.astrometry import sky_vectors
from survey_scorer.stars.headings import (
    POSSIBLE_VMAG,
    magnitude_heading,
    position_headings,
    star_positions,
)
from survey_scorer.stars.table_merging import merge_duplicate_rows, merge_tables
from survey_scorer.tables import numbers, read_table, refuse_rows

#: Columns that hold one name. The first that a row fills is its title.
_NAMES = (
    *("star", "main_id", "identifier", "star_name", "name", "target_name", "target", "object"),
    *("hostname", "simbad_name", "simbadname", "simbad", "designation"),
    *("typed_ident", "typed_id", "user_specified_id", "matched_id", "hd_name", "hip_name"),
    *("source_id", "star_id", "target_id", "object_name", "object_id", "id"),
)
#: Beside another name, a bare number in one of these only counts the rows.
_ROW_NUMBERS = ("id", "star_id", "target_id", "object_id")
#: Columns that hold several names.
_LISTS = ("ids", "aliases", "alias", "names", "other_names", "alternate_names", "identifiers")
#: Columns that may hold a bare number, and the catalogue that it is of.
_NUMBERED = {
    f"{column}{ending}": prefix
    for column, prefix in {
        **{name.lower(): name for name in ("HD", "HIP", "HR", "GJ", "TIC", "KIC", "EPIC", "TYC")},
        "gl": "GJ",
        "2mass": "2MASS",
        "gaia_dr2": "Gaia DR2",
        "gaia_dr3": "Gaia DR3",
    }.items()
    for ending in ("", "_id", "_number")
}
_ACTIVITY = ("logrhk", "log_r_hk", "logr_hk", "logrphk", "log_rphk", "rhk")
#: An activity outside these is a table's way to say that it has none, as 0 is.
_POSSIBLE_LOG_RHK = (-7.0, -3.0)
_SAME_MAGNITUDE = 0.1
#: How SIMBAD, pandas, spreadsheets and people fill a cell that has no name.
_NO_NAME = r"~|-+|nan|0+(?:\.0)?|n\.[ad]\.?|#N/A|#[A-Z]+[!?]"


def read_stars(paths: str | Path | Sequence[str | Path]) -> pd.DataFrame:
    """Read tables that give stars' names, positions and magnitudes.

    Parameters
    ----------
    paths
        One table or several. docs/identity.md lists the columns that are understood.

    Returns
    -------
    A row for each star, with `star`, `names` (its keys), `proper_name`, `ra`, `dec`, `vmag` and
    `log_rhk`.
    """
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    return combine_stars([merge_duplicate_rows(_read_rows(path)) for path in paths])


def combine_stars(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Combine tables from `read_stars`. Where two give a value for a star, the first is taken."""
    if not tables:
        raise UsageError("give at least one table of stars")
    return merge_tables(tables, _are_equally_bright)


def _are_equally_bright(stars: pd.DataFrame, others: pd.DataFrame) -> list[bool]:
    """Whether the magnitudes agree, unless the names say that one is a companion."""
    agree = np.abs(stars["vmag"].to_numpy() - others["vmag"].to_numpy()) <= _SAME_MAGNITUDE
    return [
        same and names.is_companion(ours) == names.is_companion(theirs)
        for same, ours, theirs in zip(agree, stars["names"], others["names"], strict=True)
    ]


def _read_rows(path: str | Path) -> pd.DataFrame:
    text = (*_NAMES, *_LISTS, *_NUMBERED)
    # A name that is its own alias helps `read_table` to find the header under a title.
    aliases = {name: name for name in (*text, "ra", "vmag")} | dict.fromkeys(_ACTIVITY, "log_rhk")
    table = _without_simbad_marks(read_table(path, aliases=aliases, text=text))
    written = _written_names(table)
    if written.columns.empty and not position_headings(table):
        raise UsageError(
            f"{path} needs a column of names, such as `star`, `main_id` or `hd`, or else `ra` and "
            f"`dec`; it has {', '.join(table.columns)}"
        )
    ra, dec = star_positions(table)
    placed = np.isfinite(sky_vectors(ra, dec)[:, 0])
    cells = [[name for name in row if name] for row in written.to_numpy(object).tolist()]
    stars = pd.DataFrame(
        [_identify(row) for row in cells], table.index, ["star", "names", "proper_name"]
    )
    stars = stars.astype({"star": "string", "names": object, "proper_name": "string"})
    stars["ra"], stars["dec"] = ra.where(placed), dec.where(placed)
    stars["vmag"] = _possible(table, magnitude_heading(table), POSSIBLE_VMAG)
    stars["log_rhk"] = _possible(table, "log_rhk", _POSSIBLE_LOG_RHK)
    stars = stars[placed | stars["star"].notna()]
    if stars.empty:
        raise UsageError(f"{path} lists no star")
    return stars


def _possible(table: pd.DataFrame, column: str | None, limits: tuple[float, float]) -> pd.Series:
    """The values of a column that lie within the limits. The table need not have the column."""
    values = (
        numbers(table, column) if column and column in table else pd.Series(np.nan, table.index)
    )
    return values.where(values.between(*limits))


def _without_simbad_marks(table: pd.DataFrame) -> pd.DataFrame:
    """Undo the layout of SIMBAD's web pages: rules, `~` for no value, and one cell for a place."""
    table = table.copy()
    for column in table.select_dtypes("string"):
        table[column] = table[column].mask(table[column].str.fullmatch("~|-+|=+", na=False))
    for column in table.columns:
        if re.fullmatch(r"coord\d_(icrs|fk5)_j2000.*", column) and "ra" not in table:
            cells = table[column].astype("string")
            cells = cells.mask(cells.str.contains("No Coord", na=False))
            parts = cells.str.extract(r"^([\d.: ]+?)\s*([+-][\d.: ]+)")
            unread = cells.notna() & parts[0].isna()
            refuse_rows(table, column, unread, "write both angles, as in 01 44 04.1 -15 56 15")
            table["ra"], table["dec"] = parts[0], parts[1].str.strip()
    return table


def _written_names(table: pd.DataFrame) -> pd.DataFrame:
    """The columns of names, with a bar between the names of a list, and empty for no name."""
    written = pd.DataFrame(index=table.index)
    for column in filter(table.__contains__, (*_NAMES, *_NUMBERED, *_LISTS)):
        cells = table[column].astype("string")
        cells = cells.mask(cells.str.fullmatch(_NO_NAME, case=False, na=False))
        if column in _NUMBERED:
            cells = cells.str.replace(r"^(\d+)\.0$", r"\1", regex=True)
            cells = cells.mask(cells.str.match(r"J?\d", na=False), f"{_NUMBERED[column]} " + cells)
        elif column in _LISTS:
            has_bars = cells.str.contains("|", regex=False, na=False)
            cells = cells.where(has_bars, cells.str.replace("[,;]", "|", regex=True))
        elif column in _ROW_NUMBERS and not written.columns.empty:
            cells = cells.mask(cells.str.isdigit().fillna(False))
        written[column] = cells.fillna("")
    return written


def _identify(cells: list[str]) -> tuple[str | None, list[str], str | None]:
    """The title, the keys and the proper name of a row."""
    listed = [" ".join(name.split()) for cell in cells for name in cell.split("|")]
    # SIMBAD begins the name of a whole multiple system with two asterisks.
    listed = listed[:1] + [name for name in listed[1:] if not name.startswith("**")]
    keys = {name: names.star_keys(name) for name in listed}
    proper = (name[5:] for name in listed if re.fullmatch(r"NAME [A-Z][a-z][A-Za-z' ]+", name))
    return (
        next((name for name in keys if keys[name]), None),
        list(dict.fromkeys(key for found in keys.values() for key in found)),
        next(proper, None),
    )
