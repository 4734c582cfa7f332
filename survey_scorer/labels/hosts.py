"""Deciding from a table of planets which stars are hosts of a giant, and which cannot be told."""

from dataclasses import replace

import pandas as pd

from survey_scorer.labels.label_table import Labelling
from survey_scorer.labels.sample import Sample, abridge, identify_stars
from survey_scorer.spectra.classes import UNRANKED_CLASSES
from survey_scorer.spectra.flags import is_sunlight
from survey_scorer.stars.planets import match_planets


def label_stars(labels: pd.DataFrame, inputs: pd.DataFrame, hosts: pd.DataFrame) -> Labelling:
    """Label every spectrum that can be labelled, and drop the others.

    `labels` is from `read_spectrum_list`, and `inputs` has a row for each of its rows with what
    the file holds. `hosts` is from `read_planets`.
    """
    sample, by_star = _match_with_hosts(labels, inputs, hosts)
    rows = sample.rows
    match = by_star.loc[rows["group"]].set_axis(rows.index)
    match["unplaced"] = match["may_be_host"] & ~match["name_conflict"]
    given = rows.groupby("group")["host"].transform("first")

    sample = replace(sample, rows=rows.assign(host=_decide(match, given), basis=_basis(match)))
    sample = _drop_undecided(sample, match)

    stars = sample.rows.drop_duplicates("group")
    overturned = (stars["host"] != given[stars.index]).fillna(False)
    changed = stars.loc[overturned, ["star", "host"]].sort_values("star")
    notes = _change_notes(changed) if labels["host"].notna().any() else []
    notes += _doubt_notes(stars, match.loc[stars.index])
    return Labelling(replace(sample, rows=sample.rows.astype({"host": bool})), changed, notes)


def _match_with_hosts(
    labels: pd.DataFrame, inputs: pd.DataFrame, hosts: pd.DataFrame
) -> tuple[Sample, pd.DataFrame]:
    """Group the spectra into stars, and give the row of `match_planets` for each star."""
    sample = identify_stars(labels, inputs)
    match = match_planets(sample.stars, hosts)
    host_name = match["host_name"].mask(match["doubtful_match"]).dropna()
    shared_name = host_name[host_name.duplicated(keep=False)]
    if shared_name.empty:
        return sample, match

    # Two stars that match one host are one star under two names, which no position had shown.
    # Given the host's name as an alias, they merge.
    group = pd.concat([sample.rows, sample.dropped])["group"].sort_index()
    with_alias = labels["star"].fillna("") + " = " + group.map(shared_name).astype("string")
    sample = identify_stars(labels.assign(star=with_alias.fillna(labels["star"])), inputs)
    return sample, match_planets(sample.stars, hosts)


def _decide(match: pd.DataFrame, given: pd.Series) -> pd.Series:
    """Say whether each spectrum's star is a host, or give NA if that cannot be told.

    `match` has the columns of `match_planets`, and `unplaced` for a star that may be in the table
    under another name. `given` is the label that the spectrum's star came with, if any.
    """
    inconclusive = match["unplaced"] | match["upper_limit"]
    # What the tables leave open overturns no label that was given.
    host = match["known_giant"].mask(inconclusive | match["disputed_giant"], given)
    # With no label given, a star is a non-host if no table reports anything like a giant of it.
    possible_giant = match["unknown_mass"] | match["disputed_giant"]
    return host.mask(host.isna() & inconclusive & ~possible_giant, False)


def _basis(match: pd.DataFrame) -> pd.Series:
    """Say in a few words what each label rests on."""
    basis = ("planets of " + match["host_name"]).fillna("no planet listed")
    basis[match["unplaced"]] = "name not listed, and no position"
    basis[match["upper_limit"]] = "upper limits for " + match["host_name"]
    basis[match["disputed_giant"]] = "a disputed giant of " + match["host_name"]
    return basis


def _drop_undecided(sample: Sample, match: pd.DataFrame) -> Sample:
    """Drop the spectra that have no label or no sure identity, for the first reason that holds."""
    rows = sample.rows
    star, unlabelled = rows["star"].astype("string"), rows["host"].isna()
    sunlight = pd.Series(map(is_sunlight, star.fillna(""), rows["source"]), rows.index)
    for condition, reason in (
        (sunlight, "sunlight"),
        (rows["object_class"].isin(UNRANKED_CLASSES), "not a normal star: " + rows["object_class"]),
        (star.isna(), "no name or position"),
        (match["doubtful_match"], "doubtful match: " + star + " and " + match["host_name"]),
        (match["name_conflict"], "the name of one star and the position of another: " + star),
        (unlabelled & match["disputed_giant"], "its giant planet is disputed: " + star),
        (unlabelled, "a planet that may be a giant has no measured mass: " + star),
    ):
        if condition.any():
            sample = sample.without(pd.Series(reason, rows.index, dtype="string")[condition])
    return sample


def _change_notes(changed: pd.DataFrame) -> list[str]:
    """List the stars whose given label was overturned."""
    notes = []
    for title, host in (("Now hosts of a giant", True), ("No longer hosts of a giant", False)):
        stars = changed.loc[changed["host"] == host, "star"].tolist()
        if stars:
            notes.append(f"{title} ({len(stars):,}): {'; '.join(stars)}.")
    return notes or ["The planet table changes no label."]


def _doubt_notes(stars: pd.DataFrame, match: pd.DataFrame) -> list[str]:
    """List the labelled stars that the table of planets leaves in doubt."""
    notes = []
    for doubt, title in (
        ("unplaced", "No position, and not in the planet table under this name"),
        ("upper_limit", "Only an upper limit on a planet's mass, so no giant is detected"),
        ("disputed_giant", "A disputed giant, so the label that was given stays"),
    ):
        doubted = stars[match[doubt]]
        if len(doubted):
            notes.append(f"{title} ({len(doubted):,}): {abridge(doubted['star'], 5)}.")
        hosts = doubted.loc[doubted["host"], "star"].tolist()
        if hosts:
            notes.append(f"Of those, these keep their label of host: {abridge(hosts, 50)}.")
    return notes
