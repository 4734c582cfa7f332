"""Spectra into stars, by name and position. Training splits and candidates both use this."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial import KDTree

from survey_scorer.stars import names
from survey_scorer.stars.contradictions import are_different_stars
from survey_scorer.stars.tracks import (
    FASTEST_MOTION,
    FEROS_POINTING_ARCSEC,
    POINTING_ARCSEC,
    Tracks,
    sky_degrees,
    sky_vectors,
)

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

#: The names in one `star` cell, as written, and the keys of each.
_Spelling = dict[str, tuple[str, ...]]
_Aliases = Callable[[set[str]], set[str]]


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


class _Groups:
    """Disjoint sets of spectra, each with its names, that refuse to hold two different stars."""

    def __init__(self) -> None:
        self.parent: list[int] = []
        self.keys: list[set[str]] = []
        self.doubtful: set[int] = set()

    def __len__(self) -> int:
        return len(self.parent)

    def add(self) -> int:
        self.parent.append(len(self))
        self.keys.append(set())
        return len(self) - 1

    def root(self, group: int) -> int:
        while self.parent[group] != group:
            self.parent[group] = self.parent[self.parent[group]]
            group = self.parent[group]
        return group

    def roots(self, groups: NDArray[np.intp]) -> NDArray[np.intp]:
        """As `root`, and -1 stays -1."""
        return np.array([*map(self.root, range(len(self))), -1])[groups]

    def join(self, kept: int, other: int) -> bool:
        kept, other = self.root(kept), self.root(other)
        if kept != other:
            if are_different_stars(self.keys[kept], self.keys[other]):
                return False
            self.parent[other] = kept
            self.keys[kept] = self.keys[kept] | self.keys[other]
        return True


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
    groups = _Groups()
    parsed = [
        {name.strip(): names.star_keys(name) for name in listed.split(" = ")}
        for listed in spellings.tolist()
    ]
    group = _group_names(parsed, groups)[spelling]
    group = groups.roots(group)

    position = sky_vectors(ra, dec)
    astray = _astray(group, position)
    groups.doubtful.update(group[astray].tolist())
    position[astray] = np.nan
    year = pd.Series((mjd - _MJD_2000) / _YEAR_DAYS)
    year = year.fillna(year.groupby(group).transform("mean")).fillna(year.mean()).fillna(0)
    seen = _Sightings(position, year.to_numpy(), _pointing(spectra))

    _join_neighbours(groups, seen.tracks(group, len(groups)), aliases or set)
    group = groups.roots(group)
    if (group < 0).any():
        torn = _attach_nameless(group, seen, seen.tracks(group, len(groups)))
        _gather_nameless(group, seen, groups)
        groups.doubtful.update(group[torn].tolist())
        _join_neighbours(
            groups, seen.tracks(np.where(torn, -1, group), len(groups)), aliases or set
        )
    index, roots = pd.factorize(groups.roots(group))
    doubtful = {groups.root(group) for group in groups.doubtful}
    tracks = seen.tracks(index, len(roots))
    ra, dec = sky_degrees(tracks.position)
    keys = [sorted(groups.keys[root], key=names.preference) for root in roots]
    written = _as_written(parsed, spelling)
    dated = np.bincount(index, np.isfinite(mjd), len(roots)) > 0
    table = {
        "star": pd.Series(
            [_title(*star, written) for star in zip(keys, ra, dec, strict=True)], dtype="string"
        ),
        "names": pd.Series(keys, dtype=object),
        "ra": ra,
        "dec": dec,
        "mjd": np.where(dated, _MJD_2000 + _YEAR_DAYS * tracks.year, np.nan),
        "pointing_arcsec": np.where(np.isfinite(ra), tracks.pointing, np.nan),
        "n_spectra": np.bincount(index, minlength=len(roots)),
        "doubtful": np.array([root in doubtful for root in roots], dtype=bool),
    }
    return Stars(index, pd.DataFrame(table))


def _pointing(spectra: pd.DataFrame) -> NDArray[np.float64]:
    """The error of each position: its own, or else that of a telescope's pointing."""
    feros = spectra["instrument"].astype("string").str.contains("FEROS", case=False, na=False)
    usual = np.where(feros.to_numpy(bool), FEROS_POINTING_ARCSEC, POINTING_ARCSEC)
    stated = spectra["pointing_arcsec"].to_numpy(float, na_value=np.nan)
    return np.where(stated > 0, stated, usual)


def _group_names(spellings: list[_Spelling], groups: _Groups) -> NDArray[np.intp]:
    """The group of each spelling, then -1 for rows that have none."""
    by_identity: dict[str, int] = defaultdict(groups.add)
    # Where the names in a list contradict each other, the first one written decides.
    keys = [[key for keys in spelling.values() for key in keys] for spelling in spellings]
    for key in sorted(set().union(*keys)):
        groups.keys[by_identity[names.identity(key)]].add(key)
    for first, *others in sorted(filter(None, keys)):
        for other in others:
            if not groups.join(*(by_identity[names.identity(key)] for key in (first, other))):
                groups.doubtful.add(by_identity[names.identity(first)])
    return np.array([*(by_identity[names.identity(k[0])] if k else -1 for k in keys), -1])


