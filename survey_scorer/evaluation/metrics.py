"""Measures of how well scores tell hosts from other stars, with intervals from resampling stars.

`rows` is a table with a row for each spectrum: its label `host`, and the number `group` of its
star. Whole stars are resampled, since more spectra of the same stars make no result surer.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from survey_scorer.labels.splits import star_shares, star_weights

Floats = NDArray[np.float64]

#: How many times the stars are resampled.
DRAWS = 1000
#: The best-scored share of the stars, in which `top_tenth_yield` counts the hosts.
TOP_SHARE = 0.1
#: The draws are made in blocks of at most this many weights, to bound the memory.
_BLOCK_VALUES = 2**20


class ScoreTally:
    """The total weight of hosts and of other stars at each distinct score, from the highest down.

    Every measure follows from these totals. `weight` has the shape (rows,) or (draws, rows), and a
    measure then has one value, or one for each draw. It is NaN where it is undefined, as when
    there is only one class.
    """

    def __init__(self, host: ArrayLike, score: ArrayLike, weight: ArrayLike) -> None:
        order = np.argsort(-np.asarray(score, dtype=float), kind="stable")
        score = np.asarray(score, dtype=float)[order]
        host = np.asarray(host, dtype=bool)[order]
        weight = np.asarray(weight, dtype=float)[..., order]
        starts = np.flatnonzero(np.r_[True, score[1:] != score[:-1]])
        self.scores = score[starts]
        self.hosts = np.add.reduceat(weight * host, starts, axis=-1)
        self.others = np.add.reduceat(weight * ~host, starts, axis=-1)
        # What a threshold at each score would choose: the weight at that score or above it.
        self.hosts_chosen = self.hosts.cumsum(axis=-1)
        self.others_chosen = self.others.cumsum(axis=-1)
        self.all_hosts, self.all_others = self.hosts_chosen[..., -1], self.others_chosen[..., -1]

    def roc_auc(self) -> Floats:
        """Give the chance that a host scores above another star, with a tie counted as half."""
        hosts_ahead = self.hosts_chosen - self.hosts / 2
        return _ratio((self.others * hosts_ahead).sum(axis=-1), self.all_hosts * self.all_others)

    def ranking_measures(self) -> dict[str, Floats]:
        """Give the measures that depend only on the order of the scores."""
        chosen, at_score = self.hosts_chosen + self.others_chosen, self.hosts + self.others
        precision = np.nan_to_num(_ratio(self.hosts_chosen, chosen))
        top = TOP_SHARE * chosen[..., -1]
        # Stars that tie at the edge of the top tenth share the room that is left in it.
        room = top[..., None] - (chosen - at_score)
        share_in_top = np.nan_to_num(_ratio(room, at_score)).clip(0, 1)
        return {
            "roc_auc": self.roc_auc(),
            "average_precision": _ratio((self.hosts * precision).sum(axis=-1), self.all_hosts),
            "top_tenth_yield": _ratio((self.hosts * share_in_top).sum(axis=-1), top),
        }

    def brier(self) -> Floats:
        """Give the mean squared difference between the score, as a probability, and the label."""
        squares = self.hosts @ (1 - self.scores) ** 2 + self.others @ self.scores**2
        return _ratio(squares, self.all_hosts + self.all_others)

    def confusion(self, threshold: float) -> dict[str, Floats]:
        """Give the confusion matrix, where a score at or above `threshold` is called a host."""
        above = self.scores >= threshold
        return {
            "true_positive": self.hosts @ above,
            "false_positive": self.others @ above,
            "false_negative": self.hosts @ ~above,
            "true_negative": self.others @ ~above,
        }

    def threshold_measures(self, threshold: float) -> dict[str, Floats]:
        """Give the measures that follow from the confusion matrix."""
        cells = self.confusion(threshold)
        found, missed = cells["true_positive"], cells["false_negative"]
        mistaken, rejected = cells["false_positive"], cells["true_negative"]
        return {
            "accuracy": _ratio(found + rejected, found + mistaken + missed + rejected),
            "precision": _ratio(found, found + mistaken),
            "recall": _ratio(found, found + missed),
            "f1": _ratio(2 * found, 2 * found + mistaken + missed),
        }

    def break_even(self) -> float:
        """Give the threshold at which precision equals recall, for weights of shape (rows,).

        It chooses as many stars as there are hosts, and lies midway between two scores.
        """
        last_chosen = np.abs(self.hosts_chosen + self.others_chosen - self.all_hosts).argmin()
        return float(self.scores[last_chosen : last_chosen + 2].mean())


def roc_auc(host: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> float:
    """Give the area under the ROC curve. Without `weight`, every row counts the same."""
    weight = np.ones(np.shape(score)) if weight is None else weight
    return float(ScoreTally(host, score, weight).roc_auc())


def auc_interval(
    rows: pd.DataFrame, score: ArrayLike, *, seed: int = 0
) -> tuple[float, float, float]:
    """Give the ROC AUC, with every star counted once, and the two ends of its 95% interval."""
    blocks = resample_stars(rows, star_weights(rows), seed)
    values = np.concatenate([ScoreTally(rows["host"], score, block).roc_auc() for block in blocks])
    return float(values[0]), *percentile_interval(values[1:])


def measure_skill(
    rows: pd.DataFrame,
    score: ArrayLike,
    weight: Floats,
    *,
    threshold: float | None = None,
    is_probability: bool = True,
    compared_with: ArrayLike | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Give every measure that applies to `score`, and its 95% interval, as `metrics.json` has them.

    The Brier score needs `is_probability`, and precision and its like need a `threshold`.
    `compared_with` is another score of the same rows. It adds `auc_difference`, which is that
    score's ROC AUC minus this one's, with both measured on the same draws.
    """
    host = rows["host"].to_numpy(bool)
    blocks = []
    for block in resample_stars(rows, weight, seed):
        tally = ScoreTally(host, score, block)
        values = tally.ranking_measures()
        if is_probability:
            values["brier"] = tally.brier()
        if threshold is not None:
            values |= tally.threshold_measures(threshold)
        if compared_with is not None:
            other_auc = ScoreTally(host, compared_with, block).roc_auc()
            values["auc_difference"] = other_auc - values["roc_auc"]
        blocks.append(values)
    result = count_stars(rows) | summarise_draws(blocks)
    if threshold is not None:
        result["threshold"] = threshold
        for unit, shares in (("stars", star_shares(rows)), ("spectra", np.ones(len(rows)))):
            cells = ScoreTally(host, score, shares).confusion(threshold)
            result[f"confusion_{unit}"] = {cell: round(float(n), 2) for cell, n in cells.items()}
    return result


