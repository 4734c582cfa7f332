"""The three things that are trained: an autoencoder, a voter and the meta-learner."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import zarr
from numpy.typing import NDArray

from survey_scorer.labels.splits import Rows, Splits, star_folds
from survey_scorer.labels.unlabelled import Unlabelled
from survey_scorer.training.augmentation import augment
from survey_scorer.training.checkpoints import Fitted
from survey_scorer.training.designs import Design
from survey_scorer.training.networks.architectures import Blueprint, encoder_base
from survey_scorer.training.networks.fitting import (
    Array,
    Augment,
    DivergedError,
    Examples,
    FitState,
    History,
    Trainer,
    trainer_for,
)
from survey_scorer.training.networks.objective import Objective
from survey_scorer.training.recipe import Recipe
from survey_scorer.training.search import SEARCH_FOLDS, Trial, search

STOPPING_FOLDS = 5  # one of them is set aside to stop on


@dataclass(frozen=True)
class TrainingJob:
    """What a task is sent. The spectra stay in `inputs`, a Zarr matrix that `rows` indexes."""

    inputs: str
    rows: pd.DataFrame
    splits: Splits
    recipe: Recipe
    objective: Objective
    seed: int

    def voter_blueprint(self, design: Design) -> Blueprint:
        return Blueprint(design, self.recipe.voter_pixels, self.objective, self.recipe.autoencoder)

    def examples(self, x: Array) -> Examples:
        return Examples(x, self.objective.encode(self.rows), self.splits.weight.astype(np.float32))


def read_bin(inputs: str, rows: Any, recipe: Recipe, index: int) -> Array:
    """One bin of some rows, as a network sees it. No other bin's chunks are read."""
    pixels = recipe.preprocessing.bin_slice(index)
    return _average(zarr.open_array(inputs, mode="r").oindex[np.asarray(rows), pixels], recipe)


def _average(values: Any, recipe: Recipe) -> Any:
    if recipe.averaging == 1:
        return values
    whole = values[..., : recipe.voter_pixels * recipe.averaging]
    return whole.reshape(*values.shape[:-1], -1, recipe.averaging).mean(axis=-1)


def augmenter(recipe: Recipe, index: int) -> Augment | None:
    """What changes the flux of one bin before each epoch, if the recipe asks for that."""
    preprocessing, settings = recipe.preprocessing, recipe.augmentation
    wavelength_air = _average(preprocessing.grid.centres[preprocessing.bin_slice(index)], recipe)
    return (lambda flux, rng: augment(flux, wavelength_air, settings, rng)) if settings else None


def train_autoencoder(unlabelled: Unlabelled, recipe: Recipe, seed: int, index: int) -> Fitted:
    """The autoencoder of one bin. Its `weights` are those of the part that voters keep."""

    def read(rows: Rows) -> Examples:
        flux = read_bin(unlabelled.inputs, rows, recipe, index)
        return Examples(flux, flux, np.ones(len(flux), np.float32))

    def fit(design: Design, state: FitState | None = None) -> tuple[Trainer, History]:
        trainer = trainer_for(Blueprint(design, recipe.voter_pixels, Objective()))
        return trainer, trainer.fit(examples, validation, rng, state=state)

    def begin(design: Design, *_: Rows) -> Trial:
        return _trial(lambda state: fit(design, state)[0].loss(validation))

    rng = np.random.default_rng([seed, index])
    examples, validation = read(unlabelled.fit), read(unlabelled.validation)
    design = recipe.autoencoder
    if design.search:  # on the validation tenth, as in section 5.3.1
        design = search(design, begin, [(unlabelled.fit, unlabelled.validation)], seed)
    trainer, history = fit(design)
    weights = encoder_base(trainer.network).get_weights()
    return Fitted(design.model_dump(), weights, history, np.empty(0, np.float32))


