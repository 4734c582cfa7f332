"""The [Fe/H] control: estimating it where a table has none, and telling if a model is worse."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import zarr
from distributed import Client
from numpy.typing import NDArray

from survey_scorer.model.bundle import DOMAIN_FILE, load_bundle
from survey_scorer.model.manifest import Shortfall
from survey_scorer.model.noisy_domain import NoisyDomain
from survey_scorer.model.scorer import Scorer, check_domain
from survey_scorer.runs.inputs import prepare_inputs

#: With fewer hosts than this, or fewer other stars, resampling them gives no interval to trust.
FEWEST_COMPARED = 5
_ROWS_AT_ONCE = 1024


def lacks_feh(rows: pd.DataFrame) -> pd.Series:
    """Tell which rows are of a star that has no [Fe/H] in any of its rows."""
    return rows.groupby("group")["feh"].transform("count") == 0


def starter_feh(rows: pd.DataFrame, matrix: Path, store: str | Path, client: Client) -> pd.Series:
    """Estimate [Fe/H] with the starter, for spectra that are in `store`. `matrix` is scratch space.

    The estimate is NaN for a spectrum that is too noisy or outside the starter's domain, as an M
    dwarf's is. Simulated stars are exempt: their plain chemistry puts many of them outside, and the
    starter still has them in the right order.
    """
    preprocessing = load_bundle().manifest.preprocessing
    inputs = prepare_inputs(
        rows["source"].tolist(), preprocessing, matrix, client, members=rows["member"], store=store
    )
    feh, doubtful = client.submit(_estimate, str(matrix), pure=False).result()
    simulated = inputs["simulated"].fillna(False).to_numpy(bool)
    trusted = (inputs["status"] == "ready").to_numpy(bool) & (simulated | ~doubtful)
    return pd.Series(np.where(trusted, feh, np.nan), rows.index)


def stand_in_note(estimates: pd.Series) -> str:
    """Say in a sentence what `starter_feh` gave, for the log and the model card."""
    lack = f"The table has no [Fe/H] for {len(estimates):,} spectra"
    reason = "outside its domain or too noisy for it"
    if estimates.isna().all():
        return f"{lack}, and the starter gives none, since they are {reason}."
    unknown = estimates.isna().sum()
    exception = f", except for {unknown:,} that are {reason}" if unknown else ""
    return f"{lack}, so the starter's estimate stands in{exception}."


def find_shortfall(metrics: Mapping[str, Any]) -> Shortfall | None:
    """Find a test in which the model ranked stars measurably worse than [Fe/H] alone, if any.

    That is, the whole 95% interval of the difference in ROC AUC is below 0. The out-of-fold stars
    count as a test, since they are three times as many as the test set's. So does a
    cross-validation, which under the paper's split is the only test on unseen stars.
    """
    for control in _feh_controls(metrics):
        highest = control["intervals"]["auc_difference"][1]
        fewest = min(control["n_hosts"], control["n_stars"] - control["n_hosts"])
        if fewest >= FEWEST_COMPARED and highest is not None and highest < 0:
            return Shortfall(
                roc_auc=control["roc_auc"] + control["auc_difference"],
                feh_roc_auc=control["roc_auc"],
                stars=control["n_stars"],
            )
    return None


def _feh_controls(metrics: Mapping[str, Any]) -> Iterator[Mapping[str, Any]]:
    """Yield the measures of [Fe/H] alone in each test, in the form that `measure_part` gives."""
    for part in ("test", "out_of_fold"):
        control = metrics.get(part, {}).get("controls", {}).get("feh")
        if control:
            yield control
    folded = metrics.get("cross_validation", {})
    if "feh_roc_auc" in folded:
        yield {
            **folded["with_feh"],
            "roc_auc": folded["feh_roc_auc"],
            "auc_difference": folded["feh_auc_difference"],
            "intervals": {"auc_difference": folded["intervals"]["feh_auc_difference"]},
        }


def _estimate(matrix: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Give each row's [Fe/H], and whether it is outside the starter's domain or too noisy."""
    starter, inputs = load_bundle(), zarr.open_array(matrix, mode="r")
    scorer, domain = Scorer(starter, "cpu"), NoisyDomain.from_bytes(starter.files[DOMAIN_FILE])
    feh, doubtful = np.empty(inputs.shape[0]), np.empty(inputs.shape[0], bool)
    for start in range(0, len(feh), _ROWS_AT_ONCE):
        these = slice(start, start + _ROWS_AT_ONCE)
        flux = np.nan_to_num(np.asarray(inputs[these]), nan=1.0)
        parameters = scorer.predict(flux).parameters
        outside, noise = check_domain(flux, parameters, domain, starter.manifest)
        feh[these] = parameters["feh"]
        doubtful[these] = outside | (np.asarray(noise) > starter.manifest.flag_limits.noise)
    return feh, doubtful
