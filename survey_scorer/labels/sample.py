"""Settling which star each labelled spectrum is of, and which spectra can be used."""

from collections.abc import Iterable
from dataclasses import dataclass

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

_BOTH_LABELS = "both labels"


@dataclass(frozen=True)
class Sample:
    """Labelled spectra, by star. Both tables of spectra keep the index of the label table."""

    rows: pd.DataFrame
    """The spectra to use. `group` is their row of `stars`, and `star` its name."""
    dropped: pd.DataFrame
    """The others, with a `reason` that reads `cause` or `cause: detail`."""
    stars: pd.DataFrame
    """The table of `group_stars`, for the spectra used and dropped."""

    def without(self, reasons: pd.Series) -> "Sample":
        """Drop the rows for which there is a reason."""
        reasons = reasons.reindex(self.rows.index).dropna()
        gone = self.rows.loc[reasons.index].assign(reason=reasons)
        dropped = pd.concat([self.dropped, gone]).sort_index()
        return Sample(self.rows.drop(index=reasons.index), dropped, self.stars)

    def training_stars(self, used: NDArray[np.bool_] | None = None) -> tuple[TrainingStar, ...]:
        """The stars of the rows where `used` is true, each under all its names."""
        groups = (self.rows if used is None else self.rows[used])["group"].unique()
        stars = self.stars.loc[np.sort(groups)].astype(object)
        return tuple(
            TrainingStar(name=all_names(star.star, star.names), ra=star.ra, dec=star.dec)
            for star in stars.where(stars.notna(), None).itertuples()
        )

    def unrelated(
        self, inputs: pd.DataFrame, listed: pd.DataFrame | None = None
    ) -> NDArray[np.bool_]:
        """Which rows of `inputs` are not, and might not be, of a labelled star.

        `listed` is what a table says of the same rows, as `read_spectrum_list` gives it.
        """
        labelled = pd.concat([self.rows, self.dropped[self.dropped["host"].notna()]])
        same = _spectrum_ids(inputs).isin(_spectrum_ids(labelled))
        if "flux_digest" in inputs:
            same |= inputs["flux_digest"].isin(labelled["flux_digest"].dropna())
        others = group_stars(
            _with_headers(inputs[["source"]] if listed is None else listed, inputs)
        )
        related = may_be_among(others.table, self.stars.loc[labelled["group"].unique()])
        related[others.index[same.to_numpy()]] = True
        return ~related[others.index]

    def summary(self) -> list[str]:
        """What is used, what was merged, and what was dropped and why."""
        stars = self.stars.loc[self.rows["group"].unique()]
        hosts = self.rows.drop_duplicates("group")["host"].sum()
        lines = [f"{len(self.rows):,} spectra of {len(stars):,} stars, {hosts:,} of them hosts."]
        merged = stars[stars["names"].map(len) > 1]
        if len(merged):
            aliases = map(all_names, merged["star"], merged["names"])
            lines.append(f"Stars under several names ({len(merged):,}): {abridge(aliases)}.")
        for cause, reasons in self.dropped.groupby(self.dropped["reason"].str.split(":").str[0]):
            details = [*filter(None, reasons["reason"].str.partition(": ")[2].unique())]
            shown = abridge(details, 10 if cause == _BOTH_LABELS else 2)
            lines.append(f"Dropped {len(reasons):,}: {cause}{f' ({shown})' if shown else ''}.")
        if doubtful := stars["star"][stars["doubtful"]].dropna().tolist():
            lines.append(f"Names or positions disagree, so check: {abridge(doubtful)}.")
        if unplaced := stars["ra"].isna().sum():
            lines.append(
                f"Stars with no position: {unplaced:,}. One that is listed under two unrelated "
                "names, or under none, counts as several."
            )
        return lines


def make_sample(labels: pd.DataFrame, inputs: pd.DataFrame | None = None) -> Sample:
    """Merge each star's names, then drop what cannot be trusted to have one star and one label.

    `labels` is from `read_labels`. `inputs` has a row for each, with what the files hold, as
    `prepare_inputs` or `read_scores` gives it.
    """
    sample = identify_stars(labels, inputs)
    sample = sample.without(_where(sample.rows["host"].isna(), "no label"))
    return Sample(sample.rows.astype({"host": bool}), sample.dropped, sample.stars)


