"""Finding stars in another list of stars, by name and then by position."""

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from survey_scorer.stars import names
from survey_scorer.stars.grouping import REACH_ARCSEC, USUAL_MOTION
from survey_scorer.stars.tracks import POINTING_ARCSEC, sky_vectors

#: Catalogues give positions for dates between J2000 and Gaia's 2016.
_CATALOGUE_MJD = (51544.5, 57388.5)
_UNDATED_YEARS = 25.0


def match_stars(stars: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """For each star: `match` (a position in `others`, or -1), `separation_arcsec` and `doubtful`.

    Both tables have `star` or `names` (keys), and may have `ra` and `dec`. A shared name decides.
    Failing that, the match is the nearest star whose names do not say that it is another, within

        pointing radius + proper motion x years from the catalogue's date to the star's `mjd`.

    The pointing radius is 31 arcsec, or 122 for a star seen only by FEROS. The motion is 3 arcsec
    a year, unless `others` has `max_motion`. A match by position is doubtful if it lies outside
    the pointing radius, has a rival, or pairs a binary's companion with a name that has no letter.
    A match by name is doubtful if the positions disagree, or if only `others` gives a letter,
    as in `HAT-P-1` and `HAT-P-1 B`.
    """
    keys, other_keys = _keys(stars), _keys(others)
    here, there = (sky_vectors(_column(t, "ra"), _column(t, "dec")) for t in (stars, others))
    pointing = np.hypot(_column(stars, "pointing_arcsec", POINTING_ARCSEC), POINTING_ARCSEC)
    years = np.abs(_column(stars, "mjd")[:, None] - _CATALOGUE_MJD).max(axis=1) / 365.25
    years = np.nan_to_num(years, nan=_UNDATED_YEARS)
    motion = _column(others, "max_motion", USUAL_MOTION)
    by_name: dict[str, list[int]] = {}
    for row, row_keys in enumerate(other_keys):
        for key in row_keys:
            by_name.setdefault(names.identity(key), []).append(row)
    placed = np.flatnonzero(np.isfinite(there[:, 0]))
    tree = KDTree(there[placed])

    match, separation = np.full(len(stars), -1), np.full(len(stars), np.nan)
    doubtful, named = np.zeros((2, len(stars)), dtype=bool)
    for row, own in enumerate(keys):
        found = [other for key in own for other in by_name.get(names.identity(key), ())]
        if found:
            match[row], named[row] = found[0], True
            separation[row] = np.linalg.norm(there[found[0]] - here[row])
            doubtful[row] = separation[row] > REACH_ARCSEC
        elif np.isfinite(here[row, 0]):
            near = sorted(
                (off, other)
                for other in placed[tree.query_ball_point(here[row], REACH_ARCSEC)]
                if (off := np.linalg.norm(there[other] - here[row]))
                <= pointing[row] + motion[other] * years[row]
                and not names.are_different_stars(own, other_keys[other], arcsec=float(off))
            )
            if near:
                separation[row], match[row] = near[0]
                doubtful[row] = (
                    separation[row] > pointing[row]
                    or (len(near) > 1 and near[1][0] <= pointing[row])
                    or names.is_companion(own) != names.is_companion(other_keys[match[row]])
                )
        if match[row] < 0:
            companions = (f"{key} {letter}" for key in own for letter in "BCNS")
            match[row] = next((by_name[key][0] for key in companions if key in by_name), -1)
            doubtful[row] = match[row] >= 0
    claim = pd.Series(np.where(named, -1, separation))
    doubtful |= (claim > claim.groupby(match).transform("min")).to_numpy()
    columns = {"match": match, "separation_arcsec": separation, "doubtful": doubtful}
    return pd.DataFrame(columns, index=stars.index)


def _keys(table: pd.DataFrame) -> list[tuple[str, ...]]:
    if "names" in table:
        return [tuple(keys) for keys in table["names"]]
    return [names.star_keys(name) for name in table.get("star", [None] * len(table))]


def _column(table: pd.DataFrame, name: str, default: float = np.nan) -> np.ndarray:
    if name not in table:
        return np.full(len(table), default)
    return np.nan_to_num(table[name].to_numpy(float, na_value=np.nan), nan=default)
