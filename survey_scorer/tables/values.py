"""What the cells of a table mean: text, numbers, or yes and no."""

import re
from collections.abc import Iterable
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from survey_scorer.errors import UsageError

#: The type in which the readers of text formats give a column that may yet prove to be numbers.
UNTYPED = pd.ArrowDtype(pa.string())
TRUTHS = {
    **dict.fromkeys(("y", "yes", "t", "true", "1", "1.0"), True),
    **dict.fromkeys(("n", "no", "f", "false", "0", "0.0"), False),
}
#: A number in lower case, with a decimal point or a decimal comma.
NUMBER = r"[+-]?(?:(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"
#: How papers and web pages print a minus.
MINUS_SIGNS = ("\N{MINUS SIGN}", "\N{EN DASH}")
#: The ways to write that a number is missing.
_NO_NUMBER = ("nan", "na", "n/a", "#n/a", "null", "none", "-", "--", "---", "~", "...")
#: How many cells are tried first, so that a column of text is not parsed to its end.
_FIRST_CELLS = 100


def numbers(table: pd.DataFrame, column: str) -> pd.Series:
    """A column as floats, with NaN where it is empty. Any other text is refused, with its row."""
    if pd.api.types.is_numeric_dtype(table[column]):
        return table[column].astype(float)
    cells = without_blanks(as_cells(table[column]))
    refuse_rows(table, column, _rows(table, _not_numbers(cells)), "that is not a number")
    other_mark = _other_mark(table.attrs.get("decimal_comma", False))
    advice = f"the `{other_mark}` may mark decimals or thousands; use a decimal point throughout"
    refuse_rows(table, column, _rows(table, _may_be_thousands(cells, other_mark)), advice)
    return pd.Series(_floats(cells).to_numpy(), table.index, name=column)


def optional_numbers(table: pd.DataFrame, column: str | None) -> pd.Series:
    """As `numbers`, but all NaN if the table has no such column."""
    if column is None or column not in table:
        return pd.Series(np.nan, table.index)
    return numbers(table, column)


def booleans(table: pd.DataFrame, column: str) -> pd.Series:
    """A column of `Y`, `yes`, `TRUE`, `1` and their opposites. An empty cell stays missing."""
    cells = table[column].dropna().astype("string").str.casefold()
    refuse_rows(table, column, ~cells.isin(TRUTHS), "write yes or no, or leave it empty")
    return cells.map(TRUTHS).astype("boolean").reindex(table.index)


def refuse_rows(table: pd.DataFrame, column: str, bad: pd.Series, cause: str) -> None:
    """Raise a `UsageError` that names the first row where `bad` is true, if there is one.

    The message shows that row's value in `column`, and ends with `cause`.
    """
    rows = bad.index[bad.to_numpy(dtype=bool)]
    if len(rows):
        value = table.loc[rows[0], column]
        shown = "empty" if pd.isna(value) else repr(str(value))
        more = f" (and {len(rows) - 1} more)" if len(rows) > 1 else ""
        where = f"{table.attrs.get('path', 'the table')}, row {rows[0]}{more}"
        raise UsageError(f"{where}: `{column}` is {shown}: {cause}")


def as_cells(column: pd.Series) -> pa.ChunkedArray:
    """A column as Arrow text, with no spaces around a cell and with null for an empty one."""
    if column.dtype != UNTYPED:
        column = column.astype("string")
    text = pa.array(column)
    chunks = text.chunks if isinstance(text, pa.ChunkedArray) else [text]
    cells = pc.utf8_trim_whitespace(pa.chunked_array(chunks, text.type).cast(pa.string()))
    is_empty = pc.equal(pc.binary_length(cells), 0)
    return pc.if_else(is_empty, None, cells) if pc.any(is_empty).as_py() else cells


