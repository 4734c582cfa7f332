"""Finding the line that heads a text table, and its separator, by the names of the columns.

A sniffer, such as DuckDB's, goes by the shape of the rows instead. It can take a decimal comma for
the separator, and skips the header without a word if the rows below have one value too many.
"""

import csv
import io
import logging
import re
import statistics
from collections.abc import Callable, Iterator
from itertools import islice
from typing import NamedTuple

from survey_scorer.errors import UsageError
from survey_scorer.tables.values import NUMBER

logger = logging.getLogger(__name__)

_SEPARATORS = (",", "\t", ";", "|")
#: Stands in as the separator of a table of one column, whose cells may hold any of the others.
_NO_SEPARATOR = "\x1f"
#: The header is among so many first lines that are no comments, or so many comments above them.
_FIRST_LINES, _LAST_COMMENTS = 50, 3
#: SIMBAD heads its column of row numbers with `#`, and that line is no comment.
_COMMENT = re.compile(r"#(?! *[|;\t])")


class Header(NamedTuple):
    """A line of a file, read as the one that names the columns."""

    line: int
    """Its number, from 1."""
    text: str
    separator: str
    headings: list[str]
    is_known: bool
    """Whether it has the headings that were looked for."""

    @property
    def has_number(self) -> bool:
        """Whether a heading is a number, which suggests that the line is a row."""
        return any(re.fullmatch(NUMBER, heading) for heading in self.headings)

    @property
    def signs(self) -> tuple[bool, bool, bool]:
        """The signs that this is the header, from the strongest. Any title splits at spaces."""
        return self.is_known, self.is_known and not self.has_number, self.separator != " "


def find_header(content: bytes, path: str, is_known: Callable[[list[str]], bool]) -> Header:
    """Find the header below any titles and comments. `is_known` tests a line's headings.

    Of the lines with the best `signs`, it is the first that is as wide as the table.
    """
    filled = ((line, text) for line, text in _lines(content) if text.strip().strip("# "))
    plain = list(islice((pair for pair in filled if not _COMMENT.match(pair[1])), _FIRST_LINES))
    if not plain:
        raise UsageError(f"{path} is empty")
    table_width = statistics.median_high(_width(text) for _, text in plain)

    def merit(header: Header) -> tuple[tuple[bool, ...], int]:
        return header.signs, min(len(header.headings), table_width)

    tried = [_as_header(*plain[0], is_known)]
    if not all(tried[0].signs):
        # numpy.savetxt and many catalogues put the headings in a comment.
        comments = [pair for pair in islice(_lines(content), tried[0].line - 1) if pair[1].strip()]
        commented = [_as_header(*pair, is_known) for pair in comments[::-1][:_LAST_COMMENTS]]
        tried += [header for header in commented if header.is_known]
    best = max(tried, key=merit)
    for line, text in plain[1:]:
        if all(best.signs) and len(best.headings) >= table_width:
            break
        tried.append(_as_header(line, text, is_known))
        best = max(best, tried[-1], key=merit)

    for title in tried:
        is_like_a_row = title.has_number and len(title.headings) == len(best.headings)
        if title.line < best.line and is_like_a_row:
            logger.warning(f"{path}, row {title.line}: left out, as the header is row {best.line}")
            break
    return best


def _lines(content: bytes) -> Iterator[tuple[int, str]]:
    """The number, from 1, and the text of each line."""
    for line, text in enumerate(io.BytesIO(content), start=1):
        yield line, text.decode().rstrip("\n")


def _width(text: str) -> int:
    """About how many cells a line has, up to its last that is filled."""
    return 1 + max(text.rstrip(separator + " ").count(separator) for separator in _SEPARATORS)


def _as_header(line: int, text: str, is_known: Callable[[list[str]], bool]) -> Header:
    """Split a line at the separator that gives known headings, or else the most headings."""
    words = text.lstrip("# ")[: csv.field_size_limit()]

    def split_at(separator: str) -> Header:
        spaced = words.replace("\t", " ").strip(" ") if separator == " " else words
        cells = next(csv.reader([spaced], delimiter=separator, skipinitialspace=True))
        headings = [cell.strip() for cell in cells]
        return Header(line, text, separator, headings, is_known(headings))

    present = [separator for separator in _SEPARATORS if separator in words]
    splits = map(split_at, [*present, _NO_SEPARATOR])
    best = max(splits, key=lambda header: (header.is_known, len(header.headings)))
    if best.is_known:
        return best
    at_spaces = split_at(" ")
    return at_spaces if at_spaces.is_known else best
