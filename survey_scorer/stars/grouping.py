"""Groups spectra into stars, by name and position. Training splits and candidates both use this."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.stars import names
from survey_scorer.stars.astrometry import (
    CATALOGUE_ARCSEC,
    COMPANION_ARCSEC,
    FASTEST_MOTION,
    MJD_2000,
    REACH_ARCSEC,
    USUAL_MOTION,
    YEAR_DAYS,
    Pointings,
    Tracks,
    has_position,
    pointing_errors,
    sky_degrees,
    sky_vectors,
)
from survey_scorer.stars.display_names import commonest_spellings, display_names
from survey_scorer.stars.name_comparison import are_different_stars, exclusive_series
from survey_scorer.stars.name_groups import Groups, group_names
from survey_scorer.stars.name_keys import written_keys
from survey_scorer.stars.nameless import attach_to_named_stars, group_the_rest
from survey_scorer.stars.sky_index import SkyIndex

#: The columns of a table of spectra that tell which star each is of.
IDENTIFYING_COLUMNS = ["star", "ra", "dec", "pointing_arcsec", "mjd", "instrument"]
#: Each group is compared with at most this many of the nearest.
_NEIGHBOURS = 12
#: A star with no date is taken to have been seen in 2012, midway through the archives.
_UNDATED_YEAR = 12.0

#: Gives all the keys of a star from some of them.
_Aliases = Callable[[list[str]], set[str]]


@dataclass(frozen=True)
class Stars:
    """The stars that some spectra are of."""

    index: NDArray[np.intp]
    """The row of `table` for each spectrum."""
    table: pd.DataFrame
    """One row per star: `star`, `names` (its keys), `ra` and `dec` at the date `mjd`,
    `pointing_arcsec`, `n_spectra`, and `doubtful` where names or positions leave room for doubt."""


def group_stars(spectra: pd.DataFrame, aliases: _Aliases = set) -> Stars:
    """Group spectra into stars.

    Spectra of one name are one star wherever they point. Different names join, nearest first,
    when they lie on one track within the pointing errors and do not contradict each other.
    A spectrum with no name joins the star that it clearly points at. Each join is tested against
    the star's mean position, so a row of close stars is not chained into one.

    Parameters
    ----------
    spectra
        A row for each spectrum, with any of the `IDENTIFYING_COLUMNS`.
    aliases
        A function that gives all the keys of a star from some of them, and so can tell two
        neighbours apart. By default a star has no further keys.
    """
    spectra = spectra.reindex(columns=IDENTIFYING_COLUMNS)
    spelling, spellings = pd.factorize(spectra["star"].astype("string"))
    written = written_keys(pd.Series(spellings))
    groups, group_of_spelling = group_names(written, len(spellings))
    group = group_of_spelling[spelling]

    ra, dec, mjd = (spectra[name].to_numpy(float, na_value=np.nan) for name in ("ra", "dec", "mjd"))
    mjd = np.where((mjd > 15_000) & (mjd < 90_000), mjd, np.nan)  # 1900 to 2105
    position = sky_vectors(ra, dec)
    mispointed = _mispointed(group, position)
    groups.doubtful.update(group[mispointed].tolist())
    position[mispointed] = np.nan
    pointings = Pointings(position, _years(mjd, group), pointing_errors(spectra))

    tracks = Tracks.fit(pointings, group, len(groups))
    _join_neighbours(groups, tracks, _near_pairs(tracks), aliases)
    group = groups.roots(group)
    if (group < 0).any():
        _group_nameless(group, groups, pointings, aliases)

    star, roots = pd.factorize(groups.roots(group))
    tracks = Tracks.fit(pointings, star, len(roots))
    ra, dec = sky_degrees(tracks.position)
    keys = [groups.keys[root] for root in roots.tolist()]
    is_dated = np.bincount(star, np.isfinite(mjd), len(roots)) > 0
    table = {
        "star": display_names(keys, ra, dec, commonest_spellings(written, spelling)),
        "names": pd.Series(keys, dtype=object),
        "ra": ra,
        "dec": dec,
        "mjd": np.where(is_dated, MJD_2000 + YEAR_DAYS * tracks.year, np.nan),
        "pointing_arcsec": np.where(np.isfinite(ra), tracks.error_arcsec, np.nan),
        "n_spectra": np.bincount(star, minlength=len(roots)),
        "doubtful": np.isin(roots, [groups.root(doubted) for doubted in groups.doubtful]),
    }
    return Stars(star, pd.DataFrame(table))


def _years(mjd: NDArray[np.float64], group: NDArray[np.intp]) -> NDArray[np.float64]:
    """Each spectrum's date in years since 2000. One with no date takes the mean of its group."""
    year = pd.Series((mjd - MJD_2000) / YEAR_DAYS)
    if year.hasnans:
        of_group = year.where(group >= 0).groupby(group).transform("mean")
        year = year.fillna(of_group).fillna(_UNDATED_YEAR)
    return year.to_numpy()


def _mispointed(group: NDArray[np.intp], position: NDArray[np.float64]) -> NDArray[np.intp]:
    """The rows of the spectra that point far from most others of their name."""
    rows = np.flatnonzero((group >= 0) & has_position(position))
    # Most names have all their spectra close to any one of them, and need no median.
    any_row_of_group = np.zeros(group.max(initial=0) + 1, dtype=np.intp)
    any_row_of_group[group[rows]] = rows
    apart = np.linalg.norm(position[rows] - position[any_row_of_group[group[rows]]], axis=1)
    scattered_groups = group[rows[apart > REACH_ARCSEC / 2]]
    rows = rows[np.isin(group[rows], scattered_groups)]

    # The median may lie between two places, so the spectrum nearest to it stands for the star.
    median = pd.DataFrame(position[rows]).groupby(group[rows]).transform("median").to_numpy()
    from_median = pd.Series(np.linalg.norm(position[rows] - median, axis=1))
    central = rows[from_median.groupby(group[rows]).transform("idxmin").to_numpy(dtype=int)]
    return rows[np.linalg.norm(position[rows] - position[central], axis=1) > REACH_ARCSEC]


