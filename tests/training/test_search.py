from math import inf, nan

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, RandomizedSearchCV

from survey_scorer.training.designs import MetaLearner
from survey_scorer.training.search import search

FOLDS = list(KFold(3).split(range(30)))


@pytest.mark.parametrize("seed", range(3))
def test_the_candidates_and_the_winner_are_those_of_scikit_learns_search(seed):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(30, 8))
    y = x[:, 0] + rng.normal(size=30)
    penalties = np.logspace(-2, 3, 12).tolist()
    tried = []

    def loss(design, fitted, held_out):
        tried.append(design.l2)
        return -Ridge(design.l2).fit(x[fitted], y[fitted]).score(x[held_out], y[held_out])

    winner = search(MetaLearner(search={"l2": penalties}, candidates=5), loss, FOLDS, seed)
    expected = RandomizedSearchCV(
        Ridge(), {"alpha": penalties}, n_iter=5, cv=FOLDS, random_state=seed
    ).fit(x, y)
    assert tried == [values["alpha"] for values in expected.cv_results_["params"] for _ in FOLDS]
    assert winner.l2 == expected.best_params_["alpha"]


@pytest.mark.parametrize(
    ("losses", "best"),
    [
        ([[nan, 0, 0], [2, 2, 2], [1, 1, 1]], 2),
        ([[inf, 0, 0], [5, 5, 5], [nan, 0, 0]], 1),
        ([[2, 2, 2], [1, 1, 1], [0, 1, 2]], 1),
        ([[nan, nan, nan]] * 3, 0),
        ([[nan, 0, 0], [inf, 0, 0], [nan, 0, 0]], 1),
    ],
)
def test_a_candidate_that_diverges_loses_and_the_first_of_equals_wins(losses, best):
    remaining, tried = iter(np.ravel(losses)), []

    def loss(design, *_):
        tried.append(design)
        return next(remaining)

    winner = search(MetaLearner(search={"l2": (0.1, 0.2, 0.3)}), loss, FOLDS, seed=0)
    assert winner == tried[best * len(FOLDS)]