def without_blanks(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Tidy cells that should be numbers: lower case, plain minus signs, and null for `n/a`."""
    cells = pc.utf8_lower(cells)
    for sign in MINUS_SIGNS:
        cells = _replace(cells, sign, "-")
    return pc.if_else(pc.is_in(cells, pa.array(_NO_NUMBER)), None, cells)


def has_decimal_comma(columns: Iterable[pa.ChunkedArray]) -> bool:
    """Whether a column of numbers has a comma that can only mark decimals, as in `0,25`."""
    for cells in columns:
        if _holds(cells, ",") and _are_numbers(cells[:_FIRST_CELLS]) and _are_numbers(cells):
            with_comma = cells.filter(pc.match_substring(cells, ","))
            if not pc.all(_may_be_thousands(with_comma, ",")).as_py():
                return True
    return False


def as_numbers(
    cells: pa.ChunkedArray, *, decimal_comma: bool, has_unit: bool
) -> pa.ChunkedArray | None:
    """The cells as integers or floats, or None if they are to stay text.

    They stay text if any is not clearly a number, or is an identifier that a number would
    change: one with leading zeros, or with too many digits. A column with a unit holds no such.
    """
    floats = None if decimal_comma else _cast(cells, pa.float64())
    if floats is None:
        tidied = _with_plain_numbers(cells, decimal_comma)
        if tidied is None:
            return None
        cells, floats = tidied, _floats(tidied)

    # Regular expressions are slow, so only the cells that are whole numbers meet them.
    whole = cells.filter(pc.equal(pc.floor(floats), floats))
    if not has_unit and _any_match(whole, r"^[+-]?0[0-9]+$"):
        return None
    is_missing = pc.is_null(floats, nan_is_null=True)
    all_are_whole = len(whole) + pc.sum(is_missing, min_count=0).as_py() == len(cells)
    if all_are_whole and _are_integers(whole):
        return _cast(pc.if_else(is_missing, None, cells), pa.int64())
    return None if not has_unit and _any_match(whole, r"^[+-]?[0-9]{16,}$") else floats


def with_plain_spaces(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """The cells without the no-break spaces that text copied from a web page has."""
    return _replace(cells, "\N{NO-BREAK SPACE}", " ")


def _with_plain_numbers(cells: pa.ChunkedArray, decimal_comma: bool) -> pa.ChunkedArray | None:
    """The cells from `without_blanks`, or None unless each is then missing or clearly a number."""
    if not _are_numbers(cells[:_FIRST_CELLS]):
        return None
    tidied = without_blanks(cells)
    has_only_marks = tidied.null_count == len(cells) > cells.null_count  # such as minus signs
    if has_only_marks or _any(_not_numbers(tidied)):
        return None
    return None if _any(_may_be_thousands(tidied, _other_mark(decimal_comma))) else tidied


def _floats(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """Convert cells that match `NUMBER`."""
    return _replace(cells, ",", ".").cast(pa.float64())


def _are_integers(cells: pa.ChunkedArray) -> bool:
    """Whether all are written as integers. `-0` is not, since a declination needs its sign."""
    are_digits = pc.ascii_is_decimal(pc.ascii_ltrim(cells, "-"))
    return not _holds(cells, "-0") and pc.all(are_digits, min_count=0).as_py()


def _replace(cells: pa.ChunkedArray, old: str, new: str) -> pa.ChunkedArray:
    return pc.replace_substring(cells, old, new) if _holds(cells, old) else cells


def _holds(cells: pa.ChunkedArray, text: str) -> bool:
    """Whether any cell holds the text."""
    # A search of the column's bytes as a whole is many times as quick, and mostly finds nothing.
    buffers = (chunk.buffers()[2] for chunk in cells.chunks)
    if not any(re.search(re.escape(text.encode()), buffer or b"") for buffer in buffers):
        return False
    return _any(pc.match_substring(cells, text))


def _cast(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    """The cells as that kind of number, or None if any is not plainly one."""
    with suppress(pa.ArrowInvalid):
        cells[:_FIRST_CELLS].cast(kind)  # Arrow is slow to fail on a long column of text.
        return cells.cast(kind)
    return None


def _are_numbers(cells: pa.ChunkedArray) -> bool:
    return not _any(_not_numbers(without_blanks(cells)))


def _not_numbers(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    return pc.invert(pc.match_substring_regex(cells, f"^{NUMBER}$"))


def _other_mark(decimal_comma: bool) -> str:
    """The mark that is not the table's decimal mark, and so may separate thousands."""
    return "." if decimal_comma else ","


def _may_be_thousands(cells: pa.ChunkedArray, mark: str) -> pa.ChunkedArray:
    """Which cells have the `mark` where it could separate thousands, as in `5,772`."""
    return pc.match_substring_regex(cells, f"^[+-]?[1-9][0-9]{{0,2}}[{mark}][0-9]{{3}}$")


def _any(flags: pa.ChunkedArray) -> bool:
    return pc.any(flags, min_count=0).as_py()


def _any_match(cells: pa.ChunkedArray, pattern: str) -> bool:
    return len(cells) > 0 and _any(pc.match_substring_regex(cells, pattern))


def _rows(table: pd.DataFrame, flags: pa.ChunkedArray) -> pd.Series:
    """A flag for each row of the table, in the form that `refuse_rows` takes."""
    return pd.Series(flags.fill_null(False).to_numpy(), table.index)
