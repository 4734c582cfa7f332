"""What differs between two tables of candidates."""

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
    *("star", "change"),
    *(f"{when}{name}" for name in _COMPARED for when in ("", "previous_")),
    "why",
]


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
    with contextlib.suppress(SurveyScorerError):  # it is missing or damaged
        previous = CandidatesFile(out, PREVIOUS_CANDIDATES)
        if previous.provenance:
            return against(previous)
    return against(None)


def differences(
    candidates: CandidatesFile, previous: CandidatesFile | None, scores: Iterable[pa.Table]
) -> pd.DataFrame:
    """The rows that `diff` gives, in no order.

    `scores` are pages with the `WHY_GONE_COLUMNS` of the scores behind `candidates`. A star that
    others have merely pushed down the list has not changed.
    """
    compared = [*_COMPARED, "known_host"]
    if previous is None:
        match, old = np.full(len(candidates), -1), candidates.rows([], compared)
    else:
        match, old = _match(candidates, previous), previous.columns(compared)
    # A first table of planets, or the loss of the last, is no news of any one star.
    hosts = candidates.columns(["known_host"]), old
    comparable = all(table["known_host"].notna().any() for table in hosts)
    parts = [candidates.rows([], ["star", *_COMPARED]).assign(change="")]
    for page in candidates.pages(["star", *compared]):
        before = old.reindex(match[page.index]).set_axis(page.index)
        change = _changes(page, before, match[page.index] < 0, comparable)
        page = page.assign(change=change, **before[_COMPARED].add_prefix("previous_"))
        parts.append(page[page["change"].notna()])
    present = pd.concat(parts[1:] or parts)
    unranked = present.index[present["change"] == "no longer ranked"]
    flags = candidates.rows(unranked, ["quality_flags"])["quality_flags"]
    parts = [present.assign(why=flags.map(_why_unranked).astype("string"))]
    if previous is not None:
        left = previous.rows(
            _unmatched(match, len(previous)), ["star", *_COMPARED, "best_source", "best_member"]
        )
        gone = left[["star"]].assign(change="gone", **left[_COMPARED].add_prefix("previous_"))
        parts.append(gone.assign(why=pd.array(_why_gone(left, scores), "string")))
    changes = pd.concat(parts, ignore_index=True).reindex(columns=_COLUMNS)
    return changes.astype({"change": "str", "previous_rank": "Int32"})


def _changes(
    stars: pd.DataFrame, before: pd.DataFrame, is_new: NDArray[np.bool_], comparable: bool
) -> pd.api.extensions.ExtensionArray:
    """The kind of each star's change, or nothing."""
    rise = stars["p_giant"] - before["p_giant"]
    ranked, was_ranked = stars["rank"].notna(), before["rank"].notna()
    is_host, was_host = (table["known_host"].fillna(False) for table in (stars, before))
    tests = {
        "new": is_new,
        "no longer ranked": was_ranked & ~ranked,
        "now a known host": is_host & ~was_host & comparable,
        "no longer a known host": was_host & ~is_host & comparable,
        "now ranked": ranked & ~was_ranked,
        "up": ranked & (rise > _SAME_PROBABILITY),
        "down": ranked & (rise < -_SAME_PROBABILITY),
    }
    kind = np.select([np.asarray(test, bool) for test in tests.values()], range(len(tests)), -1)
    return pd.array([*tests], "str").take(kind, allow_fill=True)


def _in_order(changes: pd.DataFrame) -> pd.DataFrame:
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
    titles, old = (
        pa.array(file.columns(["star"])["star"], pa.string()) for file in (candidates, previous)
    )
    match = np.array(pc.index_in(titles, old).fill_null(-1), dtype=np.intp)
    new, left = np.flatnonzero(match < 0), _unmatched(match, len(previous))
    if len(new) and len(left):
        found = find_stars(
            candidates.rows(new, [*NAMING_COLUMNS, "ra", "dec"]),
            previous.rows(left, ["names", "ra", "dec"]),
        )
        match[new] = np.append(left, -1)[found["match"].mask(found["doubtful"], -1)]
    return match


def _unmatched(match: NDArray[np.intp], rows: int) -> NDArray[np.intp]:
    return np.flatnonzero(np.bincount(match[match >= 0], minlength=rows) == 0)


def _why_unranked(flags: np.ndarray) -> str:
    return "flagged " + ", ".join(flag for flag in flags if flag in SPECTRUM_FLAGS)


def _why_gone(stars: pd.DataFrame, scores: Iterable[pa.Table]) -> list[str]:
    """What has become of the best spectrum of each star."""
    reasons = {
        (row["source"], row["member"]): (
            "its file is now another star's" if row["status"] == "scored" else row["cause"]
        )
        for row in rows_of_files(scores, stars["best_source"])
    }
    return [reasons.get(name, "its file has no row") for name in spectrum_names(stars, "best_")]


def _open_other(other: str) -> CandidatesFile:
    if not other.lower().endswith(".parquet"):
        return CandidatesFile(other)
    folder, _, name = other.rpartition("/")
    file = CandidatesFile(folder or ("/" if "/" in other else "."), name)
    needed = {"star", "names", "ra", "dec", *_COMPARED, "known_host", "best_source", "best_member"}
    if not needed <= {*file.column_names}:
        raise UsageError(f"{other} is not a whole {CANDIDATES}")
    return file