def count_stars(rows: pd.DataFrame) -> dict[str, Any]:
    """Count the spectra, the stars and the hosts."""
    stars = rows.drop_duplicates("group")
    return {"n_spectra": len(rows), "n_stars": len(stars), "n_hosts": int(stars["host"].sum())}


def resample_stars(rows: pd.DataFrame, weight: Floats, seed: int) -> Iterator[Floats]:
    """Yield the weights of a bootstrap over stars, in blocks of shape (draws, rows).

    The first block is `weight` itself. In each later draw, a spectrum's weight is multiplied by the
    number of times that its star was drawn.
    """
    yield weight[None]
    star, stars = pd.factorize(rows["group"])
    chances = np.full(len(stars), 1 / len(stars))
    rng = np.random.default_rng(seed)
    size = max(_BLOCK_VALUES // len(rows), 1)
    for start in range(0, DRAWS, size):
        times_drawn = rng.multinomial(len(stars), chances, min(size, DRAWS - start))
        yield times_drawn[:, star] * weight


def summarise_draws(blocks: list[dict[str, Floats]]) -> dict[str, Any]:
    """Give each measure's value and interval, from its values on the blocks of `resample_stars`."""
    values, intervals = {}, {}
    for name in blocks[0]:
        draws = np.concatenate([block[name] for block in blocks])
        values[name] = _finite_or_none(draws[0])
        intervals[name] = [_finite_or_none(end) for end in percentile_interval(draws[1:])]
    return {**values, "intervals": intervals}


def percentile_interval(draws: Floats) -> tuple[float, float]:
    """Give the range of the middle 95% of the draws that are finite, or NaN if there are none."""
    draws = draws[np.isfinite(draws)]
    if not draws.size:
        return np.nan, np.nan
    low, high = np.quantile(draws, [0.025, 0.975])
    return float(low), float(high)


def _finite_or_none(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _ratio(top: Floats, bottom: Floats) -> Floats:
    """Divide, with NaN and no warning where `bottom` is zero."""
    return top / np.where(bottom > 0, bottom, np.nan)
