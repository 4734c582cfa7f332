"""What a table of stars adds to the stars that the spectra's headers describe."""

from collections.abc import Iterable
from functools import cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.stars import names
from survey_scorer.stars.astrometry import CATALOGUE_ARCSEC, POINTING_ARCSEC, sky_vectors
from survey_scorer.stars.familiar_names import familiar_names
from survey_scorer.stars.grouping import Stars, group_stars
from survey_scorer.stars.matching import match_stars
from survey_scorer.stars.name_comparison import are_different_stars
from survey_scorer.stars.name_keys import key_rows
from survey_scorer.stars.sky_index import SkyIndex


def group_with_star_table(spectra: pd.DataFrame, star_table: pd.DataFrame | None) -> Stars:
    """As `group_stars`, with the help of a table from `read_stars`.

    The stars gain the columns `vmag`, `log_rhk`, `familiar_name` and `name_conflict`. One that is
    surely in the table also gains its aliases, after its own `names`, its position, and in
    `neighbour_arcsec` how far the table's next star is from it.
    """
    stars = group_stars(spectra, None if star_table is None else _Aliases(star_table))
    blank = pd.Series(pd.NA, stars.table.index, dtype="string")
    table = stars.table.assign(
        vmag=np.nan,
        log_rhk=np.nan,
        neighbour_arcsec=np.nan,
        familiar_name=blank,
        name_conflict=False,
    )
    stars = Stars(stars.index, table)
    if star_table is None:
        return Stars(stars.index, table.assign(familiar_name=familiar_names(table)))
    # A row with no position can describe the same star as one that has only a position.
    for _, rows in star_table.groupby(star_table["ra"].isna().map({True: 0, False: 1})):
        stars = _complete(stars, rows.reset_index(drop=True))
    return stars


class _Aliases:
    """Gives all the names that a table has for some keys."""

    def __init__(self, star_table: pd.DataFrame) -> None:
        keys = key_rows(star_table["names"]).drop_duplicates("identity")
        self._rows = keys.set_index("identity")["row"]
        self._names = star_table["names"].to_numpy()
        self._of_key = cache(self._look_up)

    def __call__(self, keys: Iterable[str]) -> set[str]:
        return {alias for key in keys for alias in (key, *self._of_key(key))}

    def _look_up(self, key: str) -> list[str]:
        row = self._rows.get(names.identity(key))
        return [] if row is None else self._names[row]


def _complete(stars: Stars, star_table: pd.DataFrame) -> Stars:
    found = match_stars(stars.table, star_table)
    table = stars.table.assign(
        entry=found["match"].mask(found["doubtful"], -1),
        doubtful=stars.table["doubtful"] | found["conflict"],
        name_conflict=stars.table["name_conflict"] | found["conflict"],
    )
    stars = _join_aliases(Stars(stars.index, table))
    table = stars.table
    entry = star_table.reindex(table.pop("entry")).set_axis(table.index)

    known_as, aliases = table["names"].to_numpy(copy=True), entry["names"].to_numpy()
    for row in np.flatnonzero(entry["star"].notna()):
        known_as[row] = list(dict.fromkeys([*known_as[row], *aliases[row]]))
    table["names"] = known_as
    # A survey's position is a catalogue's already, and may be the better one.
    placed = entry["ra"].notna() & ~(table["pointing_arcsec"] <= CATALOGUE_ARCSEC)
    table.loc[placed, ["ra", "dec"]] = entry.loc[placed, ["ra", "dec"]]
    # A table's position has no date and may be rounded, so it is trusted as far as a pointing.
    table.loc[placed, ["mjd", "pointing_arcsec"]] = np.nan, POINTING_ARCSEC
    table.loc[placed, "neighbour_arcsec"] = _neighbour_arcsec(entry[placed], star_table)
    table = table.fillna({name: entry[name] for name in ("vmag", "log_rhk")})
    table["familiar_name"] = familiar_names(table, entry["star"], proper_names=entry["proper_name"])
    return Stars(stars.index, table)


def _neighbour_arcsec(entries: pd.DataFrame, star_table: pd.DataFrame) -> NDArray[np.float64]:
    """The distance from each of some rows of the table to its nearest other row, in arcsec."""
    points = SkyIndex(sky_vectors(star_table["ra"], star_table["dec"]))
    return points.nearest(sky_vectors(entries["ra"], entries["dec"]), 2)[0][:, 1]


def _join_aliases(stars: Stars) -> Stars:
    """Make one star of those that have the same `entry`, unless their names say they are two."""
    table = stars.table
    shared = table[(table["entry"] >= 0) & table["entry"].duplicated(keep=False)]
    if shared.empty:
        return stars
    known_as = table["names"].to_numpy(copy=True)

    def title_first(row: int) -> tuple[bool, object]:
        return not known_as[row], [names.preference(key) for key in known_as[row][:1]]

    into = np.arange(len(table))
    for rows in shared.groupby("entry").groups.values():
        first, *others = sorted(rows, key=title_first)
        for other in others:
            if not are_different_stars(known_as[first], known_as[other]):
                into[other] = first
                known_as[first] = list(dict.fromkeys([*known_as[first], *known_as[other]]))
    table = table.assign(names=known_as)
    is_kept = into == np.arange(len(table))
    order = np.argsort(~is_kept, kind="stable")
    parts = table.take(order).groupby(into[order])
    joined = parts.first().assign(
        n_spectra=parts["n_spectra"].sum(), **parts[["doubtful", "name_conflict"]].any()
    )
    index, kept = pd.factorize(into[stars.index])
    return Stars(index, joined.loc[kept].reset_index(drop=True))
