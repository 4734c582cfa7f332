import logging

import numpy as np
import pandas as pd
import pytest

from survey_scorer.labels.splits import make_splits
from survey_scorer.training import forecast, learners
from survey_scorer.training.costs import CostModel, Span
from survey_scorer.training.forecast import Forecast, in_words
from survey_scorer.training.gathering import LABELLED
from survey_scorer.training.networks.fitting import Trainer
from survey_scorer.training.networks.objective import Objective
from survey_scorer.training.recipe import Recipe

SEARCH = {"search": {"l2": [0.1, 0.2]}, "patience": 9}


@pytest.mark.parametrize(
    ("split", "meta"), [("star", {}), ("paper", SEARCH), ("star", SEARCH | {"search_share": 0.4})]
)
def test_the_projected_cost_is_that_of_the_fits_which_are_then_made(monkeypatch, split, meta):
    """On a clock that counts each row of each epoch as a second."""
    spent, fit = [0], Trainer.fit

    def counted(self, examples, *arguments, state=None, **options):
        before = len(state.history.get("loss", ())) if state else 0
        history = fit(self, examples, *arguments, state=state, **options)
        spent[0] += len(examples.x) * (len(history["loss"]) - before)
        return history

    monkeypatch.setattr(Trainer, "fit", counted)
    recipe = Recipe.parse({"split": split, "meta": {"epochs": 10} | meta})
    cost = CostModel(recipe, Objective(), 1200, clock=lambda: spent[0]).meta_learner()
    rows = pd.DataFrame({"group": np.arange(1200) // 2, "host": np.arange(1200) < 400})
    job = learners.TrainingJob("", rows, make_splits(rows, split), recipe, Objective(), 0)
    spent[0] = 0
    learners.train_meta_learner(job, np.zeros((1200, 25), np.float32))
    assert (cost.low, cost.high) == pytest.approx((spent[0], spent[0]), rel=0.03)


def test_the_forecast_comes_once_and_counts_the_files_that_are_still_to_fetch(monkeypatch, caplog):
    monkeypatch.setattr(logging.getLogger("survey_scorer"), "propagate", True)
    caplog.set_level("INFO", "survey_scorer")
    watcher = Forecast(Span(3600, 7200), unlabelled=3000)
    for done in range(0, 640, 10):  # a file takes two seconds
        monkeypatch.setattr(forecast, "monotonic", lambda done=done: 2.0 * done)
        watcher.watch(LABELLED, done, 620)
    watcher.announce()
    assert set(caplog.messages) == {"This training will take another 2 to 5 hours."}
    assert caplog.records[0] is caplog.records[-1]


@pytest.mark.parametrize(
    ("span", "words"),
    [
        (Span(8, 90), "8 to 90 seconds"),
        (Span(250, 1150), "4.2 to 19 minutes"),
        (Span(1e5, 1e8), "1.2 to 1,200 days"),
    ],
)
def test_a_span_is_said_in_a_unit_that_suits_it(span, words):
    assert in_words(span) == words
