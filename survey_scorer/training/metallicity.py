"""[Fe/H] as the control of every training, with the starter's estimate where a table has none."""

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
    """Which rows are of a star that has no [Fe/H] in any of its rows."""
    return rows.groupby("group")["feh"].transform("count") == 0


def starter_feh(rows: pd.DataFrame, matrix: Path, store: str | Path, client: Client) -> pd.Series:
    """The starter's [Fe/H] for spectra that are in `store`, or NaN where it is not to be trusted.

    That is outside its domain, as for M dwarfs. Simulated stars are exempt: their plain chemistry
    puts many of them outside, and the starter still has them in the right order.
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
    """What `starter_feh` gave, in a sentence for the log and the card."""
    lack = f"The table has no [Fe/H] for {len(estimates):,} spectra"
    reason = "outside its domain or too noisy for it"
    if estimates.isna().all():
        return f"{lack}, and the starter gives none, since they are {reason}."
    unknown = estimates.isna().sum()
    exception = f", except for {unknown:,} that are {reason}" if unknown else ""
    return f"{lack}, so the starter's estimate stands in{exception}."


def find_shortfall(metrics: Mapping[str, Any]) -> Shortfall | None:
    """How the model fell short of [Fe/H] alone, if a 95% interval of the difference is below 0.

    The out-of-fold stars count as well as the test's, since they are three times as many. So does
    a cross-validation, which under the paper's split is the only test on unseen stars.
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
    """The measures of [Fe/H] alone in each test, all in the form that `measure_part` gives."""
    for part in ("test", "out_of_fold"):
        if control := metrics.get(part, {}).get("controls", {}).get("feh"):
            yield control
    if "feh_roc_auc" in (folded := metrics.get("cross_validation", {})):
        yield {
            **folded["with_feh"],
            "roc_auc": folded["feh_roc_auc"],
            "auc_difference": folded["feh_auc_difference"],
            "intervals": {"auc_difference": folded["intervals"]["feh_auc_difference"]},
        }


def _estimate(matrix: str) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """On a worker: each row's [Fe/H], and whether it is outside the domain or too noisy."""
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
