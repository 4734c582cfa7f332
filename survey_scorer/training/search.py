"""The randomised 3-fold search of sections 4.1.1, 4.1.2 and 5.2.4."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from sklearn.model_selection import ParameterGrid, ParameterSampler

from survey_scorer.labels.splits import Rows
from survey_scorer.training.designs import Design

SEARCH_FOLDS = 3

D = TypeVar("D", bound=Design)


def search(
    design: D,
    held_out_loss: Callable[[D, Rows, Rows], float],
    folds: Sequence[tuple[Rows, Rows]],
    seed: int,
) -> D:
    """Draw candidates from `design.search`, and return the one with the least mean loss.

    `held_out_loss` fits a candidate on the first rows of a fold and gives its loss on the second.
    A loss of NaN counts as the worst, and of equal candidates the first that was drawn wins.
    """
    count = min(design.candidates, len(ParameterGrid(design.search)))
    drawn = ParameterSampler(design.search, count, random_state=seed)
    candidates = [design.with_values(values) for values in drawn]
    losses = [[held_out_loss(candidate, *fold) for fold in folds] for candidate in candidates]
    means = np.mean(losses, axis=1, dtype=np.float64)
    return candidates[np.argsort(means, kind="stable")[0]]  # argmin would choose a NaN
