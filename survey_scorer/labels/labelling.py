"""Making a label table from spectra and a table of known planets."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from survey_scorer.archives.listing import archive_of, has_scheme, is_manifest, list_sources
from survey_scorer.errors import UsageError
from survey_scorer.labels.reading import FEH_FROM, PARAMETERS, read_spectrum_list
from survey_scorer.labels.sample import Sample, abridge, all_names, identify_stars
from survey_scorer.results.output import SCORES
from survey_scorer.results.published import read_scores
from survey_scorer.results.rows import FORGOTTEN, SUPERSEDED
from survey_scorer.spectra.classes import UNRANKED_CLASSES
from survey_scorer.spectra.flags import is_sunlight
from survey_scorer.stars.planet_tables import GIANT_MASS
from survey_scorer.stars.planets import match_planets, read_planets
from survey_scorer.text import spreadsheet_text

if TYPE_CHECKING:
    from distributed import Client

#: Section 3.4.1.
MOST_PER_STAR = 25


@dataclass(frozen=True)
class Labelling:
    sample: Sample
    changed: pd.DataFrame
    """The stars whose label in the input the planet table changes: `star`, and the new `host`."""
    notes: list[str]

    def summary(self) -> list[str]:
        return [*self.sample.summary(), *self.notes]

    def write(self, out: str | Path) -> Path:
        """Write the labels as CSV, and beside them what was dropped, whose path is returned."""
        out = Path(out)
        dropped = out.with_name(f"{out.stem}.dropped.csv")
        optional = self.sample.rows.reindex(columns=[*PARAMETERS, FEH_FROM])
        given = optional.columns[optional.notna().any()]
        columns = ["host", "basis", "instrument", "ra", "dec", "snr", *given]
        try:
            out.parent.mkdir(parents=True, exist_ok=True)
            self._save(self.sample.dropped, ["reason"], dropped)
            self._save(self.sample.rows, columns, out)
        except OSError as error:
            raise UsageError(f"cannot write {error.filename}: {error.strerror}") from None
        return dropped

    def _save(self, rows: pd.DataFrame, columns: list[str], path: Path) -> None:
        stars = self.sample.stars
        named = [
            all_names(*star) if star[1] else ""
            for star in zip(stars["star"], stars["names"], strict=True)
        ]
        table = rows[columns].copy()
        table.insert(0, "star", [named[group] for group in rows["group"]])
        # Star names ignore the quote that this may add.
        for name in {"star", "basis", "instrument", "reason", FEH_FROM} & set(table):
            table[name] = table[name].astype("string").map(spreadsheet_text, na_action="ignore")
        if rows["member"].notna().any():
            table.insert(0, "member", rows["member"])
        table.insert(0, "path", [_relative(source, path.parent) for source in rows["source"]])
        table.to_csv(path, index=False, float_format="%.10g")


def make_labels(
    sources: str | Path | Sequence[str | Path],
    planets: str | Path | Sequence[str | Path],
    *,
    spectra: str | Path | None = None,
    giant_mass: tuple[float, float] = GIANT_MASS,
    select: bool | None = None,
    most_per_star: int = MOST_PER_STAR,
    workers: int | None = None,
    client: "Client | None" = None,
    progress: Callable[[int, int], None] | None = None,
) -> Labelling:
    """Label the stars of some spectra as hosts of a giant planet, or as not known to be.

    A source is whatever `run` takes, a run's output folder, or a label table such as the paper's
    (see `read_spectrum_list` for `spectra`). Nothing is downloaded from ESO: a spectrum that is
    only there is known by its name alone. `select` keeps each star's upper half by S/N, up to
    `most_per_star`; by default it does so unless the sources are labelled already. Files are read
    as a run reads them, by your own Dask `client` or by `workers` on this machine.
    """
    hosts = read_planets(planets, giant_mass=giant_mass)
    sources = [sources] if isinstance(sources, str | Path) else sources
    parts = [_describe(str(source), spectra) for source in sources]
    labels, inputs = (pd.concat(part, ignore_index=True) for part in zip(*parts, strict=True))
    described = ["source", "member", "star", "host", "instrument", "ra", "dec"]
    labels = labels.reindex(columns=[*described, *PARAMETERS, FEH_FROM])
    labels = labels.astype({"member": "Int32", "host": "boolean", "star": "string"})
    unread = labels[inputs.pop("unread")]
    if len(unread):
        read = _read(unread, workers, client, progress)
        read.index = unread.index[read["turn"]]
        inputs = pd.concat([inputs.drop(index=unread.index), read]).sort_index(kind="stable")
        labels = _for_each_spectrum(labels, inputs.index)
        inputs = inputs.reset_index(drop=True)

    labelling = label_stars(labels, inputs, hosts)
    sample, notes = labelling.sample, labelling.notes
    if labels["host"].isna().all() if select is None else select:
        sample = sample.without(_paper_selection(sample.rows, most_per_star))
    if sample.rows.empty:
        raise UsageError(" ".join(["no spectrum can be labelled.", *sample.summary()[1:]]))
    if sample.rows["host"].nunique() == 1:
        notes.append("These labels are of one class only, so nothing can be trained on them.")
    if models := sample.rows[FEH_FROM].dropna().unique().tolist():
        notes.append(
            f"`feh` is the estimate of {abridge(models)}, so it is no independent check of it."
        )
    return Labelling(sample, labelling.changed, notes)


def label_stars(labels: pd.DataFrame, inputs: pd.DataFrame, hosts: pd.DataFrame) -> Labelling:
    """Label every spectrum that can be, by the table `hosts` of `read_planets`.

    `labels` is from `read_spectrum_list`, and `inputs` has a row for each with what its file holds.
    """
    # The planet table may know that two names are one star where no position can tell.
    sample = identify_stars(labels, inputs)
    found = match_planets(sample.stars, hosts)
    sure = found["host_name"].mask(found["doubtful_match"]).dropna()
    if len(twice := sure[sure.duplicated(keep=False)]):
        group = pd.concat([sample.rows, sample.dropped])["group"].sort_index()
        named = labels["star"].fillna("") + " = " + group.map(twice).astype("string")
        sample = identify_stars(labels.assign(star=named.fillna(labels["star"])), inputs)
        found = match_planets(sample.stars, hosts)
    sample, changed, notes = _label(sample, found)
    if labels["host"].notna().any():
        notes = [*_change_notes(changed), *notes]
    return Labelling(sample, changed, notes)


def _for_each_spectrum(labels: pd.DataFrame, rows: pd.Index) -> pd.DataFrame:
    """Repeat the row of a file of many spectra. What it says of one star is true of none."""
    labels = labels.loc[rows].reset_index(drop=True)
    several = pd.Series(rows.duplicated(keep=False))
    of_a_star = labels.columns.drop(["source", "instrument"])
    return labels.assign(**{name: labels[name].mask(several) for name in of_a_star})


def _label(sample: Sample, found: pd.DataFrame) -> tuple[Sample, pd.DataFrame, list[str]]:
    rows = sample.rows
    match = found.loc[rows["group"]].set_axis(rows.index)
    given = rows.groupby("group")["host"].transform("first")
    # What the tables leave open overturns no label that was given.
    by_name_only = match["may_be_host"] & ~match["name_conflict"]
    undetected = by_name_only | match["upper_limit"]
    host = match["known_giant"].mask(undetected | match["disputed_giant"], given)
    # With no label given, a star is a non-host if no table reports anything like a giant of it.
    host = host.mask(
        host.isna() & undetected & ~match["unknown_mass"] & ~match["disputed_giant"], False
    )
    basis = ("planets of " + match["host_name"]).fillna("no planet listed")
    basis[by_name_only] = "name not listed, and no position"
    basis[match["upper_limit"]] = "upper limits for " + match["host_name"]
    basis[match["disputed_giant"]] = "a disputed giant of " + match["host_name"]
    sample = Sample(rows.assign(host=host, basis=basis), sample.dropped, sample.stars)
    titles = rows["star"].astype("string")
    for condition, reason in (
        (pd.Series(map(is_sunlight, titles.fillna(""), rows["source"]), rows.index), "sunlight"),
        (rows["object_class"].isin(UNRANKED_CLASSES), "not a normal star: " + rows["object_class"]),
        (titles.isna(), "no name or position"),
        (match["doubtful_match"], "doubtful match: " + titles + " and " + match["host_name"]),
        (match["name_conflict"], "the name of one star and the position of another: " + titles),
        (host.isna() & match["disputed_giant"], "its giant planet is disputed: " + titles),
        (host.isna(), "a planet that may be a giant has no measured mass: " + titles),
    ):
        if condition.any():
            sample = sample.without(pd.Series(reason, rows.index, dtype="string")[condition])

    kept = sample.rows.drop_duplicates("group")
    changed = kept[(kept["host"] != given[kept.index]).fillna(False)][["star", "host"]]
    notes = []
    for these, title in (
        (by_name_only, "No position, and not in the planet table under this name"),
        (match["upper_limit"], "Only an upper limit on a planet's mass, so no giant is detected"),
        (match["disputed_giant"], "A disputed giant, so the label that was given stays"),
    ):
        if len(unsure := kept[these[kept.index]]):
            notes.append(f"{title} ({len(unsure):,}): {abridge(unsure['star'], 5)}.")
        if still := unsure["star"][unsure["host"]].tolist():
            notes.append(f"Of those, kept as hosts because they came so: {abridge(still, 50)}.")
    rows = sample.rows.astype({"host": bool})
    return Sample(rows, sample.dropped, sample.stars), changed.sort_values("star"), notes


def _change_notes(changed: pd.DataFrame) -> list[str]:
    notes = [
        f"{title} ({len(stars):,}): {'; '.join(stars)}."
        for title, host in (("Now hosts of a giant", True), ("No longer hosts of a giant", False))
        if (stars := changed["star"][changed["host"] == host].tolist())
    ]
    return notes or ["The planet table changes no label."]


def _paper_selection(rows: pd.DataFrame, most: int) -> pd.Series:
    """Why each spectrum is left out. One of unknown S/N can only be left out by the limit."""
    snr = rows["snr"].groupby(rows["group"])
    place = snr.rank(method="first", ascending=False, na_option="bottom")
    reasons = pd.Series(pd.NA, rows.index, dtype="string")
    reasons[place > most] = f"beyond its star's best {most}"
    lower = rows["snr"].notna() & (place > np.ceil(snr.transform("count") / 2))
    return reasons.mask(lower, "in its star's lower half by S/N")


def _describe(source: str, spectra: str | Path | None) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The spectra of a source: what a table says of each, and what is known of its file.

    The second table marks as `unread` the files that have to be read for that.
    """
    source = archive_of(source).table(source)
    run = source.removesuffix(SCORES) or "."
    if (Path(run) / SCORES).is_file():
        return _describe_run(read_scores(run))
    if is_manifest(source):
        labels = read_spectrum_list(source, spectra)
    else:
        found = list_sources([source])
        if found.problems or not found.files:
            raise UsageError("; ".join(found.problems) or f"no FITS file was found in {source}")
        named = [(file.source, file.star or None) for file in found.files]
        labels = pd.DataFrame(named, columns=["source", "star"])
    unread = [not archive_of(file).throttled for file in labels["source"]]
    return labels, pd.DataFrame({"unread": unread}, index=labels.index)


