"""Text with a separator between its columns: CSV, TSV, and the exports of VizieR and SIMBAD.

pandas parses the rows. This module numbers them by their lines, and refuses what would lose or
shift one.
"""

import csv
import io
import re
from contextlib import suppress
from itertools import islice

import numpy as np
import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.tables.header_line import COMMENT_START, HeaderLine
from survey_scorer.tables.headings import column_name
from survey_scorer.tables.values import NUMBER, UNTYPED

#: Below the header: a comment, or the fence of a table that was copied from Markdown.
_IGNORED_LINE = re.compile(rf"\n(?:{COMMENT_START}|```).*".encode(), re.MULTILINE)
_NEXT_VIZIER_TABLE = re.compile(rb"\n#Table\t.*(?:\n#.*|\n)*+.")
_WORD = re.compile(r'(?:"[^"]*")+|[^ \t]+')
_RULE = re.compile(r":?[-=]+:?")
#: The second line of an .rdb file says which columns are numbers and which are strings.
_RDB_TYPE = re.compile(r"\d*[NS]")
#: Units by which a row of units is known, as `column_name` spells them.
_USUAL_UNIT = re.compile(
    r"deg|rad|[hd]_m_s|arcsec|arcmin|mas|mag|dex|angstrom|[kc]?m_?(?:per_|p)?s(?:ec|_?1)?"
    r"|days|gyr|k?pc|[lmr]_?sun|solmass"
)


def read_delimited(
    content: bytes, path: str, header: HeaderLine, is_text: list[bool]
) -> pd.DataFrame:
    """Read the rows below the header as untyped cells, indexed by their lines.

    `is_text` says which columns hold names, and so have no unit. `attrs["units"]` has the unit of
    each heading that has one in a row of units.
    """
    preamble = b"".join(islice(io.BytesIO(content), header.line - 1))
    body = content[len(preamble) :].lstrip(b"# ")
    is_from_vizier = b"\n#Column\t" in preamble or b"VizieR Astronomical Server" in preamble
    if is_from_vizier and _NEXT_VIZIER_TABLE.search(body):
        raise UsageError(f"{path} holds several of VizieR's tables; download one at a time")
    if b"#" in body or b"`" in body:
        body = _IGNORED_LINE.sub(b"\n", body)
    if header.separator == " ":
        body = body.replace(b"\t", b" ")
    table = _parse(body, path, header)
    table, units = _without_rules_and_units(table, header.separator, is_text, is_from_vizier)
    table = table.set_axis(header.headings, axis=1)
    table.attrs["units"] = {header.headings[place]: unit for place, unit in units.items()}
    return table


def _parse(body: bytes, path: str, header: HeaderLine) -> pd.DataFrame:
    """Parse text that begins with the header, and refuse a row that does not fit that header."""
    width = len(header.headings)
    table = _read_every_value(body, path, header)
    table.index += header.line
    n_lines = body.count(b"\n", 0, -1) + 1
    if b'"' in body and len(table) != n_lines:
        table.index = _first_lines(table, body, path, header)

    if table.shape[1] > width:
        _refuse_surplus(table.iloc[1:, width:], path, header)
    table = table.iloc[1:, :width]
    if header.separator == " ":
        _refuse_gaps(table, body, path, header)
    return table


def _read_every_value(body: bytes, path: str, header: HeaderLine) -> pd.DataFrame:
    """Parse the text with as many columns as its longest row needs."""
    separator = header.separator
    with suppress(pd.errors.ParserError):
        # Columns that are lined up with spaces often end in spaces, which make one more column.
        return _read_csv(body, separator, spare=1 if separator == " " else 0)
    lines = body.split(b"\n")
    longest = 1 + max(line.count(separator.encode()) for line in lines)
    try:
        return _read_csv(body, separator, spare=longest - len(header.headings))
    except pd.errors.ParserError as error:
        odd_quotes = [place for place, line in enumerate(lines) if line.count(b'"') % 2]
        if odd_quotes:
            raise _open_quote(path, header.line + odd_quotes[-1]) from None
        raise UsageError(f"cannot read the table {path}: {error}") from None


def _read_csv(body: bytes, separator: str, spare: int) -> pd.DataFrame:
    """Give each line a row, with the columns of the first line and some `spare` ones."""
    if spare > 0:
        body = body.replace(b"\n", f"{separator}spare".encode() * spare + b"\n", 1)
    return pd.read_csv(
        io.BytesIO(body),
        sep=separator,
        header=None,
        dtype=UNTYPED,
        keep_default_na=False,
        na_values=[""],
        skip_blank_lines=False,  # so that rows can be counted as lines
        skipinitialspace=True,
        low_memory=False,  # or a row that is too long is cut short if it begins a chunk
    )


