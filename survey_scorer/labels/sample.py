"""Deciding which star each labelled spectrum is of, and which spectra can be used.

Two tables meet here, with a row for each spectrum in the same order. `labels` is what a label
table says, as `read_spectrum_list` gives it. `inputs` is what the files themselves hold, as
`prepare_inputs` or `read_scores` gives it.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.archives.listing import exposure_id
from survey_scorer.model.manifest import TrainingStar
from survey_scorer.stars import names
from survey_scorer.stars.astrometry import FASTEST_MOTION
from survey_scorer.stars.grouping import group_stars
from survey_scorer.stars.matching import match_stars
from survey_scorer.stars.name_comparison import are_different_stars
from survey_scorer.text import counted

_BOTH_LABELS = "labelled both host and non-host"
#: The columns that a spectrum's file can supply, and their types.
_FROM_FILE = {
    "ra": "float64",
    "dec": "float64",
    "pointing_arcsec": "float64",
    "mjd": "float64",
    "snr": "float64",
    "member": "Int32",
    "object_class": "string",
    "star": "string",
    "instrument": "string",
    "flux_digest": "string",
    "status": "string",
    "reason": "string",
}


@dataclass(frozen=True)
class Sample:
    """Labelled spectra, grouped into stars and divided into those to use and those dropped.

    Attributes
    ----------
    rows
        The spectra to use, with the index that they had in the label table. `group` is the number
        of a spectrum's star, which is its row in `stars`, and `star` is that star's name.
    dropped
        The other spectra, likewise. Each has a `reason`, which reads `cause` or `cause: detail`.
    stars
        A row for each star of either table, as `group_stars` gives it.
    """

    rows: pd.DataFrame
    dropped: pd.DataFrame
    stars: pd.DataFrame

    def without(self, reasons: pd.Series) -> "Sample":
        """Give this sample with every row dropped that has a reason in `reasons`."""
        reasons = reasons.reindex(self.rows.index).dropna()
        gone = self.rows.loc[reasons.index].assign(reason=reasons)
        dropped = pd.concat([self.dropped, gone]).sort_index()
        return Sample(self.rows.drop(index=reasons.index), dropped, self.stars)

    def training_stars(self, used: NDArray[np.bool_]) -> tuple[TrainingStar, ...]:
        """List the stars of the rows where `used` is true, each under all its names."""
        groups = np.sort(self.rows["group"][used].unique())
        stars = self.stars.loc[groups].astype(object)
        return tuple(
            TrainingStar(name=all_names(star.star, star.names), ra=star.ra, dec=star.dec)
            for star in stars.where(stars.notna(), None).itertuples()
        )

    def unrelated(self, labels: pd.DataFrame, inputs: pd.DataFrame) -> NDArray[np.bool_]:
        """Tell which of some other spectra cannot be of any star that has a label here.

        A star is related if it matches even doubtfully, or if one of its spectra is in this sample.
        """
        labelled = pd.concat([self.rows, self.dropped[self.dropped["host"].notna()]])
        same_spectrum = _spectrum_ids(inputs).isin(_spectrum_ids(labelled))
        if "flux_digest" in inputs:
            same_spectrum |= inputs["flux_digest"].isin(labelled["flux_digest"].dropna())
        others = group_stars(_completed_from_files(labels, inputs))
        related = may_be_among(others.table, self.stars.loc[labelled["group"].unique()])
        related[others.index[same_spectrum.to_numpy()]] = True
        return ~related[others.index]

    def summary(self) -> list[str]:
        """Give the size of the sample, and then its `remarks`."""
        stars = self.rows.drop_duplicates("group")
        size = sample_size(len(self.rows), len(stars), int(stars["host"].sum()))
        return [f"{size}.", *self.remarks()]

    def remarks(self) -> list[str]:
        """Say which names were merged, what was dropped and why, and which stars to check."""
        stars = self.stars.loc[self.rows["group"].unique()]
        lines = []
        merged = stars[stars["names"].map(len) > 1]
        if len(merged):
            aliases = map(all_names, merged["star"], merged["names"])
            lines.append(f"Stars under several names ({len(merged):,}): {abridge(aliases)}.")
        lines += _dropped_lines(self.dropped["reason"])
        doubtful = stars["star"][stars["doubtful"]].dropna().tolist()
        if doubtful:
            lines.append(
                f"Check these stars, whose names or positions disagree: {abridge(doubtful)}."
            )
        unplaced = stars["ra"].isna().sum()
        if unplaced:
            lines.append(
                f"Stars with no position: {unplaced:,}. If one of them is listed under two "
                "unrelated names, or under none, it counts as several stars."
            )
        return lines


def make_sample(labels: pd.DataFrame, inputs: pd.DataFrame | None = None) -> Sample:
    """Group spectra into stars, and keep those that have one sure star and one label.

    Without `inputs`, the stars are known only by what the label table says of them.
    """
    sample = identify_stars(labels, inputs)
    sample = sample.without(_reason_where(sample.rows["host"].isna(), "no label"))
    return replace(sample, rows=sample.rows.astype({"host": bool}))


def identify_stars(labels: pd.DataFrame, inputs: pd.DataFrame | None = None) -> Sample:
    """Group spectra into stars as `make_sample` does, but keep those that have no label."""
    if inputs is None:
        inputs = pd.DataFrame(index=labels.index)
    rows = _completed_from_files(labels, inputs)
    grouped = group_stars(rows)
    star = grouped.table.iloc[grouped.index].set_axis(rows.index)
    rows["star"], rows["group"] = star["star"], grouped.index
    unread = rows.pop("status").isin(("rejected", "deferred", "failed"))
    why_unread = rows.pop("reason")
    none_dropped = rows.assign(reason=why_unread).iloc[:0]
    sample = Sample(rows, none_dropped, grouped.table)

    contradicted = star[rows.groupby("group")["host"].transform("nunique") > 1]
    aliases = contradicted["star"].combine(contradicted["names"], all_names).astype("string")
    sample = sample.without(f"{_BOTH_LABELS}: " + aliases)
    sample = sample.without(why_unread.fillna("not read")[unread])
    ambiguous = star["doubtful"] & (star["names"].map(len) == 0)
    sample = sample.without(
        _reason_where(ambiguous, "no name, and a position that fits more than one star")
    )
    sample = _without_copies(sample, _spectrum_ids(rows))
    return _without_copies(sample, rows["flux_digest"])


def may_be_among(stars: pd.DataFrame, others: pd.DataFrame) -> NDArray[np.bool_]:
    """Tell which `stars` could be one of `others`, even doubtfully or by the fastest motion."""
    generous = others.assign(max_motion=FASTEST_MOTION)
    return match_stars(stars, generous)["match"].to_numpy() >= 0


def all_names(title: object, keys: list[str]) -> str:
    """Join a star's names as `HD 10700 = tau Cet`, which `star_keys` takes apart again.

    `title` is the name that the star is shown under, and stands for the first of its `keys`.
    """
    return " = ".join([title if isinstance(title, str) else "", *keys[1:]])


def sample_size(spectra: int, stars: int, hosts: int) -> str:
    """Put three counts into words: `5,417 spectra of 434 stars, 81 of them hosts`."""
    of_stars = f"{counted(spectra, 'spectrum', 'spectra')} of {counted(stars, 'star')}"
    return f"{of_stars}, {hosts:,} of them {'a host' if hosts == 1 else 'hosts'}"


def abridge(items: Iterable[str], most: int = 10) -> str:
    """Join the first `most` items with semicolons, and say how many more there are."""
    items = list(items)
    shown = "; ".join(items[:most])
    return shown if len(items) <= most else f"{shown}; and {len(items) - most:,} more"


def _dropped_lines(reasons: pd.Series) -> list[str]:
    """Give a line for each cause of dropping, with its count and some of its details."""
    lines = []
    for cause, of_cause in reasons.groupby(reasons.str.split(":").str[0]):
        details = [detail for detail in of_cause.str.partition(": ")[2].unique() if detail]
        line = f"Dropped {counted(len(of_cause), 'spectrum', 'spectra')}: {cause}"
        if details:
            line += f" ({abridge(details, 10 if cause == _BOTH_LABELS else 2)})"
        lines.append(f"{line}.")
    return lines


def _without_copies(sample: Sample, identity: pd.Series) -> Sample:
    """Keep one of the rows that share an `identity`, or none if they differ in star or label."""
    # A copy that has a label and a name sorts first, and so is the one that is kept.
    rows = sample.rows.sort_values(["host", "star"], kind="stable")
    identity = identity[rows.index].dropna()
    copies = rows.loc[identity.index, ["star", "host"]].groupby(identity)
    differ = (copies.transform("nunique") > 1).any(axis=1)
    sample = sample.without(
        _reason_where(differ, "one spectrum is listed under two stars or labels")
    )
    return sample.without(_reason_where(identity.duplicated(), "a copy of another spectrum"))


def _spectrum_ids(rows: pd.DataFrame) -> pd.Series:
    """Give a text that rows share if they list one spectrum of one file or archive product."""
    members = rows["member"].astype("Int32").fillna(0) if "member" in rows else 0
    return rows["source"].map(exposure_id) + "#" + pd.Series(members, rows.index).astype(str)


def _completed_from_files(labels: pd.DataFrame, inputs: pd.DataFrame) -> pd.DataFrame:
    """Fill the gaps in `labels` from `inputs`. Only for the instrument does the file come first."""
    read = inputs.set_axis(labels.index).reindex(columns=list(_FROM_FILE)).astype(_FROM_FILE)
    added = [name for name in _FROM_FILE if name not in labels]
    rows = labels.reindex(columns=[*labels.columns, *added]).astype(_FROM_FILE)
    rows["star"] = pd.array(list(map(_name_with_header, rows["star"], read["star"])), "string")
    rows["instrument"] = read["instrument"].fillna(rows["instrument"])
    rows = rows.fillna({name: read[name] for name in _FROM_FILE if name != "star"})
    unknown = rows["ra"].isna() & rows["star"].map(names.star_key).isna()
    rows.loc[unknown, "star"] = list(map(names.designation_in_file, rows["source"][unknown]))
    return rows


def _name_with_header(name: object, header: object) -> object:
    """Combine the table's name for a star with the name in its file's header.

    The header adds its catalogue designations, unless they contradict the table.
    """
    keys = names.star_keys(name)
    if not keys:
        return header
    added = [key for key in names.star_keys(header) if names.is_designation(key)]
    return name if are_different_stars(keys, added) else " = ".join([str(name), *added])


def _reason_where(condition: pd.Series, reason: str) -> pd.Series:
    """Give `reason` to the rows where `condition` holds, for `Sample.without`."""
    return pd.Series(reason, condition.index[condition.to_numpy(bool)], dtype="string")
