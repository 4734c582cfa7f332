"""Training one network from search to final fit: an autoencoder, a voter or the meta-learner."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import zarr
from numpy.typing import NDArray

from survey_scorer.labels.splits import Fold, Rows, Splits, star_folds_within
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

#: A fit with `patience` sets aside one star in this many, to decide when to stop.
STOPPING_FOLDS = 5


@dataclass(frozen=True)
class TrainingJob:
    """All that a worker is sent in order to train a network. It reads the spectra itself."""

    inputs: str
    """The path of a Zarr matrix of normalised spectra, into which the index of `rows` points."""
    rows: pd.DataFrame
    splits: Splits
    recipe: Recipe
    objective: Objective
    seed: int

    def voter_blueprint(self, design: Design) -> Blueprint:
        """Describe a voter that has this design."""
        return Blueprint(design, self.recipe.voter_pixels, self.objective, self.recipe.autoencoder)

    def examples(self, x: Array) -> Examples:
        """Pair a network's input `x`, which has a row for each spectrum, with its labels."""
        return Examples(x, self.objective.encode(self.rows), self.splits.weight.astype(np.float32))


def read_bin(inputs: str, rows: Any, recipe: Recipe, index: int) -> Array:
    """Read the bin `index` of some rows of the matrix `inputs`, as a network sees it."""
    pixels = recipe.preprocessing.bin_slice(index)
    return _average(zarr.open_array(inputs, mode="r").oindex[np.asarray(rows), pixels], recipe)


def _average(values: Any, recipe: Recipe) -> Any:
    """Average runs of pixels along the last axis, and drop any that are left over."""
    if recipe.averaging == 1:
        return values
    whole = values[..., : recipe.voter_pixels * recipe.averaging]
    return whole.reshape(*values.shape[:-1], -1, recipe.averaging).mean(axis=-1)


def augmenter(recipe: Recipe, index: int) -> Augment | None:
    """Give the function that varies one bin's flux in each epoch, if the recipe asks for one."""
    preprocessing, settings = recipe.preprocessing, recipe.augmentation
    if not settings:
        return None
    wavelength_air = _average(preprocessing.grid.centres[preprocessing.bin_slice(index)], recipe)
    return lambda flux, rng: augment(flux, wavelength_air, settings, rng)


def train_autoencoder(unlabelled: Unlabelled, recipe: Recipe, seed: int, index: int) -> Fitted:
    """Train the autoencoder of one bin. The result has only the weights that a voter takes over."""

    def read(rows: Rows) -> Examples:
        flux = read_bin(unlabelled.inputs, rows, recipe, index)
        return Examples(flux, flux, np.ones(len(flux), np.float32))

    def fit(design: Design, state: FitState | None = None) -> tuple[Trainer, History]:
        trainer = trainer_for(Blueprint(design, recipe.voter_pixels, Objective()))
        return trainer, trainer.fit(examples, validation, rng, state=state)

    def begin(design: Design, *_: Rows) -> Trial:
        def validation_loss(state: FitState) -> float:
            trainer, _ = fit(design, state)
            return trainer.loss(validation)

        return _trial(validation_loss)

    rng = np.random.default_rng([seed, index])
    examples, validation = read(unlabelled.fit), read(unlabelled.validation)
    design = recipe.autoencoder
    if design.search:  # on the validation tenth, as in section 5.3.1
        design = search(design, begin, [(unlabelled.fit, unlabelled.validation)], seed)
    trainer, history = fit(design)
    weights = encoder_base(trainer.network).get_weights()
    return Fitted(design.model_dump(), weights, history, np.empty(0, np.float32))


def train_voter(job: TrainingJob, index: int, base: list[Array] | None = None) -> Fitted:
    """Train the voter of one bin. `base` has the weights from its autoencoder, if it has one."""
    learner = _Learner(
        job,
        job.voter_blueprint(job.recipe.voter_design),
        job.examples(read_bin(job.inputs, job.rows.index, job.recipe, index)),
        np.random.default_rng([job.seed, index]),
        augmenter(job.recipe, index),
        base,
    )
    return learner.train(job.splits.voters)


def train_meta_learner(job: TrainingJob, opinions: Array) -> Fitted:
    """Train the meta-learner on the voters' held-out `Objective.opinions`, side by side."""
    blueprint = Blueprint(job.recipe.meta, opinions.shape[1], job.objective)
    learner = _Learner(job, blueprint, job.examples(opinions), np.random.default_rng(job.seed))
    return learner.train(job.splits.meta)


@dataclass
class _Learner:
    """The training of a voter or of the meta-learner, on `examples` of every row of the job."""

    job: TrainingJob
    blueprint: Blueprint
    examples: Examples
    rng: np.random.Generator
    augment: Augment | None = None
    base: list[Array] | None = None

    def train(self, allowed: NDArray[np.bool_]) -> Fitted:
        """Search for the best design, fit it on the `allowed` rows, and predict every row."""
        splits, design = self.job.splits, self.blueprint.design
        rows = np.flatnonzero(allowed)
        if design.search:
            folds = self._star_folds(rows, SEARCH_FOLDS)
            design = search(design, self._begin, folds, int(self.rng.integers(2**31)))
        if splits.kind == "paper":
            ((_, validation),) = splits.folds
            trainer, history = self._fit(design, rows, validation, may_stop=True)
            outputs = trainer.predict(self.examples.x)
        else:
            trainer, history, outputs = self._fit_with_folds(design, rows)
        return Fitted(design.model_dump(), trainer.network.get_weights(), history, outputs)

    def _fit_with_folds(self, design: Design, rows: Rows) -> tuple[Trainer, History, Array]:
        """Fit without each fold, to predict that fold, and then on all `rows`, to predict the rest.

        So no output is of a star that its network has seen. The history, which the model card
        draws, is that of the first fold.
        """
        x = self.examples.x
        histories, out_of_fold = [], []
        for number, (fitted, held_out) in enumerate(self.job.splits.folds):
            watched = held_out if number == 0 else None
            trainer, history = self._fit(design, np.intersect1d(fitted, rows), watched)
            histories.append(history)
            out_of_fold.append((held_out, trainer.predict(x[held_out])))
        trainer, _ = self._fit(design, rows)
        outputs = trainer.predict(x)
        for held_out, predicted in out_of_fold:
            outputs[held_out] = predicted
        return trainer, histories[0], outputs

    def _fit(
        self,
        design: Design,
        rows: Rows,
        watched: Rows | None = None,
        *,
        may_stop: bool = False,
        state: FitState | None = None,
    ) -> tuple[Trainer, History]:
        """Fit on `rows`, and record the loss on the `watched` rows in each epoch.

        A design with `patience` stops on the watched rows only if it `may_stop` on them.
        """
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

    def _begin(self, design: Design, rows: Rows, held_out: Rows) -> Trial:
        """Begin the search's trial of one design on one fold."""

        def held_out_loss(state: FitState) -> float:
            trainer, _ = self._fit(design, rows, state=state)
            return trainer.loss(self.examples[held_out])

        return _trial(held_out_loss)

    def _star_folds(self, rows: Rows, count: int) -> list[Fold]:
        return star_folds_within(self.job.rows, rows, count, self.job.seed)


def _trial(held_out_loss: Callable[[FitState], float]) -> Trial:
    """Make a fit that the search can continue in stages.

    Once it has ended or diverged, it trains no further and gives its last loss again.
    """
    state: FitState | None = FitState()
    loss = math.nan

    def continue_until(until: int | None) -> float:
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

    return continue_until
