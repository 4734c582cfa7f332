"""Reduces single velocities to nightly means, each labelled with its zero point.

A *label* is a value of the column `instrument`. Each label of a star has its own zero point.
"""

import numpy as np
import pandas as pd

from survey_scorer.spectra.medians import SIGMA_PER_MAD
from survey_scorer.stars.velocities.instruments import UNKNOWN, ZERO_POINT_CHANGES, spectrograph

#: The columns of a table of velocities.
COLUMNS = ["star", "mjd", "rv_ms", "rv_error_ms", "instrument"]
_NUMBERS = ["mjd", "rv_ms", "rv_error_ms"]
#: A longer pause ends a night. This needs no knowledge of the observatory's longitude.
NIGHT_DAYS = 0.5
#: The start of an exposure in UTC and its barycentric middle differ by less than this.
_SAME_EXPOSURE_DAYS = 45 / 1440
#: Two reductions of one exposure give times that differ by less than this.
_SAME_TIME_DAYS = 2 / 1440
#: An exposure this far from its night's median is left out of the mean.
_OUTLIER_SIGMAS = 5
#: A label's number times this, plus a year, makes one number of the two.
_BEYOND_ANY_YEAR = 10_000


def nightly_means(velocities: pd.DataFrame) -> pd.DataFrame:
    """Find each star's mean velocity for each night and zero point, in order of time.

    `velocities` and the result have the `COLUMNS`, and `star` may be of any type. Rows with a
    missing value are left out. An instrument's label is split where its zero point is known to
    have moved. A night's error is that of its best exposure, since the instrument's part of it does
    not average down, or more if the exposures disagree.
    """
    rows = velocities[COLUMNS].astype(dict.fromkeys(_NUMBERS, float))
    rows = rows[np.isfinite(rows[_NUMBERS]).all(axis=1) & (rows["rv_error_ms"] > 0)]
    rows = rows[rows["star"].notna()].reset_index(drop=True)
    # Stars and labels are numbers from here until the end.
    star, stars = pd.factorize(rows["star"])
    label, labels = pd.factorize(_labels(rows), sort=True)
    rows = rows.assign(star=star, instrument=label)
    rows = _one_reduction_of_each_exposure(rows, labels)
    rows, labels = _split_at_changes(rows, labels)

    rows = _with_night_numbers(rows, len(labels))
    is_one_of_several = rows["night"].duplicated(keep=False)
    nights = pd.concat([rows.loc[~is_one_of_several, COLUMNS], _means(rows[is_one_of_several])])
    nights = nights.take(np.lexsort((nights["instrument"], nights["mjd"], nights["star"])))
    nights = nights.assign(
        star=stars.take(nights["star"]), instrument=labels.take(nights["instrument"])
    )
    return nights.reset_index(drop=True)


