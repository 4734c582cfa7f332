from math import inf, nan

import numpy as np
import pytest
from sklearn.linear_model import Ridge
from sklearn.model_selection import KFold, RandomizedSearchCV

from survey_scorer.training.designs import MetaLearner
from survey_scorer.training.search import rounds, search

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
        ridge = Ridge(design.l2).fit(x[fitted], y[fitted])
        return lambda epochs: -ridge.score(x[held_out], y[held_out])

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
        return lambda epochs: next(remaining)

    winner = search(MetaLearner(search={"l2": (0.1, 0.2, 0.3)}), loss, FOLDS, seed=0)
    assert winner == tried[best * len(FOLDS)]


def searching(candidates, **settings):
    return MetaLearner(search={"l2": tuple(range(candidates))}, candidates=candidates, **settings)


def test_halving_drops_the_worse_half_and_lets_a_slow_starter_among_the_rest_win():
    design = searching(8, epochs=1000, patience=50, search_share=0.2)
    reached = {}

    def begin(candidate, *_):
        def trial(epochs):
            reached[candidate.l2] = epochs
            return -1 if candidate.l2 == 1 and epochs > 10 else candidate.l2

        return trial

    assert search(design, begin, FOLDS, seed=0).l2 == 1
    first, second, last = (epochs for _, epochs in rounds(design))
    assert [reached[n] for n in range(8)] == [last] * 2 + [second] * 2 + [first] * 4


@pytest.mark.parametrize("candidates", [2, 3, 4, 10, 50])
@pytest.mark.parametrize("patience", [20, 50, 150])
def test_halving_takes_nearly_all_of_its_share_of_the_shortest_full_search(candidates, patience):
    design = searching(candidates, epochs=1000, patience=patience, search_share=0.2)
    counts, ends = np.transpose(rounds(design))
    share = counts @ np.diff(ends, prepend=0) / (candidates * (patience + 1))
    assert 0.18 < share <= 0.2
    assert (counts[0], counts[-1]) == (candidates, 2)


def test_halving_fits_no_lone_candidate():
    assert search(searching(1, search_share=0.2), lambda *_: pytest.fail, FOLDS, seed=0).l2 == 0
