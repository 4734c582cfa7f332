"""Groups spectra into stars with the help of the user's table of stars (`--stars`)."""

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
    """Group spectra as `group_stars` does, and add what a table from `read_stars` says.

    The stars gain the columns `vmag`, `log_rhk`, `familiar_name` and `name_conflict`. One that is
    surely in the table also gains its aliases, after its own `names`, its position, and in
    `neighbour_arcsec` how far the table's next star is from it.
    """
    stars = group_stars(spectra, set if star_table is None else _TableAliases(star_table))
    table = stars.table.assign(
        vmag=np.nan,
        log_rhk=np.nan,
        neighbour_arcsec=np.nan,
        familiar_name=pd.Series(pd.NA, stars.table.index, dtype="string"),
        name_conflict=False,
    )
    if star_table is None:
        return Stars(stars.index, table.assign(familiar_name=familiar_names(table)))
    stars = Stars(stars.index, table)
    # A row with no position can describe the same star as one that has only a position, so a star
    # may match one row of each kind.
    is_placed = star_table["ra"].notna()
    for rows in star_table[~is_placed], star_table[is_placed]:
        if len(rows):
            stars = _complete(stars, rows.reset_index(drop=True))
    return stars


class _TableAliases:
    """A function that gives some keys together with all their aliases in a table of stars."""

    def __init__(self, star_table: pd.DataFrame) -> None:
        keys = key_rows(star_table["names"]).drop_duplicates("identity")
        self._row_of_identity = keys.set_index("identity")["row"]
        self._names = star_table["names"].to_numpy()
        self._aliases_of = cache(self._look_up)

    def __call__(self, keys: Iterable[str]) -> set[str]:
        found = set()
        for key in keys:
            found.update([key, *self._aliases_of(key)])
        return found

    def _look_up(self, key: str) -> list[str]:
        row = self._row_of_identity.get(names.identity(key))
        return [] if row is None else self._names[row]


def _complete(stars: Stars, star_table: pd.DataFrame) -> Stars:
    """Give each star the names, the position and the values of its sure match in a table."""
    found = match_stars(stars.table, star_table)
    table = stars.table.assign(
        entry=found["match"].mask(found["doubtful"], -1),
        doubtful=stars.table["doubtful"] | found["conflict"],
        name_conflict=stars.table["name_conflict"] | found["conflict"],
    )
    stars = _join_stars_of_one_entry(Stars(stars.index, table))
    table = stars.table
    entry = star_table.reindex(table.pop("entry")).set_axis(table.index)

    keys, aliases = table["names"].to_numpy(copy=True), entry["names"].to_numpy()
    for row in np.flatnonzero(entry["star"].notna()):
        keys[row] = list(dict.fromkeys([*keys[row], *aliases[row]]))
    table["names"] = keys
    # A survey's position is a catalogue's already, and may be the better one.
    is_moved = entry["ra"].notna() & ~(table["pointing_arcsec"] <= CATALOGUE_ARCSEC)
    table.loc[is_moved, ["ra", "dec"]] = entry.loc[is_moved, ["ra", "dec"]]
    # A table's position has no date and may be rounded, so it is trusted as far as a pointing.
    table.loc[is_moved, ["mjd", "pointing_arcsec"]] = np.nan, POINTING_ARCSEC
    table.loc[is_moved, "neighbour_arcsec"] = _neighbour_arcsec(entry[is_moved], star_table)
    table = table.fillna({"vmag": entry["vmag"], "log_rhk": entry["log_rhk"]})
    table["familiar_name"] = familiar_names(table, entry["star"], proper_names=entry["proper_name"])
    return Stars(stars.index, table)


def _neighbour_arcsec(entries: pd.DataFrame, star_table: pd.DataFrame) -> NDArray[np.float64]:
    """The distance from each of some rows of a table, which have positions, to its nearest row."""
    index = SkyIndex(sky_vectors(star_table["ra"], star_table["dec"]))
    distance, _ = index.nearest(sky_vectors(entries["ra"], entries["dec"]), 2)
    return distance[:, 1]  # The nearest is the row itself.


def _join_stars_of_one_entry(stars: Stars) -> Stars:
    """Make one star of those that have the same `entry`, unless their names say they are two."""
    table = stars.table
    sharing = table[(table["entry"] >= 0) & table["entry"].duplicated(keep=False)]
    if sharing.empty:
        return stars
    keys = table["names"].to_numpy(copy=True)

    def best_named_first(row: int) -> tuple[bool, object]:
        return (False, names.preference(keys[row][0])) if keys[row] else (True, ())

    joined_to = np.arange(len(table))
    for rows in sharing.groupby("entry").groups.values():
        first, *others = sorted(rows, key=best_named_first)
        for other in others:
            if not are_different_stars(keys[first], keys[other]):
                joined_to[other] = first
                keys[first] = list(dict.fromkeys([*keys[first], *keys[other]]))

    # The star that is kept comes first in its group, so its values win over the others'.
    is_kept = joined_to == np.arange(len(table))
    order = np.argsort(~is_kept, kind="stable")
    parts = table.assign(names=keys).take(order).groupby(joined_to[order])
    joined = parts.first().assign(
        n_spectra=parts["n_spectra"].sum(),
        doubtful=parts["doubtful"].any(),
        name_conflict=parts["name_conflict"].any(),
    )
    index, kept = pd.factorize(joined_to[stars.index])
    return Stars(index, joined.loc[kept].reset_index(drop=True))
