"""Adding the columns of a user's own table to the candidates."""

import logging
from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.results.output import Output
from survey_scorer.stars import names
from survey_scorer.stars.headings import (
    POSSIBLE_VMAG,
    magnitude_heading,
    position_headings,
    star_positions,
)
from survey_scorer.stars.list_columns import as_lists
from survey_scorer.stars.matching import MatchPrefilter, match_stars
from survey_scorer.tables import ALIASES, read_table
from survey_scorer.targets.candidates import NAMING_COLUMNS, known_as, name_rows
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.formatting import is_candidate_column
from survey_scorer.targets.rematching import match_planets_again
from survey_scorer.targets.schema import CANDIDATES_SCHEMA, SELECTION_SCHEMA
from survey_scorer.targets.wording import counted

logger = logging.getLogger(__name__)

_ALIASES = {
    **{other: ours for other, ours in ALIASES.items() if ours == "star"},
    **dict.fromkeys(("hostname", "name"), "star"),
    **dict.fromkeys(("raj2000", "ra_icrs", "ra_deg"), "ra"),
    **dict.fromkeys(("dej2000", "decj2000", "de_icrs", "dec_deg"), "dec"),
}
_OUR_COLUMNS = {*CANDIDATES_SCHEMA.names, *SELECTION_SCHEMA.names}
#: Where a user's table has one of these too, its values are the ones meant by that name.
_YIELDING = (
    "familiar_name",
    "vmag",
    "p_giant",
    "p_giant_low",
    "p_giant_high",
    "p_companion",
    "searched",
    "n_velocities",
    "rv_rms_ms",
    "known_planets",
    "feh_error",
)
#: The catalogue's columns that a join may change.
_AMENDED = (*_YIELDING, "ra", "dec", "known_host", "known_giant", "host_name", "quality_flags")


class Join:
    """A user's table, matched to the candidates by name or else by position.

    A column that has the name of one of ours is prefixed with `joined_`, unless it is one of
    `_YIELDING`. A star that gains a position or a name is matched again to the planets that the
    catalogue's folder remembers.
    """

    def __init__(self, catalogue: CandidatesFile, path: str | Path) -> None:
        table = read_table(path, aliases=_ALIASES)
        if "star" not in table and not position_headings(table):
            raise UsageError(
                f"{path} needs a column `star`, or `ra` and `dec`; "
                f"it has {', '.join(table.columns)}"
            )
        ra, dec = star_positions(table)
        others = table.reindex(columns=["star"]).astype("string").assign(ra=ra, dec=dec)
        sieve = MatchPrefilter(others)
        near = catalogue.positions(
            [*NAMING_COLUMNS, "ra", "dec"], lambda page: sieve.passes(page, name_rows(page))
        )
        candidates = catalogue.rows(near)
        found = find_stars(candidates, others)
        logger.info(f"{(found['match'] >= 0).sum():,} of {len(catalogue):,} stars are in {path}")
        self._joined = _join(candidates, table, others, found, catalogue.output)
        self.added = [name for name in self._joined if name not in catalogue.column_names]
        """The names of the columns that it adds."""

    def apply(self, stars: pd.DataFrame, added: Iterable[str]) -> pd.DataFrame:
        """Some columns of some stars as the join changes them, and some of those that it adds.

        `stars` are from the catalogue, and so are indexed by their positions in it.
        """
        columns = {name: self._joined[name].reindex(stars.index) for name in added}
        is_near = stars.index.isin(self._joined.index)
        for name in stars.columns.intersection(_AMENDED):
            joined, others = self._joined[name], stars[name][~is_near].dropna()
            if isinstance(others.dtype, pd.ArrowDtype):
                joined = as_lists(joined)
            if len(others) and is_candidate_column(joined):
                joined = pd.concat([others, joined] if joined.notna().any() else [others])
            columns[name] = joined.reindex(stars.index)
        return stars.assign(**columns)


def _join(
    candidates: pd.DataFrame,
    table: pd.DataFrame,
    others: pd.DataFrame,
    found: pd.DataFrame,
    output: Output,
) -> pd.DataFrame:
    """The candidates with their rows of `table`, whose names and positions are `others`."""
    matched = found["match"] >= 0
    doubtful = found["doubtful"] | found["match"].isin(_contested(table, others["star"]))

    taken = _OUR_COLUMNS | {*table}
    # Another run's list is there to be compared with, so it replaces nothing.
    is_of_a_run = "p_giant" in table and ("score" in table or "rank" in table)
    shared = [name for name in _YIELDING if name in table and not is_of_a_run]
    renamed = {name: _free_name(name, taken) for name in _OUR_COLUMNS & {*table} - {*shared}}
    exact = table.select_dtypes(["integer", "bool"]).convert_dtypes()  # they must hold nulls
    rows = table.assign(**exact).rename(columns=renamed)
    rows = rows.reset_index(drop=True).reindex(found["match"]).set_axis(candidates.index)
    rows["doubtful_join"] = doubtful.astype("boolean").where(matched)
    if doubtful.any():
        logger.warning(
            f"{doubtful.sum():,} of them, such as {candidates['star'][doubtful].iloc[0]!r}, have "
            "several rows there or an uncertain match; see `doubtful_join`"
        )

    said = others.reset_index(drop=True).reindex(found["match"]).set_axis(candidates.index)
    placed = candidates["ra"].isna() & said["ra"].notna() & said["dec"].notna()
    stars = candidates.copy()
    if placed.any():
        stars.loc[placed, ["ra", "dec"]] = said.loc[placed, ["ra", "dec"]]
        logger.info(f"It gives a position to {counted(placed.sum(), 'star')} that had none")
    stars = match_planets_again(stars, said["star"][matched & ~doubtful], placed, output)
    for name in shared:
        stars[name] = _overlaid(stars[name], rows.pop(name))
    heading = magnitude_heading(table)
    if heading in rows and pd.api.types.is_numeric_dtype(rows[heading]):
        vmag = rows[heading].astype(float)
        gained = stars["vmag"].isna() & vmag.between(*POSSIBLE_VMAG)
        if gained.any():
            stars["vmag"] = stars["vmag"].mask(gained, vmag)
            logger.info(f"Its `{heading}` gives a magnitude to {counted(gained.sum(), 'star')}")
    return pd.concat([stars, rows], axis=1)


def _overlaid(ours: pd.Series, theirs: pd.Series) -> pd.Series:
    """Their values, with ours in the gaps if the two are of one type."""
    if theirs.isna().all():
        return ours
    if ours.notna().any():
        logger.info(f"The joined `{ours.name}` takes the place of the catalogue's")
    if not is_candidate_column(theirs):
        return theirs
    return theirs.astype(ours.dtype if ours.notna().any() else theirs.dtype).combine_first(ours)


def find_stars(candidates: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """`match_stars` for candidates."""
    return match_stars(candidates[["ra", "dec"]].assign(names=known_as(candidates)), others)


def _contested(table: pd.DataFrame, star: pd.Series) -> list[int]:
    """The positions of rows whose star has another row that says something else."""
    keys = [names.identity(names.star_key(name) or "") for name in star.fillna("")]
    rows = table.reset_index(drop=True).assign(star=keys)
    rows = rows[(rows["star"] != "") & rows.duplicated("star", keep=False)]
    distinct = rows.map(str).drop_duplicates()
    return distinct.index[distinct.duplicated("star", keep=False)].tolist()


def _free_name(name: str, taken: set[str]) -> str:
    while name in taken:
        name = f"joined_{name}"
    return name
