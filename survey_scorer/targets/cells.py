"""A table's values as people read them."""

from typing import Any

import numpy as np
import pandas as pd

from survey_scorer.targets.files import printable

_FORMATS = {
    **dict.fromkeys(("score", "score_low", "score_high"), ".3f"),
    **dict.fromkeys(("teff", "snr", "hours_observable"), ".0f"),
    **dict.fromkeys(("baseline_years", "rv_kms", "line_fwhm_kms"), "z.1f"),
    **dict.fromkeys(("logg", "rv_range_kms", "ca_hk_index", "best_airmass"), ".2f"),
    "feh": "+z.2f",
    "ra": ".4f",
    "dec": "+.4f",
}


def format_cell(column: str, value: Any) -> str:
    if isinstance(value, list | np.ndarray):
        return printable(", ".join(map(str, value)))
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "yes" if value else "no"
    if isinstance(value, float):
        return format(value, _FORMATS.get(column, "g"))
    return printable(str(value))
