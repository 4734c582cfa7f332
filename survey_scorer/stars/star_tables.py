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
from survey_scorer.stars.table_merging import merge_duplicate_rows, merge_tables
from survey_scorer.tables import has_positions, optional_numbers, positions, read_table

#: Columns that hold one name. The first that a row fills gives the star its name.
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
#: The catalogues whose bare numbers a column may hold, by the name of that column.
_CATALOGUES = {
    **{name.lower(): name for name in ("HD", "HIP", "HR", "GJ", "TIC", "KIC", "EPIC", "TYC")},
    "gl": "GJ",
    "2mass": "2MASS",
    "gaia_dr2": "Gaia DR2",
    "gaia_dr3": "Gaia DR3",
}
_NUMBERED = {
    column + ending: prefix
    for column, prefix in _CATALOGUES.items()
    for ending in ("", "_id", "_number")
}
_MAGNITUDES = ("vmag", "f_vmag", "flux_v", "mag_v", "v_mag", "sy_vmag")
#: In a table with one of these columns, `V` is vanadium.
_ELEMENTS = {"ti", "cr", "mn", "ni", "sc"}
#: A magnitude outside these limits stands for a missing one, as 99.99 does.
POSSIBLE_VMAG = (-2.0, 30.0)
_ACTIVITY = ("logrhk", "log_r_hk", "logr_hk", "logrphk", "log_rphk", "rhk")
#: A log R'HK outside these limits stands for a missing one, as 0 does.
_POSSIBLE_LOG_RHK = (-7.0, -3.0)
#: Two tables' magnitudes of one star differ by no more than this.
_SAME_MAGNITUDE = 0.1
#: How SIMBAD, pandas, spreadsheets and people fill a cell that has no name.
_NO_NAME = r"~|-+|=+|nan|0+(?:\.0)?|n\.[ad]\.?|#N/A|#[A-Z]+[!?]"
#: How SIMBAD lists a proper name, such as `NAME Helvetios`.
_PROPER_NAME = re.compile(r"NAME ([A-Z][a-z][A-Za-z' ]+)")


def read_stars(paths: str | Path | Sequence[str | Path]) -> pd.DataFrame:
    """Read tables that give stars' names, positions and magnitudes.

    Parameters
    ----------
    paths
        One table or several. docs/tables.md lists the columns that are understood.

    Returns
    -------
    pandas.DataFrame
        A row for each star, with `star`, `names` (the keys of all its names), `proper_name`,
        `ra`, `dec`, `vmag` and `log_rhk`.

    Raises
    ------
    UsageError
        If a table cannot be read, or has neither names nor positions.
    """
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    return combine_stars([merge_duplicate_rows(_read_rows(path)) for path in paths])


def combine_stars(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Combine tables from `read_stars`. Where two give a value for a star, the first is taken."""
    if not tables:
        raise UsageError("give at least one table of stars")
    return merge_tables(tables, _are_equally_bright)


def magnitude_column(table: pd.DataFrame) -> str | None:
    """The name of a table's column of V magnitudes, or None if it has none."""
    headings = (*_MAGNITUDES, "v") if _ELEMENTS.isdisjoint(table.columns) else _MAGNITUDES
    return next((heading for heading in headings if heading in table), None)


def row_names(table: pd.DataFrame) -> pd.Series | None:
    """Each row's names from `star`, SIMBAD's `identifier`, and columns such as `hd` and `hip`.

    They are written as `tau Cet = HD 10700`. The result is None if there is no such column.
    """
    written = _written_names(table).filter(["star", "identifier", *_NUMBERED])
    if written.columns.empty:
        return None
    joined = [" = ".join(filter(None, row)) or None for row in written.to_numpy(object).tolist()]
    return pd.Series(joined, table.index, dtype="string")


def _are_equally_bright(stars: pd.DataFrame, others: pd.DataFrame) -> list[bool]:
    """Whether each pair's magnitudes agree, unless the names say that only one is a companion."""
    agree = np.abs(stars["vmag"].to_numpy() - others["vmag"].to_numpy()) <= _SAME_MAGNITUDE
    return [
        same and names.is_companion(ours) == names.is_companion(theirs)
        for same, ours, theirs in zip(agree, stars["names"], others["names"], strict=True)
    ]


def _read_rows(path: str | Path) -> pd.DataFrame:
    """One table's rows that have a name or a position, with the columns of `read_stars`."""
    text = (*_NAMES, *_LISTS, *_NUMBERED)
    aliases = dict.fromkeys(_ACTIVITY, "log_rhk")
    table = read_table(path, aliases=aliases, text=text, expected=(*text, "ra", "vmag"))
    written = _written_names(table)
    if written.columns.empty and not has_positions(table):
        raise UsageError(
            f"{path} needs a column of names, such as `star`, `main_id` or `hd`, or else `ra` and "
            f"`dec`; it has {', '.join(table.columns)}"
        )
    identities = [_identify(cells) for cells in written.to_numpy(object).tolist()]
    stars = pd.DataFrame(identities, table.index, ["star", "names", "proper_name"])
    stars = stars.astype({"star": "string", "names": object, "proper_name": "string"})
    ra, dec = positions(table)
    placed = np.isfinite(sky_vectors(ra, dec)[:, 0])
    stars["ra"], stars["dec"] = ra.where(placed), dec.where(placed)
    stars["vmag"] = _within(optional_numbers(table, magnitude_column(table)), POSSIBLE_VMAG)
    stars["log_rhk"] = _within(optional_numbers(table, "log_rhk"), _POSSIBLE_LOG_RHK)
    stars = stars[placed | stars["star"].notna()]
    if stars.empty:
        raise UsageError(f"{path} lists no star")
    return stars


def _within(values: pd.Series, limits: tuple[float, float]) -> pd.Series:
    return values.where(values.between(*limits))


def _written_names(table: pd.DataFrame) -> pd.DataFrame:
    """The columns of names, with a bar between the names of a list, and empty for no name."""
    written = pd.DataFrame(index=table.index)
    for column in (*_NAMES, *_NUMBERED, *_LISTS):
        is_galactic_longitude = column == "gl" and "gb" in table
        if column not in table or is_galactic_longitude:
            continue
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
    """Find a star's first name, the keys of all its names, and its proper name in a row's cells."""
    listed = []
    for cell in filter(None, cells):
        listed += [" ".join(name.split()) for name in cell.split("|")]
    first_name = None
    keys: list[str] = []
    for place, name in enumerate(listed):
        # SIMBAD begins the name of a whole multiple system with two asterisks.
        is_of_the_system = place > 0 and name.startswith("**")
        found = () if is_of_the_system else names.star_keys(name)
        if found:
            first_name = first_name or name
            keys += found
    proper = next(filter(None, map(_PROPER_NAME.fullmatch, listed)), None)
    return first_name, list(dict.fromkeys(keys)), proper[1] if proper else None
