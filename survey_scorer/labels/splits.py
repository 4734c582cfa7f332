"""Dividing labelled spectra into the parts that a model is fitted on and tested on.

Everything here takes `rows`, a table with a row for each spectrum. Its `group` is the number of
the spectrum's star. It may also have `host` and `instrument`, which the parts are balanced in.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.errors import UsageError

SplitKind = Literal["star", "paper"]
Rows = NDArray[np.intp]
"""The positions of some rows in a table."""
Fold = tuple[Rows, Rows]
"""The rows to fit on, and the rows that are held out from that fit."""

_FEWEST_TEST_STARS = 2
_TOO_FEW_FOR_PAPER = "too few spectra for the paper's four parts to have both labels"


@dataclass(frozen=True)
class Splits:
    """The part that each spectrum is in. Every array follows the rows that were split, by position.

    Attributes
    ----------
    kind
        `star` keeps all the spectra of a star in one part. `paper` divides spectra as the paper
        does, whatever their star.
    part
        Each spectrum's part. The `star` split has `out_of_fold` and `test`. The `paper` split has
        `voters`, `meta`, `validation` and `test`.
    folds
        The `star` split has several, which together hold out every row but the test set. The
        `paper` split has one, which fits on `voters` and holds out `validation`.
    weight
        Each spectrum's weight, with a mean of 1. In the `star` split every star has the same
        total weight, and in the `paper` split every spectrum has the same.
    """

    kind: SplitKind
    part: NDArray[np.str_]
    folds: list[Fold]
    weight: NDArray[np.float64]

    @property
    def test(self) -> NDArray[np.bool_]:
        """Which rows are in the test set, on which nothing is fitted."""
        return self.part == "test"

    @property
    def voters(self) -> NDArray[np.bool_]:
        """Which rows the voters are fitted on."""
        return np.isin(self.part, ("out_of_fold", "voters"))

    @property
    def meta(self) -> NDArray[np.bool_]:
        """Which rows the meta-learner is fitted on."""
        return np.isin(self.part, ("out_of_fold", "meta"))

    @property
    def calibration(self) -> NDArray[np.bool_]:
        """Which rows the calibration and the threshold are fitted on."""
        return np.isin(self.part, ("out_of_fold", "validation"))


def make_splits(
    rows: pd.DataFrame,
    kind: SplitKind = "star",
    *,
    seed: int = 0,
    folds: int = 3,
    test_share: float = 0.25,
) -> Splits:
    """Divide spectra into parts. `folds` and `test_share`, of the stars, are for the `star` split.

    Raises a `UsageError` if there are too few stars for every part to have both classes.
    """
    check_enough(rows, folds + _FEWEST_TEST_STARS)
    if kind == "paper":
        return _paper_splits(rows, seed)
    test_stars: list[object] = []
    for _, stars in _shuffled_stars(rows, seed).groupby("host"):
        count = int(np.clip(round(test_share * len(stars)), _FEWEST_TEST_STARS, len(stars) - folds))
        # The stars are in order of instrument, so even steps take a fair share of each one's.
        places = (np.arange(count) + 0.5) * len(stars) / count
        test_stars.extend(stars.index[places.astype(int)])
    training = np.flatnonzero(~rows["group"].isin(test_stars))
    return split_by_star(rows, training, folds, seed)


def split_by_star(rows: pd.DataFrame, training: Rows, folds: int, seed: int) -> Splits:
    """Make the `star` split that has folds over the rows at `training`, and tests on the rest."""
    part = np.where(np.isin(np.arange(len(rows)), training), "out_of_fold", "test")
    return Splits("star", part, star_folds_within(rows, training, folds, seed), star_weights(rows))


def star_folds(rows: pd.DataFrame, folds: int, seed: int) -> list[Fold]:
    """Make folds that share no star, with like numbers of hosts and of each instrument's stars."""
    stars = _shuffled_stars(rows, seed).index
    if not 2 <= folds <= len(stars):
        raise UsageError(f"{len(stars)} stars cannot be divided into {folds} folds")
    fold = stars.get_indexer(rows["group"]) % folds
    return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in range(folds)]


