"""Finding stars in another list of stars, by name and then by position."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.stars.astrometry import CATALOGUE_ARCSEC, POINTING_ARCSEC, sky_vectors
from survey_scorer.stars.grouping import COMPANION_ARCSEC, REACH_ARCSEC, USUAL_MOTION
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
_CATALOGUE_MJD = (51544.5, 57388.5)
_CATALOGUE_YEARS = 16.0
_UNDATED_YEARS = 25.0
#: The furthest that a star can be from its match, if neither has a date, an error or a motion.
PLAIN_REACH_ARCSEC = np.hypot(POINTING_ARCSEC, POINTING_ARCSEC) + USUAL_MOTION * _UNDATED_YEARS + 1
_NEIGHBOURS = 8
_STARS_AT_A_TIME = 200_000


@dataclass(frozen=True)
class _Side:
    """One of the two lists."""

    table: pd.DataFrame
    keys: pd.Series
    key_rows: pd.DataFrame
    position: NDArray[np.float64]

    @classmethod
    def of(cls, table: pd.DataFrame) -> Self:
        keys = keys_of(table)
        position = sky_vectors(_column(table, "ra"), _column(table, "dec"))
        return cls(table, keys, key_rows(keys), position)

    def keys_at(self, rows: pd.Series) -> list[list[str]]:
        return self.keys.take(rows).tolist()

    def keys_ending(self, letters: str) -> pd.DataFrame:
        """The keys that end in one of these letters of a multiple system."""
        endings = tuple(f" {letter}" for letter in letters)
        return self.key_rows[self.key_rows["key"].str.endswith(endings)]


def match_stars(stars: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Find each star among `others`. docs/identity.md gives the rules and the radii.

    Parameters
    ----------
    stars, others
        Tables with `star` or `names` (keys), and optionally `ra`, `dec` and `pointing_arcsec`
        (the error of the position). `stars` may have `mjd`, the date of its position, and
        `others` may have `max_motion` in arcsec a year, and the position that another table
        gives as `second_ra` and `second_dec`.

    Returns
    -------
    A row for each star, with `match` (a position in `others`, or -1), `separation_arcsec`,
    `by_name`, `doubtful` (the match may be another star) and `conflict` (the star has one star's
    name and another's position).
    """
    ours, theirs = _Side.of(stars), _Side.of(others)
    named = _by_name(ours, theirs)
    unnamed = np.ones(len(stars), dtype=bool)
    unnamed[named["row"]] = False
    near, strangers = _by_position(ours, theirs, np.flatnonzero(unnamed))
    near = _settle_claims(near, named, ours)
    pairs = pd.concat([named, near, _by_system(ours, theirs)]).drop_duplicates("row")

    match, separation = np.full(len(stars), -1), np.full(len(stars), np.nan)
    by_name, doubtful, conflict = np.zeros((3, len(stars)), dtype=bool)
    rows = pairs["row"].to_numpy()
    match[rows], separation[rows], doubtful[rows] = pairs["other"], pairs["off"], pairs["doubtful"]
    by_name[named["row"]] = True
    conflict[named["row"]] = named["doubtful"]
    conflict[strangers] = match[strangers] < 0
    columns = {"match": match, "separation_arcsec": separation, "by_name": by_name}
    return pd.DataFrame(columns | {"doubtful": doubtful, "conflict": conflict}, index=stars.index)


class MatchPrefilter:
    """Tells which stars `match_stars` could find in a table, so that millions need not be tried.

    The stars' positions are taken to have no date and no stated error.
    """

    def __init__(self, others: pd.DataFrame) -> None:
        theirs = _Side.of(others)
        systems = theirs.keys_ending("BCNS")["key"].str[:-2]
        self._names = pd.concat([theirs.key_rows["identity"], systems])
        self._points = SkyIndex(theirs.position)

    def passes(self, stars: pd.DataFrame, keys: pd.DataFrame) -> NDArray[np.bool_]:
        """`stars` have `ra` and `dec`, and `keys` are their `key_rows`."""
        position = sky_vectors(stars["ra"], stars["dec"])
        near = np.isfinite(position[:, 0])
        nearest = self._points.nearest(position[near], 1, PLAIN_REACH_ARCSEC)[1]
        near[near.copy()] = nearest[:, 0] >= 0
        named = is_among(keys["identity"], self._names) | is_among(keys["key"], self._names)
        near[keys["row"][named]] = True
        return near


def _by_name(ours: _Side, theirs: _Side) -> pd.DataFrame:
    """For each star that shares a name, the first such entry whose position does not disagree."""
    pairs = _with_offsets(shared_names(ours.key_rows, theirs.key_rows), ours, theirs)
    # A table may give a system's name to its companion, which does not make that the primary.
    lettered = pairs[
        pairs["row"].isin(ours.keys_ending("ABCDNS")["row"])
        & pairs["other"].isin(theirs.keys_ending("ABCDNS")["row"])
    ]
    siblings = map(
        are_in_one_system, ours.keys_at(lettered["row"]), theirs.keys_at(lettered["other"])
    )
    pairs = pairs.drop(lettered.index[list(siblings)])
    pairs["doubtful"] = pairs["off"] > REACH_ARCSEC
    return pairs.sort_values("doubtful", kind="stable").drop_duplicates("row")


def _by_system(ours: _Side, theirs: _Side) -> pd.DataFrame:
    """The doubtful pairs in which only the entry has a letter, as `16 Cyg` and `16 Cyg B`."""
    companions = theirs.keys_ending("BCNS")
    systems = companions.assign(identity=companions["key"].str[:-2])
    unlettered = ours.key_rows[~ours.key_rows["row"].isin(ours.keys_ending("A")["row"])]
    pairs = shared_names(unlettered.assign(identity=unlettered["key"]), systems)
    return _with_offsets(pairs, ours, theirs).assign(doubtful=True)


