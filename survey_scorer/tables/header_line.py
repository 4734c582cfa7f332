"""Finding the line that heads a text table, and its separator, by the names of the columns.

The sniffers of DuckDB and of `csv` go by the shape of the rows instead. They take a decimal comma
for the separator, and fail on rows that end early and on the rule that closes SIMBAD's tables.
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

#: How a comment begins. A spreadsheet's error such as `#N/A`, and a padded ` #12`, begin rows.
COMMENT_START = r"(?:#(?!N/A\b|[A-Z/0]+[!?](?:[,;|\t]|$))| +#(?= +\w))"
#: SIMBAD heads its column of row numbers with `#`, and that line is no comment.
_COMMENT = re.compile(COMMENT_START + r"(?! *[|;\t])")
_SEPARATORS = (",", "\t", ";", "|")
#: Stands in as the separator of a table of one column, whose cells may hold any of the others.
_NO_SEPARATOR = "\x1f"
#: A name such as `HD 10700`, or `Star 1,`. Split at its space, it would seem to have a heading.
_NUMBERED_NAME = re.compile(r"\b(?:[A-Z]{2,4}|Gl) +\d+[A-Za-z]?\b| \d+[,;|]")
#: The header is looked for among this many lines that are neither empty nor comments.
_FIRST_LINES = 50
#: It is also looked for among this many comments just above the first of those lines.
_LAST_COMMENTS = 3

#: Tells whether a line's headings include those that the caller is looking for.
HeadingsTest = Callable[[list[str]], bool]


class HeaderLine(NamedTuple):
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
    def evidence(self) -> tuple[bool, bool, bool]:
        """Three signs that this line is the header, with the strongest first.

        A separator other than spaces is one, because any title can be split at its spaces.
        """
        return self.is_known, self.is_known and not self.has_number, self.separator != " "


def find_header(content: bytes, path: str, is_known: HeadingsTest) -> HeaderLine:
    """Find the header below any titles and comments.

    Of the lines with the best `evidence`, it is the first that is as wide as the table.
    """
    lines = dict(islice(_uncommented_lines(content), _FIRST_LINES))
    if not lines:
        raise UsageError(f"{path} is empty")
    table_width = statistics.median_high(map(_width, lines.values()))

    def merit(header: HeaderLine) -> tuple[tuple[bool, ...], int]:
        return header.evidence, min(len(header.headings), table_width)

    first, *others = lines
    tried = [_as_header(first, lines[first], is_known)]
    if not all(tried[0].evidence):
        tried += _commented_headers(content, first, is_known)
    best = max(tried, key=merit)
    for line in others:
        if all(best.evidence) and len(best.headings) >= table_width:
            break  # No later line can do better.
        tried.append(_as_header(line, lines[line], is_known))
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


def _uncommented_lines(content: bytes) -> Iterator[tuple[int, str]]:
    """The number and the text of each line that is neither empty nor a comment."""
    for line, text in _lines(content):
        if text.strip().strip("# ") and not _COMMENT.match(text):
            yield line, text


def _commented_headers(content: bytes, first_line: int, is_known: HeadingsTest) -> list[HeaderLine]:
    """The comments just above `first_line` that have known headings, with the nearest first.

    `numpy.savetxt` and many catalogues put the header in a comment.
    """
    above = islice(_lines(content), first_line - 1)
    comments = [(line, text) for line, text in above if text.strip()]
    headers = [_as_header(line, text, is_known) for line, text in comments[-_LAST_COMMENTS:]]
    return [header for header in reversed(headers) if header.is_known]


def _width(text: str) -> int:
    """About how many cells a line has, up to its last that is filled."""
    return 1 + max(text.rstrip(separator + " ").count(separator) for separator in _SEPARATORS)


def _as_header(line: int, text: str, is_known: HeadingsTest) -> HeaderLine:
    """Split a line at the separator that gives known headings, or else the most headings."""
    words = text.lstrip("# ")[: csv.field_size_limit()]

    def split_at(separator: str) -> HeaderLine:
        spaced = words.replace("\t", " ").strip(" ") if separator == " " else words
        cells = next(csv.reader([spaced], delimiter=separator, skipinitialspace=True))
        headings = [cell.strip() for cell in cells]
        return HeaderLine(line, text, separator, headings, is_known(headings))

    present = [separator for separator in _SEPARATORS if separator in words]
    splits = [split_at(separator) for separator in (*present, _NO_SEPARATOR)]
    best = max(splits, key=lambda header: (header.is_known, len(header.headings)))
    if best.is_known or _NUMBERED_NAME.search(words):
        return best
    at_spaces = split_at(" ")
    return at_spaces if at_spaces.is_known else best