def star_folds_within(rows: pd.DataFrame, chosen: Rows, folds: int, seed: int) -> list[Fold]:
    """Make `star_folds` of the `chosen` rows alone, as positions in the whole of `rows`."""
    among_chosen = star_folds(rows.iloc[chosen], folds, seed)
    return [(chosen[fitted], chosen[held_out]) for fitted, held_out in among_chosen]


def star_weights(rows: pd.DataFrame) -> NDArray[np.float64]:
    """Give each spectrum a weight, so that every star has the same total and the mean is 1."""
    weight = 1 / rows.groupby("group")["group"].transform("size").to_numpy(float)
    return weight / weight.mean()


def star_shares(rows: pd.DataFrame) -> NDArray[np.float64]:
    """Give each spectrum its share of its star, so that a sum over spectra counts stars."""
    return star_weights(rows) * rows["group"].nunique() / len(rows)


def check_enough(rows: pd.DataFrame, fewest: int) -> None:
    """Raise a `UsageError` unless each class has at least `fewest` stars."""
    stars = rows.drop_duplicates("group")
    if "host" not in stars:
        if len(stars) < fewest:
            raise UsageError(f"too few stars: {len(stars)}, and at least {fewest} are needed")
        return
    hosts = int(stars["host"].sum())
    others = len(stars) - hosts
    if min(hosts, others) < fewest:
        one_class = (hosts == 0) != (others == 0)
        raise UsageError(
            f"{'one class only' if one_class else 'too few stars'}: the usable spectra are of "
            f"{hosts} hosts and {others} other stars, and at least {fewest} of each are needed"
        )


def _shuffled_stars(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Give a row for each star, sorted by label and instrument, and at random within those."""
    stars = _strata(rows).groupby(rows["group"].to_numpy()).first()
    shuffled = stars.sample(frac=1, random_state=seed)
    return shuffled.sort_values(["host", "instrument"], kind="stable")


def _strata(rows: pd.DataFrame) -> pd.DataFrame:
    """Give the columns that the parts are balanced in, as text that is empty where unknown."""
    return rows.reindex(columns=["host", "instrument"]).astype("string").fillna("")


def _paper_splits(rows: pd.DataFrame, seed: int) -> Splits:
    """Divide spectra into the four parts of the paper's section 3.6.1."""
    strata = _strata(rows)
    training, holdout = _divide(strata, np.arange(len(rows)), 0.25, seed)
    voters, meta = _divide(strata, training, 0.25, seed)
    test, validation = _divide(strata, holdout, 0.35, seed)
    parts = {"voters": voters, "meta": meta, "test": test, "validation": validation}
    part = np.empty(len(rows), dtype="U10")
    for name, chosen in parts.items():
        if strata["host"].iloc[chosen].nunique() < strata["host"].nunique():
            raise UsageError(_TOO_FEW_FOR_PAPER)
        part[chosen] = name
    return Splits("paper", part, [(np.sort(voters), np.sort(validation))], np.ones(len(rows)))


def _divide(strata: pd.DataFrame, chosen: Rows, share: float, seed: int) -> list[Rows]:
    """Divide the `chosen` rows in two, with `share` of each label and instrument in the second."""
    from sklearn.model_selection import train_test_split

    # If an instrument has a lone spectrum, or there are too many, only the labels can be balanced.
    for columns in (["host", "instrument"], ["host"]):
        stratum = strata.iloc[chosen].groupby(columns).ngroup()
        if stratum.value_counts().min() >= 2 and stratum.nunique() <= share * len(chosen):
            return train_test_split(chosen, test_size=share, stratify=stratum, random_state=seed)
    raise UsageError(_TOO_FEW_FOR_PAPER)