def train_voter(job: TrainingJob, index: int, base: list[Array] | None = None) -> Fitted:
    """The voter of one bin, on the weights `base` if it is pretrained."""
    learner = _Learner(
        job,
        job.voter_blueprint(job.recipe.voter_design),
        job.examples(read_bin(job.inputs, job.rows.index, job.recipe, index)),
        np.random.default_rng([job.seed, index]),
        augmenter(job.recipe, index),
        base,
    )
    return learner.train(job.splits.folds[0][0] if job.splits.kind == "paper" else ~job.splits.test)


def train_meta_learner(job: TrainingJob, opinions: Array) -> Fitted:
    """The meta-learner, on what the voters said of rows that they had not been fitted on."""
    blueprint = Blueprint(job.recipe.meta, opinions.shape[1], job.objective)
    learner = _Learner(job, blueprint, job.examples(opinions), np.random.default_rng(job.seed))
    return learner.train(job.splits.meta)


@dataclass
class _Learner:
    job: TrainingJob
    blueprint: Blueprint
    examples: Examples
    rng: np.random.Generator
    augment: Augment | None = None
    base: list[Array] | None = None

    def train(self, allowed: NDArray[Any]) -> Fitted:
        """Search, then fit on the `allowed` rows.

        Under the `star` split a network is also fitted without each fold, to speak for it, so
        that no output is of a star that its network has seen.
        """
        splits, design = self.job.splits, self.blueprint.design
        rows = np.arange(len(self.job.rows))[allowed]
        if design.search:
            folds = self._star_folds(rows, SEARCH_FOLDS)
            design = search(design, self._begin, folds, int(self.rng.integers(2**31)))
        fit = partial(self._fit, design)
        x = self.examples.x
        if splits.kind == "paper":
            trainer, history = fit(rows, splits.folds[0][1], may_stop=True)
            outputs = trainer.predict(x)
        else:
            held_out, history = [], {}
            for fitted, held in splits.folds:
                # The curves on the model card are those of the first fold.
                trainer, curves = fit(np.intersect1d(fitted, rows), None if history else held)
                held_out.append((held, trainer.predict(x[held])))
                history = history or curves
            trainer, _ = fit(rows)
            outputs = trainer.predict(x)
            for held, said in held_out:
                outputs[held] = said
        return Fitted(design.model_dump(), trainer.network.get_weights(), history, outputs)

    def _fit(
        self,
        design: Design,
        rows: Rows,
        watched: Rows | None = None,
        *,
        may_stop: bool = False,
        state: FitState | None = None,
    ) -> tuple[Trainer, History]:
        if design.patience and not may_stop:
            # Stopping on the rows that the network is then judged by would flatter it.
            rows, watched = self._star_folds(rows, STOPPING_FOLDS)[0]
        trainer = trainer_for(replace(self.blueprint, design=design))
        validation = None if watched is None else self.examples[watched]
        history = trainer.fit(
            self.examples[rows],
            validation,
            self.rng,
            augment=self.augment,
            base=self.base,
            state=state,
        )
        return trainer, history

    def _begin(self, design: Design, rows: Rows, held: Rows) -> Trial:
        return _trial(
            lambda state: self._fit(design, rows, state=state)[0].loss(self.examples[held])
        )

    def _star_folds(self, rows: Rows, count: int) -> list[tuple[Rows, Rows]]:
        folds = star_folds(self.job.rows.iloc[rows], count, self.job.seed)
        return [(rows[fitted], rows[held]) for fitted, held in folds]


def _trial(held_out_loss: Callable[[FitState], float]) -> Trial:
    """A fit for the search to carry on. Once it has ended or diverged, its loss stands."""
    state: FitState | None = FitState()
    loss = math.nan

    def carry_on(until: int | None) -> float:
        nonlocal state, loss
        if state:
            state.until = until
            try:
                loss = held_out_loss(state)
            except DivergedError:
                loss = math.nan
            if not state.paused:
                state = None  # which frees its best weights
        return loss

    return carry_on
