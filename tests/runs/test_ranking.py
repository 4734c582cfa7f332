"""Ranking by regions must give what ranking the whole table gives."""

import contextlib
import logging
import re

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results import merging
from survey_scorer.results.output import REGIONS, Output
from survey_scorer.runs import ranking, scratch
from survey_scorer.runs.task_pool import TaskPool
from survey_scorer.stars.list_columns import arrow_backed_frame
from survey_scorer.targets.ranking import rank_stars
from tests.skies import Sky


def ranked(sky, folder, out=None, **options):
    paths = [folder / f"{name}.parquet" for name in ("scores", "candidates", "velocities")]
    pq.write_table(sky.scores, paths[0], row_group_size=100)
    output, pool = Output(out or folder), TaskPool(**options)
    weighed = ranking.write_ranking(*paths, sky.manifest, sky.references, output, pool)
    assert not output.names(REGIONS)
    return [pq.read_table(path) for path in paths[1:]], weighed


def assert_same_as_whole(sky, tables):
    references = sky.references
    given = references.hosts, references.stars, references.tables["velocities"]
    whole = rank_stars(arrow_backed_frame(sky.scores), sky.manifest, *given)
    for found, expected in zip(tables, (whole.candidates, whole.velocities), strict=True):
        assert len(found) > 100
        pd.testing.assert_frame_equal(found.to_pandas(), expected.to_pandas(), check_exact=True)


@pytest.fixture
def small_regions(monkeypatch):
    monkeypatch.setattr(ranking, "SPECTRA_PER_REGION", 200)
    monkeypatch.setattr(scratch, "_ROWS_PER_BATCH", 16)
    monkeypatch.setattr(merging, "ROW_GROUP_ROWS", 50)


@pytest.mark.usefixtures("small_regions")
def test_regions_ranked_on_a_cluster_give_the_whole_tables_ranking(tmp_path, client, caplog):
    sky = Sky(0, tmp_path)
    with caplog.at_level(logging.INFO):
        tables, weighed = ranked(sky, tmp_path, cluster=lambda: contextlib.nullcontext(client))
    assert "regions of the sky" in caplog.text
    assert "cluster failed" not in caplog.text
    assert re.search(r"bank: [1-9][\d,]* of its", caplog.text)
    assert weighed > 5
    assert_same_as_whole(sky, tables)


@pytest.mark.usefixtures("small_regions")
def test_regions_are_ranked_here_if_the_cluster_fails_and_their_evidence_is_kept(tmp_path):
    def unreachable():
        raise SurveyScorerError("cannot reach the scheduler")

    sky = Sky(1, tmp_path)
    (tmp_path / REGIONS / "killed").mkdir(parents=True)
    assert ranked(sky, tmp_path, cluster=unreachable)[1] > 5
    tables, weighed = ranked(sky, tmp_path)
    assert weighed == 0
    assert_same_as_whole(sky, tables)


def test_a_small_catalogue_starts_no_cluster(tmp_path):
    sky = Sky(2, tmp_path)
    assert_same_as_whole(sky, ranked(sky, tmp_path, cluster=pytest.fail)[0])


def test_sorted_streams_merge_into_one_sorted_table(monkeypatch):
    monkeypatch.setattr(merging, "ROW_GROUP_ROWS", 20)
    rng = np.random.default_rng(0)
    rows = pd.DataFrame({"a": rng.integers(0, 5, 300), "b": rng.choice(list("aZéz"), 300)})
    rows = rows.sort_values(["a", "b"], ignore_index=True)
    stream = rng.choice(4, 300, p=[0.7, 0.29, 0.01, 0])
    streams = (iter(pa.table(rows[stream == n]).to_batches(7)) for n in range(4))
    merged = pa.concat_tables(merging.merge_sorted(streams, ["a", "b"]))
    assert merged.select(["a", "b"]).to_pydict() == rows.to_dict("list")
