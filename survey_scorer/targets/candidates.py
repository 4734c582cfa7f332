"""Reading `candidates.parquet`, and finding stars in it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa

from survey_scorer.model.manifest import Manifest
from survey_scorer.results.output import CANDIDATES, Output
from survey_scorer.results.published import provenance, read_published
from survey_scorer.stars import names
from survey_scorer.stars.list_columns import lists_contain
from survey_scorer.stars.name_keys import key_rows, written_keys
from survey_scorer.targets.user_tables import UserTables

#: What `known_as` reads.
NAMING_COLUMNS = ["star", "names", "host_name", "familiar_name", "quality_flags"]


def read_candidates(out: str | Path) -> pd.DataFrame:
    """The candidates of a run's output folder, with their provenance in `attrs`."""
    return nullable_frame(read_published(Output(out), CANDIDATES))


def remembered_planets(output: Output) -> pd.DataFrame | None:
    """The hosts in the tables of planets that a folder remembers. None if it has no such table."""
    return UserTables.of_folder(output, "planets").hosts


def nullable_frame(table: pa.Table) -> pd.DataFrame:
    """A table in pandas, where whole numbers and truth values keep their type beside nulls."""
    types = {
        pa.int32(): pd.Int32Dtype(),
        pa.int64(): pd.Int64Dtype(),
        pa.bool_(): pd.BooleanDtype(),
    }
    frame = table.to_pandas(types_mapper=types.get)
    frame.attrs = provenance(table)
    return frame


def known_as(candidates: pd.DataFrame) -> list[list[str]]:
    """The keys of all the names that each star goes by.

    Those are its own, then its name in the table of planets if that match is sure, and then its
    familiar name.
    """
    columns = candidates.reindex(columns=NAMING_COLUMNS)
    return [
        [
            *(own if len(own) else names.star_keys(title)),
            *(() if "doubtful_match" in flags else names.star_keys(host)),
            *names.star_keys(familiar),
        ]
        for title, own, host, familiar, flags in columns.itertuples(index=False)
    ]


def name_rows(candidates: pd.DataFrame) -> pd.DataFrame:
    """The keys of `known_as`, as `key_rows` gives them but in no order, for millions of stars."""
    stars = candidates.reindex(columns=NAMING_COLUMNS).reset_index(drop=True)
    own = key_rows(stars["names"])
    is_nameless = np.bincount(own["row"], minlength=len(stars)) == 0
    is_sure = ~lists_contain(stars["quality_flags"], "doubtful_match")
    others = stars["star"].where(is_nameless), stars["host_name"].where(is_sure)
    return pd.concat([own, *map(written_keys, (*others, stars["familiar_name"]))])


def is_named(candidates: pd.DataFrame, *written: str) -> pd.Series:
    """Which stars go by one of these names, however it is spelt."""
    wanted = [names.identity(key) for name in written for key in names.star_keys(name)]
    keys = name_rows(candidates)
    found = np.zeros(len(candidates), dtype=bool)
    found[keys["row"][keys["identity"].isin(wanted)]] = True
    return pd.Series(found, candidates.index)


def spectrum_names(rows: pd.DataFrame, prefix: str = "") -> list[tuple[str, int | None]]:
    """The `source` and `member` of some rows. A candidate's have the prefix `best_`."""
    members = [None if pd.isna(member) else int(member) for member in rows[f"{prefix}member"]]
    return list(zip(rows[f"{prefix}source"], members, strict=True))


def training_stars(manifest: Manifest) -> pd.DataFrame:
    """The stars that a model trained on, as `match_stars` takes them."""
    rows = [(star.name, star.ra, star.dec) for star in manifest.training_stars]
    return pd.DataFrame(rows, columns=["star", "ra", "dec"])
