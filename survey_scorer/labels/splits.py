"""Dividing labelled spectra so that a test says something about stars never seen."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.errors import UsageError

SplitKind = Literal["star", "paper"]
Rows = NDArray[np.intp]
Fold = tuple[Rows, Rows]
"""The positions of the rows to fit on, and of those held out."""

_FEWEST_TEST_STARS = 2


@dataclass(frozen=True)
class Splits:
    """Arrays here follow the rows that were split, by position."""

    kind: SplitKind
    part: NDArray[np.str_]
    """By star, `out_of_fold` or `test`. The paper's are `voters`, `meta`, `validation`, `test`."""
    folds: list[Fold]
    """By star, folds over all but the test set. The paper's one is (voters, validation)."""
    weight: NDArray[np.float64]
    """With a mean of 1. By star, every star weighs the same; in the paper, every spectrum."""

    @property
    def test(self) -> NDArray[np.bool_]:
        return self.part == "test"

    @property
    def meta(self) -> NDArray[np.bool_]:
        """The rows that the meta-learner is fitted on."""
        return np.isin(self.part, ("out_of_fold", "meta"))

    @property
    def calibration(self) -> NDArray[np.bool_]:
        """The rows that the calibration and the threshold are fitted on."""
        return np.isin(self.part, ("out_of_fold", "validation"))


def make_splits(
    rows: pd.DataFrame,
    kind: SplitKind = "star",
    *,
    seed: int = 0,
    folds: int = 3,
    test_share: float = 0.25,
) -> Splits:
    """Split rows that have `group`, and may have `host` and `instrument`.

    Raises a `UsageError` if they are of one class, or of too few stars for every part to have both.
    """
    check_enough(rows, folds + _FEWEST_TEST_STARS)
    if kind == "paper":
        return _paper_splits(rows, seed)
    test_groups: list[object] = []
    for _, stars in _shuffled_stars(rows, seed).groupby("host"):
        count = round(test_share * len(stars))
        count = int(np.clip(count, _FEWEST_TEST_STARS, len(stars) - folds))
        test_groups.extend(stars.index[((np.arange(count) + 0.5) * len(stars) / count).astype(int)])
    test = rows["group"].isin(test_groups).to_numpy()
    rest = np.flatnonzero(~test)
    return Splits(
        "star",
        np.where(test, "test", "out_of_fold"),
        [(rest[fit], rest[held]) for fit, held in star_folds(rows.iloc[rest], folds, seed)],
        star_weights(rows),
    )


def star_folds(rows: pd.DataFrame, folds: int, seed: int) -> list[Fold]:
    """Folds that share no star, and have like numbers of hosts and of each instrument's stars."""
    stars = _shuffled_stars(rows, seed).index
    if not 2 <= folds <= len(stars):
        raise UsageError(f"{len(stars)} stars cannot be divided into {folds} folds")
    fold = stars.get_indexer(rows["group"]) % folds
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(folds)]


def star_weights(rows: pd.DataFrame) -> NDArray[np.float64]:
    """Weights with a mean of 1 that add up to the same for every star."""
    weight = 1 / rows.groupby("group")["group"].transform("size").to_numpy(float)
    return weight / weight.mean()


def check_enough(rows: pd.DataFrame, fewest: int) -> None:
    """Raise a `UsageError` unless each class has `fewest` stars."""
    stars = rows.drop_duplicates("group")
    if "host" not in stars:
        if len(stars) < fewest:
            raise UsageError(f"too few stars: {len(stars)}, and at least {fewest} are needed")
        return
    hosts = int(stars["host"].sum())
    others = len(stars) - hosts
    if min(hosts, others) < fewest:
        cause = "one class only" if len(stars) and not min(hosts, others) else "too few stars"
        raise UsageError(
            f"{cause}: the usable spectra are of {hosts} hosts and {others} other stars, "
            f"and at least {fewest} of each are needed"
        )


def _shuffled_stars(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """One row per star, in random order within each label and instrument."""
    stars = _strata(rows).groupby(rows["group"].to_numpy()).first()
    return stars.sample(frac=1, random_state=seed).sort_values(
        ["host", "instrument"], kind="stable"
    )


def _strata(rows: pd.DataFrame) -> pd.DataFrame:
    return rows.reindex(columns=["host", "instrument"]).astype("string").fillna("")


def _paper_splits(rows: pd.DataFrame, seed: int) -> Splits:
    """Section 3.6.1: 75/25, then 75/25 and 65/35, by spectrum, within label and instrument."""
    from sklearn.model_selection import train_test_split

    strata = _strata(rows)

    def divide(these: NDArray[np.intp], share: float) -> list[NDArray[np.intp]]:
        # An instrument with a lone spectrum, or too many instruments, cannot be stratified.
        for columns in (["host", "instrument"], ["host"]):
            stratum = strata.iloc[these].groupby(columns).ngroup()
            if stratum.value_counts().min() >= 2 and stratum.nunique() <= share * len(these):
                return train_test_split(these, test_size=share, stratify=stratum, random_state=seed)
        raise too_few

    too_few = UsageError("too few spectra for the paper's four parts to have both labels")
    training, holdout = divide(np.arange(len(rows)), 0.25)
    names = ("voters", "meta", "test", "validation")
    members = dict(zip(names, (*divide(training, 0.25), *divide(holdout, 0.35)), strict=True))
    part = np.empty(len(rows), dtype="U10")
    for name, these in members.items():
        if strata["host"].iloc[these].nunique() < strata["host"].nunique():
            raise too_few
        part[these] = name
    fold = np.sort(members["voters"]), np.sort(members["validation"])
    return Splits("paper", part, [fold], np.ones(len(rows)))