def _with_offsets(pairs: pd.DataFrame, ours: _Side, theirs: _Side) -> pd.DataFrame:
    offsets = ours.position[pairs["row"]] - theirs.position[pairs["other"]]
    return pairs.assign(off=np.linalg.norm(offsets, axis=1))


def _by_position(
    ours: _Side, theirs: _Side, rows: NDArray[np.intp]
) -> tuple[pd.DataFrame, NDArray[np.intp]]:
    """The nearest entry that each star can be, and the stars that lie on a stranger."""
    pairs = _within_reach(ours, theirs, rows)
    pairs = pairs.sort_values(["row", "off", "other"], ignore_index=True)
    different, strangers = np.zeros((2, len(pairs)), dtype=bool)
    named = pairs[
        np.isin(pairs["row"], ours.key_rows["row"])
        & np.isin(pairs["other"], theirs.key_rows["row"])
    ]
    both_keys = zip(ours.keys_at(named["row"]), theirs.keys_at(named["other"]), strict=True)
    for (place, _, _, off, error), keys in zip(named.itertuples(), both_keys, strict=True):
        different[place] = are_different_stars(*keys, arcsec=off)
        strangers[place] = (
            different[place] and off <= error and are_unrelated_stars(*keys, arcsec=off)
        )
    possible = pairs[~different]
    is_rival = possible["row"].duplicated() & (possible["off"] <= possible["error"])
    best = possible.drop_duplicates("row")
    is_companion = best["row"].isin(ours.keys_ending("BCDNS")["row"])
    on_companion = best["other"].isin(theirs.keys_ending("BCDNS")["row"])
    doubtful = (
        (best["off"] > best["error"])
        | best["row"].isin(possible["row"][is_rival])
        | (is_companion & ~on_companion)
        | (on_companion & ~is_companion & (best["off"] > COMPANION_ARCSEC))
    )
    return best.assign(doubtful=doubtful), pairs["row"][strangers].to_numpy()


def _within_reach(ours: _Side, theirs: _Side, rows: NDArray[np.intp]) -> pd.DataFrame:
    """The pairs whose separation `off` the `error` of their positions and motion can explain."""
    pointing = _column(ours.table, "pointing_arcsec", POINTING_ARCSEC)
    catalogued = pointing <= CATALOGUE_ARCSEC
    years = np.abs(_column(ours.table, "mjd")[:, None] - _CATALOGUE_MJD).max(axis=1) / 365.25
    years = np.where(catalogued, _CATALOGUE_YEARS, np.nan_to_num(years, nan=_UNDATED_YEARS))
    other_pointing = _column(theirs.table, "pointing_arcsec", TABLE_ARCSEC)
    stated_motion = _column(theirs.table, "max_motion")
    second = sky_vectors(_column(theirs.table, "second_ra"), _column(theirs.table, "second_dec"))
    points = SkyIndex(theirs.position)
    rows = rows[np.isfinite(ours.position[rows, 0])]
    rows = rows[points.nearest(ours.position[rows], 1, REACH_ARCSEC)[1][:, 0] >= 0]

    found = []
    for these in np.array_split(rows, len(rows) // _STARS_AT_A_TIME + 1):
        off, near = points.nearest(ours.position[these], _NEIGHBOURS, REACH_ARCSEC)
        is_near = np.isfinite(off)
        row, other, off = these[is_near.nonzero()[0]], near[is_near], off[is_near]
        off = np.fmin(off, np.linalg.norm(second[other] - ours.position[row], axis=1))
        # The observer may have aimed at a position that is as far out as the telescope's own error.
        least = np.where(catalogued[row], 0, POINTING_ARCSEC)
        error = np.hypot(pointing[row], np.maximum(other_pointing[other], least))
        usual = np.where(catalogued[row], SURVEY_MOTION, USUAL_MOTION)
        motion = np.where(np.isnan(stated_motion[other]), usual, stated_motion[other])
        pairs = pd.DataFrame({"row": row, "other": other, "off": off, "error": error})
        found.append(pairs[off <= error + motion * years[row]])
    return pd.concat(found)


def _settle_claims(near: pd.DataFrame, named: pd.DataFrame, ours: _Side) -> pd.DataFrame:
    """Doubt a star whose entry another star fits better, and drop it if that other is certain.

    A star with no position contests nothing, since it may be the same star under another name.
    """
    claims = pd.concat([named[named["off"] <= REACH_ARCSEC].assign(off=-1.0), near])
    best = claims.sort_values("off", kind="stable").drop_duplicates("other").set_index("other")
    winner = best.loc[near["other"]].set_axis(near.index)
    beaten = near["off"] > winner["off"]
    certain = ~winner["doubtful"] & (winner["off"] <= COMPANION_ARCSEC)
    far = near.index[beaten & certain & (near["off"] > near["error"])]
    rivals = ours.keys_at(near["row"][far]), ours.keys_at(winner["row"][far])
    settled = far[list(map(are_different_stars, *rivals))]
    return near.assign(doubtful=near["doubtful"] | beaten).drop(settled)


def _column(table: pd.DataFrame, name: str, default: float = np.nan) -> NDArray[np.float64]:
    if name not in table:
        return np.full(len(table), default)
    return np.nan_to_num(table[name].to_numpy(float, na_value=np.nan), nan=default)
