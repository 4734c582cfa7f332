"""Finds what differs between two tables of candidates."""

import contextlib
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.results.output import CANDIDATES, PREVIOUS_CANDIDATES, SCORES
from survey_scorer.results.published import published_pages, rows_of_files
from survey_scorer.targets.candidates import NAMING_COLUMNS, spectrum_names
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.joining import find_stars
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
#: The columns of the scores that tell why a star has gone.
WHY_GONE_COLUMNS = ["source", "member", "status", "cause"]
_COLUMNS = [
    "star",
    "change",
    "rank",
    "previous_rank",
    "p_giant",
    "previous_p_giant",
    "score",
    "previous_score",
    "why",
]


def diff(out: str | Path, other: str | Path | None = None) -> pd.DataFrame:
    """List the stars that are new, gone or moved since an earlier table of candidates.

    A star has moved if its own `p_giant` has changed, if it has gained or lost its rank, or if it
    has become or ceased to be a known host. One that others have pushed down the list has not.

    Parameters
    ----------
    out
        The output folder of a run.
    other
        Another output folder, or a copy of a `candidates.parquet`, to compare with. By default it
        is the last table in `out` that differed. If there is none, every star is new.

    Returns
    -------
    pandas.DataFrame
        A row for each star that changed, by kind of change and then by rank, with these columns:

        - `star`, and `change`, which is `gone`, `no longer ranked`, `new`, `now a known host`,
          `no longer a known host`, `now ranked`, `up` or `down`.
        - `rank`, `p_giant` and `score`, each also with the prefix `previous_`.
        - `why`, for a star that is gone or no longer ranked.

        `attrs` has the `model_id` and the `previous_model_id`, which is None if there was nothing
        to compare with.

    Raises
    ------
    UsageError
        If `out` or `other` has no table of candidates.
    SurveyScorerError
        If one of them cannot be read.
    """
    candidates = CandidatesFile(out)

    def against(previous: CandidatesFile | None) -> pd.DataFrame:
        scores = published_pages(candidates.output, SCORES, WHY_GONE_COLUMNS)
        changes = _in_order(differences(candidates, previous, scores))
        changes.attrs = {
            "model_id": candidates.provenance["model_id"],
            "previous_model_id": None if previous is None else previous.provenance.get("model_id"),
        }
        return changes

    if other is not None:
        return against(_open_other(str(other)))
    with contextlib.suppress(SurveyScorerError):  # The earlier table may be missing or damaged.
        previous = CandidatesFile(out, PREVIOUS_CANDIDATES)
        if previous.provenance:
            return against(previous)
    return against(None)


def differences(
    candidates: CandidatesFile, previous: CandidatesFile | None, scores: Iterable[pa.Table]
) -> pd.DataFrame:
    """Find the rows that `diff` gives, in no order.

    `scores` are pages with the `WHY_GONE_COLUMNS` of the scores behind `candidates`.
    """
    compared = [*_COMPARED, "known_host"]
    if previous is None:
        match, old = np.full(len(candidates), -1), candidates.rows([], compared)
    else:
        match, old = _match(candidates, previous), previous.columns(compared)
    parts = [_changed_stars(candidates, old, match)]
    if previous is not None:
        parts.append(_gone_stars(previous, match, scores))
    changes = pd.concat(parts, ignore_index=True).reindex(columns=_COLUMNS)
    return changes.astype({"change": "str", "previous_rank": "Int32"})


def _changed_stars(
    candidates: CandidatesFile, old: pd.DataFrame, match: NDArray[np.intp]
) -> pd.DataFrame:
    """The candidates that are new or have moved, given each one's row in `old`, or -1."""
    # A first table of planets, or the loss of the last, is no news of any one star.
    any_decided = candidates.columns(["known_host"])["known_host"].notna().any()
    compare_hosts = bool(any_decided and old["known_host"].notna().any())
    parts = []
    for page in candidates.pages(["star", *old.columns]):
        before = old.reindex(match[page.index]).set_axis(page.index)
        change = _kinds_of_change(page, before, match[page.index] < 0, compare_hosts)
        page = page.assign(change=change, **before[_COMPARED].add_prefix("previous_"))
        parts.append(page[page["change"].notna()])
    if not parts:  # An empty file has no page.
        parts.append(candidates.rows([], ["star", *_COMPARED]).assign(change=""))
    changed = pd.concat(parts)
    unranked = changed.index[changed["change"] == "no longer ranked"]
    flags = candidates.rows(unranked, ["quality_flags"])["quality_flags"]
    return changed.assign(why=flags.map(_why_unranked).astype("string"))


