"""Spectra into stars, by name and position. Training splits and candidates both use this."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.stars import names
from survey_scorer.stars.astrometry import (
    CATALOGUE_ARCSEC,
    FASTEST_MOTION,
    FEROS_POINTING_ARCSEC,
    POINTING_ARCSEC,
    Tracks,
    sky_degrees,
    sky_vectors,
)
from survey_scorer.stars.name_comparison import are_different_stars, exclusive_series
from survey_scorer.stars.name_groups import Groups, group_names
from survey_scorer.stars.name_keys import written_keys
from survey_scorer.stars.sky_index import SkyIndex

#: Further than the worst pointing and 30 years of the fastest motion can take a star.
REACH_ARCSEC = 450.0
#: The motion allowed for between two names, in arcsec a year, unless their spectra show more.
USUAL_MOTION = 3.0
#: How close a name such as `GJ 250 B` must be to one with no letter, which may be its primary.
COMPANION_ARCSEC = 5.0
#: The columns of a table of spectra that tell which star each is of.
IDENTIFYING = ["star", "ra", "dec", "pointing_arcsec", "mjd", "instrument"]
_NEIGHBOURS = 12
_MJD_2000, _YEAR_DAYS = 51544.5, 365.25
#: A star with no date is taken to have been seen in 2012, midway through the archives.
_UNDATED_YEAR = 12.0

_Aliases = Callable[[list[str]], set[str]]


@dataclass(frozen=True)
class Stars:
    index: NDArray[np.intp]
    """The row of `table` for each spectrum."""
    table: pd.DataFrame
    """One row per star: `star`, `names` (its keys), `ra` and `dec` at the date `mjd`,
    `pointing_arcsec`, `n_spectra`, and `doubtful` where names or positions leave room for doubt."""


@dataclass(frozen=True)
class _Sightings:
    position: NDArray[np.float64]
    year: NDArray[np.float64]
    pointing: NDArray[np.float64]

    def tracks(self, star: NDArray[np.intp], stars: int) -> Tracks:
        return Tracks.fit(star, self.position, self.year, self.pointing, stars)


def group_stars(spectra: pd.DataFrame, aliases: _Aliases | None = None) -> Stars:
    """Group rows with some of the columns in `IDENTIFYING`.

    Spectra of one name are one star wherever they point. Different names join, nearest first,
    when they lie on one track within the pointing errors and do not contradict each other.
    A spectrum with no name joins the star that it clearly points at. Each join is tested against
    the star's mean position, so a row of close stars is not chained into one. `aliases` gives
    all the names of a star from some of them, and so can tell two neighbours apart.
    """
    spectra = spectra.reindex(columns=IDENTIFYING)
    ra, dec, mjd = (spectra[c].to_numpy(float, na_value=np.nan) for c in ("ra", "dec", "mjd"))
    mjd = np.where((mjd > 15_000) & (mjd < 90_000), mjd, np.nan)  # 1900 to 2105
    spelling, spellings = pd.factorize(spectra["star"].astype("string"))
    written = written_keys(pd.Series(spellings))
    groups, of_spelling = group_names(written, len(spellings))
    group = of_spelling[spelling]

    position = sky_vectors(ra, dec)
    astray = _astray(group, position)
    groups.doubtful.update(group[astray].tolist())
    position[astray] = np.nan
    year = pd.Series((mjd - _MJD_2000) / _YEAR_DAYS)
    if year.hasnans:
        of_name = year.where(group >= 0).groupby(group).transform("mean")
        year = year.fillna(of_name).fillna(_UNDATED_YEAR)
    seen = _Sightings(position, year.to_numpy(), pointing_errors(spectra))

    tracks = seen.tracks(group, len(groups))
    _join_neighbours(groups, tracks, _near_pairs(tracks), aliases or set)
    group = groups.roots(group)
    if (nameless := group < 0).any():
        torn = _attach_nameless(group, seen, seen.tracks(group, len(groups)))
        _gather_nameless(group, seen, groups)
        groups.doubtful.update(group[torn].tolist())
        tracks = seen.tracks(np.where(torn, -1, group), len(groups))
        pairs = _near_pairs(tracks)
        pairs = pairs[np.isin(pairs, group[nameless]).any(axis=1)]
        _join_neighbours(groups, tracks, pairs, aliases or set)
    index, roots = pd.factorize(groups.roots(group))
    tracks = seen.tracks(index, len(roots))
    ra, dec = sky_degrees(tracks.position)
    keys = [groups.keys[root] for root in roots.tolist()]
    dated = np.bincount(index, np.isfinite(mjd), len(roots)) > 0
    table = {
        "star": _titles(keys, ra, dec, _as_written(written, spelling)),
        "names": pd.Series(keys, dtype=object),
        "ra": ra,
        "dec": dec,
        "mjd": np.where(dated, _MJD_2000 + _YEAR_DAYS * tracks.year, np.nan),
        "pointing_arcsec": np.where(np.isfinite(ra), tracks.pointing, np.nan),
        "n_spectra": np.bincount(index, minlength=len(roots)),
        "doubtful": np.isin(roots, [groups.root(group) for group in groups.doubtful]),
    }
    return Stars(index, pd.DataFrame(table))


def pointing_errors(spectra: pd.DataFrame) -> NDArray[np.float64]:
    """The error of each position: its own, or else that of a telescope's pointing."""
    instrument, instruments = pd.factorize(spectra["instrument"].astype("string"))
    is_feros = np.array([*("FEROS" in name.upper() for name in instruments), False])
    usual = np.where(is_feros[instrument], FEROS_POINTING_ARCSEC, POINTING_ARCSEC)
    stated = spectra["pointing_arcsec"].to_numpy(float, na_value=np.nan)
    return np.where(stated > 0, stated, usual)


