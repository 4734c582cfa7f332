"""Measuring a model's held-out scores beside its controls. The result is `metrics.json`.

A control is a simpler way of scoring the same spectra, which a model must beat to be of use.
"""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from survey_scorer.errors import SurveyScorerError
from survey_scorer.evaluation.calibration import fit_calibration
from survey_scorer.evaluation.metrics import Floats, ScoreTally, measure_skill, roc_auc
from survey_scorer.evaluation.metrics_text import summary_lines
from survey_scorer.labels.splits import Rows, Splits, star_weights
from survey_scorer.model.manifest import PlattScaling

METRICS_FILE = "metrics.json"
METRICS_VERSION = 1
#: What the name-lookup control scores a star that it has not seen.
UNSEEN_SCORE = 0.5


@dataclass(frozen=True)
class Assessment:
    """How a newly trained model did on spectra that it was not fitted on.

    Attributes
    ----------
    rows
        The labelled spectra that were used.
    splits
        The part that each of them was in.
    calibration
        What turns the meta-learner's output into a score.
    threshold
        The score at which precision equals recall, outside the test set.
    base_rate
        The share of hosts among the stars that the calibration was fitted on.
    score
        The calibrated score of each row.
    controls
        Each control's score of each row, by the control's name. [Fe/H] is in `rows`.
    metrics
        Every measure, as in the bundle's `metrics.json`: `metrics["test"]["roc_auc"]`, for one.
    """

    rows: pd.DataFrame
    splits: Splits
    calibration: PlattScaling
    threshold: float
    base_rate: float
    score: Floats
    controls: dict[str, Floats]
    metrics: dict[str, Any]

    def summary(self) -> list[str]:
        """Give the test results as the lines that `survey-scorer train` prints."""
        return summary_lines(self.metrics)


def assess(
    rows: pd.DataFrame,
    splits: Splits,
    probability: ArrayLike,
    *,
    controls: Mapping[str, ArrayLike] | None = None,
    seed: int = 0,
) -> Assessment:
    """Fit the calibration and the threshold without the test set, then measure every part.

    `probability` is the meta-learner's output for each row. On `out_of_fold` rows it must come
    from networks that were not fitted on that star. `controls` has other models' probabilities, by
    name. The name lookup and [Fe/H] are added to them here.
    """
    probability = np.asarray(probability, dtype=float)
    if not np.isfinite(probability).all():
        raise SurveyScorerError("training diverged: some scores are NaN; lower the learning rate")
    host, weight, fitted = rows["host"].to_numpy(bool), splits.weight, splits.calibration
    calibration = fit_calibration(rows[fitted], probability[fitted])
    score = calibration(probability)
    control_scores = {"name_lookup": name_lookup(rows, splits)}
    for name, values in (controls or {}).items():
        control_scores[name] = np.asarray(values, dtype=float)

    def break_even(values: Floats) -> float:
        return ScoreTally(host[fitted], values[fitted], weight[fitted]).break_even()

    threshold = break_even(score)
    base_rate = float(np.average(host[fitted], weights=star_weights(rows[fitted])))
    metrics: dict[str, Any] = {
        "format_version": METRICS_VERSION,
        "split": splits.kind,
        "seed": seed,
        "threshold": threshold,
        "base_rate": base_rate,
    }
    for part in np.unique(splits.part).tolist():
        in_part = splits.part == part
        controls_of_part = {
            name: (values[in_part], break_even(values)) for name, values in control_scores.items()
        }
        metrics[part] = measure_part(
            rows[in_part],
            score[in_part],
            weight[in_part],
            threshold=threshold,
            controls=controls_of_part,
            seed=seed,
        )
    seen = rows["group"][splits.test].isin(rows["group"][~splits.test])
    metrics["test"]["share_of_seen_stars"] = float(seen.mean())
    return Assessment(
        rows, splits, calibration, threshold, base_rate, score, control_scores, metrics
    )


def measure_part(
    rows: pd.DataFrame,
    score: Floats,
    weight: Floats,
    *,
    threshold: float | None,
    controls: Mapping[str, tuple[Floats, float]],
    seed: int = 0,
) -> dict[str, Any]:
    """Measure the model and its controls on some spectra, as one section of `metrics.json`.

    `controls` gives each control's scores and threshold. [Fe/H] is added if `rows` has it. A
    control's `auc_difference` is the model's ROC AUC minus its own, on the same stars.
    """
    result = measure_skill(rows, score, weight, threshold=threshold, seed=seed)
    result["base_rate"] = float(np.average(rows["host"], weights=weight))
    stars = rows.assign(score=score).groupby("group")[["host", "score"]].mean()
    result["roc_auc_of_star_means"] = roc_auc(stars["host"], stars["score"])
    result["controls"] = {
        name: measure_skill(rows, values, weight, threshold=limit, compared_with=score, seed=seed)
        for name, (values, limit) in controls.items()
    }
    feh = control_feh(rows)
    known = np.isfinite(feh)
    if known.any():
        result["controls"]["feh"] = measure_skill(
            rows[known],
            feh[known],
            weight[known],
            is_probability=False,
            compared_with=score[known],
            seed=seed,
        )
    return result


def control_feh(rows: pd.DataFrame) -> Floats:
    """Give each row's [Fe/H] for use as a control. All is NaN unless both classes have some."""
    feh = rows.reindex(columns=["feh"])["feh"].to_numpy(float, na_value=np.nan)
    classes = rows["host"][np.isfinite(feh)].nunique()
    return feh if classes == 2 else np.full(len(rows), np.nan)


def name_lookup(rows: pd.DataFrame, splits: Splits) -> Floats:
    """Score each row as a model would that sees no spectrum, and only remembers stars' labels.

    It knows the stars that the voters were fitted on, so it shows how much a split gives away.
    """
    host, group = rows["host"].to_numpy(float), rows["group"].to_numpy()

    def recall(learnt: Rows, asked: Rows) -> Floats:
        return np.where(np.isin(group[asked], group[learnt]), host[asked], UNSEEN_SCORE)

    score = recall(np.flatnonzero(splits.voters), np.arange(len(rows)))
    for fitted, held_out in splits.folds:
        score[held_out] = recall(fitted, held_out)
    return score


def write_metrics(path: Path, metrics: Mapping[str, Any]) -> None:
    """Write measures as JSON, with null for any that is NaN."""
    with_nan = json.dumps(metrics, default=np.generic.item)
    with_null = json.loads(with_nan, parse_constant=lambda _: None)
    path.write_text(json.dumps(with_null, indent=1) + "\n", encoding="utf-8")
