"""Adding the columns of a user's own table to the candidates."""

import logging
from pathlib import Path

import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.stars import names
from survey_scorer.stars.matching import match_stars
from survey_scorer.tables import ALIASES, positions, read_table
from survey_scorer.targets.candidates import known_as
from survey_scorer.targets.schema import CANDIDATES_SCHEMA, SELECTION_SCHEMA

logger = logging.getLogger(__name__)

_ALIASES = {
    **{other: ours for other, ours in ALIASES.items() if ours == "star"},
    **dict.fromkeys(("hostname", "name"), "star"),
    **dict.fromkeys(("raj2000", "ra_icrs", "ra_deg"), "ra"),
    **dict.fromkeys(("dej2000", "decj2000", "de_icrs", "dec_deg"), "dec"),
}
_OUR_COLUMNS = {*CANDIDATES_SCHEMA.names, *SELECTION_SCHEMA.names}


def join_table(candidates: pd.DataFrame, path: str | Path) -> pd.DataFrame:
    """Every candidate, with the row of the table that matches it by name or else by position.

    A column that has the name of one of ours is prefixed with `joined_`.
    """
    table = read_table(path, aliases=_ALIASES)
    if "star" not in table and not {"ra", "dec"} <= {*table}:
        raise UsageError(
            f"{path} needs a column `star`, or `ra` and `dec`; it has {', '.join(table.columns)}"
        )
    ra, dec = positions(table)
    others = table.reindex(columns=["star"]).astype("string").assign(ra=ra, dec=dec)
    found = find_stars(candidates, others)
    matched = found["match"] >= 0
    doubtful = found["doubtful"] | found["match"].isin(_contested(table, others["star"]))

    taken = _OUR_COLUMNS | {*table}
    renamed = {name: _free_name(name, taken) for name in table if name in _OUR_COLUMNS}
    exact = table.select_dtypes(["integer", "bool"]).convert_dtypes()  # they must hold nulls
    rows = table.assign(**exact).rename(columns=renamed)
    rows = rows.reset_index(drop=True).reindex(found["match"]).set_axis(candidates.index)
    rows["doubtful_join"] = doubtful.astype("boolean").where(matched)
    logger.info(f"{matched.sum():,} of {len(candidates):,} stars are in {path}")
    if doubtful.any():
        logger.warning(
            f"{doubtful.sum():,} of them, such as {candidates['star'][doubtful].iloc[0]!r}, have "
            "several rows there or an uncertain match; see `doubtful_join`"
        )
    return pd.concat([candidates, rows], axis=1)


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
