"""The report's table of stars, as rows of text for the page's script."""

import json
from typing import Any

import numpy as np
import pandas as pd

from survey_scorer.targets.filters import Filters
from survey_scorer.targets.formatting import format_cell, is_worth_showing, joined_columns
from survey_scorer.targets.schema import COLUMNS, FLAGS
from survey_scorer.targets.wording import known_planets, sexagesimal, shortened

#: The table ends at whichever comes first, so that the page's size is bounded.
MOST_ROWS, MOST_BYTES = 10_000, 3_000_000
_LONGEST_CELL = 200
#: The table begins with these. The others that have a heading follow, but only on request.
_MAIN_COLUMNS = (
    "rank",
    "star",
    "p_giant",
    "p_giant_low",
    "p_giant_high",
    "score",
    "known_planets",
    "ra",
    "dec",
    "vmag",
    "nights_observable",
    "searched",
    "p_companion",
    "feh",
    "teff",
)
#: The rows that show at first: a whole list if it is short, and else a few.
_SHORT_LIST, _FEW_ROWS = 50, 10


def star_table(stars: pd.DataFrame, selection: Filters, new_stars: set[str]) -> dict[str, Any]:
    """`columns` and `data`. A row has a cell for each column, then the star's familiar name, its
    notes and its other names."""
    tested = [test.column for test in selection.conditions if test.column not in COLUMNS]
    main = [*_MAIN_COLUMNS, *joined_columns(stars)[:3], *tested]
    titled = dict.fromkeys([*main, *(name for name in COLUMNS if COLUMNS[name].heading)])
    shown = [name for name in titled if name in ("rank", "star") or _holds_something(stars, name)]
    rows = [_row(star, shown, star["star"] in new_stars) for star in stars.to_dict("records")]
    sizes = np.cumsum([_bytes_in_page(row) for row in rows])
    is_short_list = bool(selection.in_words()) and len(rows) <= _SHORT_LIST
    return {
        "columns": [_describe(stars[name], is_minor=name not in main) for name in shown],
        "data": {
            "rows": rows[: np.searchsorted(sizes, MOST_BYTES)],
            "flags": FLAGS,
            "page": _SHORT_LIST if is_short_list else _FEW_ROWS,
        },
    }


def as_text(stars: pd.DataFrame) -> list[dict[str, Any]]:
    return [{name: cell(star, name) for name in star} for star in stars.to_dict("records")]


def cell(star: dict[str, Any], name: str) -> str:
    """One of a star's values, as the page shows it."""
    if name in ("ra", "dec"):
        return sexagesimal(name, star[name])
    if name == "known_planets":
        return shortened(known_planets(star), _LONGEST_CELL)
    return shortened(format_cell(name.removeprefix("previous_"), star[name]), _LONGEST_CELL)


def _holds_something(stars: pd.DataFrame, name: str) -> bool:
    name = "known_host" if name == "known_planets" else name
    return name in stars and is_worth_showing(stars[name])


def _describe(cells: pd.Series, *, is_minor: bool) -> dict[str, Any]:
    name = str(cells.name)
    ours = COLUMNS.get(name)
    is_number = cells.dtype.kind in "iuf"
    kinds = {"number": is_number, "text": not is_number and name != "star", "minor": is_minor}
    return {
        "name": name,
        "heading": (ours and ours.heading) or shortened(name, 30),
        "description": ours.description if ours else "From the joined table",
        "is_minor": is_minor,
        "classes": " ".join([*[name] * bool(ours), *(kind for kind in kinds if kinds[kind])]),
    }


def _row(star: dict[str, Any], shown: list[str], is_new: bool) -> list[Any]:
    marks = {
        "new": is_new,
        "known giant" if star["known_giant"] is True else "known host": star["known_host"] is True,
        "in training": star["in_training"],
        "doubtful join": star.get("doubtful_join") is True,
    }
    notes = [*(mark for mark in marks if marks[mark]), *star["quality_flags"]]
    cells = [cell(star, name) for name in shown]
    return [*cells, cell(star, "familiar_name"), notes, cell(star, "names")]


def _bytes_in_page(row: list[Any]) -> int:
    """Jinja writes each character that HTML might obey as six."""
    text = json.dumps(row, separators=(",", ":"))
    return len(text) + 5 * sum(map(text.count, "<>&'")) + 1