def _astray(group: NDArray[np.intp], position: NDArray[np.float64]) -> NDArray[np.intp]:
    """The spectra that point far from most others of their name."""
    rows = np.flatnonzero((group >= 0) & np.isfinite(position[:, 0]))
    # Most names have all their spectra close to any one of them, and need no median.
    anchor = np.zeros(group.max(initial=0) + 1, dtype=np.intp)
    anchor[group[rows]] = rows
    apart = np.linalg.norm(position[rows] - position[anchor[group[rows]]], axis=1)
    rows = rows[np.isin(group[rows], group[rows[apart > REACH_ARCSEC / 2]])]
    median = pd.DataFrame(position[rows]).groupby(group[rows]).transform("median").to_numpy()
    off = pd.Series(np.linalg.norm(position[rows] - median, axis=1))
    central = rows[off.groupby(group[rows]).transform("idxmin").to_numpy(dtype=int)]
    return rows[np.linalg.norm(position[rows] - position[central], axis=1) > REACH_ARCSEC]


def _near_pairs(tracks: Tracks) -> NDArray[np.intp]:
    """The pairs (n, 2) of groups that are close enough to be tested for being one star."""
    position, catalogued = tracks.position, tracks.is_catalogued
    points, placed = SkyIndex(position), np.isfinite(position[:, 0])
    # No motion brings two catalogued positions together, so those need only a short search.
    searches = (placed & ~catalogued, REACH_ARCSEC), (placed & catalogued, 2 * CATALOGUE_ARCSEC)
    found = []
    for searched, arcsec in searches:
        rows = np.flatnonzero(searched)
        rows = rows[points.nearest(position[rows], 2, arcsec)[1][:, 1] >= 0]
        near = points.nearest(position[rows], _NEIGHBOURS, arcsec)[1]
        found.append(np.stack([rows[np.nonzero(near >= 0)[0]], near[near >= 0]], axis=1))
    pairs = np.unique(np.sort(np.concatenate(found)), axis=0)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    distance = np.linalg.norm(position[pairs[:, 0]] - position[pairs[:, 1]], axis=1)
    apart = distance > np.hypot(*tracks.pointing[pairs].T)
    return pairs[~(apart & catalogued[pairs].all(axis=1))]


def _join_neighbours(
    groups: Groups, tracks: Tracks, pairs: NDArray[np.intp], aliases: _Aliases
) -> None:
    # In a crowd of pointings most neighbours are in one catalogue, and can skip the loop below.
    paired, place = np.unique(pairs, return_inverse=True)
    best = pd.Series([next(iter(groups.keys[group]), None) for group in paired.tolist()])
    series = pd.factorize(exclusive_series(best))[0][place].reshape(-1, 2)
    pairs = pairs[(series[:, 0] != series[:, 1]) | (series[:, 0] < 0)]
    first, second = tracks[pairs[:, 0]], tracks[pairs[:, 1]]
    miss = np.minimum(
        first.miss(second.position, second.year), second.miss(first.position, first.year)
    )
    own_keys = list(groups.keys)
    for pair in pairs[np.argsort(miss, kind="stable")].tolist():
        one, other = map(groups.root, pair)
        if one == other or are_different_stars(*(aliases(own_keys[group]) for group in pair)):
            continue
        fits, sure = _fit_one_star(tracks[[one, other]], groups.keys[one], groups.keys[other])
        if not fits:
            continue
        joined = groups.join(one, other)
        if joined:
            tracks.join(one, other)
        # A pair that only an earlier join keeps apart shows that that join had a rival.
        if not (joined and sure):
            groups.doubtful.update(pair)