def without_repeats(preferred: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """Join two tables of velocities, leaving out the rows of `others` that repeat `preferred`.

    Both have the `COLUMNS`, with the same values for stars. A row is a repeat if `preferred` has
    that star from that spectrograph on that night. Where either names no instrument, the times must
    be those of one exposure. The two never share a zero point: a label that both use for a star
    gets a number, as in `HARPS #2`.
    """
    if preferred.empty or others.empty:
        return (preferred if others.empty else others)[COLUMNS].reset_index(drop=True)
    rows = pd.concat([preferred[COLUMNS], others[COLUMNS]], ignore_index=True)
    rows["instrument"] = _labels(rows)
    label, labels = pd.factorize(rows["instrument"])
    spectrograph_of_label, spectrographs = _spectrographs(labels)
    keys = pd.DataFrame(
        {
            "star": pd.factorize(rows["star"])[0],
            "spectrograph": spectrograph_of_label[label],
            "mjd": rows["mjd"].astype(float),
            "is_unnamed": (spectrographs == UNKNOWN)[spectrograph_of_label[label]],
        }
    )
    first, second = keys[: len(preferred)].dropna(), keys[len(preferred) :].dropna()
    second = second[second["star"].isin(first["star"])]
    _number_shared_labels(rows, keys["star"], first.index, second.index)
    return rows.drop(index=_repeats(second, first)).reset_index(drop=True)


def _repeats(second: pd.DataFrame, first: pd.DataFrame) -> pd.Index:
    """The index of the rows of `second` that repeat one of `first`."""
    same_night = _near(second, first, ["star", "spectrograph"], NIGHT_DAYS)
    same_night = same_night[~second.loc[same_night, "is_unnamed"]]
    unnamed_here = _near(second[second["is_unnamed"]], first, ["star"], _SAME_EXPOSURE_DAYS)
    unnamed_there = _near(second, first[first["is_unnamed"]], ["star"], _SAME_EXPOSURE_DAYS)
    return same_night.union(unnamed_here).union(unnamed_there)


def _number_shared_labels(
    rows: pd.DataFrame, star: pd.Series, first: pd.Index, second: pd.Index
) -> None:
    """Change the labels of the `second` rows that a `first` row of the same star has.

    Each gains the lowest number from `#2` on that no row of its star has.
    """

    def zero_points(index: pd.Index, suffix: str = "") -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([star[index], rows["instrument"][index] + suffix])

    clashing = second[zero_points(second).isin(zero_points(first))]
    number = 2
    while len(clashing):
        is_taken = zero_points(clashing, f" #{number}").isin(zero_points(rows.index))
        rows.loc[clashing[~is_taken], "instrument"] += f" #{number}"
        clashing = clashing[is_taken]
        number += 1


def _labels(rows: pd.DataFrame) -> pd.Series:
    return rows["instrument"].astype("string").fillna(UNKNOWN)


def _spectrographs(labels: pd.Index) -> tuple[np.ndarray, pd.Index]:
    """The number of each label's spectrograph, and the spectrographs that those numbers mean."""
    return pd.factorize(pd.Index([spectrograph(label) for label in labels], dtype=object))


def _number_stretches(group: np.ndarray, time: np.ndarray, pause: float) -> np.ndarray:
    """Number the stretches of sorted rows that are of one group and have no longer pause."""
    starts = (np.diff(group, prepend=-1) != 0) | (np.diff(time, prepend=-np.inf) > pause)
    return starts.cumsum() - 1


def _near(these: pd.DataFrame, those: pd.DataFrame, by: list[str], days: float) -> pd.Index:
    """The index of `these` rows that have one of `those`, alike in `by`, within so many days."""
    these, those = these.sort_values("mjd"), those.sort_values("mjd").assign(found=1.0)
    matched = pd.merge_asof(these, those, on="mjd", by=by, tolerance=days, direction="nearest")
    return these.index[matched["found"].notna()]


def _one_reduction_of_each_exposure(rows: pd.DataFrame, labels: pd.Index) -> pd.DataFrame:
    """Where one exposure is listed under several labels, keep it under the star's commonest."""
    spectrograph_of_label, spectrographs = _spectrographs(labels)
    if len(spectrographs) == len(labels):
        return rows
    origin = rows["star"].to_numpy() * len(labels) + spectrograph_of_label[rows["instrument"]]
    order = np.lexsort((rows["mjd"], origin))
    rows = rows.take(order)
    exposure = _number_stretches(origin[order], rows["mjd"].to_numpy(), _SAME_TIME_DAYS)
    n_rows = rows.groupby(["star", "instrument"])["mjd"].transform("size")
    priority = n_rows * len(labels) - rows["instrument"]  # In a tie, the first label wins.
    return rows[priority == priority.groupby(exposure).transform("max")]


def _split_at_changes(rows: pd.DataFrame, labels: pd.Index) -> tuple[pd.DataFrame, pd.Index]:
    """Give a new label, such as `HARPS (from 2015)`, to the rows after a change of zero point.

    A star's earliest rows under a label keep it. It returns the rows and the new list of labels.
    """
    spectrograph_of_label, spectrographs = _spectrographs(labels)
    since = pd.Series(0, rows.index)  # the year of the last change before each row
    for number, name in enumerate(spectrographs):
        for mjd, year in ZERO_POINT_CHANGES.get(name, ()):
            is_affected = spectrograph_of_label[rows["instrument"]] == number
            since[is_affected & (rows["mjd"] > mjd)] = year
    if not since.any():
        return rows, labels
    earliest = since.groupby([rows["star"], rows["instrument"]]).transform("min")
    since = since.where(since > earliest, 0)

    pair_of_row, pairs = pd.factorize(rows["instrument"] * _BEYOND_ANY_YEAR + since)
    written = []
    for pair in pairs:
        label, year = divmod(pair, _BEYOND_ANY_YEAR)
        written.append(f"{labels[label]} (from {year})" if year else labels[label])
    label_of_pair, new_labels = pd.factorize(pd.Index(written, dtype="string"), sort=True)
    return rows.assign(instrument=label_of_pair[pair_of_row]), new_labels


def _with_night_numbers(rows: pd.DataFrame, n_labels: int) -> pd.DataFrame:
    """Sort the rows, and add `night`, which those of one star, label and night share."""
    zero_point = rows["star"].to_numpy() * n_labels + rows["instrument"].to_numpy()
    order = np.lexsort((rows["mjd"], zero_point))
    rows = rows.take(order)
    mjd = rows["mjd"].to_numpy()
    stretch = _number_stretches(zero_point[order], mjd, NIGHT_DAYS)
    # Velocities from around the clock have no pause, and are cut into days.
    start_mjd = mjd[np.flatnonzero(np.diff(stretch, prepend=-1))]
    day = np.floor(mjd - start_mjd[stretch])
    return rows.assign(night=_number_stretches(stretch, day, pause=0))


def _means(rows: pd.DataFrame) -> pd.DataFrame:
    """The weighted mean of each night, without copies and without exposures far from the rest."""
    rows = rows.sort_values(["night", *_NUMBERS]).drop_duplicates(["night", "mjd", "rv_ms"])
    offset = (rows["rv_ms"] - rows.groupby("night")["rv_ms"].transform("median")).abs()
    scatter = SIGMA_PER_MAD * offset.groupby(rows["night"]).transform("median")
    rows = rows[offset <= _OUTLIER_SIGMAS * np.hypot(rows["rv_error_ms"], scatter)]

    night, weight = pd.factorize(rows["night"])[0], rows["rv_error_ms"].to_numpy() ** -2

    def mean(values: pd.Series) -> np.ndarray:
        return np.bincount(night, weight * values) / np.bincount(night, weight)

    rv_ms = mean(rows["rv_ms"])
    freedom = np.maximum(np.bincount(night) - 1, 1)
    error_of_mean = np.sqrt(mean((rows["rv_ms"] - rv_ms[night]) ** 2) / freedom)
    least_error = rows.groupby(night)["rv_error_ms"].min().to_numpy()
    return rows.drop_duplicates("night")[COLUMNS].assign(
        mjd=mean(rows["mjd"]), rv_ms=rv_ms, rv_error_ms=np.maximum(least_error, error_of_mean)
    )