def identify_stars(labels: pd.DataFrame, inputs: pd.DataFrame | None = None) -> Sample:
    """As `settle_labels`, but spectra with no label stay."""
    rows = _with_headers(labels, pd.DataFrame(index=labels.index) if inputs is None else inputs)
    found = group_stars(rows)
    star = found.table.iloc[found.index].set_axis(rows.index)
    rows["star"], rows["group"] = star["star"], found.index
    unread, reason = rows.pop("status").isin(("rejected", "deferred", "failed")), rows.pop("reason")
    sample = Sample(rows, rows.assign(reason=reason).iloc[:0], found.table)

    both = rows.groupby("group")["host"].transform("nunique") > 1
    aliases = star["star"][both].combine(star["names"][both], all_names).astype("string")
    sample = sample.without(f"{_BOTH_LABELS}: " + aliases)
    sample = sample.without(reason.fillna("not read")[unread])
    torn = star["doubtful"] & (star["names"].map(len) == 0)
    sample = sample.without(_where(torn, "no name, and a position that fits more than one star"))
    for exposure in (_spectrum_ids(rows), rows["flux_digest"]):
        kept = sample.rows.sort_values(["host", "star"], kind="stable")  # The best copy is first.
        same = exposure[kept.index].dropna()
        copies = kept.loc[same.index, ["star", "host"]].groupby(same)
        clash = (copies.transform("nunique") > 1).any(axis=1)
        sample = sample.without(_where(clash, "one spectrum is listed under two stars or labels"))
        sample = sample.without(_where(same.duplicated(), "a copy of another spectrum"))
    return sample


def may_be_among(stars: pd.DataFrame, others: pd.DataFrame) -> NDArray[np.bool_]:
    """Which `stars` could be one of `others`, even doubtfully, at the fastest proper motion."""
    generous = others.assign(max_motion=FASTEST_MOTION)
    return match_stars(stars, generous)["match"].to_numpy() >= 0


def all_names(title: object, keys: list[str]) -> str:
    """`HD 10700 = tau Cet`, which `star_keys` takes apart again."""
    return " = ".join([title if isinstance(title, str) else "", *keys[1:]])


def abridge(items: Iterable[str], most: int = 10) -> str:
    items = list(items)
    return "; ".join(items[:most]) + (f"; and {len(items) - most:,} more" * (len(items) > most))


def _spectrum_ids(rows: pd.DataFrame) -> pd.Series:
    """What two rows share if they list the same spectrum of the same file or archive product."""
    members = rows["member"].astype("Int32").fillna(0) if "member" in rows else 0
    return rows["source"].map(exposure_id) + "#" + pd.Series(members, rows.index).astype(str)


def _with_headers(listed: pd.DataFrame, inputs: pd.DataFrame) -> pd.DataFrame:
    """What a table says of its spectra, completed by what their files hold."""
    kinds = dict.fromkeys(("ra", "dec", "pointing_arcsec", "mjd", "snr"), "float64")
    kinds |= {"member": "Int32", "object_class": "string"}
    kinds |= dict.fromkeys(("star", "instrument", "flux_digest", "status", "reason"), "string")
    read = inputs.set_axis(listed.index).reindex(columns=list(kinds)).astype(kinds)
    rows = listed.reindex(columns=list(dict.fromkeys([*listed, *kinds]))).astype(kinds)
    rows["star"] = pd.array(list(map(_name_with_header, rows["star"], read["star"])), "string")
    rows["instrument"] = read["instrument"].fillna(rows["instrument"])
    rows = rows.fillna({name: read[name] for name in kinds if name != "star"})
    blank = rows["ra"].isna() & rows["star"].map(names.star_key).isna()
    rows.loc[blank, "star"] = [names.designation_in_file(path) for path in rows["source"][blank]]
    return rows


def _name_with_header(name: object, header: object) -> object:
    """The table's name for a star, with the header's if that adds a catalogue's and agrees."""
    keys = names.star_keys(name)
    if not keys:
        return header
    added = [key for key in names.star_keys(header) if names.is_designation(key)]
    return name if are_different_stars(keys, added) else " = ".join([str(name), *added])


def _where(condition: pd.Series, reason: str) -> pd.Series:
    return pd.Series(reason, condition.index[condition.to_numpy(bool)], dtype="string")
