"""The list of stars that `candidates` prints, fitted to the terminal."""

import re
import textwrap
from dataclasses import dataclass
from functools import cached_property

import pandas as pd
from rich.cells import cell_len

from survey_scorer.cli.console import output, print_paragraph, print_table
from survey_scorer.targets.cells import format_cell, joined_columns
from survey_scorer.targets.filters import Selection
from survey_scorer.targets.wording import LIKELY_COMPANION, known_planets

#: These are printed as far as there is room, the most useful first.
_IF_ROOM = ("vmag", "score", "feh", "teff", "n_velocities", "n_nights")
_SHORT_HEADINGS = {
    "p_companion": "companion",
    "familiar_name": "name",
    "nights_observable": "nights_up",
}
_GAP = 2
#: The planets of one host, such as `55 Cnc b, c`.
_LETTERS = re.compile(r"^[^,]+ ([a-z](?:, [a-z])*)(?= [*?]$|$)")


@dataclass
class _Column:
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
    """Every column of a table, under its own name."""
    columns = [_column(stars, name) for name in stars]
    headings = [">" * column.is_number + name for name, column in zip(stars, columns, strict=True)]
    print_table(headings, zip(*(column.cells for column in columns), strict=True))


def print_star_list(stars: pd.DataFrame, selection: Selection) -> None:
    """A row for each star. Planets and notes that do not fit on it go on a line below."""
    columns = {name: _column(stars, name) for name in _always_shown(stars, selection)}
    planets, notes = _planets(stars), _notes(stars)
    if _width([*columns.values(), planets]) > output.width:
        letters = _Column("planets", [_LETTERS.sub(_without_host, cell) for cell in planets.cells])
        planets = letters if _width([*columns.values(), letters]) <= output.width else planets
    words = [column for column in (planets, notes) if any(column.cells)]
    # Room is kept for the planets, but not for the notes, which few stars have.
    room = output.width - _width([*columns.values(), *[planets] * any(planets.cells)])
    for name in _IF_ROOM:
        column = _column(stars, name)
        if name not in columns and any(column.cells) and column.width + _GAP <= room:
            columns[name] = column
            room -= column.width + _GAP
    beside = list(columns.values())
    while words and _width([*beside, words[0]]) <= output.width:
        beside.append(words.pop(0))

    indent = " " * (beside[0].width + _GAP)
    lines = [_line(beside, [column.heading for column in beside])]
    for row in range(len(stars)):
        lines.append(_line(beside, [column.cells[row] for column in beside]))
        below = [f"{c.heading}: {c.cells[row]}" for c in words if c.cells[row] not in ("", "none")]
        lines += textwrap.wrap(
            "; ".join(below), max(output.width, 40), initial_indent=indent, subsequent_indent=indent
        )
    output.file.writelines(f"{line}\n" for line in lines)
    marks = {"*": "has a known giant", "?": "may have a known giant, which could not be decided"}
    used = [mark for mark in marks if any(cell.endswith(mark) for cell in planets.cells)]
    if used:
        print_paragraph("; ".join(f"{mark} {marks[mark]}" for mark in used) + ".")


def _always_shown(stars: pd.DataFrame, selection: Selection) -> list[str]:
    """The usual columns that hold something, the first few that were joined, and those tested."""
    usual = ["star", "familiar_name", "p_giant", "interval", "searched"]
    if (pd.to_numeric(stars["p_companion"], errors="coerce") >= LIKELY_COMPANION).any():
        usual.append("p_companion")
    if selection.join and stars["vmag"].notna().any():
        usual.append("vmag")
    usual += [*stars.filter(["nights_observable"]), *joined_columns(stars)[:3]]
    filled = [name for name in usual if any(_column(stars, name).cells)]
    said_elsewhere = ("known_host", "known_giant", "known_planets", "quality_flags")
    tested = [test.column for test in selection.conditions if test.column not in said_elsewhere]
    return list(dict.fromkeys(["rank", *filled, *tested]))


def _column(stars: pd.DataFrame, name: str) -> _Column:
    if name == "interval":
        ends = [
            [format_cell("searched", end) for end in stars[f"p_giant_{side}"]]
            for side in ("low", "high")
        ]
        return _Column("95% range", [f"{low}-{high}" for low, high in zip(*ends, strict=True)])
    cells = [format_cell(name, value) for value in stars[name]]
    return _Column(
        _SHORT_HEADINGS.get(name, name), cells, pd.api.types.is_numeric_dtype(stars[name])
    )


def _planets(stars: pd.DataFrame) -> _Column:
    """It is empty if nothing is known of any star, as in a run with no table of planets."""
    cells = []
    for star in stars.to_dict("records"):
        unsure = star["known_host"] is True and pd.isna(star["known_giant"])
        cells.append(known_planets(star) + " *" * (star["known_giant"] is True) + " ?" * unsure)
    return _Column("known planets", [""] * len(cells) if set(cells) == {"?"} else cells)


def _without_host(planets: re.Match[str]) -> str:
    return planets[1].replace(" ", "")


def _notes(stars: pd.DataFrame) -> _Column:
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
