"""Finds the star that a user names, and the rows of `scores.parquet` that are of it."""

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
    """Find the row of the star with this name, however it is spelt.

    Unless exactly one star has the name, it raises `UsageError` with some names to try.
    """
    rows = _named(candidates, [star]) if isinstance(candidates, CandidatesFile) else candidates
    found = rows[rows["star"] == star]
    if found.empty:
        found = rows[is_named(rows, star)]
    if len(found) == 1:
        return found.iloc[0]
    if len(found):
        raise UsageError(f"{star!r} is the name of several stars; {_suggest([*found['star']])}")
    if isinstance(candidates, CandidatesFile):
        candidates = candidates.columns(["star"])
    close = _close_names(star, candidates["star"])
    hint = _suggest(close) if close else "see the names in `candidates --unranked`"
    raise UsageError(f"{star!r} is not the name of any star; {hint}")


def _suggest(names: list[str]) -> str:
    return f"did you mean {' or '.join(map(repr, names))}?"


def _named(file: CandidatesFile, stars: Sequence[str]) -> pd.DataFrame:
    """The rows of all the candidates that go by one of these names."""

    def is_wanted(page: pd.DataFrame) -> pd.Series:
        return page["star"].isin(stars) | is_named(page, *stars)

    return file.rows(file.positions(NAMING_COLUMNS, is_wanted))


def _close_names(star: str, display_names: pd.Series) -> list[str]:
    """The few display names that are most like `star`.

    Among very many, only those that begin most like it are compared with it.
    """
    for length in range(1, len(star) + 1):
        if len(display_names) <= _MOST_COMPARED:
            break
        begins_alike = display_names.str.startswith(star[:length])
        if begins_alike.any():
            display_names = display_names[begins_alike]
    return difflib.get_close_matches(star, display_names[:_MOST_COMPARED])


class StarRows:
    """Finds a star's rows in the scores, with its copies and its spectra that have no score.

    A star is known by the names in `scores`, and by any that the `candidate_tables` add.
    `star_table` is the folder's table of stars, whose aliases make one star of several names.
    """

    def __init__(
        self, scores: pd.DataFrame, *candidate_tables: pd.DataFrame, star_table: pd.DataFrame | None
    ) -> None:
        self._star_table = star_table
        self._scores, self._candidate_tables = scores.reset_index(drop=True), candidate_tables

    @classmethod
    def read(
        cls,
        pages: ScorePages,
        stars: Sequence[str],
        file: CandidatesFile,
        *,
        star_table: pd.DataFrame | None,
        previous: CandidatesFile | None = None,
    ) -> Self:
        """Read enough of the scores to answer for the names in `stars`.

        Of a large table, that is only the rows that are linked to those names. The names in the
        `previous` candidates are tried last, unless that file is damaged or was not a run's.
        """
        named = [_named(file, stars)]
        if previous is not None and previous.provenance:
            with contextlib.suppress(SurveyScorerError):
                named.append(_named(previous, stars))
        wanted = np.ones(sum(map(len, pages(["status"]))), dtype=bool)
        if len(wanted) > SPECTRA_PER_REGION:
            sources = [source for rows in named for source in rows["best_source"]]
            wanted = _linked_to(pages, stars, sources, star_table)
        parts = []
        for page in pages(None):
            own, wanted = np.split(wanted, [len(page)])
            parts.append(page.filter(own))
        scores = pa.concat_tables(parts).to_pandas() if parts else pd.DataFrame(columns=_DESCRIBING)
        return cls(scores, *named, star_table=star_table)

    def rows(self, star: str) -> pd.DataFrame:
        """The rows of one star. Raises `UsageError` unless exactly one star has this name."""
        if self._scores[_DESCRIBING].isna().all(axis=None):
            raise UsageError(f"{star!r} is not the name of any star")
        scores, (group, _) = self._scores, self._grouped
        own = scores.index.isin(group.index[group == self._group_of(star)])
        # A copy with no name and no position belongs to no group.
        digests = scores.loc[own, "flux_digest"].dropna()
        copies = scores["flux_digest"].isin(digests) & ~scores.index.isin(group.index)
        return scores[own | copies]

    def _group_of(self, star: str) -> int:
        """The group with this name, or else the one with the best spectrum of such a candidate."""
        scores, (group, stars) = self._scores, self._grouped
        with contextlib.suppress(UsageError):
            return int(find_candidate(stars, star).name)
        for candidates in self._candidate_tables:
            with contextlib.suppress(UsageError):
                best = find_candidate(candidates, star)
                rows = scores[scores["source"] == best["best_source"]]
                if not pd.isna(best["best_member"]):
                    rows = rows[rows["member"] == best["best_member"]]
                found = group.reindex(rows.index).dropna()
                if len(found):
                    return int(found.iloc[0])
        return int(find_candidate(stars, star).name)  # This raises, with its suggestions.

    @cached_property
    def _grouped(self) -> tuple[pd.Series, pd.DataFrame]:
        """The group of each row that describes a star, and the table of those stars."""
        scores = self._scores
        described = scores[_DESCRIBING].notna().any(axis=1)
        spectra, stars = identify_spectra(scores, described, self._star_table)
        return spectra["group"], stars.assign(host_name=None, quality_flags=[()] * len(stars))


def _linked_to(
    pages: ScorePages, stars: Sequence[str], sources: list[str], star_table: pd.DataFrame | None
) -> NDArray[np.bool_]:
    """Whether each row is in the linked set of one of these names, or of one of these files."""
    described, of_sources = [], []

    def described_pages() -> Iterator[pa.Table]:
        for page in pages(LINK_COLUMNS):
            described.append(np.any([page[name].is_valid() for name in _DESCRIBING], axis=0))
            page = page.filter(described[-1])
            of_sources.append(pc.is_in(page["source"], pa.array(sources, pa.string())).to_numpy())
            yield page

    sets = find_linked_sets(described_pages(), star_table=star_table, wanted_names=stars)
    chosen = np.append(sets.of_names, sets.of_spectra[np.concatenate(of_sources)])
    is_described = np.concatenate(described)
    is_linked = np.zeros_like(is_described)
    is_linked[is_described] = np.isin(sets.of_spectra, chosen)
    return is_linked