def _fit_one_star(pair: Tracks, keys: list[str], other_keys: list[str]) -> tuple[bool, bool]:
    """Whether two tracks can be one star's, and whether that needs nothing unseen to be assumed."""
    pointing = np.hypot(*pair.pointing)
    if pair.is_catalogued.all():
        return bool(np.linalg.norm(np.diff(pair.position, axis=0)) <= pointing), True
    motion, motion_error = pair.motion()
    better = motion_error.argmin()
    miss = pair.miss(pair.position[::-1], pair.year[::-1])[better]
    unseen = motion_error[better]
    if keys and other_keys:
        if names.is_companion(keys) != names.is_companion(other_keys):
            return miss <= COMPANION_ARCSEC, False
        unseen = min(unseen, max(USUAL_MOTION, np.linalg.norm(motion[better])))
    drift = min(unseen, FASTEST_MOTION) * np.ptp(pair.year)
    return miss <= np.hypot(pointing, drift), miss <= pointing


def _attach_nameless(
    group: NDArray[np.intp], seen: _Sightings, tracks: Tracks
) -> NDArray[np.bool_]:
    """Give nameless spectra to the named star they point at; return those torn between two."""
    torn = np.zeros(len(group), dtype=bool)
    rows = np.flatnonzero((group < 0) & np.isfinite(seen.position[:, 0]))
    distance, near = SkyIndex(tracks.position).nearest(seen.position[rows], 4, REACH_ARCSEC)
    miss = np.full(near.shape, np.inf)
    for column in range(near.shape[1]):
        found = np.isfinite(distance[:, column])
        stars, these = tracks[near[found, column]], rows[found]
        off = stars.miss(seen.position[these], seen.year[these])
        unmoved = stars.is_catalogued & (seen.pointing[these] <= CATALOGUE_ARCSEC)
        off[unmoved] = distance[found, column][unmoved]
        reach = np.hypot(stars.pointing, seen.pointing[these])
        miss[found, column] = np.where(off <= reach, off, np.inf)
    best, second = np.sort(miss, axis=1).T[:2]
    clear = second > 2 * best
    group[rows[clear]] = near[clear, miss[clear].argmin(axis=1)]
    torn[rows[np.isfinite(best) & ~clear]] = True
    return torn


def _gather_nameless(group: NDArray[np.intp], seen: _Sightings, groups: Groups) -> None:
    """Make a group around each spectrum that is left, starting with the best pointed."""
    rows = np.flatnonzero((group < 0) & np.isfinite(seen.position[:, 0]))
    rows = rows[np.lexsort((seen.position[rows, 2], seen.year[rows], seen.pointing[rows]))]
    points, centre = SkyIndex(seen.position[rows]), np.arange(len(rows))
    reach = np.hypot(seen.pointing[rows], np.minimum(seen.pointing[rows], POINTING_ARCSEC))
    crowded = np.flatnonzero(points.nearest(seen.position[rows], 2)[0][:, 1] <= reach)
    free = np.ones(len(rows), dtype=bool)
    for place in crowded.tolist():
        if free[place]:
            near = points.within(seen.position[rows[place]], reach[place])
            # A better pointed spectrum that had none in reach has made its own group.
            near = near[free[near] & (near >= place)]
            centre[near], free[near] = place, False
    centres, number = np.unique(centre, return_inverse=True)
    group[rows] = groups.add(len(centres))[number]
    group[group < 0] = groups.add(int(np.count_nonzero(group < 0)))


def _as_written(keys: pd.DataFrame, spelling: NDArray[np.intp]) -> dict[str, str]:
    """The commonest spelling of each key that follows no catalogue."""
    free = keys[keys["text"].notna()]
    counts = np.bincount(spelling[spelling >= 0])[free["row"]]
    spelt = zip(counts.tolist(), free["text"].tolist(), free["key"].tolist(), strict=True)
    return {key: text for _, text, key in sorted(spelt)}


def _titles(
    keys: list[list[str]],
    ra: NDArray[np.float64],
    dec: NDArray[np.float64],
    written: dict[str, str],
) -> pd.Series:
    """Each star's best name, or else its position."""
    titles = [written.get(own[0], own[0]) if own else None for own in keys]
    for row in np.flatnonzero(np.isfinite(ra)).tolist():
        if titles[row] is None:
            titles[row] = _position_title(ra[row], dec[row])
    return pd.Series(titles, dtype="string")


def _position_title(ra: float, dec: float) -> str:
    tenths, arcsec = int(ra * 2400), int(abs(dec) * 3600)
    hours = f"{tenths // 36000:02}{tenths // 600 % 60:02}{tenths % 600 / 10:04.1f}"
    return f"J{hours}{'+-'[bool(dec < 0)]}{arcsec // 3600:02}{arcsec // 60 % 60:02}{arcsec % 60:02}"
