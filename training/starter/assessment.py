"""How well the starter does on stars that it has not seen, beside a ridge regression."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.stats import bootstrap, median_abs_deviation
from sklearn.linear_model import RidgeCV

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.evaluation.metrics import auc_interval
from survey_scorer.model.bundle import Bundle
from survey_scorer.model.scorer import Scorer
from survey_scorer.spectra.grid import Flux
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.reading import read_spectrum
from survey_scorer.spectra.stored import to_stored
from survey_scorer.tables import read_table
from training.starter.miles import is_fgk_dwarf

PARAMETERS = ["teff", "logg", "feh"]


def fit_ridge(flux: Flux, stars: pd.DataFrame) -> RidgeCV:
    """The baseline. Each parameter's penalty is chosen by leaving out one of these stars."""
    ridge = RidgeCV(np.geomspace(1e-3, 10, 17), alpha_per_target=True)
    return ridge.fit(flux.astype(float), stars[PARAMETERS].to_numpy())


def assess(
    stars: pd.DataFrame, starter: pd.DataFrame, ridge: pd.DataFrame, outside: NDArray[np.bool_]
) -> dict[str, Any]:
    """The content of metrics.json, from held-out parameters and flags for every star."""
    dwarf = is_fgk_dwarf(stars)
    dwarfs, teff = stars[dwarf], stars["teff"]
    kinds = {
        "FGK dwarfs": dwarf,
        "Giants: log g under 3, 4000-6800 K": (stars["logg"] < 3) & teff.between(4000, 6800),
        "Cool stars: under 4000 K": teff < 4000,
        "Hot stars: over 7500 K": teff > 7500,
    }
    return {
        "format_version": 1,
        "split": "star",
        "n_stars": len(dwarfs),
        "n_hosts": int(dwarfs["host"].sum()),
        "n_reference": int(dwarfs["reference_feh"].count()),
        "test": _measure(dwarfs, starter[dwarf]) | _scatters(dwarfs, starter[dwarf]),
        "ridge": _measure(dwarfs, ridge[dwarf]) | _scatters(dwarfs, ridge[dwarf]),
        "published": _measure(dwarfs, dwarfs),
        "out_of_domain": {
            kind: {"stars": int(rows.sum()), "flagged": int(outside[rows].sum())}
            for kind, rows in kinds.items()
        },
    }


def score_others(table: Path, bundle: Bundle, ridge: RidgeCV) -> list[dict[str, Any]]:
    """What the finished bundle and the baseline make of each usable spectrum in a table."""
    scorer, results = Scorer(bundle, "cpu"), []
    for row in read_table(table, ["path"]).dropna(subset="star").to_dict("records"):
        try:
            spectrum = to_stored(read_spectrum(table.parent / row["path"]))
            flux = normalise(spectrum, bundle.manifest.preprocessing).flux
        except UnusableSpectrumError:
            continue
        (verdict,) = scorer.judge([spectrum])
        results.append(
            {
                "star": row["star"],
                "file": Path(row["path"]).name,
                **{name: getattr(verdict, name) for name in (*PARAMETERS, "quality_flags")},
                "ridge_feh": float(ridge.predict(flux[None])[0, PARAMETERS.index("feh")]),
            }
        )
    return sorted(results, key=lambda result: (bool(result["quality_flags"]), result["star"]))


def _measure(dwarfs: pd.DataFrame, said: pd.DataFrame) -> dict[str, Any]:
    """Against what no model was trained on: other catalogues' [Fe/H], and the known giants."""
    error = (said["feh"] - dwarfs["reference_feh"]).dropna()
    auc, *interval = auc_interval(dwarfs, said["feh"])
    return {
        "reference_rms": float(np.sqrt((error**2).mean())),
        "reference_offset": float(error.mean()),
        "roc_auc": auc,
        "roc_auc_interval": interval,
    }


def _scatters(dwarfs: pd.DataFrame, said: pd.DataFrame) -> dict[str, Any]:
    """1.48 times the median absolute deviation from the published values, and its interval."""

    def scatter(error: NDArray[np.float64], axis: int = 0) -> Any:
        return median_abs_deviation(error, axis=axis, scale="normal")

    figures: dict[str, Any] = {}
    for name in PARAMETERS:
        error = (said[name] - dwarfs[name]).to_numpy(float)
        draws = bootstrap([error], scatter, n_resamples=1000, method="percentile", rng=0)
        figures[f"{name}_scatter"] = float(scatter(error))
        figures[f"{name}_scatter_interval"] = [float(end) for end in draws.confidence_interval]
    return figures
