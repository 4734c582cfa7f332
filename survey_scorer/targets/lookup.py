"""Finding the star that a user names, and the rows of `scores.parquet` that are of it."""

import contextlib
import difflib
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.stars.exposures import identify_spectra
from survey_scorer.stars.links import LINK_COLUMNS
from survey_scorer.stars.regions import SPECTRA_PER_REGION, find_linked_sets
from survey_scorer.targets.candidates import NAMING_COLUMNS, is_named
from survey_scorer.targets.candidates_file import CandidatesFile

#: Gives the table of scores a page at a time, with some of its columns or, for None, with all.
ScorePages = Callable[[list[str] | None], Iterable[pa.Table]]
#: A row with one of these is of a star, whether or not it has a score.
_DESCRIBING = ["star", "ra", "flux_digest"]
#: difflib takes a fifth of a second to compare a name with so many.
_MOST_COMPARED = 20_000


def find_candidate(candidates: pd.DataFrame | CandidatesFile, star: str) -> pd.Series:
    """The row of the star with this name, however it is spelt."""
    rows = _named(candidates, [star]) if isinstance(candidates, CandidatesFile) else candidates
    found = rows[rows["star"] == star]
    if found.empty:
        found = rows[is_named(rows, star)]
    if len(found) == 1:
        return found.iloc[0]
    if isinstance(candidates, CandidatesFile):
        candidates = candidates.columns(["star"])
    close = [*found["star"]] or _close_titles(star, candidates["star"])
    hint = (
        f"did you mean {' or '.join(map(repr, close))}?" if close else "see `candidates --unranked`"
    )
    raise UsageError(f"{star!r} is not the name of one star; {hint}")


def _named(catalogue: CandidatesFile, stars: Sequence[str]) -> pd.DataFrame:
    """The rows of all the candidates that have one of these titles or names."""

    def is_wanted(page: pd.DataFrame) -> pd.Series:
        return page["star"].isin(stars) | is_named(page, *stars)

    return catalogue.rows(catalogue.positions(NAMING_COLUMNS, is_wanted))


def _close_titles(star: str, titles: pd.Series) -> list[str]:
    """Among very many titles, only those that begin most like `star` are compared with it."""
    for length in range(1, len(star) + 1):
        if len(titles) > _MOST_COMPARED and (alike := titles.str.startswith(star[:length])).any():
            titles = titles[alike]
    return difflib.get_close_matches(star, titles[:_MOST_COMPARED])


class StarRows:
    """The rows of each star, with its copies and its spectra that have no score.

    A star is known by the names in `scores`, and by any that the `catalogues` of candidates add.
    `star_table` is the folder's table of stars, whose aliases make one star of several names.
    """

    def __init__(
        self, scores: pd.DataFrame, *catalogues: pd.DataFrame, star_table: pd.DataFrame | None
    ) -> None:
        self._star_table = star_table
        self._scores, self._catalogues = scores.reset_index(drop=True), catalogues

    @classmethod
    def read(
        cls,
        pages: ScorePages,
        stars: Sequence[str],
        catalogue: CandidatesFile,
        *,
        star_table: pd.DataFrame | None,
        previous: CandidatesFile | None = None,
    ) -> Self:
        """Ready to be asked for `stars`. Of a large table it reads only the rows near to those.

        The names in a `previous` catalogue are tried last, unless it is damaged or not ours.
        """
        named = [_named(catalogue, stars)]
        if previous is not None and previous.provenance:
            with contextlib.suppress(SurveyScorerError):
                named.append(_named(previous, stars))
        wanted = np.ones(sum(map(len, pages(["status"]))), dtype=bool)
        if len(wanted) > SPECTRA_PER_REGION:
            sources = [source for rows in named for source in rows["best_source"]]
            wanted = _in_clumps_of(pages, stars, sources, star_table)
        parts = []
        for page in pages(None):
            own, wanted = np.split(wanted, [len(page)])
            parts.append(page.filter(own))
        scores = pa.concat_tables(parts).to_pandas() if parts else pd.DataFrame(columns=_DESCRIBING)
        return cls(scores, *named, star_table=star_table)

    def rows(self, star: str) -> pd.DataFrame:
        """Raises `UsageError` unless exactly one star has this name."""
        if self._scores[_DESCRIBING].isna().all(axis=None):
            raise UsageError(f"{star!r} is not the name of any star")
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
        described = scores[_DESCRIBING].notna().any(axis=1)
        spectra, stars = identify_spectra(scores, described, self._star_table)
        return spectra["group"], stars.assign(host_name=None, quality_flags=[()] * len(stars))


def _in_clumps_of(
    pages: ScorePages, stars: Sequence[str], sources: list[str], star_table: pd.DataFrame | None
) -> NDArray[np.bool_]:
    """Which rows could bear on a star that has one of these names, or one of these files."""
    described, of_sources = [], []

    def marked() -> Iterator[pa.Table]:
        for page in pages(LINK_COLUMNS):
            described.append(np.any([page[name].is_valid() for name in _DESCRIBING], axis=0))
            page = page.filter(described[-1])
            of_sources.append(pc.is_in(page["source"], pa.array(sources, pa.string())).to_numpy())
            yield page

    clumps = find_linked_sets(marked(), star_table=star_table, wanted_names=stars)
    chosen = np.append(clumps.of_names, clumps.of_spectra[np.concatenate(of_sources)])
    wanted = np.concatenate(described)
    wanted[wanted.copy()] = np.isin(clumps.of_spectra, chosen)
    return wanted
