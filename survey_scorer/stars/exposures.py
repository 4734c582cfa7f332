"""The scored exposures of each star, with every copy counted once."""

import numpy as np
import pandas as pd

from survey_scorer.columns import columns_of
from survey_scorer.model.verdict import Verdict
from survey_scorer.spectra.exposure import Observation
from survey_scorer.spectra.flags import SUN
from survey_scorer.spectra.measurements import Measurements
from survey_scorer.stars import names
from survey_scorer.stars.astrometry import sky_vectors
from survey_scorer.stars.grouping import IDENTIFYING
from survey_scorer.stars.grouping_with_table import group_with_star_table
from survey_scorer.stars.list_columns import as_lists, lists_contain

_SAME_START_DAYS = 1 / 86400
_NOT_COMBINED = ("star", "ra", "dec", "pointing_arcsec", "object_class")
_TO_COMBINE = [
    *(name for name in columns_of(Observation) if name not in _NOT_COMBINED),
    *columns_of(Measurements),
    *(name for name in columns_of(Verdict) if name not in ("coverage", "votes")),
    "added",
]
#: The columns of `scores.parquet` that `gather_exposures` reads.
EXPOSURE_COLUMNS = list(
    dict.fromkeys(["source", "status", "flux_digest", *IDENTIFYING, *_TO_COMBINE])
)


def gather_exposures(
    scores: pd.DataFrame, star_table: pd.DataFrame | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The distinct scored exposures, and their stars, as `group_with_star_table` describes them.

    Exposures come in order of star and time, with their measurements, `row` (their position in
    `scores`), `group` (their star's row) and `clean` (they have no flag). The order of `scores`
    makes no difference. `star_table` is a table from `read_stars`.
    """
    scores = scores.assign(quality_flags=as_lists(scores["quality_flags"])).reset_index(drop=True)
    spectra, stars = identify_spectra(scores, scores["status"] == "scored", star_table)
    kept = spectra.loc[_distinct(spectra), ["group", "clean"]]
    exposures = scores[_TO_COMBINE].take(kept.index).assign(**kept)
    return exposures.reset_index(names="row"), stars


def identify_spectra(
    scores: pd.DataFrame, wanted: pd.Series, star_table: pd.DataFrame | None = None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The `wanted` rows, each with its star's row as `group`, and those stars.

    A copy that has no name and no position is left out. `scores` must be indexed from 0.
    """
    # Paths and digests are most of a survey's bytes, so they are looked up and never copied.
    source, flags = scores["source"], as_lists(scores["quality_flags"])
    spectra = scores.reindex(columns=[*IDENTIFYING, "snr"]).assign(
        star=scores["star"].astype("string"),
        clean=flags.list.len().to_numpy() == 0,
        digest=pd.factorize(scores["flux_digest"])[0],
    )
    # Ganymede passes in front of many stars, and is none of them.
    spectra.loc[lists_contain(flags, SUN), ["ra", "dec"]] = np.nan
    order = source.argsort(kind="stable").to_numpy()
    spectra = spectra.take(order[wanted.to_numpy()[order]])
    spectra = _identify_by_file(spectra, source)
    stars = group_with_star_table(spectra, star_table)
    spectra["group"] = stars.index
    first_source = source[spectra["group"].drop_duplicates().sort_values().index]
    titles = _unique_names(stars.table["star"], first_source)
    return spectra, stars.table.assign(star=titles, names=as_lists(stars.table["names"]))


def _identify_by_file(spectra: pd.DataFrame, source: pd.Series) -> pd.DataFrame:
    """Where a header says nothing, take a designation from the file's name, and drop copies."""
    unplaced = spectra.loc[np.isnan(sky_vectors(spectra["ra"], spectra["dec"])[:, 0]), "star"]
    blank = unplaced.index[[not names.star_keys(name) for name in unplaced.fillna("")]]
    spectra.loc[blank, "star"] = [names.designation_in_file(path) for path in source[blank]]
    blank = blank[spectra.loc[blank, "star"].isna()]
    digest = spectra["digest"]
    copies = pd.concat([digest.drop(blank), digest[blank]]).duplicated()[blank] & (
        digest[blank] >= 0
    )
    return spectra.drop(blank[copies]) if copies.any() else spectra


def _unique_names(star: pd.Series, source: pd.Series) -> pd.Series:
    """A star with no name takes its file's stem, or the whole path if the stem is not its own."""
    source, nameless = source.set_axis(star.index), star.isna()
    star = star.fillna(source[nameless].map(names.file_stem).astype("string"))
    star = star.mask(nameless & star.duplicated(keep=False), source)
    shared = star[star.duplicated(keep=False)]  # two stars can be named after one position
    repeat = shared.groupby(shared).cumcount()
    numbered = shared + " (" + (repeat + 1).astype("string") + ")"
    return numbered[repeat > 0].reindex(star.index).fillna(star)


def _distinct(spectra: pd.DataFrame) -> pd.Index:
    """Rows in order of star and time, keeping the best of those with one flux or one start."""
    rows = spectra[["group", "mjd", "clean", "snr", "digest"]].assign(
        instrument=pd.factorize(spectra["instrument"].astype("string").str.upper(), sort=True)[0],
    )
    rows = rows.sort_values(["group", "instrument", "mjd"])
    same_start = rows["mjd"].diff().abs() < _SAME_START_DAYS
    same_start &= (rows[["group", "instrument"]].diff() == 0).all(axis=1)
    rows["exposure"] = (~same_start).cumsum()
    rows = rows.sort_values(["clean", "snr"], ascending=False).drop_duplicates("exposure")
    rows = rows[~rows.duplicated(["group", "digest"]) | (rows["digest"] < 0)]
    return rows.sort_values(["group", "mjd"]).index
