"""The scored exposures of each star, with every copy counted once."""

from pathlib import PurePosixPath

import numpy as np
import pandas as pd

from survey_scorer.targets import names
from survey_scorer.targets.grouping import group_stars
from survey_scorer.targets.tracks import sky_vectors

_SAME_START_DAYS = 1 / 86400


def gather_exposures(scores: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """The distinct scored exposures, and their stars, as `group_stars` describes them.

    Exposures come in order of star and time. They gain `clean`, which says that they have no
    flag, and `group`, their row among the stars. Neither table depends on the order of `scores`.
    """
    spectra = scores[scores["status"] == "scored"].sort_values("source", ignore_index=True)
    spectra["clean"] = spectra["quality_flags"].map(len).to_numpy() == 0
    flags = spectra.loc[~spectra["clean"], "quality_flags"].explode()
    # Ganymede passes in front of many stars, and is none of them.
    spectra.loc[flags.index[flags == "sun"], ["ra", "dec"]] = np.nan
    spectra = _identify_by_file(spectra)
    stars = group_stars(spectra)
    spectra["group"] = stars.index
    table = stars.table.assign(star=_unique_names(stars.table["star"], spectra))
    return spectra.loc[_distinct(spectra)].reset_index(drop=True), table


def _identify_by_file(spectra: pd.DataFrame) -> pd.DataFrame:
    """Where a header says nothing, take a designation from the file's name, and drop copies."""
    spectra["star"] = spectra["star"].astype("string")
    unplaced = spectra.loc[np.isnan(sky_vectors(spectra["ra"], spectra["dec"])[:, 0]), "star"]
    blank = unplaced.index[[not names.star_keys(name) for name in unplaced.fillna("")]]
    keys = [names.star_key(_stem(source)) for source in spectra.loc[blank, "source"]]
    spectra.loc[blank, "star"] = [k if k and names.is_designation(k) else None for k in keys]
    blank = blank[spectra.loc[blank, "star"].isna()]
    if blank.empty:
        return spectra
    digest = spectra["flux_digest"]
    copies = pd.concat([digest.drop(blank), digest[blank]]).duplicated() & digest.notna()
    return spectra.drop(blank[copies[blank]]).reset_index(drop=True)


def _unique_names(star: pd.Series, spectra: pd.DataFrame) -> pd.Series:
    """A star with no name takes its file's stem, or the whole path if the stem is not its own."""
    source = spectra.groupby("group")["source"].first()
    nameless = star.isna()
    star = star.fillna(source[nameless].map(_stem).astype("string"))
    return star.mask(nameless & star.duplicated(keep=False), source)


def _stem(source: str) -> str:
    name = PurePosixPath(source).name
    for suffix in (".gz", ".bz2", ".z", ".fz", ".fits", ".fit", ".fts"):
        if name.lower().endswith(suffix):
            name = name[: -len(suffix)]
    return name or source


def _distinct(spectra: pd.DataFrame) -> pd.Index:
    """Rows in order of star and time, keeping the best of those with one flux or one start."""
    rows = spectra[["group", "mjd", "clean", "snr"]].assign(
        digest=pd.factorize(spectra["flux_digest"])[0],
        instrument=pd.factorize(spectra["instrument"].astype("string").str.upper())[0],
    )
    rows = rows.sort_values(["group", "instrument", "mjd"])
    same_start = rows["mjd"].diff().abs() < _SAME_START_DAYS
    same_start &= (rows[["group", "instrument"]].diff() == 0).all(axis=1)
    rows["exposure"] = (~same_start).cumsum()
    rows = rows.sort_values(["clean", "snr"], ascending=False).drop_duplicates("exposure")
    rows = rows[~rows.duplicated(["group", "digest"]) | (rows["digest"] < 0)]
    return rows.sort_values(["group", "mjd"]).index
