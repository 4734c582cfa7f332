"""The randomised 3-fold search of sections 4.1.1, 4.1.2 and 5.2.4."""

from collections.abc import Callable, Sequence
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.model_selection import ParameterGrid, RandomizedSearchCV

from survey_scorer.training.designs import Design

SEARCH_FOLDS = 3

Rows = NDArray[np.intp]
D = TypeVar("D", bound=Design)


def search(
    design: D,
    held_out_loss: Callable[[D, Rows, Rows], float],
    folds: Sequence[tuple[Rows, Rows]],
    seed: int,
) -> D:
    """The candidate whose loss, fitted on one side of each fold, is least on the other."""

    class Candidate(BaseEstimator):
        def set_params(self, **values: Any) -> Self:
            self.design_ = design.with_values(values)
            return self

        def fit(self, rows: Rows) -> Self:
            self.rows_ = rows
            return self

        def score(self, rows: Rows) -> float:
            return -held_out_loss(self.design_, self.rows_, rows)

    searcher = RandomizedSearchCV(
        Candidate(),
        design.search,
        n_iter=min(design.candidates, len(ParameterGrid(design.search))),
        cv=folds,
        refit=False,
        random_state=seed,
        error_score="raise",
    )
    rows = np.arange(1 + max(side.max() for fold in folds for side in fold))
    return design.with_values(searcher.fit(rows).best_params_)
