"""The list of stars that `candidates` prints, fitted to the terminal."""

import re
import textwrap
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from rich.cells import cell_len

from survey_scorer.cli.console import output, print_paragraph, print_table
from survey_scorer.targets.filters import Filters
from survey_scorer.targets.formatting import format_cell, is_worth_showing, joined_columns
from survey_scorer.targets.wording import (
    LIKELY_COMPANION,
    UNDECIDED,
    format_interval,
    known_planets,
)

#: These are printed as far as there is room, the most useful first.
_IF_ROOM = ("vmag", "score", "feh", "teff", "n_velocities", "n_nights")
_SHORT_HEADINGS = {
    "p_companion": "companion",
    "familiar_name": "name",
    "nights_observable": "nights_up",
}
_GAP = 2
_ROOM_FOR_PLANETS = 20
_MARKS = {"*": "has a known giant", "?": "undecided whether it has a known giant"}
#: Finds the letters in the planets of one host, such as `55 Cnc b, c`.
_LETTERS = re.compile(r"^[^,]+ ([a-z](?:, [a-z])*)(?= [*?]$|$)")


@dataclass
class _Column:
    """A column as it is printed."""

    heading: str
    cells: list[str]
    is_number: bool = False

    @cached_property
    def width(self) -> int:
        return max(map(cell_len, [self.heading, *self.cells]))

    def padded(self, text: str) -> str:
        room = " " * (self.width - cell_len(text))
        return room + text if self.is_number else text + room


def print_columns(stars: pd.DataFrame) -> None:
    """Print every column of a table, under its own name."""
    headings, cells = [], []
    for name in stars:
        column = _column(stars, name)
        headings.append(f">{name}" if column.is_number else name)
        cells.append(column.cells)
    print_table(headings, zip(*cells, strict=True))


def print_star_list(stars: pd.DataFrame, filters: Filters) -> None:
    """Print a line for each star. Planets and flags that do not fit on it go on a line below."""
    planets, flags = _planets(stars), _flags(stars)
    beside = _columns_that_fit(stars, filters, planets)
    below: list[_Column] = []
    if any(planets.cells):
        short, long = _fit_planets(planets, output.width - _width(beside) - _GAP)
        if any(short.cells):
            beside.append(short)
        below.append(long)
    if any(flags.cells):
        if _width([*beside, flags]) <= output.width:
            beside.append(flags)
        else:
            below.append(flags)

    indent = " " * (beside[0].width + _GAP)
    lines = [_line(beside, [column.heading for column in beside])]
    for row in range(len(stars)):
        lines.append(_line(beside, [column.cells[row] for column in beside]))
        rest = "; ".join(
            f"{column.heading}: {column.cells[row]}" for column in below if column.cells[row]
        )
        lines += textwrap.wrap(
            rest, max(output.width, 40), initial_indent=indent, subsequent_indent=indent
        )
    output.file.writelines(f"{line}\n" for line in lines)
    used = [mark for mark in _MARKS if any(cell.endswith(mark) for cell in planets.cells)]
    if used:
        print_paragraph("; ".join(f"{mark} {_MARKS[mark]}" for mark in used) + ".")


def _columns_that_fit(stars: pd.DataFrame, filters: Filters, planets: _Column) -> list[_Column]:
    """Choose the usual columns that have values, those that filters test, and others that fit."""
    usual = ["rank", "star", "familiar_name", "p_giant", "interval", "searched"]
    if (pd.to_numeric(stars["p_companion"], errors="coerce") >= LIKELY_COMPANION).any():
        usual.append("p_companion")
    if filters.site:
        usual.append("nights_observable")
    said_elsewhere = ("known_host", "known_giant", "known_planets", "quality_flags")
    names = [
        name for name in usual if name in ("rank", "interval") or is_worth_showing(stars[name])
    ]
    names += [test.column for test in filters.conditions if test.column not in said_elsewhere]
    columns = {name: _column(stars, name) for name in names}

    # The user's joined columns may push the planets to the line below, but our extra ones may not.
    joined = ["vmag", *joined_columns(stars)[:3]] if filters.join else []
    for_planets = min(planets.width, _ROOM_FOR_PLANETS) + _GAP if any(planets.cells) else 0
    for name in [*joined, *_IF_ROOM]:
        column = _column(stars, name)
        room = output.width - (0 if name in joined else for_planets)
        if is_worth_showing(stars[name]) and _width([*columns.values(), column]) <= room:
            columns.setdefault(name, column)
    return list(columns.values())


def _fit_planets(planets: _Column, room: int) -> tuple[_Column, _Column]:
    """Split the planets into a column that fits in `room`, and one for the line below.

    A cell that is too wide is first cut down to its planets' letters.
    """
    heading = planets.heading if room >= len(planets.heading) else "planets"
    has_room = room >= len(heading)
    short, long = [], []
    for cell in planets.cells:
        letters = _LETTERS.sub(lambda found: found[1].replace(" ", ""), cell)
        fitting = [form for form in (cell, letters) if has_room and cell_len(form) <= room]
        if fitting:
            short.append(fitting[0])
            long.append("")
        else:
            short.append("(below)" if has_room else "")
            long.append("" if cell == "none" else cell)
    return _Column(heading, short), _Column(planets.heading, long)


def _column(stars: pd.DataFrame, name: str) -> _Column:
    if name == "interval":
        return _Column(
            "95% range", [format_interval(s, "p_giant", "-") for s in stars.to_dict("records")]
        )
    cells = [format_cell(name, value) for value in stars[name]]
    return _Column(
        _SHORT_HEADINGS.get(name, name), cells, pd.api.types.is_numeric_dtype(stars[name])
    )


def _planets(stars: pd.DataFrame) -> _Column:
    """Make the column of known planets. It is blank if the run had no table of planets."""
    cells = []
    for star in stars.to_dict("records"):
        cell = known_planets(star)
        if star["known_giant"] is True:
            cell += " *"
        elif star["known_host"] is True and pd.isna(star["known_giant"]):
            cell += " ?"
        cells.append(cell)
    if set(cells) == {UNDECIDED}:
        cells = [""] * len(cells)
    return _Column("known planets", cells)


def _flags(stars: pd.DataFrame) -> _Column:
    """Make the column of quality flags, with two other warnings that have columns of their own."""
    marks = stars.filter(["in_training", "doubtful_join"]).fillna(False).astype(bool)
    cells = [
        ", ".join([*flags, *marks.columns[marked]])
        for flags, marked in zip(stars["quality_flags"], marks.to_numpy(), strict=True)
    ]
    return _Column("flags", cells)


def _width(columns: list[_Column]) -> int:
    return sum(column.width + _GAP for column in columns) - _GAP


def _line(columns: list[_Column], cells: list[str]) -> str:
    padded = [column.padded(cell) for column, cell in zip(columns, cells, strict=True)]
    return (" " * _GAP).join(padded).rstrip()
