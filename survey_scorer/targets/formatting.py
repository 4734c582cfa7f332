"""Writes the values of a table of candidates as text, and tells which columns to show."""

import re
from typing import Any

import numpy as np
import pandas as pd

from survey_scorer.targets.schema import CANDIDATES_SCHEMA, COLUMNS
from survey_scorer.text import printable

#: For each Arrow type of a candidate's column, what `infer_dtype` of pandas may call its values.
_KINDS = {
    "double": ("floating", "integer"),
    "int32": ("integer",),
    "bool": ("boolean",),
    "string": ("string",),
    "date32": ("date",),
    "list": ("mixed",),
}


def is_candidate_column(cells: pd.Series) -> bool:
    """Whether a column has the name and the type of one in `candidates.parquet`.

    A joined column may have the name alone, as a `searched` of yes and no does.
    """
    if cells.name not in CANDIDATES_SCHEMA.names:
        return False
    if isinstance(cells.dtype, pd.ArrowDtype):
        return True  # Only `CandidatesFile.columns` gives those.
    ours = re.split(r"\W", str(CANDIDATES_SCHEMA.field(cells.name).type))[0]
    kind = pd.api.types.infer_dtype(cells)
    if (ours, kind) == ("int32", "floating"):  # pandas' way to hold whole numbers beside nulls
        return bool((cells.dropna() % 1 == 0).all())
    return kind in _KINDS[ours] or bool(cells.isna().all())


def is_worth_showing(cells: pd.Series) -> bool:
    """Whether a column is worth showing. With no velocities at all, some hold only zeros."""
    if cells.name in ("searched", "n_velocities"):
        cells = cells[cells.ne(0).fillna(False).astype(bool)]
    return bool(cells.notna().any())


def joined_columns(stars: pd.DataFrame) -> list[str]:
    """The columns that came from a joined table and kept their names."""
    return [name for name in stars if name not in COLUMNS and not name.startswith("joined_")]


def format_cell(column: str, value: Any) -> str:
    """Write a value on one line, with its column's digits. A missing value gives empty text."""
    if isinstance(value, list | np.ndarray):
        return printable(", ".join(map(str, value)))
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return format(value, COLUMNS[column].format if column in COLUMNS else "g")
    return printable(str(value))