def _first_lines(table: pd.DataFrame, body: bytes, path: str, header: HeaderLine) -> np.ndarray:
    """The line on which each row begins, where some quoted cells run over several lines.

    A stray quote makes such a cell too, out of the rows below it, and is refused.
    """
    breaks = np.zeros(len(table), dtype=int)
    for _, column in table.items():
        breaks += column.str.count("\n").to_numpy(int, na_value=0)
    starts = np.arange(len(table)) + np.cumsum(breaks) - breaks
    lines = body.decode().split("\n")
    for row in np.flatnonzero(breaks):
        spanned = lines[starts[row] : starts[row] + breaks[row] + 1]
        if _has_stray_quote(spanned, header.separator):
            raise _open_quote(path, header.line + starts[row])
    return header.line + starts


def _has_stray_quote(lines: list[str], separator: str) -> bool:
    """Whether lines that were read as one row are several rows, joined by a stray quote."""
    ended = [f"{line}\n" for line in lines]
    try:
        cells = next(csv.reader(ended, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    # Two ditto marks pair up, into a cell that begins and ends where a cell would end and begin.
    edges = (separator, "\n")
    return any("\n" in cell and cell.startswith(edges) and cell.endswith(edges) for cell in cells)


def _open_quote(path: str, line: int) -> UsageError:
    return UsageError(f"{path}, row {line}: a quote is opened and never closed")


def _refuse_surplus(surplus: pd.DataFrame, path: str, header: HeaderLine) -> None:
    """Refuse a row that has a value in the `surplus` columns, beyond those of the header."""
    rows = _filled_rows(surplus.dropna(how="all"))
    if rows:
        line, width = min(rows), len(header.headings)
        raise UsageError(
            f"{path}, row {line}: {width + max(rows[line]) + 1} values for {width} columns; "
            f"put quotes around a value that holds {header.separator!r}"
        )


def _refuse_gaps(table: pd.DataFrame, body: bytes, path: str, header: HeaderLine) -> None:
    """Refuse a lined-up row with a blank in its middle, whose later values would move left."""
    short = table.index[table.iloc[:, -1].isna()]
    lines = body.decode().split("\n") if len(short) else []
    width = len(header.headings)
    starts = [word.start() for word in _WORD.finditer(header.text)][-width:]  # after any `#`
    for line in short:
        row = lines[line - header.line].rstrip()
        count = len(_WORD.findall(row))
        is_lined_up = "  " in row and row.count('"') % 2 == 0  # or else a cell runs on below
        if is_lined_up and count < width and len(row) > starts[count]:
            raise UsageError(
                f"{path}, row {line}: {count} values for {width} columns; "
                "write `nan` for a missing value, since spaces cannot show which one it is"
            )


def _without_rules_and_units(
    table: pd.DataFrame, separator: str, is_text: list[bool], is_from_vizier: bool
) -> tuple[pd.DataFrame, dict[int, str]]:
    """Take off a row of units and the rules of dashes that are under the header or at the end.

    Returns the other rows, and the units by the place of their column.
    """
    top = _filled_rows(table[:4])
    ends = top | _filled_rows(table[-4:])
    dropped = [line for line, cells in ends.items() if all(map(_RULE.fullmatch, cells.values()))]
    units: dict[int, str] = {}
    first = min(top, default=None)
    if first is not None and first not in dropped:
        cells = top[first]
        words = {place: cell for place, cell in cells.items() if column_name(cell)}
        may_be_rdb = separator == "\t" and len(cells) == len(is_text)
        is_above_a_rule = first + 1 in dropped
        if may_be_rdb and all(map(_RDB_TYPE.fullmatch, cells.values())):
            dropped.append(first)
        elif _are_units(words, is_text) or (is_from_vizier and is_above_a_rule):
            dropped.append(first)
            units = words
    return table.drop(index=dropped) if dropped else table, units


def _filled_rows(rows: pd.DataFrame) -> dict[int, dict[int, str]]:
    """The cells that are not empty, by their line and then by the place of their column."""
    filled = {}
    for line, row in zip(rows.index, rows.to_numpy(object, na_value=""), strict=True):
        cells = {place: cell.strip() for place, cell in enumerate(row) if cell.strip()}
        if cells:
            filled[line] = cells
    return filled


def _are_units(cells: dict[int, str], is_text: list[bool]) -> bool:
    """Whether a row has a usual unit, and neither a name nor a number."""
    if any(is_text[place] or re.fullmatch(NUMBER, cell) for place, cell in cells.items()):
        return False
    return any(_USUAL_UNIT.fullmatch(column_name(cell)) for cell in cells.values())
