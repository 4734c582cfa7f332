"""Measuring the starter on MILES stars that it has not seen, beside a ridge regression.

`predicted` has a row for each spectrum of `sample.make_training_set`, with its `group` and `kind`.
Its parameters, `feh_error` and `outside` (the domain) are from models fitted without its star.
"""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.stats import bootstrap, median_abs_deviation
from sklearn.linear_model import RidgeCV

from survey_scorer.evaluation.metrics import auc_interval
from survey_scorer.spectra.grid import Flux
from training.starter.labels import PARAMETERS
from training.starter.sample import BLENDED, OWN, SIMULATED
from training.starter.stars import REFERENCES

SIGMAS_OF_95 = 1.96


def scatter(error: ArrayLike, axis: int = 0) -> Any:
    """Give 1.48 times the median absolute deviation, which for a Gaussian is its sigma."""
    return median_abs_deviation(error, axis=axis, scale="normal")


def fit_ridge(flux: Flux, stars: pd.DataFrame) -> RidgeCV:
    """Fit the baseline. Each parameter's penalty is chosen by leave-one-out cross-validation."""
    ridge = RidgeCV(np.geomspace(1e-3, 10, 17), alpha_per_target=True)
    return ridge.fit(flux.astype(float), stars[PARAMETERS].to_numpy())


def own_spectra(predicted: pd.DataFrame, stars: pd.DataFrame) -> pd.DataFrame:
    """Give the predictions for each star's own MILES spectrum, indexed as `stars` is."""
    own = predicted[predicted["kind"] == OWN].set_index("group")
    return own.loc[stars["group"]].set_axis(stars.index)


def shared_error(stars: pd.DataFrame, labels: pd.DataFrame) -> float:
    """Measure the labels' own error in [Fe/H], of which the networks know nothing.

    It is their scatter about the reference [Fe/H] of the stars that set the scale, and becomes
    `OccurrenceLaw.feh_error`.
    """
    return float(scatter((labels["feh"] - stars["reference_feh"])[stars["sets_scale"]]))


def measure_starter(
    stars: pd.DataFrame, predicted: pd.DataFrame, ridge: pd.DataFrame
) -> dict[str, Any]:
    """Give the card's figures. `ridge` has the baseline's held-out parameters for each star."""
    dwarf, own = stars["dwarf"], own_spectra(predicted, stars)
    dwarfs = stars[dwarf]
    return {
        "format_version": 2,
        "split": "star",
        "n_stars": len(dwarfs),
        "n_hosts": int(dwarfs["host"].sum()),
        "n_reference": {name: int(_unused(dwarfs, name).count()) for name in REFERENCES},
        "test": _measure(dwarfs, own[dwarf]) | _scatters(dwarfs, own[dwarf]),
        "ridge": _measure(dwarfs, ridge[dwarf]) | _scatters(dwarfs, ridge[dwarf]),
        "published": _measure(dwarfs, dwarfs),
        "trials": _effects_of_faults(dwarfs, predicted),
        "out_of_domain": _shares_outside(stars, predicted),
    }


def _shares_outside(stars: pd.DataFrame, predicted: pd.DataFrame) -> dict[str, dict[str, float]]:
    """Give for each kind of star the share of its own and simulated spectra that are flagged."""
    teff = stars["teff"]
    kinds = {
        "FGK dwarfs": stars["dwarf"],
        "Giants: log g under 3, 4000-6800 K": (stars["logg"] < 3) & teff.between(4000, 6800),
        "Cool stars: under 4000 K": teff < 4000,
        "Hot stars: over 7500 K": teff > 7500,
    }
    own, simulated = own_spectra(predicted, stars), predicted[predicted["kind"] == SIMULATED]
    shares = {}
    for kind, chosen in kinds.items():
        of_chosen = simulated["group"].isin(stars["group"][chosen])
        shares[kind] = {
            "stars": int(chosen.sum()),
            "own": float(own["outside"][chosen].mean()),
            "simulated": float(simulated["outside"][of_chosen].mean()),
        }
    return shares


def _unused(dwarfs: pd.DataFrame, reference: str) -> pd.Series:
    """Give a reference [Fe/H], but only for the stars that had no part in setting the scale."""
    return dwarfs[reference].mask(dwarfs["sets_scale"])


def _measure(dwarfs: pd.DataFrame, predicted: pd.DataFrame) -> dict[str, Any]:
    """Measure [Fe/H] against what no model was trained on: unused references, and known hosts."""
    auc, *interval = auc_interval(dwarfs, predicted["feh"])
    figures = {"roc_auc": auc, "roc_auc_interval": interval}
    for name in REFERENCES:
        error = (predicted["feh"] - _unused(dwarfs, name)).dropna()
        figures |= {f"{name}_offset": error.median(), f"{name}_scatter": scatter(error)}
    return figures


def _scatters(dwarfs: pd.DataFrame, predicted: pd.DataFrame) -> dict[str, Any]:
    """Measure each parameter's scatter about the published values, and its interval."""
    figures: dict[str, Any] = {}
    for name in PARAMETERS:
        error = (predicted[name] - dwarfs[name]).to_numpy(float)
        draws = bootstrap([error], scatter, n_resamples=1000, method="percentile", rng=0)
        figures[f"{name}_scatter"] = float(scatter(error))
        figures[f"{name}_scatter_interval"] = [float(end) for end in draws.confidence_interval]
    return figures


def _effects_of_faults(
    dwarfs: pd.DataFrame, predicted: pd.DataFrame
) -> dict[str, dict[str, float]]:
    """Measure what each fault does to the dwarfs' [Fe/H], against that of their own spectra."""
    by_group = dwarfs["group"].to_numpy()
    own = own_spectra(predicted, dwarfs)["feh"].set_axis(by_group)
    reference = _unused(dwarfs, "reference_feh").set_axis(by_group)
    of_dwarfs = predicted[predicted["group"].isin(by_group) & (predicted["kind"] != BLENDED)]
    figures = {}
    for kind, rows in of_dwarfs.groupby("kind", sort=False):
        before = rows["group"].map(own)
        moved = rows["feh"] - before
        sigmas = ((rows["feh"] - rows["group"].map(reference)) / rows["feh_error"]).dropna()
        figures[str(kind)] = {
            "shift": float(moved.mean()),
            "scatter": float(scatter(moved)),
            "richest_shift": float(moved[before >= own.quantile(0.9)].mean()),
            "in_top": float((rows["feh"] > own.quantile(0.95)).mean()),
            "feh_error": float(rows["feh_error"].median()),
            "within_range": float((sigmas.abs() < SIGMAS_OF_95).mean()),
        }
    return figures
