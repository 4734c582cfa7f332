"""Making one row of each star that tables list several times, perhaps under several names."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.stars import names
from survey_scorer.stars.astrometry import CATALOGUE_ARCSEC, sky_vectors
from survey_scorer.stars.grouping import REACH_ARCSEC
from survey_scorer.stars.matching import match_stars
from survey_scorer.stars.name_comparison import are_different_stars
from survey_scorer.stars.name_keys import key_rows, shared_names

#: Given two tables of equal length, says for each row whether both describe the same star.
Resemblance = Callable[[pd.DataFrame, pd.DataFrame], Iterable[bool]]
_PLACE = ["ra", "dec", "pointing_arcsec"]


def merge_duplicate_rows(table: pd.DataFrame, lists: Sequence[str] = ()) -> pd.DataFrame:
    """One row for each star of a table with `names`, `ra` and `dec`.

    Rows are one star's if their first names agree, or if they share an alias and neither their
    names nor their positions disagree. The columns `lists` hold lists, which are joined.
    """
    table = table.reset_index(drop=True)
    keys = key_rows(table["names"])
    main = keys.drop_duplicates("row")
    star = np.arange(len(table))
    star[main["row"]] = main.groupby("identity")["row"].transform("first")
    table = _merge(table, star, lists)

    keys = key_rows(table["names"])
    keys = keys[keys["identity"].duplicated(keep=False)]
    pairs = shared_names(keys, keys)
    position = sky_vectors(table["ra"], table["dec"])
    off = np.linalg.norm(position[pairs["row"]] - position[pairs["other"]], axis=1)
    star, known_as = np.arange(len(table)), table["names"].to_numpy(copy=True)
    for row, other in pairs[(pairs["other"] < pairs["row"]) & ~(off > REACH_ARCSEC)].to_numpy():
        first = star[other]
        if star[row] == row and not are_different_stars(known_as[first], known_as[row]):
            star[row], known_as[first] = first, [*known_as[first], *known_as[row]]
    return _without_shared_aliases(_merge(table, star, lists))


def merge_tables(
    tables: Sequence[pd.DataFrame], resemble: Resemblance, lists: Sequence[str] = ()
) -> pd.DataFrame:
    """Merge several tables into one row for each star. An earlier table's values win.

    Two rows are one star's if they share a name, lie within 5 arcsec with no rival, or are near
    enough for motion to explain and `resemble` each other. A later table's position for a star
    is kept as `second_ra` and `second_dec`.
    """
    pooled = tables[0]
    for table in tables[1:]:
        found = match_stars(table.drop(columns="pointing_arcsec", errors="ignore"), pooled)
        rows = np.flatnonzero(found["match"] >= 0)
        found = found.iloc[rows]
        ours, theirs = table.iloc[rows], pooled.iloc[found["match"]]
        close = found["by_name"] | (found["separation_arcsec"] <= CATALOGUE_ARCSEC)
        same = (close & ~found["doubtful"]).to_numpy(copy=True)
        unsure = np.flatnonzero(~same)
        same[unsure] = list(resemble(ours.iloc[unsure], theirs.iloc[unsure]))
        # Tables have wrong positions too, and two rows for one name would hide one of them.
        same[unsure] |= _main_names(ours.iloc[unsure]) == _main_names(theirs.iloc[unsure])
        star = np.arange(len(pooled) + len(table))
        star[len(pooled) + rows[same]] = found["match"][same]
        # Tables give a fast star's position at different dates, and a spectrum may fit either.
        moved = rows[same & (found["separation_arcsec"] <= REACH_ARCSEC)]
        second = table.iloc[moved]
        table = table.assign(second_ra=second["ra"], second_dec=second["dec"])
        pooled = _merge(pd.concat([pooled, table], ignore_index=True), star, lists)
    return _without_shared_aliases(pooled)


def _main_names(table: pd.DataFrame) -> NDArray[np.object_]:
    """What each row is first called. A row with no name gives a value that equals no other."""
    main = [names.identity(keys[0]) if keys else object() for keys in table["names"]]
    return np.array(main, dtype=object)


def _merge(table: pd.DataFrame, star: NDArray[np.intp], lists: Sequence[str]) -> pd.DataFrame:
    """Merge each row into the row `star`, taking each column's first value that is not missing."""
    repeated = pd.Series(star).duplicated(keep=False).to_numpy()
    if not repeated.any():
        return table
    rows, group = table[repeated].copy(), star[repeated]
    rows.loc[rows[["ra", "dec"]].isna().any(axis=1), rows.columns.intersection(_PLACE)] = np.nan
    merged = rows.groupby(group).first()
    for column in ("names", *lists):
        parts: dict[int, list[Sequence[object]]] = {row: [] for row in merged.index}
        for row, items in zip(group.tolist(), rows[column], strict=True):
            parts[row].append(items)
        joined = {row: list(dict.fromkeys(chain(*items))) for row, items in parts.items()}
        merged[column] = pd.Series(joined, dtype=object)
    return pd.concat([table[~repeated], merged]).sort_index().reset_index(drop=True)


def _without_shared_aliases(table: pd.DataFrame) -> pd.DataFrame:
    """An alias of two stars, such as their system's name, stays only where it is the first name."""
    keys = key_rows(table["names"])
    keys["is_alias"] = keys["row"].duplicated()
    keys = keys.drop_duplicates(["row", "identity"])
    shared = keys[keys["identity"].duplicated(keep=False) & keys["is_alias"]]
    known_as = table["names"].to_numpy(object, copy=True)
    for row, identity in zip(shared["row"], shared["identity"], strict=True):
        known_as[row] = [key for key in known_as[row] if names.identity(key) != identity]
    return table.assign(names=known_as)
