"""Projecting the time of each part of a training, from a few steps that are timed on noise."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from survey_scorer.labels.splits import Splits, make_splits
from survey_scorer.labels.unlabelled import VALIDATION_FOLDS
from survey_scorer.training.controls import SETTINGS_TRIED, control_votes
from survey_scorer.training.designs import Autoencoder, Design
from survey_scorer.training.learners import STOPPING_FOLDS, augmenter
from survey_scorer.training.networks.architectures import Blueprint
from survey_scorer.training.networks.fitting import (
    Augment,
    DivergedError,
    Examples,
    FitState,
    trainer_for,
)
from survey_scorer.training.networks.objective import Objective
from survey_scorer.training.recipe import Recipe
from survey_scorer.training.search import SEARCH_FOLDS, draw_candidates, rounds

#: An epoch is timed on ever more rows, until it takes this many seconds or has them all.
LONG_ENOUGH = 0.3
#: No further candidate of a search is timed after this many seconds, or this many of them.
TIMING_SECONDS, MOST_CANDIDATES = 30.0, 10


@dataclass(frozen=True)
class Span:
    """The range of an uncertain quantity, such as a time. Arithmetic is done end by end."""

    low: float = 0.0
    high: float = 0.0

    def __add__(self, other: "Span") -> "Span":
        return Span(self.low + other.low, self.high + other.high)

    def __mul__(self, factor: "Span | float") -> "Span":
        other = factor if isinstance(factor, Span) else Span(factor, factor)
        return Span(self.low * other.low, self.high * other.high)


@dataclass(frozen=True)
class CostModel:
    """A planned training, whose methods give the seconds that a part takes on one core or GPU."""

    recipe: Recipe
    objective: Objective
    labelled: int
    """How many labelled spectra there are."""
    unlabelled: int = 0
    clock: Callable[[], float] = time.perf_counter

    def autoencoder(self) -> Span:
        """Project the time of one bin's autoencoder."""
        rows = self.unlabelled * (1 - 1 / VALIDATION_FOLDS)
        blueprint = Blueprint(self.recipe.autoencoder, self.recipe.voter_pixels, Objective())
        return self._network(blueprint, rows, fitted=rows, searched=rows)

    def voter(self) -> Span:
        """Project the time of one bin's voter."""
        recipe = self.recipe
        _, splits = self._stand_in()
        blueprint = Blueprint(
            recipe.voter_design, recipe.voter_pixels, self.objective, recipe.autoencoder
        )
        return self._learner(blueprint, splits.voters.sum(), augmenter(recipe, 0))

    def meta_learner(self) -> Span:
        """Project the time of the meta-learner, as if every voter were kept."""
        _, splits = self._stand_in()
        inputs = self.recipe.preprocessing.bins * self.objective.outputs
        blueprint = Blueprint(self.recipe.meta, inputs, self.objective)
        return self._learner(blueprint, splits.meta.sum())

    def controls(self) -> Span:
        """Project the time of one bin's SVM and random forest."""
        rows, splits = self._stand_in()
        flux = np.random.default_rng(0).random((len(rows), self.recipe.voter_pixels), np.float32)
        start = self.clock()
        control_votes(flux, rows, splits, candidates=1)
        # It may be much less: a forest grows deeper on noise than on spectra, and settings differ.
        return Span(0.25, 1) * (SETTINGS_TRIED * (self.clock() - start))

    def _stand_in(self) -> tuple[pd.DataFrame, Splits]:
        """Make a stand-in for the label table, with a star for each spectrum, and split it."""
        recipe = self.recipe
        number = np.arange(max(self.labelled, 4 * recipe.folds + 32))
        rows = pd.DataFrame({"group": number, "host": number % 4 == 0})
        return rows, make_splits(
            rows, recipe.split, folds=recipe.folds, test_share=recipe.test_share
        )

    def _learner(self, blueprint: Blueprint, rows: float, augment: Augment | None = None) -> Span:
        """Project all the fits that `learners` makes of a network with `rows` training spectra."""
        kept = 1 - 1 / STOPPING_FOLDS if blueprint.design.patience else 1
        # The fits without each fold and the last, on all, have `folds` times the rows together.
        fitted = rows if self.recipe.split == "paper" else rows * kept * self.recipe.folds
        searched = rows * kept * (SEARCH_FOLDS - 1)
        return self._network(blueprint, rows, fitted=fitted, searched=searched, augment=augment)

    def _network(
        self,
        blueprint: Blueprint,
        rows: float,
        *,
        fitted: float,
        searched: float,
        augment: Augment | None = None,
    ) -> Span:
        """Project the time of a network's search and of its final fits.

        `fitted` is the number of rows in all the final fits together, and `searched` the number in
        all the fits of one candidate. No epoch is timed on more than `rows`.
        """
        design, start = blueprint.design, self.clock()
        timed = []
        for candidate in draw_candidates(design, 0)[:MOST_CANDIDATES]:
            timed.append(self._time(replace(blueprint, design=candidate), int(rows), augment))
            if self.clock() - start > TIMING_SECONDS:
                break
        tracing, per_row = np.mean(timed, axis=0)
        cost = Span(design.fewest_epochs, design.epochs) * (fitted * per_row)
        if design.search:
            # At most, each candidate is traced anew in each round, and the winner once more.
            traces = 1 + sum(count for count, _ in rounds(design))
            cost += _search_epochs(design) * (searched * per_row)
            cost += Span(0.3, 1) * (traces * tracing)
        return cost

    def _time(
        self, blueprint: Blueprint, most: int, augment: Augment | None
    ) -> tuple[float, float]:
        """Measure the seconds that it takes to trace a network, and to train it on one row."""
        design, rng = blueprint.design, np.random.default_rng(0)
        start = self.clock()
        trainer = trainer_for(blueprint)

        def epoch(count: int) -> float:
            x = rng.random((count, blueprint.inputs), np.float32)
            labels = rng.integers(2, size=(count, blueprint.objective.estimates)).astype(np.float32)
            truth = x if isinstance(design, Autoencoder) else labels
            examples = Examples(x, truth, np.ones(count, np.float32))
            validation = examples[np.arange(0, count, STOPPING_FOLDS)] if design.patience else None
            state = FitState(until=0)
            trainer.fit(examples, validation, rng, state=state)  # sets new weights, untimed
            state.until = 1
            begun = self.clock()
            with contextlib.suppress(DivergedError):
                trainer.fit(examples, validation, rng, augment=augment, state=state)
            return self.clock() - begun

        count = max(min(design.batch, design.batch_part, most), 2)
        epoch(count)
        tracing = self.clock() - start
        while (seconds := epoch(count)) < LONG_ENOUGH and count < most:
            count = min(4 * count, most)
        return tracing, seconds / count


def _search_epochs(design: Design) -> Span:
    """Count the epochs that a search runs on each fold, summed over its candidates."""
    total, reached = Span(), 0
    for count, until in rounds(design):
        if until is None:
            return Span(design.fewest_epochs, design.epochs) * count
        total += Span(count, count) * (until - reached)
        reached = until
    return total
