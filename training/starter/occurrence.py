"""Fit the starter's law of occurrence, `occurrence.json`, to stars that long surveys have searched.

python -m training.starter.occurrence SEARCHED_STARS.csv
"""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import typer
from sklearn.linear_model import LogisticRegression

from survey_scorer.model.manifest import OCCURRENCE_MAX_FEH, Logistic, occurrence
from survey_scorer.tables import read_table
from training.starter.miles import is_fgk_dwarf

OCCURRENCE = Path(__file__).with_name("occurrence.json")
#: The table's Keck stars are left out: three in five are the California Legacy Survey's again.
SURVEYS = {"HARPS GTO": "Adibekyan et al. 2012", "California Legacy": "Rosenthal et al. 2021"}


def fit_law(stars: pd.DataFrame) -> Logistic:
    """Fit a logistic law by maximum likelihood to rows of `feh` and `host`."""
    feh = stars[["feh"]].clip(upper=OCCURRENCE_MAX_FEH).to_numpy()
    fitted = LogisticRegression(C=np.inf, tol=1e-8).fit(feh, stars["host"])
    return Logistic(intercept=round(fitted.intercept_[0], 3), slope=round(fitted.coef_[0, 0], 3))


def measure_occurrence(searched: pd.DataFrame) -> dict[str, Any]:
    """Fit the law to the FGK dwarfs of both surveys, and check how well each predicts the other.

    A star that both searched counts once in the law. Each prediction is also made without them.
    """
    dwarfs = searched[searched["survey"].isin(SURVEYS) & is_fgk_dwarf(searched)]
    checks = {}
    for survey, credit in SURVEYS.items():
        own = dwarfs[dwarfs["survey"] == survey]
        other = dwarfs[dwarfs["survey"] != survey]
        laws = {
            "predicted": fit_law(other),
            "predicted_without_shared": fit_law(other[~other["star"].isin(own["star"])]),
            "fischer_valenti": None,
        }
        checks[survey] = {
            "credit": credit,
            "stars": len(own),
            "hosts": int(own["host"].sum()),
            **{key: round(occurrence(own["feh"], law).sum(), 1) for key, law in laws.items()},
        }
    pooled = dwarfs.drop_duplicates("star")
    counts = {"stars": len(pooled), "hosts": int(pooled["host"].sum())}
    feh = {"mean": round(pooled["feh"].mean(), 3), "spread": round(pooled["feh"].std(), 3)}
    return {"law": fit_law(pooled).model_dump(), "population": feh, **counts, "surveys": checks}


def read_occurrence() -> dict[str, Any]:
    """Read the result of `measure_occurrence` that `refit` saved."""
    return json.loads(OCCURRENCE.read_bytes())


def refit(searched: Path) -> None:
    """Read a table of `survey`, `star`, `teff`, `logg`, `feh` and `host`, and write the law."""
    table = read_table(searched, ["survey", "star", "teff", "logg", "feh", "host"])
    text = json.dumps(measure_occurrence(table), indent=1) + "\n"
    OCCURRENCE.write_text(text, encoding="utf-8")
    typer.echo(text)


if __name__ == "__main__":
    typer.run(refit)
