"""Gathers the scored exposures of each star, and counts every copy of one only once."""

import numpy as np
import pandas as pd

from survey_scorer.columns import columns_of
from survey_scorer.model.verdict import Verdict
from survey_scorer.spectra.exposure import Observation
from survey_scorer.spectra.flags import SUN
from survey_scorer.spectra.measurements import Measurements
from survey_scorer.stars import names
from survey_scorer.stars.astrometry import has_position, sky_vectors
from survey_scorer.stars.display_names import unique_display_names
from survey_scorer.stars.grouping import IDENTIFYING_COLUMNS
from survey_scorer.stars.grouping_with_table import group_with_star_table
from survey_scorer.stars.list_columns import as_lists, lists_contain

#: Two spectra of one star and instrument that start within a second are one exposure.
_SAME_START_DAYS = 1 / 86400
_NOT_KEPT = ("star", "ra", "dec", "pointing_arcsec", "object_class")
#: The columns of `scores.parquet` that each exposure keeps.
_KEPT = [
    *(name for name in columns_of(Observation) if name not in _NOT_KEPT),
    *columns_of(Measurements),
    *(name for name in columns_of(Verdict) if name not in ("coverage", "votes")),
    "added",
]
#: The columns of `scores.parquet` that `gather_exposures` reads.
EXPOSURE_COLUMNS = list(
    dict.fromkeys(["source", "status", "flux_digest", *IDENTIFYING_COLUMNS, *_KEPT])
)


def gather_exposures(
    scores: pd.DataFrame, star_table: pd.DataFrame | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Find the distinct scored exposures, and the stars that they are of.

    Parameters
    ----------
    scores
        Rows of `scores.parquet`, with the `EXPOSURE_COLUMNS`. Their order makes no difference.
    star_table
        The user's table of stars, from `read_stars`.

    Returns
    -------
    exposures
        A row for each exposure, in order of star and time. It has the exposure's measurements,
        `row` (its position in `scores`), `group` (its star's row) and `clean` (it has no flag).
    stars
        A row for each star, with the columns that `group_with_star_table` gives.
    """
    scores = scores.assign(quality_flags=as_lists(scores["quality_flags"])).reset_index(drop=True)
    spectra, stars = identify_spectra(scores, scores["status"] == "scored", star_table)
    distinct = spectra.loc[_distinct_exposures(spectra), ["group", "clean"]]
    exposures = scores[_KEPT].take(distinct.index).assign(**distinct)
    return exposures.reset_index(names="row"), stars


def identify_spectra(
    scores: pd.DataFrame, wanted: pd.Series, star_table: pd.DataFrame | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Find the star of each row of `scores` that the mask `wanted` selects.

    It returns those rows, each with its star's row as `group`, and the table of the stars. A copy
    that has no name and no position is left out. `scores` must be indexed from 0.
    """
    # Paths and digests are most of a survey's bytes, so they are looked up and never copied.
    source, flags = scores["source"], as_lists(scores["quality_flags"])
    spectra = scores.reindex(columns=[*IDENTIFYING_COLUMNS, "snr"]).assign(
        star=scores["star"].astype("string"),
        clean=flags.list.len().to_numpy() == 0,
        digest=pd.factorize(scores["flux_digest"])[0],
    )
    # Ganymede passes in front of many stars, and is none of them.
    spectra.loc[lists_contain(flags, SUN), ["ra", "dec"]] = np.nan
    by_source = source.argsort(kind="stable").to_numpy()
    spectra = spectra.take(by_source[wanted.to_numpy()[by_source]])
    spectra = _identify_by_file(spectra, source)

    stars = group_with_star_table(spectra, star_table)
    spectra["group"] = stars.index
    first_rows = spectra["group"].drop_duplicates().sort_values().index
    displayed = unique_display_names(stars.table["star"], source[first_rows])
    return spectra, stars.table.assign(star=displayed, names=as_lists(stars.table["names"]))


def _identify_by_file(spectra: pd.DataFrame, source: pd.Series) -> pd.DataFrame:
    """Name the spectra that have no name and no position by the designations in their files' names.

    One that is still unidentified is dropped if it is a copy of another spectrum.
    """
    is_placed = has_position(sky_vectors(spectra["ra"], spectra["dec"]))
    written = spectra.loc[~is_placed, "star"].fillna("")
    unknown = written.index[[not names.star_keys(name) for name in written]]
    spectra.loc[unknown, "star"] = [names.designation_in_file(path) for path in source[unknown]]
    unknown = unknown[spectra.loc[unknown, "star"].isna()]

    digest = spectra["digest"]
    identified_first = pd.concat([digest.drop(unknown), digest[unknown]])
    is_copy = identified_first.duplicated()[unknown] & (digest[unknown] >= 0)
    return spectra.drop(unknown[is_copy]) if is_copy.any() else spectra


def _distinct_exposures(spectra: pd.DataFrame) -> pd.Index:
    """The labels of the spectra to keep, in order of star and time.

    Of a star's spectra that share their start or their flux, the best is kept: one with no flag,
    and then the one with the highest S/N.
    """
    instrument = pd.factorize(spectra["instrument"].astype("string").str.upper(), sort=True)[0]
    rows = spectra[["group", "mjd", "clean", "snr", "digest"]].assign(instrument=instrument)
    rows = rows.sort_values(["group", "instrument", "mjd"])
    same_start = rows["mjd"].diff().abs() < _SAME_START_DAYS
    same_start &= (rows[["group", "instrument"]].diff() == 0).all(axis=1)
    rows["exposure"] = (~same_start).cumsum()
    rows = rows.sort_values(["clean", "snr"], ascending=False).drop_duplicates("exposure")
    same_flux = rows.duplicated(["group", "digest"]) & (rows["digest"] >= 0)
    return rows[~same_flux].sort_values(["group", "mjd"]).index
