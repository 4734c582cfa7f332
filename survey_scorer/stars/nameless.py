"""Finds the stars of the spectra that have no name, by their positions alone.

Both functions fill in `group`, which has the group of each spectrum, or -1 if it has none yet.
"""

import numpy as np
from numpy.typing import NDArray

from survey_scorer.stars.astrometry import (
    CATALOGUE_ARCSEC,
    POINTING_ARCSEC,
    REACH_ARCSEC,
    Pointings,
    Tracks,
    has_position,
)
from survey_scorer.stars.name_groups import Groups
from survey_scorer.stars.sky_index import SkyIndex

#: A spectrum is compared with this many of the named stars that are nearest to it.
_STARS_TRIED = 4


def attach_to_named_stars(
    group: NDArray[np.intp], pointings: Pointings, tracks: Tracks
) -> NDArray[np.bool_]:
    """Give each nameless spectrum to the named star that it clearly points at, if there is one.

    It returns which spectra are ambiguous: those that fit a second star nearly as well.
    """
    rows = np.flatnonzero((group < 0) & has_position(pointings.position))
    index = SkyIndex(tracks.position)
    distance, near = index.nearest(pointings.position[rows], _STARS_TRIED, REACH_ARCSEC)
    separation = np.full(near.shape, np.inf)  # It stays infinite for a star that does not fit.
    for column in range(_STARS_TRIED):
        found = np.isfinite(distance[:, column])
        stars, spectra = tracks[near[found, column]], rows[found]
        error = pointings.error_arcsec[spectra]
        arcsec = stars.separation(pointings.position[spectra], pointings.year[spectra])
        both_catalogued = stars.is_catalogued & (error <= CATALOGUE_ARCSEC)
        arcsec[both_catalogued] = distance[found, column][both_catalogued]
        fits = arcsec <= np.hypot(stars.error_arcsec, error)
        separation[found, column] = np.where(fits, arcsec, np.inf)

    best, second_best = np.sort(separation, axis=1).T[:2]
    is_clear = second_best > 2 * best
    group[rows[is_clear]] = near[is_clear, separation[is_clear].argmin(axis=1)]
    is_ambiguous = np.zeros(len(group), dtype=bool)
    is_ambiguous[rows[np.isfinite(best) & ~is_clear]] = True
    return is_ambiguous


def group_the_rest(group: NDArray[np.intp], pointings: Pointings, groups: Groups) -> None:
    """Add groups for the spectra that have none yet.

    Starting with the best pointed, each such spectrum takes the others that are within its reach.
    One that has no position is a group by itself.
    """
    rows = np.flatnonzero((group < 0) & has_position(pointings.position))
    # The date and the declination break ties, so the order of the spectra makes no difference.
    order = np.lexsort(
        (pointings.position[rows, 2], pointings.year[rows], pointings.error_arcsec[rows])
    )
    rows = rows[order]
    position, error = pointings.position[rows], pointings.error_arcsec[rows]
    reach = np.hypot(error, np.minimum(error, POINTING_ARCSEC))
    index = SkyIndex(position)
    distance, _ = index.nearest(position, 2)  # The nearest is the spectrum itself.

    leader = np.arange(len(rows))
    is_free = np.ones(len(rows), dtype=bool)
    for spectrum in np.flatnonzero(distance[:, 1] <= reach).tolist():
        if is_free[spectrum]:
            near = index.within(position[spectrum], reach[spectrum])
            # A better pointed spectrum that had none in reach has made its own group.
            near = near[is_free[near] & (near >= spectrum)]
            leader[near] = spectrum
            is_free[near] = False
    leaders, number = np.unique(leader, return_inverse=True)
    group[rows] = groups.add(len(leaders))[number]
    group[group < 0] = groups.add(int(np.count_nonzero(group < 0)))
