"""A table's values as people read them."""

from typing import Any

import numpy as np
import pandas as pd

from survey_scorer.targets.schema import COLUMNS
from survey_scorer.text import printable


def format_cell(column: str, value: Any) -> str:
    if isinstance(value, list | np.ndarray):
        return printable(", ".join(map(str, value)))
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return format(value, COLUMNS[column].format if column in COLUMNS else "g")
    return printable(str(value))
