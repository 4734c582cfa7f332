"""Turns the table of scores into the ranked stars, using all that is known of each."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from survey_scorer.model.manifest import Manifest
from survey_scorer.results.published import VELOCITIES_SCHEMA
from survey_scorer.stars.exposures import gather_exposures
from survey_scorer.stars.list_columns import collect_lists, list_items
from survey_scorer.stars.matching import match_stars
from survey_scorer.stars.name_keys import find_by_name
from survey_scorer.stars.planets import match_planets
from survey_scorer.stars.velocities.evidence import velocity_evidence
from survey_scorer.stars.velocities.from_spectra import measured_velocities
from survey_scorer.stars.velocities.jitter import expected_jitter_ms
from survey_scorer.stars.velocities.nights import nightly_means, without_repeats
from survey_scorer.stars.velocities.updating import update_probabilities
from survey_scorer.targets import combining
from survey_scorer.targets.candidates import training_stars
from survey_scorer.targets.schema import CANDIDATES_SCHEMA, PLANET_COLUMNS, STAR_FLAGS

logger = logging.getLogger(__name__)

#: The columns of a star from which its jitter is estimated.
_SIGNS_OF_JITTER = ("ca_hk_index", "line_fwhm_kms", "resolving_power", "teff", "logg", "log_rhk")
#: The candidates are in ascending order of these columns of `RankedStars.with_order`.
SORT_COLUMNS = ["unranked", "minus_p_giant", "minus_raw_score", "star"]


class RankedStars(NamedTuple):
    """The stars of one table of scores, in the order of their ranks."""

    candidates: pa.Table
    """The rows of `candidates.parquet`."""
    velocities: pa.Table
    """The rows of `velocities.parquet`: the nightly means of the stars that have more than one."""
    order: pa.Table
    """The `SORT_COLUMNS` of the candidates, other than `star`."""
    matched: dict[str, int]
    """For each table of velocities, how many of its stars were found."""

    def with_order(self) -> pa.Table:
        """The candidates, with the columns by which to merge them with those of other regions."""
        table = self.candidates
        for name, values in zip(self.order.column_names, self.order.columns, strict=True):
            table = table.append_column(name, values)
        return table


def rank_stars(
    scores: pd.DataFrame,
    manifest: Manifest,
    hosts: pd.DataFrame | None = None,
    star_table: pd.DataFrame | None = None,
    velocities: Mapping[str, pd.DataFrame] | None = None,
    *,
    weigh: Callable[[pd.DataFrame, pd.Series], pd.DataFrame] = velocity_evidence,
) -> RankedStars:
    """Combine spectra into stars, update their scores by their velocities, and rank them.

    A star is ranked on its unflagged spectra. One that has none is scored on the others, and
    follows the ranked stars with no rank.

    Parameters
    ----------
    scores
        The rows of `scores.parquet`.
    manifest
        The manifest of the model that gave the scores.
    hosts, star_table
        The known hosts from `read_planets`, and the user's table of stars from `read_stars`.
    velocities
        Tables from `read_velocities`, by their names. Of two that share an exposure, the first
        is used.
    weigh
        The function that weighs the nightly velocities, given each star's jitter. A run passes
        one that reuses the results of the run before.
    """
    if not (scores["status"] == "scored").any():
        return RankedStars(
            CANDIDATES_SCHEMA.empty_table(), VELOCITIES_SCHEMA.empty_table(), pa.table({}), {}
        )
    exposures, stars = gather_exposures(scores, star_table)
    exposures["night"] = combining.number_nights(exposures)
    is_ranked = exposures.groupby("group")["clean"].any()
    of_unranked_star = ~is_ranked.to_numpy()[exposures["group"]]
    used = exposures[exposures["clean"] | of_unranked_star]
    table = pd.concat(
        [
            _identify(stars, manifest, hosts),
            combining.combine_scores(used, manifest),
            combining.observing_history(exposures),
            combining.motion_and_activity(exposures),
        ],
        axis=1,
    )

    nights, matched = _gather_velocities(exposures, table, velocities or {})
    jitter_ms = expected_jitter_ms(**{name: table[name] for name in _SIGNS_OF_JITTER})
    evidence = weigh(nights, pd.Series(jitter_ms, table.index))
    table = table.join(
        update_probabilities(evidence, table["score"], table["score_low"], table["score_high"])
    )

    for name in "source", "member":
        table[f"best_{name}"] = scores[name].iloc[table["best_row"]].to_numpy()
    table["mostly_flagged"] = table["n_used"] < table["n_spectra"] / 2
    table["quality_flags"] = _flags(table, used)
    table["rank"] = np.nan  # It is filled in once the stars are in order.

    keys = pa.table(
        {
            "unranked": ~is_ranked,
            "minus_p_giant": (-table["p_giant"]).fillna(np.inf),
            # The score is constant beyond the ends of the occurrence law, so [Fe/H] breaks ties.
            "minus_raw_score": (-table["raw_score"]).fillna(np.inf),
            "star": table["star"],
        }
    )
    order = pc.sort_indices(keys, [(name, "ascending") for name in SORT_COLUMNS])
    ranked = RankedStars(
        candidates=_to_arrow(table, CANDIDATES_SCHEMA).take(order),
        velocities=_published_velocities(nights, table["star"]),
        order=keys.drop_columns("star").take(order),
        matched=matched,
    )
    [numbered] = number_ranks([ranked.with_order()])
    return ranked._replace(candidates=numbered)


def number_ranks(pages: Iterable[pa.Table]) -> Iterator[pa.Table]:
    """Number the ranks of pages that have the `SORT_COLUMNS` and are sorted by them."""
    field, first = CANDIDATES_SCHEMA.field("rank"), 1
    for page in pages:
        unranked = page["unranked"].to_numpy()
        rank = pa.array(np.arange(first, first + len(page)), field.type, mask=unranked)
        first += len(page)
        page = page.select(CANDIDATES_SCHEMA.names)
        yield page.set_column(page.column_names.index(field.name), field, rank)


def log_velocity_matches(tables: Mapping[str, pd.DataFrame], matched: Mapping[str, int]) -> None:
    """Log how many stars of each table of velocities have a spectrum."""
    for name, table in tables.items():
        found = matched.get(name, 0)
        text = f"{name}: {found:,} of its {table['star'].nunique():,} stars have a spectrum"
        if table.empty:
            logger.warning("%s has no rows, so it gives no velocities", name)
        elif found:
            logger.info(text)
        else:
            logger.warning("%s. If they go by other names here, give those with --stars", text)


def _identify(stars: pd.DataFrame, manifest: Manifest, hosts: pd.DataFrame | None) -> pd.DataFrame:
    """Each star's names and position, its known planets, and whether the model trained on it."""
    planets = dict.fromkeys(PLANET_COLUMNS) if hosts is None else match_planets(stars, hosts)
    trained = training_stars(manifest)
    in_training = match_stars(stars, trained)["match"] >= 0 if len(trained) else False
    table = stars.drop(columns="n_spectra").rename(columns={"doubtful": "doubtful_identity"})
    return table.round({"ra": 6, "dec": 6}).assign(**planets, in_training=in_training)


