"""The one reader of users' tables: labels, manifests, stars, planets, velocities and line lists.

`read_table` gives a DataFrame, and the other functions interpret its columns. docs/tables.md
describes the rules as users see them.
"""

from survey_scorer.tables.coordinates import has_positions, positions
from survey_scorer.tables.files import TABLE_SUFFIXES
from survey_scorer.tables.headings import ALIASES, column_name
from survey_scorer.tables.reading import read_table
from survey_scorer.tables.values import TRUTHS, booleans, numbers, optional_numbers, refuse_rows

__all__ = [
    "ALIASES",
    "TABLE_SUFFIXES",
    "TRUTHS",
    "booleans",
    "column_name",
    "has_positions",
    "numbers",
    "optional_numbers",
    "positions",
    "read_table",
    "refuse_rows",
]
