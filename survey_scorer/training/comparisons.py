"""The controls and the cross-validation, which put an ensemble's test results in proportion."""

from collections.abc import Callable
from typing import Any

import pandas as pd

from survey_scorer.evaluation.cross_validation import cross_validate
from survey_scorer.evaluation.metrics import Floats
from survey_scorer.labels.splits import Rows, Splits, split_by_star
from survey_scorer.training.controls import control_votes, stack_controls
from survey_scorer.training.learners import TrainingJob, read_bin
from survey_scorer.training.stacking import Stack
from survey_scorer.training.tasks import BinTasks


def score_controls(stack: Stack, tasks: BinTasks) -> dict[str, Floats]:
    """Fit the controls of a stack, and give each one's probability for every spectrum.

    The SVM and random-forest stacks, if the recipe asks for them, have the ensemble's own bins.
    """
    job, bins = stack.job, list(stack.ensemble.voters)
    controls = instrument_control(job.rows, job.splits)
    if job.recipe.controls:
        arguments = {index: (job, index) for index in bins}
        by_bin = dict(tasks.each("control voters", _control_voters, arguments))
        votes = [by_bin[index] for index in bins]
        controls |= stack_controls(votes, job.rows, job.splits, seed=job.seed)
    return controls


def instrument_control(rows: pd.DataFrame, splits: Splits) -> dict[str, Floats]:
    """Score each spectrum by the share of hosts among its instrument's training spectra.

    This shows how much the instrument alone says of the label. With one instrument there is no
    such control, and the result is empty.
    """
    instrument = rows["instrument"].fillna("")
    if instrument.nunique() < 2:
        return {}
    weight = pd.Series(splits.weight, rows.index).mask(splits.test, 0)
    hosts = weight.where(rows["host"], 0).groupby(instrument).transform("sum")
    total = weight.groupby(instrument).transform("sum")
    # An instrument with few training spectra, or none, leans to a half.
    return {"instrument_alone": ((hosts + 0.5) / (total + 1)).to_numpy(float)}


def cross_validate_stack(
    rows: pd.DataFrame, fit: Callable[[Splits], Stack], folds: int, *, repeats: int, seed: int
) -> dict[str, Any]:
    """Train the whole stack afresh without each fifth of the stars, `repeats` times over.

    `fit` trains a stack on a split, and `folds` is the number of folds within each such split.
    """

    def fit_predict(fitted: Rows, held_out: Rows) -> Any:
        stack = fit(split_by_star(rows, fitted, folds, seed))
        return stack.held_out["probability"].iloc[held_out]

    return cross_validate(rows, fit_predict, repeats=repeats, seed=seed)


def _control_voters(job: TrainingJob, index: int) -> dict[str, Floats]:
    flux = read_bin(job.inputs, job.rows.index, job.recipe, index)
    return control_votes(flux, job.rows, job.splits, seed=job.seed)
