"""How well scores tell hosts from other stars, with intervals from resampling whole stars."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from survey_scorer.labels.splits import star_weights

Floats = NDArray[np.float64]

DRAWS = 1000
#: The share of stars whose hosts count as the yield.
TOP_SHARE = 0.1
_BLOCK_VALUES = 2**20


class ScoreTally:
    """The weight of hosts and of others at each distinct score, from the highest down.

    `weight` is (rows,) or (draws, rows), and each measure then has one value for each draw.
    A measure is NaN where it is undefined, as with one class only.
    """

    def __init__(self, host: ArrayLike, score: ArrayLike, weight: ArrayLike) -> None:
        score = np.asarray(score, dtype=float)
        order = np.argsort(-score, kind="stable")
        starts = np.flatnonzero(np.r_[True, score[order][1:] != score[order][:-1]])
        weight, host = np.asarray(weight, dtype=float)[..., order], np.asarray(host, bool)[order]
        self.scores = score[order][starts]
        self.hosts = np.add.reduceat(weight * host, starts, axis=-1)
        self.others = np.add.reduceat(weight * ~host, starts, axis=-1)
        self.found, self.false = self.hosts.cumsum(axis=-1), self.others.cumsum(axis=-1)

    def roc_auc(self) -> Floats:
        pairs = (self.others * (self.found - self.hosts / 2)).sum(axis=-1)
        return _ratio(pairs, self.found[..., -1] * self.false[..., -1])

    def ranking_measures(self) -> dict[str, Floats]:
        chosen, here = self.found + self.false, self.hosts + self.others
        precision = np.nan_to_num(_ratio(self.found, chosen))
        top = TOP_SHARE * chosen[..., -1]
        share_in_top = np.nan_to_num(_ratio(top[..., None] - (chosen - here), here)).clip(0, 1)
        return {
            "roc_auc": self.roc_auc(),
            "average_precision": _ratio((self.hosts * precision).sum(axis=-1), self.found[..., -1]),
            "top_tenth_yield": _ratio((self.hosts * share_in_top).sum(axis=-1), top),
        }

    def brier(self) -> Floats:
        squares = self.hosts @ (1 - self.scores) ** 2 + self.others @ self.scores**2
        return _ratio(squares, self.found[..., -1] + self.false[..., -1])

    def confusion(self, threshold: float) -> dict[str, Floats]:
        """A score at the threshold counts as a host."""
        above = self.scores >= threshold
        return {
            "true_positive": self.hosts @ above,
            "false_positive": self.others @ above,
            "false_negative": self.hosts @ ~above,
            "true_negative": self.others @ ~above,
        }

    def threshold_measures(self, threshold: float) -> dict[str, Floats]:
        found, false, missed, passed = self.confusion(threshold).values()
        return {
            "accuracy": _ratio(found + passed, found + false + missed + passed),
            "precision": _ratio(found, found + false),
            "recall": _ratio(found, found + missed),
            "f1": _ratio(2 * found, 2 * found + false + missed),
        }

    def break_even(self) -> float:
        """The threshold at which precision equals recall: as much is chosen as there are hosts."""
        last = np.abs(self.found + self.false - self.found[-1]).argmin()
        return float(self.scores[last : last + 2].mean())


def roc_auc(host: ArrayLike, score: ArrayLike, weight: ArrayLike | None = None) -> float:
    weight = np.ones(np.shape(score)) if weight is None else weight
    return float(ScoreTally(host, score, weight).roc_auc())


def auc_interval(
    rows: pd.DataFrame, score: ArrayLike, *, level: float = 0.95, seed: int = 0
) -> tuple[float, float, float]:
    """The ROC AUC with stars weighing equally, and its interval. `rows` has `host` and `group`."""
    blocks = resample_stars(rows, star_weights(rows), seed)
    values = np.concatenate([ScoreTally(rows["host"], score, block).roc_auc() for block in blocks])
    return float(values[0]), *percentile_interval(values[1:], level)


def resample_stars(rows: pd.DataFrame, weight: Floats, seed: int) -> Iterator[Floats]:
    """Blocks of weights (draws, rows): `weight` itself, then with stars drawn with replacement."""
    yield weight[None]
    star, stars = pd.factorize(rows["group"])
    rng = np.random.default_rng(seed)
    size = max(_BLOCK_VALUES // len(rows), 1)
    for start in range(0, DRAWS, size):
        chances = np.full(len(stars), 1 / len(stars))
        yield rng.multinomial(len(stars), chances, min(size, DRAWS - start))[:, star] * weight


def percentile_interval(draws: Floats, level: float = 0.95) -> tuple[float, float]:
    draws = draws[np.isfinite(draws)]
    if not draws.size:
        return np.nan, np.nan
    low, high = np.quantile(draws, [0.5 - level / 2, 0.5 + level / 2])
    return float(low), float(high)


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
    """Every measure that applies to `score`, with 95% `intervals`, as it goes into metrics.json.

    With `rival`, `auc_difference` is the rival's ROC AUC less this score's, on the same draws.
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
            values["auc_difference"] = (
                ScoreTally(host, compared_with, block).roc_auc() - values["roc_auc"]
            )
        blocks.append(values)
    result = count_stars(rows) | summarise_draws(blocks)
    if threshold is not None:
        result["threshold"] = threshold
        for name, weights in (("stars", _star_shares(rows)), ("spectra", np.ones(len(rows)))):
            cells = ScoreTally(host, score, weights).confusion(threshold)
            result[f"confusion_{name}"] = {cell: round(float(n), 2) for cell, n in cells.items()}
    return result


def count_stars(rows: pd.DataFrame) -> dict[str, Any]:
    stars = rows.drop_duplicates("group")
    return {"n_spectra": len(rows), "n_stars": len(stars), "n_hosts": int(stars["host"].sum())}


def summarise_draws(blocks: list[dict[str, Floats]]) -> dict[str, Any]:
    """Each measure's value and interval, from its values on the blocks of `resample_stars`."""
    draws = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    return {
        **{name: _finite(values[0]) for name, values in draws.items()},
        "intervals": {
            name: [*map(_finite, percentile_interval(v[1:]))] for name, v in draws.items()
        },
    }


def _star_shares(rows: pd.DataFrame) -> Floats:
    return star_weights(rows) * rows["group"].nunique() / len(rows)


def _finite(value: float) -> float | None:
    return float(value) if np.isfinite(value) else None


def _ratio(top: Floats, bottom: Floats) -> Floats:
    return top / np.where(bottom > 0, bottom, np.nan)
