"""What is trained only to put an ensemble's test figures in proportion."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from survey_scorer.evaluation.assessment import cross_validate
from survey_scorer.evaluation.metrics import Floats
from survey_scorer.labels.splits import Rows, Splits, star_folds, star_weights
from survey_scorer.training.controls import control_votes, stack_controls
from survey_scorer.training.learners import TrainingJob, read_bin
from survey_scorer.training.stacking import Stack
from survey_scorer.training.tasks import BinTasks

OUTER_FOLDS = 5


def paper_controls(job: TrainingJob, bins: list[int], tasks: BinTasks) -> dict[str, Floats]:
    """The SVM and random-forest stacks of section 4.1.3, on the ensemble's own bins."""
    votes = dict(tasks.each("control voters", _control_voters, {i: (job, i) for i in bins}))
    return stack_controls([votes[index] for index in bins], job.rows, job.splits, seed=job.seed)


def instrument_control(rows: pd.DataFrame, splits: Splits) -> dict[str, Floats]:
    """Each spectrum's score if it were the share of hosts in its instrument, where they differ."""
    instrument = rows["instrument"].fillna("")
    if instrument.nunique() < 2:
        return {}
    weight = pd.Series(splits.weight * ~splits.test, rows.index)
    hosts, stars = ((x * weight).groupby(instrument).transform("sum") for x in (rows["host"], 1))
    return {"instrument_alone": ((hosts + 0.5) / (stars + 1)).to_numpy(float)}


def cross_validated(
    rows: pd.DataFrame, fit: Callable[[Splits], Stack], folds: int, *, repeats: int, seed: int
) -> dict[str, Any]:
    """Train the whole stack afresh without each fifth of the stars, `repeats` times over."""

    def fit_predict(fitted: Rows, held: Rows) -> Any:
        return fit(split_for(rows, fitted, folds, seed)).held_out["probability"].iloc[held]

    return cross_validate(rows, fit_predict, folds=OUTER_FOLDS, repeats=repeats, seed=seed)


def split_for(rows: pd.DataFrame, fitted: Rows, folds: int, seed: int) -> Splits:
    """The `star` split whose test set is every row but those at `fitted`."""
    part = np.where(np.isin(np.arange(len(rows)), fitted), "out_of_fold", "test")
    inner = [(fitted[a], fitted[b]) for a, b in star_folds(rows.iloc[fitted], folds, seed)]
    return Splits("star", part, inner, star_weights(rows))


def _control_voters(job: TrainingJob, index: int) -> dict[str, Floats]:
    flux = read_bin(job.inputs, job.rows.index, job.recipe, index)
    return control_votes(flux, job.rows, job.splits, seed=job.seed)