def _group_nameless(
    group: NDArray[np.intp], groups: Groups, pointings: Pointings, aliases: _Aliases
) -> None:
    """Fill in `group` where it is -1, and join the groups that those spectra show to be one."""
    is_nameless = group < 0
    tracks = Tracks.fit(pointings, group, len(groups))
    is_ambiguous = attach_to_named_stars(group, pointings, tracks)
    group_the_rest(group, pointings, groups)
    groups.doubtful.update(group[is_ambiguous].tolist())

    tracks = Tracks.fit(pointings, np.where(is_ambiguous, -1, group), len(groups))
    pairs = _near_pairs(tracks)
    has_changed = np.isin(pairs, group[is_nameless]).any(axis=1)
    _join_neighbours(groups, tracks, pairs[has_changed], aliases)


def _near_pairs(tracks: Tracks) -> NDArray[np.intp]:
    """The pairs (n, 2) of groups that are close enough to be tested for being one star."""
    position, is_catalogued = tracks.position, tracks.is_catalogued
    index, is_placed = SkyIndex(position), has_position(position)

    def neighbours_of(wanted: NDArray[np.bool_], arcsec: float) -> NDArray[np.intp]:
        rows = np.flatnonzero(is_placed & wanted)
        _, near = index.nearest(position[rows], 2, arcsec)  # The nearest is the group itself.
        rows = rows[near[:, 1] >= 0]
        _, near = index.nearest(position[rows], _NEIGHBOURS, arcsec)
        which_row, _ = np.nonzero(near >= 0)
        return np.stack([rows[which_row], near[near >= 0]], axis=1)

    # No motion brings two catalogued positions together, so those need only a short search.
    found = [
        neighbours_of(~is_catalogued, REACH_ARCSEC),
        neighbours_of(is_catalogued, 2 * CATALOGUE_ARCSEC),
    ]
    pairs = np.unique(np.sort(np.concatenate(found)), axis=0)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    distance = np.linalg.norm(position[pairs[:, 0]] - position[pairs[:, 1]], axis=1)
    beyond_errors = distance > np.hypot(*tracks.error_arcsec[pairs].T)
    return pairs[~(beyond_errors & is_catalogued[pairs].all(axis=1))]


def _join_neighbours(
    groups: Groups, tracks: Tracks, pairs: NDArray[np.intp], aliases: _Aliases
) -> None:
    """Join the pairs of groups that can be one star, nearest first, and update their tracks."""
    pairs = _without_pairs_of_one_series(groups, pairs)
    first, second = tracks[pairs[:, 0]], tracks[pairs[:, 1]]
    separation = np.minimum(
        first.separation(second.position, second.year),
        second.separation(first.position, first.year),
    )
    keys_before = list(groups.keys)
    for pair in pairs[np.argsort(separation, kind="stable")].tolist():
        one, other = map(groups.root, pair)
        if one == other:
            continue
        if are_different_stars(aliases(keys_before[pair[0]]), aliases(keys_before[pair[1]])):
            continue
        fits, is_sure = _fit_one_star(tracks[[one, other]], groups.keys[one], groups.keys[other])
        if not fits:
            continue
        is_joined = groups.join(one, other)
        if is_joined:
            tracks.join(one, other)
        # If only an earlier join keeps this pair apart, then that join had a rival.
        if not (is_joined and is_sure):
            groups.doubtful.update(pair)


def _without_pairs_of_one_series(groups: Groups, pairs: NDArray[np.intp]) -> NDArray[np.intp]:
    """Drop the pairs whose best keys are two entries of one catalogue, and so are two stars.

    In a crowd of pointings that is most pairs, and this takes far less time than testing each.
    """
    paired, place = np.unique(pairs, return_inverse=True)
    best_keys = pd.Series([next(iter(groups.keys[group]), None) for group in paired.tolist()])
    series_of_group = pd.factorize(exclusive_series(best_keys))[0]
    first, second = series_of_group[place].reshape(-1, 2).T
    return pairs[(first != second) | (first < 0)]


def _fit_one_star(pair: Tracks, keys: list[str], other_keys: list[str]) -> tuple[bool, bool]:
    """Whether two tracks can be one star's, and whether that is sure.

    It is not sure if it rests on motion that was not seen, or if only one is named as a companion.
    """
    error = np.hypot(*pair.error_arcsec)
    if pair.is_catalogued.all():
        return bool(np.linalg.norm(np.diff(pair.position, axis=0)) <= error), True
    # The track whose motion is better known is followed to the date of the other.
    motion, motion_error = pair.motion()
    better = motion_error.argmin()
    separation = pair.separation(pair.position[::-1], pair.year[::-1])[better]
    unseen_motion = motion_error[better]
    if keys and other_keys:
        if names.is_companion(keys) != names.is_companion(other_keys):
            return separation <= COMPANION_ARCSEC, False
        unseen_motion = min(unseen_motion, max(USUAL_MOTION, np.linalg.norm(motion[better])))
    drift = min(unseen_motion, FASTEST_MOTION) * np.ptp(pair.year)
    return separation <= np.hypot(error, drift), separation <= error
