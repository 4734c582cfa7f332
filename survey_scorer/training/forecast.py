"""Telling the user, in the first minutes of a training, how long it will take."""

import logging
import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from time import monotonic
from typing import Any, Self

import keras

from survey_scorer.evaluation.cross_validation import CROSS_VALIDATION_FOLDS
from survey_scorer.training.costs import CostModel, Span
from survey_scorer.training.devices import Devices
from survey_scorer.training.gathering import LABELLED
from survey_scorer.training.tasks import BinTasks, no_progress

logger = logging.getLogger(__name__)

#: The pace of reading or downloading is judged after this many seconds of it.
WATCHED_SECONDS = 30.0
#: The factors by which a long training, and a long reading, may stray from their first pace.
STEP_MARGIN, READING_MARGIN = Span(0.7, 1.6), Span(0.5, 1.5)
#: The seconds of the small parts, which are not timed: normalising a spectrum, exporting a voter,
#: and the measures and the card.
NORMALISING, EXPORTING, FINISHING = Span(0.002, 0.02), Span(0.2, 3), Span(2, 60)


@dataclass
class Forecast:
    """Logs the time that is left, once, as soon as the pace of reading is known."""

    after_reading: Span
    """The seconds that the training will take once every file is read."""
    unlabelled: int
    """How many files there are to read after the labelled ones."""
    _since: float = field(default_factory=monotonic)
    _announced: bool = False

    @classmethod
    def of(cls, costs: CostModel, tasks: BinTasks, devices: Devices, *, repeats: int = 0) -> Self:
        """Make a forecast by timing each kind of network on a worker that will train it."""
        recipe, quiet = costs.recipe, replace(tasks, progress=no_progress)
        bins, workers = recipe.preprocessing.bins, max(len(devices.seen), 1)
        per_trainer = math.ceil(bins / devices.trainers)

        def timed(part: Callable[[CostModel], Span], **placement: Any) -> Span:
            ((_, seconds),) = quiet.each("a trial network", part, {0: (costs,)}, **placement)
            return seconds

        def each_bin(stage: str, part: Callable[[CostModel], Span]) -> Span:
            # A checkpoint may be of other settings, so it only lowers the least time.
            left = math.ceil(max(bins - tasks.count_finished(stage), 0) / devices.trainers)
            return timed(part, **devices.placement) * Span(left, per_trainer)

        with keras.device("cpu"):
            stack = costs.meta_learner()
        stack += each_bin("voters", CostModel.voter)
        steps = stack * (1 + repeats * CROSS_VALIDATION_FOLDS)
        if recipe.ensemble == "pretrained":
            steps += each_bin("autoencoders", CostModel.autoencoder)
        if recipe.controls:  # on the bins that respond, which may be one or all
            steps += timed(CostModel.controls) * Span(1, math.ceil(bins / workers))
        normalising = NORMALISING * ((costs.labelled + costs.unlabelled) / workers)
        small = normalising + EXPORTING * Span(1, bins) + FINISHING
        return cls(steps * STEP_MARGIN + small, costs.unlabelled)

    def watch(self, stage: str, done: int, total: int) -> None:
        """Note how many files have been read, and log the forecast once their pace is known."""
        seconds = monotonic() - self._since
        later = self.unlabelled if stage == LABELLED else 0
        if not done:
            self._since = monotonic()
        elif seconds > WATCHED_SECONDS or (done == total and not later):
            files_left = total - done + later
            self.announce(READING_MARGIN * (seconds / done * files_left))

    def announce(self, reading: Span | None = None) -> None:
        """Log the forecast, if it has not been. `reading` is the time still to be spent reading."""
        if not self._announced:
            self._announced = True
            whole = self.after_reading + (reading or Span())
            logger.info(f"This training will take another {in_words(whole)}.")


def in_words(seconds: Span) -> str:
    """Give a time as `4 to 19 minutes`, in the largest unit that leaves its upper end over 2."""
    name, unit = "seconds", 1
    for larger_name, larger_unit in (("minutes", 60), ("hours", 3600), ("days", 86_400)):
        if seconds.high > 2 * larger_unit:
            name, unit = larger_name, larger_unit
    low, high = (float(f"{end / unit:.2g}") for end in (seconds.low, seconds.high))
    return f"{low:,g} to {high:,g} {name}"
