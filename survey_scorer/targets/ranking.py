"""From the table of scores to the ranked stars, by all that is known of each."""

import logging
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray

from survey_scorer.model.manifest import Manifest
from survey_scorer.results.published import VELOCITIES_SCHEMA
from survey_scorer.stars.exposures import gather_exposures
from survey_scorer.stars.keys import find_by_name
from survey_scorer.stars.lists import items_of
from survey_scorer.stars.matching import match_stars
from survey_scorer.stars.planets import match_planets
from survey_scorer.stars.velocities.evidence import summarise
from survey_scorer.stars.velocities.jitter import expected_jitter_ms
from survey_scorer.stars.velocities.measured import measured_velocities
from survey_scorer.stars.velocities.series import nightly, without_repeats
from survey_scorer.stars.velocities.updating import update
from survey_scorer.targets import combining
from survey_scorer.targets.candidates import training_stars
from survey_scorer.targets.schema import CANDIDATES_SCHEMA, STAR_FLAGS

logger = logging.getLogger(__name__)

#: The columns of a star from which its jitter is estimated.
_SIGNS_OF_JITTER = ("ca_hk_index", "line_fwhm_kms", "resolving_power", "teff", "logg", "log_rhk")


class Ranking(NamedTuple):
    candidates: pa.Table
    velocities: pa.Table
    """The nightly velocities of the stars that have more than one."""


def rank_stars(
    scores: pd.DataFrame,
    manifest: Manifest,
    hosts: pd.DataFrame | None = None,
    listed: pd.DataFrame | None = None,
    velocities: Mapping[str, pd.DataFrame] | None = None,
    *,
    summarise: Callable[[pd.DataFrame, pd.Series], pd.DataFrame] = summarise,
) -> Ranking:
    """Combine spectra into stars, update their scores by their velocities, and rank them.

    A star is ranked on its unflagged spectra. One that has none is scored on the others, and
    follows the ranked stars with no rank.

    Parameters
    ----------
    scores
        The rows of `scores.parquet`.
    manifest
        The manifest of the model that gave the scores.
    hosts, listed
        The known hosts from `read_planets`, and the user's table of stars from `read_stars`.
    velocities
        Tables from `read_velocities`, by their names. Of two that share an exposure, the first
        is used.
    summarise
        The function that weighs the nightly velocities, given each star's jitter. A run passes
        one that reuses the last night's results.
    """
    if not (scores["status"] == "scored").any():
        return Ranking(CANDIDATES_SCHEMA.empty_table(), VELOCITIES_SCHEMA.empty_table())
    spectra, stars = gather_exposures(scores, listed)
    spectra["night"] = combining.number_nights(spectra)
    clean = spectra.groupby("group")["clean"].any()
    used = spectra[spectra["clean"] | ~clean.to_numpy()[spectra["group"]]]
    table = pd.concat(
        [
            _identify(stars, manifest, hosts),
            combining.combine_scores(used, manifest),
            combining.history(spectra),
            combining.motion_and_activity(spectra),
        ],
        axis=1,
    )
    nights = _gather_velocities(spectra, table, velocities or {})
    jitter_ms = expected_jitter_ms(**{name: table[name] for name in _SIGNS_OF_JITTER})
    evidence = summarise(nights, pd.Series(jitter_ms, table.index))
    table = table.join(update(evidence, table["score"], table["score_low"], table["score_high"]))

    for name in "source", "member":
        table[f"best_{name}"] = scores[name].iloc[table["best_row"]].to_numpy()
    table["mostly_flagged"] = table["n_used"] < table["n_spectra"] / 2
    table["quality_flags"] = _flags(table, used)
    table["clean"] = clean
    # The score is constant beyond the ends of the occurrence law. There [Fe/H] breaks the tie.
    table = table.sort_values(
        ["clean", "p_giant", "merit", "star"], ascending=[False, False, False, True]
    )
    table["rank"] = table["clean"].cumsum().where(table["clean"])

    nights = nights[nights["star"].duplicated(keep=False)]
    nights = nights.assign(star=nights["star"].map(table["star"])).sort_values(["star", "mjd"])
    return Ranking(_to_arrow(table, CANDIDATES_SCHEMA), _to_arrow(nights, VELOCITIES_SCHEMA))


def _identify(stars: pd.DataFrame, manifest: Manifest, hosts: pd.DataFrame | None) -> pd.DataFrame:
    """Each star's names and position, its known planets, and whether the model trained on it."""
    unknown = dict.fromkeys(["known_host", "known_giant", "known_planets", "host_name"])
    trained = training_stars(manifest)
    table = stars.drop(columns="n_spectra").rename(columns={"doubtful": "doubtful_identity"})
    return table.round({"ra": 6, "dec": 6}).assign(
        **(unknown if hosts is None else match_planets(stars, hosts)),
        in_training=len(trained) > 0 and match_stars(stars, trained)["match"] >= 0,
    )


def _gather_velocities(
    spectra: pd.DataFrame, stars: pd.DataFrame, tables: Mapping[str, pd.DataFrame]
) -> pd.DataFrame:
    """Each star's nightly velocities. A pipeline's velocity of an exposure is preferred to ours."""
    measured = measured_velocities(spectra)
    given = measured.iloc[:0]
    for (name, table), star in zip(tables.items(), _find_stars(tables, stars), strict=True):
        _say_how_many_match(name, table["star"], found=star >= 0)
        given = without_repeats(given, table.assign(star=star)[star >= 0])
    return nightly(without_repeats(given, measured))


def _find_stars(tables: Mapping[str, pd.DataFrame], stars: pd.DataFrame) -> list[NDArray[np.intp]]:
    """For each table, the star of each row, or -1. The catalogue is searched once for them all."""
    if not tables:
        return []
    written = [table["star"].astype("string") for table in tables.values()]
    ends = np.cumsum([len(names) for names in written])
    return np.split(find_by_name(pd.concat(written, ignore_index=True), stars), ends[:-1])


def _say_how_many_match(name: str, stars: pd.Series, found: NDArray[np.bool_]) -> None:
    text = f"{name}: {stars[found].nunique():,} of its {stars.nunique():,} stars have a spectrum"
    if stars.empty:
        logger.warning("%s has no rows, so it gives no velocities", name)
    elif found.any():
        logger.info(text)
    else:
        logger.warning("%s. If they go by other names here, give those with --stars", text)


def _flags(table: pd.DataFrame, used: pd.DataFrame) -> pd.Series:
    """Each star's flags: those of the spectra that gave its score, and then its own."""
    raised = items_of(used["quality_flags"])
    group = used["group"][raised.index]
    pairs = [combining.distinct_values(raised.reset_index(drop=True), group.reset_index(drop=True))]
    # Without a table of planets, some of these columns are absent.
    for name, is_raised in table.reindex(columns=[*STAR_FLAGS], fill_value=False).items():
        pairs.append(pd.DataFrame({"group": table.index[is_raised], "value": name}))
    return combining.lists_by_star(pd.concat(pairs), len(table))


def _to_arrow(table: pd.DataFrame, schema: pa.Schema) -> pa.Table:
    columns = [pa.array(table[field.name], from_pandas=True).cast(field.type) for field in schema]
    return pa.table(columns, schema=schema)
