"""Reads `candidates.parquet`, and lists the names by which its stars can be found."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from survey_scorer.model.manifest import Manifest
from survey_scorer.results.output import CANDIDATES, Output
from survey_scorer.results.published import provenance, read_published
from survey_scorer.stars import names
from survey_scorer.stars.list_columns import collect_lists, lists_contain
from survey_scorer.stars.name_keys import key_rows, written_keys

#: The columns that `name_rows` and `known_as` read.
NAMING_COLUMNS = ["star", "names", "host_name", "familiar_name", "quality_flags"]


def read_candidates(out: str | Path) -> pd.DataFrame:
    """Read the ranked stars of a run.

    Parameters
    ----------
    out
        The output folder of the run, as a path or a URL.

    Returns
    -------
    pandas.DataFrame
        All the rows of `candidates.parquet`, best first, with the unranked stars at the end.
        `attrs` says where they came from: it has the `model_id`, the `meaning` of the score and
        the model's `caveats`.

    Raises
    ------
    UsageError
        If the folder has no candidates, or a later version wrote them.
    SurveyScorerError
        If they cannot be read.
    """
    return nullable_frame(read_published(Output(out), CANDIDATES))


def nullable_frame(table: pa.Table) -> pd.DataFrame:
    """Convert a table to pandas, where integers and truth values keep their type beside nulls.

    Its provenance goes into `attrs`.
    """
    types = {
        pa.int32(): pd.Int32Dtype(),
        pa.int64(): pd.Int64Dtype(),
        pa.bool_(): pd.BooleanDtype(),
    }
    frame = table.to_pandas(types_mapper=types.get)
    frame.attrs = provenance(table)
    return frame


def name_rows(candidates: pd.DataFrame) -> pd.DataFrame:
    """The keys of all the names that each star goes by, in a table like that of `key_rows`.

    First come the stars' own keys, or for a star with none those of its display name. Then come
    those of their names in the table of planets, where that match is sure, and then those of their
    familiar names.
    """
    stars = candidates.reindex(columns=NAMING_COLUMNS).reset_index(drop=True)
    own = key_rows(stars["names"])
    is_nameless = np.bincount(own["row"], minlength=len(stars)) == 0
    is_sure = ~lists_contain(stars["quality_flags"], "doubtful_match")
    displayed = written_keys(stars["star"].where(is_nameless))
    as_host = written_keys(stars["host_name"].where(is_sure))
    return pd.concat([own, displayed, as_host, written_keys(stars["familiar_name"])])


def known_as(candidates: pd.DataFrame) -> list[list[str]]:
    """The keys of `name_rows`, as a list for each star."""
    keys = name_rows(candidates)
    return pa.array(collect_lists(keys["key"], keys["row"], len(candidates))).to_pylist()


def is_named(candidates: pd.DataFrame, *written: str) -> pd.Series:
    """Whether each star goes by one of these names, however it is spelt."""
    wanted = [names.identity(key) for name in written for key in names.star_keys(name)]
    keys = name_rows(candidates)
    found = np.zeros(len(candidates), dtype=bool)
    found[keys["row"][keys["identity"].isin(wanted)]] = True
    return pd.Series(found, candidates.index)


def spectrum_names(rows: pd.DataFrame, prefix: str = "") -> list[tuple[str, int | None]]:
    """The `source` and `member` of each row. For candidates, give the `prefix` `best_`."""
    members = [None if pd.isna(member) else int(member) for member in rows[f"{prefix}member"]]
    return list(zip(rows[f"{prefix}source"], members, strict=True))


def training_stars(manifest: Manifest) -> pd.DataFrame:
    """The stars that a model trained on, as a table that `match_stars` takes."""
    rows = [(star.name, star.ra, star.dec) for star in manifest.training_stars]
    return pd.DataFrame(rows, columns=["star", "ra", "dec"])
