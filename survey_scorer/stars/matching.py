"""Finds stars in another table of stars, by name and then by position.

A row of that other table is called an *entry*. The steps here pass on tables of pairs, with the
columns `row` (a star), `other` (an entry), `arcsec` (their separation) and `doubtful`.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.stars.astrometry import (
    CATALOGUE_ARCSEC,
    COMPANION_ARCSEC,
    MJD_2000,
    POINTING_ARCSEC,
    REACH_ARCSEC,
    USUAL_MOTION,
    YEAR_DAYS,
    has_position,
    sky_vectors,
)
from survey_scorer.stars.name_comparison import (
    are_different_stars,
    are_in_one_system,
    are_unrelated_stars,
)
from survey_scorer.stars.name_keys import is_among, key_rows, keys_of, shared_names
from survey_scorer.stars.sky_index import SkyIndex

#: How far a table's position may be wrong, unless the table says.
TABLE_ARCSEC = 2.0
#: The motion allowed for a survey's star, in arcsec a year. Few stars so faint move faster.
SURVEY_MOTION = 0.2
#: Catalogues give positions for dates between J2000 and Gaia's 2016.
_CATALOGUE_MJD = (MJD_2000, 57388.5)
#: The years of motion allowed for between two catalogues, and for a pointing that has no date.
_CATALOGUE_YEARS, _UNDATED_YEARS = 16.0, 25.0
#: The furthest that a star can be from its match, if neither has a date, an error or a motion.
PLAIN_REACH_ARCSEC = np.hypot(POINTING_ARCSEC, POINTING_ARCSEC) + USUAL_MOTION * _UNDATED_YEARS + 1
#: Each star is compared with at most this many of the nearest entries.
_NEIGHBOURS = 8
_STARS_AT_A_TIME = 200_000
#: The last letters of the keys of a multiple system's stars, other than its primary.
_COMPANION_LETTERS = "BCDNS"


@dataclass(frozen=True)
class _Side:
    """One of the two tables, with its names parsed and its positions as vectors."""

    table: pd.DataFrame
    keys: pd.Series
    key_rows: pd.DataFrame
    position: NDArray[np.float64]

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        """Prepare a table that `match_stars` was given."""
        keys = keys_of(table)
        position = sky_vectors(_column(table, "ra"), _column(table, "dec"))
        return cls(table, keys, key_rows(keys), position)

    def keys_at(self, rows: pd.Series) -> list[list[str]]:
        """The list of keys of each of these rows."""
        return self.keys.take(rows).tolist()

    def has_letter(self, rows: pd.Series, letters: str) -> pd.Series:
        """Whether each of these rows has a key that ends in one of these components' letters."""
        return rows.isin(self._keys_ending(letters)["row"])

    def systems(self) -> pd.DataFrame:
        """The `key_rows` of the companions, each with its system's key as its `identity`."""
        companions = self._keys_ending("BCNS")
        return companions.assign(identity=companions["key"].str[:-2])

    def _keys_ending(self, letters: str) -> pd.DataFrame:
        endings = tuple(f" {letter}" for letter in letters)
        return self.key_rows[self.key_rows["key"].str.endswith(endings)]