def _gone_stars(
    previous: CandidatesFile, match: NDArray[np.intp], scores: Iterable[pa.Table]
) -> pd.DataFrame:
    """The stars of `previous` that no candidate matches."""
    columns = ["star", *_COMPARED, "best_source", "best_member"]
    stars = previous.rows(_unmatched(match, len(previous)), columns)
    return stars[["star"]].assign(
        change="gone",
        **stars[_COMPARED].add_prefix("previous_"),
        why=pd.array(_why_gone(stars, scores), "string"),
    )


def _kinds_of_change(
    stars: pd.DataFrame, before: pd.DataFrame, is_new: NDArray[np.bool_], compare_hosts: bool
) -> pd.api.extensions.ExtensionArray:
    """The first kind of change below that each star shows. It is missing if there is none."""
    rise = stars["p_giant"] - before["p_giant"]
    ranked, was_ranked = stars["rank"].notna(), before["rank"].notna()
    is_host, was_host = stars["known_host"].fillna(False), before["known_host"].fillna(False)
    tests = {
        "new": is_new,
        "no longer ranked": was_ranked & ~ranked,
        "now a known host": is_host & ~was_host & compare_hosts,
        "no longer a known host": was_host & ~is_host & compare_hosts,
        "now ranked": ranked & ~was_ranked,
        "up": ranked & (rise > _SAME_PROBABILITY),
        "down": ranked & (rise < -_SAME_PROBABILITY),
    }
    kind = np.select([np.asarray(test, bool) for test in tests.values()], range(len(tests)), -1)
    return pd.array([*tests], "str").take(kind, allow_fill=True)


def _in_order(changes: pd.DataFrame) -> pd.DataFrame:
    """Sort changes by their kind, then by the star's rank, and then by its name."""
    keys = {
        "kind": pc.index_in(pa.array(changes["change"], pa.string()), pa.array(CHANGES)),
        "best": changes["rank"].fillna(changes["previous_rank"]),
        "star": changes["star"],
    }
    order = pc.sort_indices(pa.table(keys), [(name, "ascending") for name in keys])
    return changes.take(order.to_numpy()).reset_index(drop=True)


def count_lost_ranks(changes: pd.DataFrame) -> dict[str, int]:
    """How many of the stars of `differences` had a rank and have none now, for each reason."""
    lost = changes[changes["previous_rank"].notna() & changes["rank"].isna()]
    return {str(why): int(count) for why, count in lost["why"].value_counts().items()}


def _match(candidates: CandidatesFile, previous: CandidatesFile) -> NDArray[np.intp]:
    """The row of `previous` for each candidate, or -1. A star may have gained a better name."""
    names = pa.array(candidates.columns(["star"])["star"], pa.string())
    old_names = pa.array(previous.columns(["star"])["star"], pa.string())
    match = np.array(pc.index_in(names, old_names).fill_null(-1), dtype=np.intp)
    new, left = np.flatnonzero(match < 0), _unmatched(match, len(previous))
    if len(new) and len(left):
        found = find_stars(
            candidates.rows(new, [*NAMING_COLUMNS, "ra", "dec"]),
            previous.rows(left, ["names", "ra", "dec"]),
        )
        is_sure = ((found["match"] >= 0) & ~found["doubtful"]).to_numpy()
        match[new[is_sure]] = left[found["match"][is_sure]]
    return match


def _unmatched(match: NDArray[np.intp], rows: int) -> NDArray[np.intp]:
    """Which of so many rows are in no `match`."""
    return np.flatnonzero(np.bincount(match[match >= 0], minlength=rows) == 0)


def _why_unranked(flags: np.ndarray) -> str:
    return "flagged " + ", ".join(flag for flag in flags if flag in SPECTRUM_FLAGS)


def _why_gone(stars: pd.DataFrame, scores: Iterable[pa.Table]) -> list[str]:
    """Say what has become of the best spectrum of each star."""
    reasons = {}
    for row in rows_of_files(scores, stars["best_source"]):
        reason = "its file is now another star's" if row["status"] == "scored" else row["cause"]
        reasons[row["source"], row["member"]] = reason
    return [reasons.get(name, "its file has no row") for name in spectrum_names(stars, "best_")]


def _open_other(other: str) -> CandidatesFile:
    """Open the candidates of an output folder, or a copy of such a file."""
    if not other.lower().endswith(".parquet"):
        return CandidatesFile(other)
    folder, slash, name = other.rpartition("/")
    file = CandidatesFile(folder or slash or ".", name)
    needed = {"star", "names", "ra", "dec", *_COMPARED, "known_host", "best_source", "best_member"}
    if not needed <= {*file.column_names}:
        raise UsageError(f"{other} is not a whole {CANDIDATES}")
    return file
