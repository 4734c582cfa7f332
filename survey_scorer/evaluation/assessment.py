"""Judging a model's held-out scores beside the controls. The result is `metrics.json`."""

import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from survey_scorer.errors import SurveyScorerError
from survey_scorer.evaluation.calibration import fit_calibration
from survey_scorer.evaluation.metrics import (
    Floats,
    ScoreTally,
    count_stars,
    measure_skill,
    resample_stars,
    roc_auc,
    summarise_draws,
)
from survey_scorer.evaluation.metrics_text import summary_lines
from survey_scorer.labels.splits import Splits, check_enough, star_folds, star_weights
from survey_scorer.model.manifest import PlattScaling

METRICS_FILE = "metrics.json"
METRICS_VERSION = 1


@dataclass(frozen=True)
class Assessment:
    rows: pd.DataFrame
    splits: Splits
    calibration: PlattScaling
    threshold: float
    base_rate: float
    score: Floats
    """Calibrated, for every row."""
    controls: dict[str, Floats]
    metrics: dict[str, Any]

    def summary(self) -> list[str]:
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
    from networks that were not fitted on that star. `controls` holds other models' probabilities.
    """
    probability = np.asarray(probability, dtype=float)
    if not np.isfinite(probability).all():
        raise SurveyScorerError("training diverged: some scores are NaN; lower the learning rate")
    host, weight, fitted = rows["host"].to_numpy(bool), splits.weight, splits.calibration
    calibration = fit_calibration(rows[fitted], probability[fitted])
    score = calibration(probability)
    rivals = {"name_lookup": name_lookup(rows, splits)}
    rivals |= {name: np.asarray(values, dtype=float) for name, values in (controls or {}).items()}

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
        these = splits.part == part
        metrics[part] = measure_part(
            rows[these],
            score[these],
            weight[these],
            threshold=threshold,
            controls={name: (values[these], break_even(values)) for name, values in rivals.items()},
            seed=seed,
        )
    seen = rows["group"][splits.test].isin(rows["group"][~splits.test])
    metrics["test"]["share_of_seen_stars"] = float(seen.mean())
    return Assessment(rows, splits, calibration, threshold, base_rate, score, rivals, metrics)


def measure_part(
    rows: pd.DataFrame,
    score: Floats,
    weight: Floats,
    *,
    threshold: float | None,
    controls: Mapping[str, tuple[Floats, float]] = {},
    seed: int = 0,
) -> dict[str, Any]:
    """The model's measures, and under `controls` those of each (scores, threshold) and of [Fe/H].

    A control's `auc_difference` is the model's ROC AUC less its own, on the same stars.
    """
    result = measure_skill(rows, score, weight, threshold=threshold, seed=seed)
    result["base_rate"] = float(np.average(rows["host"], weights=weight))
    stars = rows.assign(score=score).groupby("group")[["host", "score"]].mean()
    result["roc_auc_of_star_means"] = roc_auc(stars["host"], stars["score"])
    result["controls"] = {
        name: measure_skill(rows, values, weight, threshold=own, compared_with=score, seed=seed)
        for name, (values, own) in controls.items()
    }
    feh = published_feh(rows)
    if (known := np.isfinite(feh)).any():
        result["controls"]["feh"] = measure_skill(
            rows[known],
            feh[known],
            weight[known],
            is_probability=False,
            compared_with=score[known],
            seed=seed,
        )
    return result


def published_feh(rows: pd.DataFrame) -> Floats:
    """The label table's [Fe/H], or all NaN unless it gives one for stars of both classes."""
    feh = rows.reindex(columns=["feh"])["feh"].to_numpy(float, na_value=np.nan)
    return feh if rows["host"][np.isfinite(feh)].nunique() == 2 else np.full(len(rows), np.nan)


def name_lookup(rows: pd.DataFrame, splits: Splits) -> Floats:
    """What a model scores that only remembers its voters' stars: their labels, and else 0.5."""
    host, group = rows["host"].to_numpy(float), rows["group"].to_numpy()

    def remember(fit: NDArray[np.intp], asked: NDArray[np.intp]) -> Floats:
        return np.where(np.isin(group[asked], group[fit]), host[asked], 0.5)

    score = remember(np.concatenate([fit for fit, _ in splits.folds]), np.arange(len(rows)))
    for fit, held in splits.folds:
        score[held] = remember(fit, held)
    return score


def cross_validate(
    rows: pd.DataFrame,
    fit_predict: Callable[[NDArray[np.intp], NDArray[np.intp]], ArrayLike],
    *,
    folds: int = 5,
    repeats: int = 3,
    seed: int = 0,
) -> dict[str, Any]:
    """Repeated cross-validation over stars, which tests on every star and so is less noisy.

    `fit_predict(fit, held)` trains afresh on the rows at `fit` and scores those at `held`.
    Measures are means over folds, whose models need not share a scale. Their intervals come from
    resampling stars: repeats reuse the same stars, and so do not narrow them as new data would.
    """
    check_enough(rows, folds)
    host, feh = rows["host"].to_numpy(bool), published_feh(rows)
    scored = [
        (held, np.asarray(fit_predict(fit, held), dtype=float))
        for repeat in range(repeats)
        for fit, held in star_folds(rows, folds, seed + repeat)
    ]

    def of_fold(held: NDArray[np.intp], score: Floats, weights: Floats) -> dict[str, Floats]:
        values = ScoreTally(host[held], score, weights[:, held]).ranking_measures()
        if (known := np.isfinite(feh[held])).any():
            both = held[known]
            values["feh_roc_auc"] = ScoreTally(host[both], feh[both], weights[:, both]).roc_auc()
            own = ScoreTally(host[both], score[known], weights[:, both]).roc_auc()
            values["feh_auc_difference"] = own - values["feh_roc_auc"]
        return values

    blocks = []
    for weights in resample_stars(rows, star_weights(rows), seed):
        by_fold = pd.concat(pd.DataFrame(of_fold(*fold, weights)) for fold in scored)
        blocks.append({name: v.to_numpy() for name, v in by_fold.groupby(level=0).mean().items()})
    weight = star_weights(rows)
    each = [roc_auc(host[held], score, weight[held]) for held, score in scored]
    return {
        "folds": folds,
        "repeats": repeats,
        **count_stars(rows),
        "with_feh": count_stars(rows[np.isfinite(feh)]),
        **summarise_draws(blocks),
        "roc_auc_by_repeat": np.reshape(each, (repeats, folds)).mean(axis=1).tolist(),
    }


def write_metrics(path: Path, metrics: Mapping[str, Any]) -> None:
    # The round trip turns NaN, which JSON does not have, into null.
    plain = json.loads(json.dumps(metrics, default=np.generic.item), parse_constant=lambda _: None)
    path.write_text(json.dumps(plain, indent=1) + "\n", encoding="utf-8")