def _describe_run(scores: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """As `_describe`, from a run's table of scores.

    A spectrum that the run's model could not score may suit another, so it counts as read. The
    model's [Fe/H] is kept for those with no flag, since it is not to be trusted for the others.
    """
    usable = scores["flux_digest"].notna() & ~scores["cause"].isin([FORGOTTEN, SUPERSEDED])
    feh = scores["feh"].astype(float).where(scores["quality_flags"].str.len() == 0)
    labels = scores[["source", "member", "star"]].assign(
        feh=feh, feh_from=scores["model_id"].where(feh.notna())
    )
    status = scores["status"].astype("string").mask(usable, "ready")
    return labels, scores.assign(status=status, unread=False)


def _read(
    listed: pd.DataFrame,
    workers: int | None,
    client: "Client | None",
    progress: Callable[[int, int], None] | None,
) -> pd.DataFrame:
    from survey_scorer.runs.inputs import describe_files  # a run's folder needs none of this

    sources, members = listed["source"].tolist(), listed["member"]
    return describe_files(
        sources, client, workers=workers, members=members, expand=True, progress=progress
    )


def _relative(source: str, folder: Path) -> str:
    if has_scheme(source):
        return source
    path = Path(os.path.relpath(source, folder.resolve())).as_posix()
    return path if path[0].isalnum() or path[0] == "." else f"./{path}"
