"""Adding the columns of a user's own table to the candidates."""

import logging
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.results.output import Output
from survey_scorer.stars import names
from survey_scorer.stars.list_columns import as_lists
from survey_scorer.stars.matching import MatchPrefilter, match_stars
from survey_scorer.stars.star_tables import POSSIBLE_VMAG, magnitude_column, row_names
from survey_scorer.tables import ALIASES, has_positions, numbers, positions, read_table
from survey_scorer.targets.candidates import NAMING_COLUMNS, known_as, name_rows
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.formatting import is_candidate_column
from survey_scorer.targets.rematching import match_planets_again
from survey_scorer.targets.schema import CANDIDATES_SCHEMA, SELECTION_SCHEMA
from survey_scorer.text import counted

logger = logging.getLogger(__name__)

_ALIASES = {
    **{other: ours for other, ours in ALIASES.items() if ours == "star"},
    **dict.fromkeys(("hostname", "name"), "star"),
    **dict.fromkeys(("raj2000", "ra_icrs", "ra_deg"), "ra"),
    **dict.fromkeys(("dej2000", "decj2000", "de_icrs", "dec_deg"), "dec"),
}
_OUR_COLUMNS = {*CANDIDATES_SCHEMA.names, *SELECTION_SCHEMA.names}
#: Where a user's table has one of these columns too, its values take the place of ours.
_REPLACEABLE = (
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
_AMENDED = (*_REPLACEABLE, "ra", "dec", "known_host", "known_giant", "host_name", "quality_flags")


class Join:
    """A user's table, matched to the candidates by name or else by position.

    A column that has the name of one of ours is prefixed with `joined_`, unless it is one of
    `_REPLACEABLE`. A star that gains a position or a name is matched again to the planets that the
    catalogue's folder remembers.
    """

    def __init__(self, catalogue: CandidatesFile, path: str | Path) -> None:
        table = _read(path)
        identities = _names_and_positions(table)
        prefilter = MatchPrefilter(identities)
        near = catalogue.positions(
            [*NAMING_COLUMNS, "ra", "dec"], lambda page: prefilter.passes(page, name_rows(page))
        )
        candidates = catalogue.rows(near)
        found = find_stars(candidates, identities)
        n_matched = (found["match"] >= 0).sum()
        if n_matched:
            logger.info(f"{n_matched:,} of {len(catalogue):,} stars are in {path}")
        elif len(catalogue):
            logger.warning(
                f"None of the {len(catalogue):,} stars is in {path}, so its columns are empty: "
                f"{_why_nothing_matches(catalogue, identities)}"
            )
        self._joined = _join(candidates, table, identities, found, catalogue.output)
        self.added = [name for name in self._joined if name not in catalogue.column_names]
        """The names of the columns that the table adds to the catalogue."""

    def apply(self, stars: pd.DataFrame, added: Iterable[str]) -> pd.DataFrame:
        """Give `stars` the joined columns named in `added`, and amend those that they have.

        `stars` are some rows and columns of the catalogue, indexed by their row numbers in it.
        """
        columns = {name: self._joined[name].reindex(stars.index) for name in added}
        is_near = stars.index.isin(self._joined.index)
        for name in stars.columns.intersection(_AMENDED):
            # Only the stars that could match were joined. The rest keep their own values.
            joined, unchanged = self._joined[name], stars[name][~is_near].dropna()
            if isinstance(unchanged.dtype, pd.ArrowDtype):
                joined = as_lists(joined)
            if len(unchanged) and is_candidate_column(joined):
                joined = pd.concat([unchanged, joined]) if joined.notna().any() else unchanged
            columns[name] = joined.reindex(stars.index)
        return stars.assign(**columns)


def find_stars(candidates: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Find each candidate among `others` under any of its names, as `match_stars` does."""
    return match_stars(candidates[["ra", "dec"]].assign(names=known_as(candidates)), others)


def _read(path: str | Path) -> pd.DataFrame:
    """Read the table, with its V magnitudes as numbers even if its format declares them text."""
    table = read_table(path, aliases=_ALIASES, expected=("identifier", "hd", "hip", "tic"))
    magnitudes = magnitude_column(table)
    if magnitudes and table[magnitudes].dtype == "string":
        with suppress(UsageError):  # Any other text is refused only by a condition that needs it.
            table[magnitudes] = numbers(table, magnitudes)
    return table


def _names_and_positions(table: pd.DataFrame) -> pd.DataFrame:
    """The `star`, `ra` and `dec` of each row, by which it is matched."""
    star = row_names(table)
    if star is None and not has_positions(table):
        raise UsageError(
            f"{table.attrs['path']} needs a column `star`, or `ra` and `dec`; "
            f"it has {', '.join(table.columns)}"
        )
    ra, dec = positions(table)
    return pd.DataFrame({"star": star, "ra": ra, "dec": dec}).astype({"star": "string"})


def _why_nothing_matches(catalogue: CandidatesFile, identities: pd.DataFrame) -> str:
    """The likeliest reason that no row of a table is a star of the catalogue, with its cure."""
    written = identities["star"].dropna()
    ra = identities.dropna(subset=["ra", "dec"])["ra"]
    if written.empty and ra.empty:
        return "it has no row with a name or a position"
    our_ra = catalogue.columns(["ra"])["ra"]
    if len(ra) and our_ra.max() > 24 >= ra.max():
        return "every right ascension in it is under 24; if they are in hours, head them `RA (h)`"
    if written.empty and our_ra.isna().all():
        return "it has only positions, and the stars have none; add a column `star`"
    if written.empty:
        return "no position in it is near a star; check that they are in degrees and for J2000"
    ours = catalogue.rows([0], ["star"])["star"].iloc[0]
    examples = f"it has names such as {written.iloc[0]!r}, and the stars such as {ours!r}"
    if written.str.fullmatch(r"\d+").all():
        return f"{examples}; write the catalogue before each number, as in HD 10700"
    if ra.empty:
        return f"{examples}; add `ra` and `dec`, or give `run --stars` a table of aliases"
    return f"{examples}, and no position is near; it may be of other stars"


def _join(
    candidates: pd.DataFrame,
    table: pd.DataFrame,
    identities: pd.DataFrame,
    found: pd.DataFrame,
    output: Output,
) -> pd.DataFrame:
    """The candidates beside their rows of `table`.

    `identities` has the table's names and positions, and `found` is what `find_stars` gave.
    """
    matched = found["match"] >= 0
    doubtful = found["doubtful"] | found["match"].isin(_contradicted(table, identities["star"]))
    if doubtful.any():
        logger.warning(
            f"{doubtful.sum():,} of them, such as {candidates['star'][doubtful].iloc[0]!r}, have "
            "several rows there or an uncertain match; see `doubtful_join`"
        )

    # Another run's list is there to be compared with, so it replaces nothing.
    is_of_a_run = "p_giant" in table and ("score" in table or "rank" in table)
    replacing = [name for name in _REPLACEABLE if name in table and not is_of_a_run]
    clashing = _OUR_COLUMNS.intersection(table.columns).difference(replacing)
    renamed = {name: _free_name(name, _OUR_COLUMNS.union(table.columns)) for name in clashing}
    # A star with no row gets nulls, which plain integers and truth values cannot hold.
    nullable = table.select_dtypes(["integer", "bool"]).convert_dtypes()
    rows = _matched_rows(table.assign(**nullable).rename(columns=renamed), found)
    rows["doubtful_join"] = doubtful.astype("boolean").where(matched)

    theirs = _matched_rows(identities, found)
    placed = candidates["ra"].isna() & theirs["ra"].notna() & theirs["dec"].notna()
    stars = candidates.copy()
    if placed.any():
        stars.loc[placed, ["ra", "dec"]] = theirs.loc[placed, ["ra", "dec"]]
        logger.info(f"It gives a position to {counted(placed.sum(), 'star')} that had none")
    stars = match_planets_again(stars, theirs["star"][matched & ~doubtful], placed, output)
    for name in replacing:
        stars[name] = _overlaid(stars[name], rows.pop(name))
    magnitudes = magnitude_column(table)
    if magnitudes in rows and pd.api.types.is_numeric_dtype(rows[magnitudes]):
        stars["vmag"] = _with_magnitudes(stars["vmag"], rows[magnitudes])
    return pd.concat([stars, rows], axis=1)


def _matched_rows(table: pd.DataFrame, found: pd.DataFrame) -> pd.DataFrame:
    """The row of the table that each candidate matches, and an empty row if it matches none."""
    return table.reset_index(drop=True).reindex(found["match"]).set_axis(found.index)


def _with_magnitudes(ours: pd.Series, theirs: pd.Series) -> pd.Series:
    """Our magnitudes, with the table's in the gaps."""
    vmag = theirs.astype(float)
    gained = ours.isna() & vmag.between(*POSSIBLE_VMAG)
    if not gained.any():
        return ours
    logger.info(f"Its `{theirs.name}` gives a magnitude to {counted(gained.sum(), 'star')}")
    return ours.mask(gained, vmag)


def _overlaid(ours: pd.Series, theirs: pd.Series) -> pd.Series:
    """The table's values of a column, with ours in the gaps if the two are of one type."""
    if theirs.isna().all():
        return ours
    if ours.notna().any():
        logger.info(f"The joined `{ours.name}` takes the place of the catalogue's")
    if not is_candidate_column(theirs):
        return theirs
    return theirs.astype(ours.dtype if ours.notna().any() else theirs.dtype).combine_first(ours)


def _contradicted(table: pd.DataFrame, star: pd.Series) -> list[int]:
    """The row numbers, from 0, of the rows whose star has another row that says something else."""
    keys = [names.identity(names.star_key(name) or "") for name in star.fillna("")]
    rows = table.reset_index(drop=True).assign(star=keys)
    rows = rows[(rows["star"] != "") & rows.duplicated("star", keep=False)]
    distinct = rows.map(str).drop_duplicates()
    return distinct.index[distinct.duplicated("star", keep=False)].tolist()


def _free_name(name: str, taken: set[str]) -> str:
    """The name, with `joined_` in front as often as it takes to make it new."""
    while name in taken:
        name = f"joined_{name}"
    return name