def match_stars(stars: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Find each star among `others`.

    A shared name decides. Otherwise the match is the nearest entry that the errors and the motion
    can explain, and whose names do not say that it is another star.

    Parameters
    ----------
    stars, others
        Tables with `star` or `names` (keys), and optionally `ra`, `dec` and `pointing_arcsec`
        (the error of the position). `stars` may have `mjd`, the date of its position, and
        `others` may have `max_motion` in arcsec a year, and the position that another table
        gives as `second_ra` and `second_dec`.

    Returns
    -------
    pandas.DataFrame
        A row for each star, with `match` (a position in `others`, or -1), `separation_arcsec`,
        `by_name`, `doubtful` (the match may be another star) and `conflict` (the star has one
        star's name and another's position).
    """
    ours, theirs = _Side.of(stars), _Side.of(others)
    named = _by_name(ours, theirs)
    by_name = np.zeros(len(stars), dtype=bool)
    by_name[named["row"]] = True
    near, on_unrelated_entry = _by_position(ours, theirs, np.flatnonzero(~by_name))
    near = _resolve_rival_matches(near, named, ours)
    pairs = pd.concat([named, near, _by_system(ours, theirs)]).drop_duplicates("row")

    match, separation = np.full(len(stars), -1), np.full(len(stars), np.nan)
    doubtful, conflict = np.zeros((2, len(stars)), dtype=bool)
    rows = pairs["row"].to_numpy()
    match[rows] = pairs["other"]
    separation[rows] = pairs["arcsec"]
    doubtful[rows] = pairs["doubtful"]
    conflict[named["row"]] = named["doubtful"]
    conflict[on_unrelated_entry] = match[on_unrelated_entry] < 0
    columns = {
        "match": match,
        "separation_arcsec": separation,
        "by_name": by_name,
        "doubtful": doubtful,
        "conflict": conflict,
    }
    return pd.DataFrame(columns, index=stars.index)


class MatchPrefilter:
    """Tells which stars `match_stars` could find in a table, so that millions need not be tried.

    The stars' positions are taken to have no date and no stated error.
    """

    def __init__(self, others: pd.DataFrame) -> None:
        theirs = _Side.of(others)
        self._names = pd.concat([theirs.key_rows["identity"], theirs.systems()["identity"]])
        self._index = SkyIndex(theirs.position)

    def passes(self, stars: pd.DataFrame, keys: pd.DataFrame) -> NDArray[np.bool_]:
        """Whether each star could match. `stars` have `ra` and `dec`, and `keys` are `key_rows`."""
        position = sky_vectors(stars["ra"], stars["dec"])
        placed = np.flatnonzero(has_position(position))
        _, nearest = self._index.nearest(position[placed], 1, PLAIN_REACH_ARCSEC)
        is_named = is_among(keys["identity"], self._names) | is_among(keys["key"], self._names)
        could_match = np.zeros(len(stars), dtype=bool)
        could_match[placed[nearest[:, 0] >= 0]] = True
        could_match[keys["row"][is_named]] = True
        return could_match


def _by_name(ours: _Side, theirs: _Side) -> pd.DataFrame:
    """Pair each star with the first entry that shares a name, preferring one at its position."""
    pairs = _with_separations(shared_names(ours.key_rows, theirs.key_rows), ours, theirs)
    # A table may give a system's name to its companion, which does not make that the primary.
    letters = "A" + _COMPANION_LETTERS
    lettered = pairs[
        ours.has_letter(pairs["row"], letters) & theirs.has_letter(pairs["other"], letters)
    ]
    our_keys, their_keys = ours.keys_at(lettered["row"]), theirs.keys_at(lettered["other"])
    pairs = pairs.drop(lettered.index[list(map(are_in_one_system, our_keys, their_keys))])
    pairs["doubtful"] = pairs["arcsec"] > REACH_ARCSEC
    return pairs.sort_values("doubtful", kind="stable").drop_duplicates("row")


def _by_system(ours: _Side, theirs: _Side) -> pd.DataFrame:
    """The doubtful pairs in which only the entry has a letter, as `16 Cyg` and `16 Cyg B`."""
    keys = ours.key_rows[~ours.has_letter(ours.key_rows["row"], "A")]
    pairs = shared_names(keys.assign(identity=keys["key"]), theirs.systems())
    return _with_separations(pairs, ours, theirs).assign(doubtful=True)


def _with_separations(pairs: pd.DataFrame, ours: _Side, theirs: _Side) -> pd.DataFrame:
    offsets = ours.position[pairs["row"]] - theirs.position[pairs["other"]]
    return pairs.assign(arcsec=np.linalg.norm(offsets, axis=1))


def _by_position(
    ours: _Side, theirs: _Side, rows: NDArray[np.intp]
) -> tuple[pd.DataFrame, NDArray[np.intp]]:
    """Pair each of these stars with the nearest entry that it can be.

    It also returns the stars that lie on an entry whose name is that of an unrelated star.
    """
    pairs = _within_reach(ours, theirs, rows)
    pairs = pairs.sort_values(["row", "arcsec", "other"], ignore_index=True)
    is_different, is_unrelated = np.zeros((2, len(pairs)), dtype=bool)
    named = pairs[
        np.isin(pairs["row"], ours.key_rows["row"])
        & np.isin(pairs["other"], theirs.key_rows["row"])
    ]
    our_keys, their_keys = ours.keys_at(named["row"]), theirs.keys_at(named["other"])
    for pair, own, other in zip(named.itertuples(), our_keys, their_keys, strict=True):
        if are_different_stars(own, other, arcsec=pair.arcsec):
            is_different[pair.Index] = True
            if pair.arcsec <= pair.error:
                is_unrelated[pair.Index] = are_unrelated_stars(own, other, arcsec=pair.arcsec)

    possible = pairs[~is_different]
    best = possible.drop_duplicates("row")
    is_second_fit = possible["row"].duplicated() & (possible["arcsec"] <= possible["error"])
    is_companion = ours.has_letter(best["row"], _COMPANION_LETTERS)
    on_companion = theirs.has_letter(best["other"], _COMPANION_LETTERS)
    doubtful = (
        (best["arcsec"] > best["error"])  # Only motion could explain it.
        | best["row"].isin(possible["row"][is_second_fit])
        | (is_companion & ~on_companion)
        | (on_companion & ~is_companion & (best["arcsec"] > COMPANION_ARCSEC))
    )
    return best.assign(doubtful=doubtful), pairs["row"][is_unrelated].to_numpy()


def _within_reach(ours: _Side, theirs: _Side, rows: NDArray[np.intp]) -> pd.DataFrame:
    """The pairs whose separation can be explained by motion and the `error` of their positions."""
    our_error = _column(ours.table, "pointing_arcsec", POINTING_ARCSEC)
    is_catalogued = our_error <= CATALOGUE_ARCSEC
    days = np.abs(_column(ours.table, "mjd")[:, None] - _CATALOGUE_MJD).max(axis=1)
    years = np.nan_to_num(days / YEAR_DAYS, nan=_UNDATED_YEARS)
    years[is_catalogued] = _CATALOGUE_YEARS
    their_error = _column(theirs.table, "pointing_arcsec", TABLE_ARCSEC)
    stated_motion = _column(theirs.table, "max_motion")
    second = sky_vectors(_column(theirs.table, "second_ra"), _column(theirs.table, "second_dec"))
    index = SkyIndex(theirs.position)
    rows = rows[has_position(ours.position)[rows]]
    _, nearest = index.nearest(ours.position[rows], 1, REACH_ARCSEC)
    rows = rows[nearest[:, 0] >= 0]

    found = []
    for batch in np.array_split(rows, len(rows) // _STARS_AT_A_TIME + 1):
        distance, near = index.nearest(ours.position[batch], _NEIGHBOURS, REACH_ARCSEC)
        is_near = np.isfinite(distance)
        row, other = batch[is_near.nonzero()[0]], near[is_near]
        to_second = np.linalg.norm(second[other] - ours.position[row], axis=1)
        arcsec = np.fmin(distance[is_near], to_second)
        # The observer may have aimed at a position that is as far out as the telescope's own error.
        least_error = np.where(is_catalogued[row], 0, POINTING_ARCSEC)
        error = np.hypot(our_error[row], np.maximum(their_error[other], least_error))
        usual_motion = np.where(is_catalogued[row], SURVEY_MOTION, USUAL_MOTION)
        motion = np.where(np.isnan(stated_motion[other]), usual_motion, stated_motion[other])
        pairs = pd.DataFrame({"row": row, "other": other, "arcsec": arcsec, "error": error})
        found.append(pairs[arcsec <= error + motion * years[row]])
    return pd.concat(found)


def _resolve_rival_matches(near: pd.DataFrame, named: pd.DataFrame, ours: _Side) -> pd.DataFrame:
    """Doubt each match by position whose entry another star fits better.

    The match is dropped if it is a poor one, and the better is certain and is of a different star.
    A star with no position is no rival, since it may be the same star under another name.
    """
    by_name = named[named["arcsec"] <= REACH_ARCSEC].assign(arcsec=-1.0)  # A name beats any other.
    claims = pd.concat([by_name, near]).sort_values("arcsec", kind="stable")
    best_of_entry = claims.drop_duplicates("other").set_index("other")
    winner = best_of_entry.loc[near["other"]].set_axis(near.index)
    is_beaten = near["arcsec"] > winner["arcsec"]
    is_certain = ~winner["doubtful"] & (winner["arcsec"] <= COMPANION_ARCSEC)
    poor = near.index[is_beaten & is_certain & (near["arcsec"] > near["error"])]
    loser_keys, winner_keys = ours.keys_at(near["row"][poor]), ours.keys_at(winner["row"][poor])
    wrong = poor[list(map(are_different_stars, loser_keys, winner_keys))]
    return near.assign(doubtful=near["doubtful"] | is_beaten).drop(wrong)


def _column(table: pd.DataFrame, name: str, default: float = np.nan) -> NDArray[np.float64]:
    """A column as floats, with `default` wherever a value or the whole column is missing."""
    if name not in table:
        return np.full(len(table), default)
    return np.nan_to_num(table[name].to_numpy(float, na_value=np.nan), nan=default)
