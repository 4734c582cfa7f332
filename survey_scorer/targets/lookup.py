"""Finding the star that a user names, and the rows of `scores.parquet` that are of it."""

import contextlib
import difflib
from functools import cached_property

import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.stars.exposures import identify_spectra
from survey_scorer.targets.candidates import is_named


def find_candidate(candidates: pd.DataFrame, star: str) -> pd.Series:
    """The row of the star with this name, however it is spelt."""
    found = candidates[candidates["star"] == star]
    if found.empty:
        found = candidates[is_named(candidates, star)]
    if len(found) == 1:
        return found.iloc[0]
    close = [*found["star"]] or difflib.get_close_matches(star, candidates["star"])
    hint = (
        f"did you mean {' or '.join(map(repr, close))}?" if close else "see `candidates --unranked`"
    )
    raise UsageError(f"{star!r} is not the name of one star; {hint}")


class StarRows:
    """The rows of each star, with its copies and its spectra that have no score.

    A star is known by the names in `scores`, and by any that the `catalogues` of candidates add.
    `listed` is the folder's table of stars, whose aliases make one star of several names.
    """

    def __init__(
        self, scores: pd.DataFrame, *catalogues: pd.DataFrame, listed: pd.DataFrame | None
    ) -> None:
        self._listed = listed
        self._scores, self._catalogues = scores.reset_index(drop=True), catalogues

    def rows(self, star: str) -> pd.DataFrame:
        """Raises `UsageError` unless exactly one star has this name."""
        scores, (group, _) = self._scores, self._grouped
        own = scores.index.isin(group.index[group == self._group_of(star)])
        # A copy with no name and no position belongs to no group.
        digests = scores.loc[own, "flux_digest"].dropna()
        copies = scores["flux_digest"].isin(digests) & ~scores.index.isin(group.index)
        return scores[own | copies]

    def _group_of(self, star: str) -> int:
        scores, (group, stars) = self._scores, self._grouped
        with contextlib.suppress(UsageError):
            return int(find_candidate(stars, star).name)
        for candidates in self._catalogues:
            with contextlib.suppress(UsageError):
                best = find_candidate(candidates, star)
                rows = scores[scores["source"] == best["best_source"]]
                if not pd.isna(best["best_member"]):
                    rows = rows[rows["member"] == best["best_member"]]
                if len(found := group.reindex(rows.index).dropna()):
                    return int(found.iloc[0])
        return int(find_candidate(stars, star).name)  # which raises, with its suggestions

    @cached_property
    def _grouped(self) -> tuple[pd.Series, pd.DataFrame]:
        scores = self._scores
        described = scores[["star", "ra", "flux_digest"]].notna().any(axis=1)
        if not described.any():
            raise UsageError("the catalogue has no star")
        spectra, stars = identify_spectra(scores, described, self._listed)
        return spectra["group"], stars.assign(host_name=None, quality_flags=[()] * len(stars))