def _gather_velocities(
    exposures: pd.DataFrame, stars: pd.DataFrame, tables: Mapping[str, pd.DataFrame]
) -> tuple[pd.DataFrame, dict[str, int]]:
    """Each star's nightly velocities, and how many stars of each table were found.

    A pipeline's velocity of an exposure is preferred to ours.
    """
    measured = measured_velocities(exposures)
    given, matched = measured.iloc[:0], {}
    for (name, table), star in zip(tables.items(), _find_stars(tables, stars), strict=True):
        matched[name] = table["star"][star >= 0].nunique()
        given = without_repeats(given, table.assign(star=star)[star >= 0])
    return nightly_means(without_repeats(given, measured)), matched


def _find_stars(tables: Mapping[str, pd.DataFrame], stars: pd.DataFrame) -> list[NDArray[np.intp]]:
    """For each table, the star of each row, or -1. The stars are searched once for them all."""
    if not tables:
        return []
    written = [table["star"].astype("string") for table in tables.values()]
    ends = np.cumsum([len(names) for names in written])
    return np.split(find_by_name(pd.concat(written, ignore_index=True), stars), ends[:-1])


def _published_velocities(nights: pd.DataFrame, display_names: pd.Series) -> pa.Table:
    """The nights of the stars that have several, sorted by their display names and then by time."""
    nights = nights[nights["star"].duplicated(keep=False)]
    names = pa.array(display_names, pa.string())
    star = nights["star"].to_numpy(np.intp)
    alphabetical_place = pc.rank(names).to_numpy()
    order = alphabetical_place[star].argsort(kind="stable")
    nights = nights.take(order).assign(star=pd.array(names.take(star[order]), "string"))
    return _to_arrow(nights, VELOCITIES_SCHEMA)


def _flags(table: pd.DataFrame, used: pd.DataFrame) -> pd.Series:
    """Each star's flags: those of the spectra that gave its score, and then its own."""
    raised = list_items(used["quality_flags"])
    group = used["group"][raised.index]
    pairs = [combining.distinct_values(raised.reset_index(drop=True), group.reset_index(drop=True))]
    # Without a table of planets, some of these columns are absent.
    for name, is_raised in table.reindex(columns=[*STAR_FLAGS], fill_value=False).items():
        pairs.append(pd.DataFrame({"group": table.index[is_raised], "value": name}))
    flags = pd.concat(pairs)
    return collect_lists(flags["value"], flags["group"], len(table))


def _to_arrow(table: pd.DataFrame, schema: pa.Schema) -> pa.Table:
    """The columns of a table that a schema names, with its types."""
    columns = [pa.array(table[field.name], from_pandas=True).cast(field.type) for field in schema]
    return pa.table(columns, schema=schema)
