"""Choosing a network's settings by a randomised search, with successive halving.

Without the halving it is the 3-fold search of sections 4.1.1, 4.1.2 and 5.2.4. A candidate here is
one combination of settings.
"""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from sklearn.model_selection import ParameterGrid, ParameterSampler

from survey_scorer.labels.splits import Fold, Rows
from survey_scorer.training.designs import Design

SEARCH_FOLDS = 3

D = TypeVar("D", bound=Design)
Trial = Callable[[int | None], float]
"""Continues one fit up to an epoch, or with None to its end, and gives its held-out loss."""


def search(
    design: D,
    begin: Callable[[D, Rows, Rows], Trial],
    folds: Sequence[Fold],
    seed: int,
) -> D:
    """Draw candidates from `design.search`, and return the one with the least mean loss.

    `begin` gives a candidate's trial, which fits the first rows of a fold and is judged on the
    second. After each of the `rounds`, only the best trials go on. A loss of NaN counts as the
    worst, and of equal candidates the first that was drawn wins.
    """
    candidates = draw_candidates(design, seed)
    trials = {}
    for number, candidate in enumerate(candidates):
        trials[number] = [begin(candidate, fitted, held_out) for fitted, held_out in folds]
    best_first = list(trials)
    for count, epochs in rounds(design):
        running = sorted(best_first[:count])
        trials = {number: trials[number] for number in running}  # which frees the others' weights
        losses = [np.mean([trial(epochs) for trial in trials[number]]) for number in running]
        order = np.argsort(losses, kind="stable")  # NaN sorts last
        best_first = [running[place] for place in order]
    return candidates[best_first[0]]


def draw_candidates(design: D, seed: int) -> list[D]:
    """Draw different combinations of the values in `design.search`, each as a whole design."""
    drawn = ParameterSampler(design.search, _count(design), random_state=seed)
    return [design.with_values(values) for values in drawn]


def rounds(design: Design) -> list[tuple[int, int | None]]:
    """Plan a search: give for each round how many candidates run in it, and up to which epoch.

    Without halving there is one round, in which every fit runs to its end. With it, the budget is
    `search_share` of the fewest epochs that such a full search could take, and the rounds have
    equal parts of it (Jamieson & Talwalkar 2016). Each gives its candidates at least one epoch.
    """
    count = _count(design)
    if design.search_share == 1:
        return [(count, None)]
    halvings = math.ceil(math.log2(count))
    budget = design.search_share * count * design.fewest_epochs
    planned: list[tuple[int, int | None]] = []
    epoch = 0
    for done in range(halvings):
        running = math.ceil(count / 2**done)
        more = max(int(budget / (halvings - done) / running), 1)
        budget -= more * running
        epoch += more
        planned.append((running, epoch))
    return planned


def _count(design: Design) -> int:
    """Count the candidates, which cannot be more than there are combinations."""
    return min(design.candidates, len(ParameterGrid(design.search)))
