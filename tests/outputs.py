"""Reading and comparing the output folders of runs."""

from pathlib import Path

import pandas as pd
import zarr

from survey_scorer.results.output import CANDIDATES, SCORES, VELOCITIES, Output

VERSION_1 = Path(__file__).with_name("version_1")


def stored_rows(out):
    """How many spectra lie in the store, whether or not anything refers to them."""
    group = zarr.open_group(out / "store.zarr", mode="r")
    return sum(array.shape[0] for _, array in group.arrays())


def stars(out):
    return set(read(out, CANDIDATES)["star"])


def snapshot(folder):
    """The content of every file but the lock."""
    files = (path for path in folder.rglob("*") if path.is_file() and path.name != ".lock")
    return {path.relative_to(folder): path.read_bytes() for path in files}


def read(out, name=SCORES):
    return Output(out).read_table(name).to_pandas()


def by_file(out):
    scores = read(out)
    return scores.set_index(scores["source"].str.rpartition("/")[2])


def assert_same_tables(out, reference):
    for name in SCORES, CANDIDATES, VELOCITIES:
        # Two runs may lie on either side of midnight.
        ours, theirs = (read(o, name).select_dtypes(exclude="datetime") for o in (out, reference))
        days = [column for column in ours if "added" in column]
        pd.testing.assert_frame_equal(
            ours.drop(columns=days), theirs.drop(columns=days), check_exact=True
        )
