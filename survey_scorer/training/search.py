"""The randomised 3-fold search of sections 4.1.1, 4.1.2 and 5.2.4, with successive halving."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np
from sklearn.model_selection import ParameterGrid, ParameterSampler

from survey_scorer.labels.splits import Rows
from survey_scorer.training.designs import Design

SEARCH_FOLDS = 3

D = TypeVar("D", bound=Design)
Trial = Callable[[int | None], float]
"""Carries one fit on up to a number of epochs, or with None to its end. Gives its held-out loss."""


def search(
    design: D,
    begin: Callable[[D, Rows, Rows], Trial],
    folds: Sequence[tuple[Rows, Rows]],
    seed: int,
) -> D:
    """Draw candidates from `design.search`, and return the one with the least mean loss.

    `begin` gives a candidate's trial, which fits the first rows of a fold and is judged on the
    second. After each of the `rounds`, only the best trials go on. A loss of NaN counts as the
    worst, and of equal candidates the first that was drawn wins.
    """
    candidates = draw_candidates(design, seed)
    trials = {n: [begin(each, *fold) for fold in folds] for n, each in enumerate(candidates)}
    places = list(trials)
    for count, epochs in rounds(design):
        trials = {n: trials[n] for n in sorted(places[:count])}
        losses = [[trial(epochs) for trial in of_folds] for of_folds in trials.values()]
        order = np.argsort(np.mean(losses, axis=1, dtype=np.float64), kind="stable")  # NaN is last
        places = [list(trials)[place] for place in order]
    return candidates[places[0]]


def draw_candidates(design: D, seed: int) -> list[D]:
    drawn = ParameterSampler(design.search, _count(design), random_state=seed)
    return [design.with_values(values) for values in drawn]


def rounds(design: Design) -> list[tuple[int, int | None]]:
    """For each round, how many candidates run in it, and up to which epoch.

    Without halving there is one round, in which every fit runs to its end. With it, the rounds
    have equal parts of `search_share` of the fewest epochs that such a search could take
    (Jamieson & Talwalkar 2016). Each gives its candidates at least one more epoch.
    """
    count = _count(design)
    if design.search_share == 1:
        return [(count, None)]
    counts = [math.ceil(count / 2**halved) for halved in range((count - 1).bit_length())]
    left, epoch = design.search_share * count * design.fewest_epochs, 0
    found: list[tuple[int, int | None]] = []
    for done, running in enumerate(counts):
        more = max(int(left / (len(counts) - done) / running), 1)
        left, epoch = left - more * running, epoch + more
        found.append((running, epoch))
    return found


def _count(design: Design) -> int:
    return min(design.candidates, len(ParameterGrid(design.search)))
