"""Merges the rows of a star that tables list several times, perhaps under several names."""

from collections.abc import Callable, Iterable, Sequence
from itertools import chain

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.stars import names
from survey_scorer.stars.astrometry import CATALOGUE_ARCSEC, REACH_ARCSEC, sky_vectors
from survey_scorer.stars.matching import match_stars
from survey_scorer.stars.name_comparison import are_different_stars
from survey_scorer.stars.name_keys import key_rows, shared_names

#: Given two tables of equal length, says for each row whether both describe the same star.
Resemblance = Callable[[pd.DataFrame, pd.DataFrame], Iterable[bool]]
_POSITION_COLUMNS = ["ra", "dec", "pointing_arcsec"]


def merge_duplicate_rows(table: pd.DataFrame, lists: Sequence[str] = ()) -> pd.DataFrame:
    """Reduce a table with `names`, `ra` and `dec` to one row for each star.

    Rows are one star's if their first names agree, or if they share an alias and neither their
    names nor their positions disagree. The columns named in `lists` hold lists, which are joined.
    """
    table = table.reset_index(drop=True)
    table = _merge(table, _first_row_of_main_name(table), lists)
    table = _merge(table, _first_row_of_alias(table), lists)
    return _without_shared_aliases(table)


def merge_tables(
    tables: Sequence[pd.DataFrame], resemble: Resemblance, lists: Sequence[str] = ()
) -> pd.DataFrame:
    """Merge tables from `merge_duplicate_rows` into one with a row for each star.

    Two rows are one star's if they share a name, lie within 5 arcsec with no rival, or are near
    enough for motion to explain and `resemble` each other. An earlier table's values win, but a
    later table's position is kept as `second_ra` and `second_dec`. The columns named in `lists`
    hold lists, which are joined.
    """
    merged = tables[0]
    for table in tables[1:]:
        found = match_stars(table.drop(columns="pointing_arcsec", errors="ignore"), merged)
        rows = np.flatnonzero(found["match"] >= 0)
        found = found.iloc[rows]
        is_same = _are_one_star(table.iloc[rows], merged.iloc[found["match"]], found, resemble)
        merge_into = np.arange(len(merged) + len(table))
        merge_into[len(merged) + rows[is_same]] = found["match"][is_same]
        # Tables give a fast star's position at different dates, and a spectrum may fit either.
        second = table.iloc[rows[is_same & (found["separation_arcsec"] <= REACH_ARCSEC)]]
        table = table.assign(second_ra=second["ra"], second_dec=second["dec"])
        merged = _merge(pd.concat([merged, table], ignore_index=True), merge_into, lists)
    return _without_shared_aliases(merged)


def _first_row_of_main_name(table: pd.DataFrame) -> NDArray[np.intp]:
    """For each row, the first row whose first name has the same identity."""
    main = key_rows(table["names"]).drop_duplicates("row")
    first_row = np.arange(len(table))
    first_row[main["row"]] = main.groupby("identity")["row"].transform("first")
    return first_row


def _first_row_of_alias(table: pd.DataFrame) -> NDArray[np.intp]:
    """For each row, the first row that shares any name with it and can be the same star."""
    keys = key_rows(table["names"])
    repeated = keys[keys["identity"].duplicated(keep=False)]
    pairs = shared_names(repeated, repeated)
    position = sky_vectors(table["ra"], table["dec"])
    separation = np.linalg.norm(position[pairs["row"]] - position[pairs["other"]], axis=1)
    is_too_far = separation > REACH_ARCSEC  # It is false where a position is missing.
    pairs = pairs[(pairs["other"] < pairs["row"]) & ~is_too_far]

    first_row, keys_so_far = np.arange(len(table)), table["names"].to_numpy(copy=True)
    for row, earlier in pairs.to_numpy():
        first = first_row[earlier]
        if first_row[row] == row and not are_different_stars(keys_so_far[first], keys_so_far[row]):
            first_row[row] = first
            keys_so_far[first] = [*keys_so_far[first], *keys_so_far[row]]
    return first_row


def _are_one_star(
    ours: pd.DataFrame, theirs: pd.DataFrame, found: pd.DataFrame, resemble: Resemblance
) -> NDArray[np.bool_]:
    """Whether each pair of rows that `match_stars` has `found` is surely of one star."""
    is_close = found["by_name"] | (found["separation_arcsec"] <= CATALOGUE_ARCSEC)
    is_same = (is_close & ~found["doubtful"]).to_numpy(copy=True)
    unsure = np.flatnonzero(~is_same)
    ours, theirs = ours.iloc[unsure], theirs.iloc[unsure]
    is_same[unsure] = list(resemble(ours, theirs))
    # Tables have wrong positions too, and two rows for one name would hide one of them.
    is_same[unsure] |= _main_identities(ours) == _main_identities(theirs)
    return is_same


def _main_identities(table: pd.DataFrame) -> NDArray[np.object_]:
    """The identity of each row's first name. A row with none gets a value that equals no other."""
    main = [names.identity(keys[0]) if keys else object() for keys in table["names"]]
    return np.array(main, dtype=object)


def _merge(table: pd.DataFrame, merge_into: NDArray[np.intp], lists: Sequence[str]) -> pd.DataFrame:
    """Merge each row into the row that `merge_into` gives. Each column keeps its first value."""
    is_repeated = pd.Series(merge_into).duplicated(keep=False).to_numpy()
    if not is_repeated.any():
        return table
    rows, kept_row = table[is_repeated].copy(), merge_into[is_repeated]
    # A position and its error must all come from one row.
    is_unplaced = rows[["ra", "dec"]].isna().any(axis=1)
    rows.loc[is_unplaced, rows.columns.intersection(_POSITION_COLUMNS)] = np.nan
    merged = rows.groupby(kept_row).first()
    for column in ("names", *lists):
        parts: dict[int, list[Sequence[object]]] = {row: [] for row in merged.index}
        for row, items in zip(kept_row.tolist(), rows[column], strict=True):
            parts[row].append(items)
        joined = {row: list(dict.fromkeys(chain(*items))) for row, items in parts.items()}
        merged[column] = pd.Series(joined, dtype=object)
    return pd.concat([table[~is_repeated], merged]).sort_index().reset_index(drop=True)


def _without_shared_aliases(table: pd.DataFrame) -> pd.DataFrame:
    """Remove each name that two stars share, such as their system's, unless it is a first name."""
    keys = key_rows(table["names"])
    keys["is_alias"] = keys["row"].duplicated()
    keys = keys.drop_duplicates(["row", "identity"])
    shared = keys[keys["identity"].duplicated(keep=False) & keys["is_alias"]]
    kept = table["names"].to_numpy(object, copy=True)
    for row, identity in zip(shared["row"], shared["identity"], strict=True):
        kept[row] = [key for key in kept[row] if names.identity(key) != identity]
    return table.assign(names=kept)
