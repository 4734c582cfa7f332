"""What differs between two tables of candidates."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from survey_scorer.errors import UsageError
from survey_scorer.results.output import CANDIDATES, PREVIOUS_CANDIDATES, SCORES, Output
from survey_scorer.results.published import read_if_sound, read_published
from survey_scorer.targets.candidates import read_candidates, to_frame
from survey_scorer.targets.joining import find_stars
from survey_scorer.targets.lookup import spectrum_names
from survey_scorer.targets.schema import SPECTRUM_FLAGS

#: The kinds of change, in the order in which they are listed.
CHANGES = (
    "gone",
    "no longer ranked",
    "new",
    "now a known host",
    "no longer a known host",
    "now ranked",
    "up",
    "down",
)
#: A smaller change of `p_giant` is rounding, or another device's arithmetic.
_SAME_PROBABILITY = 5e-4
_COMPARED = ["rank", "p_giant", "score"]


def diff(out: str | Path, other: str | Path | None = None) -> pd.DataFrame:
    """The stars that are new, gone or moved.

    Parameters
    ----------
    out
        The output folder of a run.
    other
        Another output folder, or a copy of a `candidates.parquet`, to compare with. By default it
        is the last catalogue in `out` that differed. If there is none, every star is new.

    Returns
    -------
    A row for each star that changed, with `star` and `change`; `rank`, `p_giant` and `score`, each
    also with the prefix `previous_`; and, for one that has gone or has no rank any more, `why`.
    `attrs` has the `model_id` and the `previous_model_id`, which is None if there was nothing to
    compare with.
    """
    output, candidates = Output(out), read_candidates(out)
    if other is not None:
        previous = _read_other(str(other))
    elif (earlier := read_if_sound(output, PREVIOUS_CANDIDATES)) is not None:
        previous = to_frame(earlier)
    else:
        previous = candidates.iloc[:0]
        previous.attrs = {}
    changes = differences(candidates, previous, read_published(output, SCORES))
    changes.attrs = {
        "model_id": candidates.attrs["model_id"],
        "previous_model_id": previous.attrs.get("model_id"),
    }
    return changes


def differences(candidates: pd.DataFrame, previous: pd.DataFrame, scores: pa.Table) -> pd.DataFrame:
    """The table that `diff` gives. `scores` are those behind `candidates`.

    A star that others have merely pushed down the list has not changed.
    """
    candidates, previous = candidates.reset_index(drop=True), previous.reset_index(drop=True)
    match = _match(candidates, previous)
    before = previous.reindex(match).set_axis(candidates.index)
    rise = candidates["p_giant"] - before["p_giant"]
    ranked, was_ranked = candidates["rank"].notna(), before["rank"].notna()
    is_host, was_host = (table["known_host"].fillna(False) for table in (candidates, before))
    # A first table of planets, or the loss of the last, is no news of any one star.
    comparable = all(table["known_host"].notna().any() for table in (candidates, previous))
    tests = {
        "new": pd.Series(match < 0),
        "no longer ranked": was_ranked & ~ranked,
        "now a known host": is_host & ~was_host & comparable,
        "no longer a known host": was_host & ~is_host & comparable,
        "now ranked": ranked & ~was_ranked,
        "up": ranked & (rise > _SAME_PROBABILITY),
        "down": ranked & (rise < -_SAME_PROBABILITY),
    }
    present = candidates[["star", *_COMPARED]].assign(
        change=np.select([test.to_numpy(bool) for test in tests.values()], [*tests], ""),
        **before[_COMPARED].add_prefix("previous_"),
        why=candidates["quality_flags"][tests["no longer ranked"]].map(_why_unranked),
    )
    left = previous[~previous.index.isin(match)]
    gone = left[["star"]].assign(
        change="gone",
        **left[_COMPARED].add_prefix("previous_"),
        why=_why_gone(left, scores),
    )
    changes = pd.concat([present[present["change"] != ""], gone], ignore_index=True)
    order = changes.assign(
        kind=changes["change"].map(CHANGES.index),
        best=changes["rank"].fillna(changes["previous_rank"]),
    ).sort_values(["kind", "best", "star"])
    pairs = [f"{when}{name}" for name in _COMPARED for when in ("", "previous_")]
    columns = ["star", "change", *pairs, "why"]
    return order[columns].astype({"why": "string"}).reset_index(drop=True)


def count_lost_ranks(changes: pd.DataFrame) -> dict[str, int]:
    """How many of the stars of `differences` had a rank and have none now, for each reason."""
    lost = changes[changes["previous_rank"].notna() & changes["rank"].isna()]
    return {str(why): int(count) for why, count in lost["why"].value_counts().items()}


def _match(candidates: pd.DataFrame, previous: pd.DataFrame) -> np.ndarray:
    """The row of `previous` for each candidate, or -1. A star may have gained a better name."""
    match = pd.Index(previous["star"]).get_indexer_for(candidates["star"])
    if len(previous) and (match < 0).any():
        found = find_stars(candidates[match < 0], previous[["names", "ra", "dec"]])
        match[match < 0] = found["match"].mask(found["doubtful"], -1)
    return match


def _why_unranked(flags: np.ndarray) -> str:
    return "flagged " + ", ".join(flag for flag in flags if flag in SPECTRUM_FLAGS)


def _why_gone(stars: pd.DataFrame, scores: pa.Table) -> list[str]:
    """What has become of the best spectrum of each star."""
    sources = pa.array(stars["best_source"].tolist(), pa.string())
    rows = scores.select(["source", "member", "status", "cause"])
    reasons = {
        (row["source"], row["member"]): (
            "its file is now another star's" if row["status"] == "scored" else row["cause"]
        )
        for row in rows.filter(pc.is_in(rows["source"], sources)).to_pylist()
    }
    return [reasons.get(name, "its file has no row") for name in spectrum_names(stars, "best_")]


def _read_other(other: str) -> pd.DataFrame:
    if not other.lower().endswith(".parquet"):
        return read_candidates(other)
    folder, _, name = other.rpartition("/")
    table = read_published(Output(folder or ("/" if "/" in other else ".")), name)
    needed = {"star", "names", "ra", "dec", *_COMPARED, "known_host", "best_source"}
    if not {*needed, "best_member"} <= {*table.column_names}:
        raise UsageError(f"{other} is not a whole {CANDIDATES}")
    return to_frame(table)
