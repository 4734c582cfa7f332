"""Makes the report's table of stars, as rows of text for the page's script."""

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
#: The table begins with these. The others that have a heading follow, under "More columns".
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


def table_of_stars(stars: pd.DataFrame, filters: Filters, new_stars: set[str]) -> dict[str, Any]:
    """Make the `columns` that the template lays out, and the `data` that the script fills in.

    Each row of the data has a cell for each column, and then the star's familiar name, its notes
    and its other names. A star in `new_stars` gets the note "new".
    """
    tested = [test.column for test in filters.conditions if test.column not in COLUMNS]
    main = [*_MAIN_COLUMNS, *joined_columns(stars)[:3], *tested]
    with_heading = [name for name, column in COLUMNS.items() if column.heading]
    shown = [name for name in dict.fromkeys([*main, *with_heading]) if _is_shown(stars, name)]
    rows = [_row(star, shown, star["star"] in new_stars) for star in stars.to_dict("records")]
    n_bytes = np.cumsum([_bytes_in_page(row) for row in rows])
    is_short_list = bool(filters.in_words()) and len(rows) <= _SHORT_LIST
    return {
        "columns": [_describe_column(stars[name], is_minor=name not in main) for name in shown],
        "data": {
            "rows": rows[: np.searchsorted(n_bytes, MOST_BYTES)],
            "flags": FLAGS,
            "page": _SHORT_LIST if is_short_list else _FEW_ROWS,
        },
    }


def rows_as_text(stars: pd.DataFrame) -> list[dict[str, str]]:
    """Write every value of a table as the page shows it."""
    return [{name: cell_text(star, name) for name in star} for star in stars.to_dict("records")]


def cell_text(star: dict[str, Any], name: str) -> str:
    """Write one of a star's values as the page shows it."""
    if name in ("ra", "dec"):
        return sexagesimal(name, star[name])
    if name == "known_planets":
        return shortened(known_planets(star), _LONGEST_CELL)
    return shortened(format_cell(name.removeprefix("previous_"), star[name]), _LONGEST_CELL)


def _is_shown(stars: pd.DataFrame, name: str) -> bool:
    """Whether the table has this column. One that says nothing of any star is left out."""
    if name in ("rank", "star"):
        return True
    if name == "known_planets":  # A folder of version 0.1.0 knows its hosts but not their planets.
        name = "known_host"
    return name in stars and is_worth_showing(stars[name])


def _describe_column(cells: pd.Series, *, is_minor: bool) -> dict[str, Any]:
    """A column's heading, its tooltip and its CSS classes."""
    name = str(cells.name)
    ours = COLUMNS.get(name)
    classes = [name] if ours else []  # A joined column's name is the user's text, and no class.
    if cells.dtype.kind in "iuf":
        classes.append("number")
    elif name != "star":
        classes.append("text")
    if is_minor:
        classes.append("minor")
    return {
        "name": name,
        "heading": ours.heading if ours and ours.heading else shortened(name, 30),
        "description": ours.description if ours else "From the joined table",
        "is_minor": is_minor,
        "classes": " ".join(classes),
    }


def _row(star: dict[str, Any], shown: list[str], is_new: bool) -> list[Any]:
    notes = ["new"] if is_new else []
    if star["known_host"] is True:
        notes.append("known giant" if star["known_giant"] is True else "known host")
    if star["in_training"]:
        notes.append("in training set")
    if star.get("doubtful_join") is True:
        notes.append("doubtful join")
    notes.extend(star["quality_flags"])
    cells = [cell_text(star, name) for name in shown]
    return [*cells, cell_text(star, "familiar_name"), notes, cell_text(star, "names")]


def _bytes_in_page(row: list[Any]) -> int:
    """The size of a row in the page, where Jinja escapes each of `<>&'` as six characters."""
    text = json.dumps(row, separators=(",", ":"))
    n_escaped = sum(text.count(character) for character in "<>&'")
    return len(text) + 5 * n_escaped + len(",")
