"""From the table of scores to the ranked stars, by all that is known of each."""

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
from survey_scorer.stars.list_columns import list_items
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
from survey_scorer.targets.schema import CANDIDATES_SCHEMA, STAR_FLAGS

logger = logging.getLogger(__name__)

#: The columns of a star from which its jitter is estimated.
_SIGNS_OF_JITTER = ("ca_hk_index", "line_fwhm_kms", "resolving_power", "teff", "logg", "log_rhk")
#: The columns of `RankedStars.with_order`, by which the candidates are in ascending order.
SORT_COLUMNS = ["unranked", "minus_p_giant", "minus_merit", "star"]


class RankedStars(NamedTuple):
    candidates: pa.Table
    velocities: pa.Table
    """The nightly velocities of the stars that have more than one."""
    order: pa.Table
    """What the candidates are sorted by before their names."""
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
        one that reuses the last night's results.
    """
    if not (scores["status"] == "scored").any():
        empty = CANDIDATES_SCHEMA.empty_table(), VELOCITIES_SCHEMA.empty_table(), pa.table({})
        return RankedStars(*empty, {})
    spectra, stars = gather_exposures(scores, star_table)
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
    nights, matched = _gather_velocities(spectra, table, velocities or {})
    jitter_ms = expected_jitter_ms(**{name: table[name] for name in _SIGNS_OF_JITTER})
    evidence = weigh(nights, pd.Series(jitter_ms, table.index))
    table = table.join(
        update_probabilities(evidence, table["score"], table["score_low"], table["score_high"])
    )

    for name in "source", "member":
        table[f"best_{name}"] = scores[name].iloc[table["best_row"]].to_numpy()
    table["mostly_flagged"] = table["n_used"] < table["n_spectra"] / 2
    table["quality_flags"] = _flags(table, used)
    table["rank"] = np.nan
    # The score is constant beyond the ends of the occurrence law. There [Fe/H] breaks the tie.
    descending = (-table[["p_giant", "merit"]]).fillna(np.inf).add_prefix("minus_")
    keys = pa.table({"unranked": ~clean, **descending, "star": table["star"]})
    order = pc.sort_indices(keys, [(name, "ascending") for name in SORT_COLUMNS])
    ranking = RankedStars(
        _to_arrow(table, CANDIDATES_SCHEMA).take(order),
        _by_star(nights[nights["star"].duplicated(keep=False)], table["star"]),
        keys.drop_columns("star").take(order),
        matched,
    )
    return ranking._replace(candidates=next(number_ranks([ranking.with_order()])))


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
    unknown = dict.fromkeys(["known_host", "known_giant", "known_planets", "host_name"])
    trained = training_stars(manifest)
    table = stars.drop(columns="n_spectra").rename(columns={"doubtful": "doubtful_identity"})
    return table.round({"ra": 6, "dec": 6}).assign(
        **(unknown if hosts is None else match_planets(stars, hosts)),
        in_training=len(trained) > 0 and match_stars(stars, trained)["match"] >= 0,
    )


def _gather_velocities(
    spectra: pd.DataFrame, stars: pd.DataFrame, tables: Mapping[str, pd.DataFrame]
) -> tuple[pd.DataFrame, dict[str, int]]:
    """Each star's nightly velocities, and how many stars of each table were found.

    A pipeline's velocity of an exposure is preferred to ours.
    """
    measured = measured_velocities(spectra)
    given, matched = measured.iloc[:0], {}
    for (name, table), star in zip(tables.items(), _find_stars(tables, stars), strict=True):
        matched[name] = table["star"][star >= 0].nunique()
        given = without_repeats(given, table.assign(star=star)[star >= 0])
    return nightly_means(without_repeats(given, measured)), matched


def _find_stars(tables: Mapping[str, pd.DataFrame], stars: pd.DataFrame) -> list[NDArray[np.intp]]:
    """For each table, the star of each row, or -1. The catalogue is searched once for them all."""
    if not tables:
        return []
    written = [table["star"].astype("string") for table in tables.values()]
    ends = np.cumsum([len(names) for names in written])
    return np.split(find_by_name(pd.concat(written, ignore_index=True), stars), ends[:-1])


def _by_star(nights: pd.DataFrame, titles: pd.Series) -> pa.Table:
    """The nights under their stars' titles, in order of those. A star's own keep their order."""
    titles = pa.array(titles, pa.string())
    star = nights["star"].to_numpy(np.intp)
    order = pc.rank(titles).to_numpy()[star].argsort(kind="stable")
    nights = nights.take(order).assign(star=pd.array(titles.take(star[order]), "string"))
    return _to_arrow(nights, VELOCITIES_SCHEMA)


def _flags(table: pd.DataFrame, used: pd.DataFrame) -> pd.Series:
    """Each star's flags: those of the spectra that gave its score, and then its own."""
    raised = list_items(used["quality_flags"])
    group = used["group"][raised.index]
    pairs = [combining.distinct_values(raised.reset_index(drop=True), group.reset_index(drop=True))]
    # Without a table of planets, some of these columns are absent.
    for name, is_raised in table.reindex(columns=[*STAR_FLAGS], fill_value=False).items():
        pairs.append(pd.DataFrame({"group": table.index[is_raised], "value": name}))
    return combining.lists_by_star(pd.concat(pairs), len(table))


def _to_arrow(table: pd.DataFrame, schema: pa.Schema) -> pa.Table:
    columns = [pa.array(table[field.name], from_pandas=True).cast(field.type) for field in schema]
    return pa.table(columns, schema=schema)
