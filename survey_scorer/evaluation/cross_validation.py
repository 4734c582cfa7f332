"""Repeated cross-validation over stars, which tests on every star and so is less noisy."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from survey_scorer.evaluation.assessment import control_feh
from survey_scorer.evaluation.metrics import (
    Floats,
    ScoreTally,
    count_stars,
    resample_stars,
    roc_auc,
    summarise_draws,
)
from survey_scorer.labels.splits import Rows, check_enough, star_folds, star_weights

CROSS_VALIDATION_FOLDS = 5


def cross_validate(
    rows: pd.DataFrame,
    fit_predict: Callable[[Rows, Rows], ArrayLike],
    *,
    repeats: int,
    seed: int = 0,
) -> dict[str, Any]:
    """Test a way of training on each fold of the stars in turn, with `repeats` sets of folds.

    `fit_predict(fitted, held_out)` trains afresh on the first rows, and scores the second.
    Each measure is a mean over the folds, since their models need not share a scale. Its interval
    comes from resampling stars: repeats use the same stars again, and so do not narrow it as new
    stars would.
    """
    folds = CROSS_VALIDATION_FOLDS
    check_enough(rows, folds)
    host, feh, weight = rows["host"].to_numpy(bool), control_feh(rows), star_weights(rows)
    tests = []
    for repeat in range(repeats):
        for fitted, held_out in star_folds(rows, folds, seed + repeat):
            tests.append((held_out, np.asarray(fit_predict(fitted, held_out), dtype=float)))

    blocks = []
    for weights in resample_stars(rows, weight, seed):
        by_fold = [
            pd.DataFrame(_measure_fold(host[held], score, feh[held], weights[:, held]))
            for held, score in tests
        ]
        by_draw = pd.concat(by_fold).groupby(level=0).mean()
        blocks.append({name: values.to_numpy() for name, values in by_draw.items()})
    aucs = [roc_auc(host[held], score, weight[held]) for held, score in tests]
    return {
        "folds": folds,
        "repeats": repeats,
        **count_stars(rows),
        "with_feh": count_stars(rows[np.isfinite(feh)]),
        **summarise_draws(blocks),
        "roc_auc_by_repeat": np.reshape(aucs, (repeats, folds)).mean(axis=1).tolist(),
    }


def _measure_fold(
    host: NDArray[np.bool_], score: Floats, feh: Floats, weights: Floats
) -> dict[str, Floats]:
    """Measure one fold's scores in each draw, and compare them with [Fe/H] where that is known."""
    values = ScoreTally(host, score, weights).ranking_measures()
    known = np.isfinite(feh)
    if known.any():
        feh_auc = ScoreTally(host[known], feh[known], weights[:, known]).roc_auc()
        model_auc = ScoreTally(host[known], score[known], weights[:, known]).roc_auc()
        values |= {"feh_roc_auc": feh_auc, "feh_auc_difference": model_auc - feh_auc}
    return values