def _astray(group: NDArray[np.intp], position: NDArray[np.float64]) -> NDArray[np.intp]:
    """The spectra that point far from most others of their name."""
    rows = np.flatnonzero((group >= 0) & np.isfinite(position[:, 0]))
    median = pd.DataFrame(position[rows]).groupby(group[rows]).transform("median").to_numpy()
    off = pd.Series(np.linalg.norm(position[rows] - median, axis=1))
    central = rows[off.groupby(group[rows]).transform("idxmin").to_numpy(dtype=int)]
    return rows[np.linalg.norm(position[rows] - position[central], axis=1) > REACH_ARCSEC]


def _join_neighbours(groups: _Groups, tracks: Tracks, aliases: _Aliases) -> None:
    position = tracks.position
    placed = np.flatnonzero(np.isfinite(position[:, 0]))
    distance, near = KDTree(position[placed]).query(
        position[placed], _NEIGHBOURS, distance_upper_bound=REACH_ARCSEC
    )
    rows, columns = np.nonzero(np.isfinite(distance))
    pairs = np.unique(np.sort(placed[np.stack([rows, near[rows, columns]], axis=1)]), axis=0)
    pairs = pairs[pairs[:, 0] != pairs[:, 1]]
    # No motion brings two catalogued positions together. This also spares a survey the loop below.
    distance = np.linalg.norm(position[pairs[:, 0]] - position[pairs[:, 1]], axis=1)
    apart = distance > np.hypot(*tracks.pointing[pairs].T)
    pairs = pairs[~(apart & tracks.is_catalogued[pairs].all(axis=1))]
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


def _fit_one_star(pair: Tracks, keys: set[str], other_keys: set[str]) -> tuple[bool, bool]:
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
    placed = np.flatnonzero(np.isfinite(tracks.position[:, 0]))
    tree = KDTree(tracks.position[placed])
    distance, near = tree.query(seen.position[rows], 4, distance_upper_bound=REACH_ARCSEC)
    miss = np.full(near.shape, np.inf)
    for column in range(near.shape[1]):
        found = np.isfinite(distance[:, column])
        stars, these = tracks[placed[near[found, column]]], rows[found]
        off = stars.miss(seen.position[these], seen.year[these])
        reach = np.hypot(stars.pointing, seen.pointing[these])
        miss[found, column] = np.where(off <= reach, off, np.inf)
    best, second = np.sort(miss, axis=1).T[:2]
    clear = second > 2 * best
    group[rows[clear]] = placed[near[clear, miss[clear].argmin(axis=1)]]
    torn[rows[np.isfinite(best) & ~clear]] = True
    return torn


def _gather_nameless(group: NDArray[np.intp], seen: _Sightings, groups: _Groups) -> None:
    """Make a group around each spectrum that is left, starting with the best pointed."""
    rows = np.flatnonzero((group < 0) & np.isfinite(seen.position[:, 0]))
    rows = rows[np.lexsort((seen.position[rows, 2], seen.year[rows], seen.pointing[rows]))]
    tree = KDTree(seen.position[rows])
    for row in rows.tolist():
        if group[row] < 0:
            reach = np.hypot(seen.pointing[row], min(seen.pointing[row], POINTING_ARCSEC))
            near = rows[tree.query_ball_point(seen.position[row], reach)]
            group[near[group[near] < 0]] = groups.add()
    for row in np.flatnonzero(group < 0).tolist():
        group[row] = groups.add()


def _as_written(spellings: list[_Spelling], spelling: NDArray[np.intp]) -> dict[str, str]:
    """The commonest spelling of each key that follows no catalogue."""
    counts = np.bincount(spelling[spelling >= 0], minlength=len(spellings))
    free = [
        (count, text, keys[0])
        for count, listed in zip(counts.tolist(), spellings, strict=True)
        for text, keys in listed.items()
        if len(keys) == 1 and not names.is_designation(keys[0])
    ]
    return {key: text for _, text, key in sorted(free)}


def _title(keys: list[str], ra: float, dec: float, written: dict[str, str]) -> str | None:
    if keys:
        return written.get(keys[0], keys[0])
    if np.isnan(ra):
        return None
    tenths, arcsec = int(ra * 2400), int(abs(dec) * 3600)
    hours = f"{tenths // 36000:02}{tenths // 600 % 60:02}{tenths % 600 / 10:04.1f}"
    return f"J{hours}{'+-'[bool(dec < 0)]}{arcsec // 3600:02}{arcsec // 60 % 60:02}{arcsec % 60:02}"
