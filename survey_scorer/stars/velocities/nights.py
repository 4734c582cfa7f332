"""From single velocities to nightly means, each labelled with its zero point."""

import numpy as np
import pandas as pd

from survey_scorer.spectra.medians import SIGMA_PER_MAD
from survey_scorer.stars.velocities.instruments import BREAKS, UNKNOWN, spectrograph

COLUMNS = ["star", "mjd", "rv_ms", "rv_error_ms", "instrument"]
#: A longer pause ends a night. This needs no knowledge of the observatory's longitude.
NIGHT_DAYS = 0.5
#: The start of an exposure in UTC and its barycentric middle differ by less than this.
SAME_EXPOSURE_DAYS = 45 / 1440
#: Two reductions of one exposure give times that differ by less than this.
_SAME_TIME_DAYS = 2 / 1440
_WILD_SIGMAS = 5


def nightly_means(velocities: pd.DataFrame) -> pd.DataFrame:
    """Each star's mean velocity for each night and zero point, in order of time.

    `velocities` and the result have the `COLUMNS`, and `star` may be any label. Rows with a
    missing value are left out. An instrument's label is split where its zero point is known to
    have moved. A night's error is that of its best exposure, since the instrument's part of it does
    not average down, or more if the exposures disagree.
    """
    rows = velocities[COLUMNS].astype(dict.fromkeys(COLUMNS[1:4], float))
    rows = rows[np.isfinite(rows[COLUMNS[1:4]]).all(axis=1) & (rows["rv_error_ms"] > 0)]
    rows = rows[rows["star"].notna()].reset_index(drop=True)
    star, stars = pd.factorize(rows["star"])
    label, labels = pd.factorize(_labels(rows), sort=True)
    rows = rows.assign(star=star, instrument=label)
    rows = _one_reduction(rows, _spectrographs(labels)[0])
    rows, labels = _split_at_breaks(rows, labels)
    series = rows["star"].to_numpy() * len(labels) + rows["instrument"].to_numpy()
    rows = rows.assign(series=series).take(np.lexsort((rows["mjd"], series)))

    mjd = rows["mjd"].to_numpy()
    run = _runs(rows["series"].to_numpy(), mjd, NIGHT_DAYS)
    # Velocities from around the clock have no pause, and are cut into days.
    day = np.floor(mjd - mjd[np.flatnonzero(np.diff(run, prepend=-1))][run])
    rows["night"] = _runs(run, day, 0.5)
    shared = rows["night"].duplicated(keep=False)
    nights = pd.concat([rows.loc[~shared, COLUMNS], _means(rows[shared])])
    nights = nights.take(np.lexsort((nights["instrument"], nights["mjd"], nights["star"])))
    nights = nights.assign(
        star=stars.take(nights["star"]), instrument=labels.take(nights["instrument"])
    )
    return nights.reset_index(drop=True)


def without_repeats(preferred: pd.DataFrame, others: pd.DataFrame) -> pd.DataFrame:
    """The rows of `preferred`, followed by those of `others` that do not repeat them.

    Both have the `COLUMNS`, with the same labels for stars. A row is a repeat if `preferred` has
    that star from that spectrograph on that night. Where either names no instrument, the times must
    be those of one exposure. The two never share a zero point: a label that both use for a star
    gets a number, as in `HARPS #2`.
    """
    if preferred.empty or others.empty:
        return (preferred if others.empty else others)[COLUMNS].reset_index(drop=True)
    rows = pd.concat([preferred[COLUMNS], others[COLUMNS]], ignore_index=True)
    rows["instrument"] = _labels(rows)
    label, labels = pd.factorize(rows["instrument"])
    kind, kinds = _spectrographs(labels)
    keys = pd.DataFrame({"star": pd.factorize(rows["star"])[0], "kind": kind[label]})
    keys = keys.assign(mjd=rows["mjd"].astype(float), unknown=(kinds == UNKNOWN)[kind[label]])
    first, second = keys[: len(preferred)].dropna(), keys[len(preferred) :].dropna()
    second = second[second["star"].isin(first["star"])]

    repeats = _near(second, first, ["star", "kind"], NIGHT_DAYS)
    repeats = repeats[~keys.loc[repeats, "unknown"]]
    for these, those in (second[second["unknown"]], first), (second, first[first["unknown"]]):
        repeats = repeats.union(_near(these, those, ["star"], SAME_EXPOSURE_DAYS))

    def series(index: pd.Index, suffix: str = "") -> pd.MultiIndex:
        return pd.MultiIndex.from_arrays([keys["star"][index], rows["instrument"][index] + suffix])

    clashing, number = second.index[series(second.index).isin(series(first.index))], 2
    while len(clashing):
        taken = series(clashing, f" #{number}").isin(series(rows.index))
        rows.loc[clashing[~taken], "instrument"] += f" #{number}"
        clashing, number = clashing[taken], number + 1
    return rows.drop(index=repeats).reset_index(drop=True)


