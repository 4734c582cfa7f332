"""Reading a table: from a file in any format to a DataFrame with our names and types."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from survey_scorer.errors import UsageError
from survey_scorer.tables import values
from survey_scorer.tables.coordinates import position_columns
from survey_scorer.tables.delimited import read_delimited
from survey_scorer.tables.files import as_utf8, fetch, read_self_describing
from survey_scorer.tables.header_line import find_header
from survey_scorer.tables.headings import (
    ALIASES,
    column_name,
    distinct_names,
    missing_columns,
    with_aliases,
)

_ROW_OF_NUMBERS = re.compile(r"[-+.\d\s,;:|eE]*\d[\s,;|]*")
_PANDAS_TYPES = {pa.string(): pd.StringDtype(), pa.int64(): pd.Int64Dtype()}


def read_table(
    path: str | Path,
    required: Sequence[str] = (),
    *,
    aliases: Mapping[str, str] = ALIASES,
    text: Collection[str] = ("path", "star"),
    expected: Collection[str] = (),
    wanted: Callable[[str], bool] = bool,
) -> pd.DataFrame:
    """Read a table in any of the formats that docs/tables.md lists.

    Parameters
    ----------
    path
        A path or an fsspec URL.
    required
        The columns that must be there, and be filled in every row.
    aliases
        Other names of columns, each with the name that it stands for if that one is absent.
    text
        The columns that stay text even if they hold only numbers.
    expected
        If no column is required, more names by which the header is known under a title.
    wanted
        Tells by its name whether to keep a column. A wide table is read sooner with fewer.

    Returns
    -------
    pandas.DataFrame
        Its columns are named by `column_name`, and empty cells are missing values. The index is
        the row as the user sees it, which in a text file is the line. `attrs` has the `path`,
        the `units` that columns declare, and whether numbers have a `decimal_comma`.

    Raises
    ------
    UsageError
        If the file cannot be read, a row does not fit the header, or a required value is missing.
    """
    path = str(path)
    content = fetch(path)
    written = read_self_describing(content, path)
    if written is None:
        written = _read_plain(content, path, required, aliases, text, expected)

    headings, declared = [str(name) for name in written.columns], written.attrs.pop("units", {})
    names = with_aliases(distinct_names(headings, path, is_catalogue=bool(declared)), aliases)
    missing = [name for name in required if name not in names]
    if missing:
        raise missing_columns(path, missing, aliases, f"it has {', '.join(filter(None, names))}")
    columns, units = {}, {}
    for name, (heading, column) in zip(names, written.items(), strict=True):
        if wanted(name):
            columns[name] = column
            if heading in declared:
                units[name] = declared[heading]

    table = _with_types(columns, written.index, text, units)
    table.attrs |= {"path": path, "units": units}
    for name in required:
        values.refuse_rows(table, name, table[name].isna(), "fill it in or remove the row")
    return table


def _read_plain(
    content: bytes,
    path: str,
    required: Sequence[str],
    aliases: Mapping[str, str],
    text: Collection[str],
    expected: Collection[str],
) -> pd.DataFrame:
    """Read text that has only a line of headings to describe it."""
    familiar = {*aliases.values(), *expected}

    def names_of(headings: list[str]) -> list[str]:
        return with_aliases([column_name(heading) for heading in headings], aliases)

    def is_known(headings: list[str]) -> bool:
        names = names_of(headings)
        if required:
            return set(names) >= set(required)
        return not familiar.isdisjoint(names) or position_columns(names) is not None

    content = as_utf8(content, path)
    header = find_header(content, path, is_known)
    if not header.is_known:
        found = f"it begins {header.text.strip()[:100]!r}"
        if required:
            raise missing_columns(path, required, aliases, found)
        if _ROW_OF_NUMBERS.fullmatch(header.text):
            raise UsageError(f"{path} needs a header with the usual names of its columns; {found}")
    is_text = [name in text for name in names_of(header.headings)]
    return read_delimited(content, path, header, is_text)


def _with_types(
    columns: dict[str, pd.Series], rows: pd.Index, text: Collection[str], units: Collection[str]
) -> pd.DataFrame:
    """Tidy the text, turn untyped columns of numbers into numbers, and drop the empty rows."""
    cells = {
        name: values.as_cells(column)
        for name, column in columns.items()
        if name in text or column.dtype == values.UNTYPED or _holds_text(column)
    }
    untyped = {name for name in cells if name not in text and columns[name].dtype == values.UNTYPED}
    decimal_comma = values.has_decimal_comma(cells[name] for name in untyped)

    typed, is_empty = {}, np.ones(len(rows), dtype=bool)
    for name, column in columns.items():
        if name not in cells:
            is_empty &= column.isna().to_numpy()
            typed[name] = _as_decimals(column) if column.dtype == np.float32 else column.array
            continue
        is_empty &= cells[name].is_null().to_numpy()
        read = None
        if name in untyped:
            has_unit = name in units
            read = values.as_numbers(cells[name], decimal_comma=decimal_comma, has_unit=has_unit)
        if read is None:
            read = cells[name] if name == "path" else values.with_plain_spaces(cells[name])
        typed[name] = _from_arrow(read)
    table = pd.DataFrame(typed, rows)
    table = table[~is_empty].copy() if is_empty.any() else table
    table.attrs["decimal_comma"] = decimal_comma
    return table


def _from_arrow(cells: pa.ChunkedArray) -> pd.api.extensions.ExtensionArray | np.ndarray:
    """Convert floats to NumPy, and text and integers to the types that can hold a missing value."""
    dtype = _PANDAS_TYPES.get(cells.type)
    return dtype.__from_arrow__(cells) if dtype else cells.to_numpy()


def _holds_text(column: pd.Series) -> bool:
    return pd.api.types.infer_dtype(column) == "string"


def _as_decimals(column: pd.Series) -> np.ndarray:
    """Widen 32-bit floats to the decimals that they print as, so that 3.49 still equals 3.49."""
    return pa.array(column.to_numpy()).cast(pa.string()).cast(pa.float64()).to_numpy()
