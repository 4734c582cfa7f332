"""Comparing the tables of runs."""

import pandas as pd

from survey_scorer.results.output import CANDIDATES, SCORES, Output


def read(out, name=SCORES):
    return Output(out).read_table(name).to_pandas()


def by_file(out):
    scores = read(out)
    return scores.set_index(scores["source"].str.rpartition("/")[2])


def assert_same_tables(out, reference):
    for name in SCORES, CANDIDATES:
        # Two runs may lie on either side of midnight.
        ours, theirs = (read(o, name).select_dtypes(exclude="datetime") for o in (out, reference))
        days = [column for column in ours if "added" in column]
        pd.testing.assert_frame_equal(
            ours.drop(columns=days), theirs.drop(columns=days), check_exact=True
        )