def _labels(rows: pd.DataFrame) -> pd.Series:
    return rows["instrument"].astype("string").fillna(UNKNOWN)


def _spectrographs(labels: pd.Index) -> tuple[np.ndarray, pd.Index]:
    """For each label, the number of its spectrograph; and the spectrographs."""
    return pd.factorize(pd.Index([spectrograph(label) for label in labels], dtype=object))


def _runs(group: np.ndarray, time: np.ndarray, pause: float) -> np.ndarray:
    """Number the runs of sorted rows that are of one group and have no pause between them."""
    starts = (np.diff(group, prepend=-1) != 0) | (np.diff(time, prepend=-np.inf) > pause)
    return starts.cumsum() - 1


def _near(these: pd.DataFrame, those: pd.DataFrame, by: list[str], days: float) -> pd.Index:
    """The index of `these` rows that have one of `those` within so many days."""
    these, those = these.sort_values("mjd"), those.sort_values("mjd").assign(found=1.0)
    matched = pd.merge_asof(these, those, on="mjd", by=by, tolerance=days, direction="nearest")
    return these.index[matched["found"].notna()]


def _one_reduction(rows: pd.DataFrame, kind_of_label: np.ndarray) -> pd.DataFrame:
    """Where one exposure is listed under several labels, keep it in the longest series."""
    if len(set(kind_of_label)) == len(kind_of_label):
        return rows
    source = rows["star"].to_numpy() * len(kind_of_label) + kind_of_label[rows["instrument"]]
    order = np.lexsort((rows["mjd"], source))
    rows = rows.take(order)
    exposure = _runs(source[order], rows["mjd"].to_numpy(), _SAME_TIME_DAYS)
    length = rows.groupby(["star", "instrument"])["mjd"].transform("size")
    merit = length * len(kind_of_label) - rows["instrument"]
    return rows[merit == merit.groupby(exposure).transform("max")]


def _split_at_breaks(rows: pd.DataFrame, labels: pd.Index) -> tuple[pd.DataFrame, pd.Index]:
    """Give a new label to the rows that follow a break, where the star also has rows before it."""
    kind, kinds = _spectrographs(labels)
    year = pd.Series(0, rows.index)
    for number, name in enumerate(kinds):
        for mjd, when in BREAKS.get(name, ()):
            year[(kind[rows["instrument"]] == number) & (rows["mjd"] > mjd)] = when
    if not year.any():
        return rows, labels
    year = year.where(year > year.groupby([rows["star"], rows["instrument"]]).transform("min"), 0)
    code, pairs = pd.factorize(rows["instrument"] * 10_000 + year)
    names = [
        labels[label] + (f" (from {when})" if when else "")
        for label, when in zip(*np.divmod(pairs.to_numpy(), 10_000), strict=True)
    ]
    renamed, labels = pd.factorize(pd.Index(names, dtype="string"), sort=True)
    return rows.assign(instrument=renamed[code]), labels


def _means(rows: pd.DataFrame) -> pd.DataFrame:
    """The weighted mean of each night, without copies and without exposures far from the rest."""
    rows = rows.sort_values(["night", *COLUMNS[1:4]]).drop_duplicates(["night", "mjd", "rv_ms"])
    offset = (rows["rv_ms"] - rows.groupby("night")["rv_ms"].transform("median")).abs()
    scatter = SIGMA_PER_MAD * offset.groupby(rows["night"]).transform("median")
    rows = rows[offset <= _WILD_SIGMAS * np.hypot(rows["rv_error_ms"], scatter)]

    night, weight = pd.factorize(rows["night"])[0], rows["rv_error_ms"].to_numpy() ** -2

    def mean(values: pd.Series) -> np.ndarray:
        return np.bincount(night, weight * values) / np.bincount(night, weight)

    rv_ms = mean(rows["rv_ms"])
    variance = mean((rows["rv_ms"] - rv_ms[night]) ** 2) / np.maximum(np.bincount(night) - 1, 1)
    error_ms = np.maximum(rows.groupby(night)["rv_error_ms"].min().to_numpy(), np.sqrt(variance))
    first = rows.drop_duplicates("night")[COLUMNS]
    return first.assign(mjd=mean(rows["mjd"]), rv_ms=rv_ms, rv_error_ms=error_ms)
