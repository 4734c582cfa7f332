import contextlib

import numpy as np
import pandas as pd
import pytest

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.results.output import CANDIDATES, EVIDENCE, VELOCITIES, Output
from survey_scorer.runs import evidence_cache
from survey_scorer.runs.evidence_cache import EvidenceCache, save_evidence
from survey_scorer.runs.task_pool import TaskPool
from survey_scorer.stars.velocities.evidence import velocity_evidence
from tests.outputs import read

JITTER_MS = pd.Series([2.0, 3.0, np.nan, 4.0, 5.0])


@pytest.fixture
def nights():
    rng = np.random.default_rng(0)
    columns = {"mjd": 55000 + 100.0 * np.arange(30), "rv_ms": rng.normal(0, 10, 30)}
    return pd.DataFrame({"star": np.arange(30) // 6, **columns, "rv_error_ms": 2.0}).assign(
        instrument="HARPS"
    )


def weigh(folder, nights, jitter_ms=JITTER_MS, **options):
    """How many stars were weighed anew, once the result is known to be that of weighing all."""
    cache = EvidenceCache(Output(folder), TaskPool(**options))
    found, expected = cache.evidence(nights, jitter_ms), velocity_evidence(nights, jitter_ms)
    save_evidence(cache.output, [cache.to_keep], any_new=cache.weighed > 0)
    pd.testing.assert_frame_equal(found.sort_index(), expected.sort_index(), check_names=False)
    return cache.weighed


def test_only_the_stars_whose_data_changed_are_weighed_again(tmp_path, nights):
    assert weigh(tmp_path, nights) == 5
    assert weigh(tmp_path, nights) == 0
    renumbered = nights.assign(star=4 - nights["star"])
    assert weigh(tmp_path, renumbered, JITTER_MS.set_axis(range(4, -1, -1))) == 0
    nights.loc[0, "rv_ms"] += 0.1
    assert weigh(tmp_path, nights) == 1
    assert weigh(tmp_path, nights.drop(index=29)) == 1
    assert weigh(tmp_path, nights.drop(index=29), JITTER_MS.replace(3.0, 9.0)) == 1


def test_evidence_that_is_damaged_or_from_another_version_is_not_used(
    tmp_path, nights, monkeypatch
):
    weigh(tmp_path, nights)
    (tmp_path / EVIDENCE).write_bytes(b"garbled")
    assert weigh(tmp_path, nights) == 5
    monkeypatch.setitem(evidence_cache._VERSIONS, "evidence_version", -1)
    assert weigh(tmp_path, nights) == 5


def test_many_stars_are_weighed_on_the_cluster(tmp_path, nights, client, monkeypatch):
    def counting(some_nights, jitter_ms):
        here.append(len(some_nights))
        return velocity_evidence(some_nights, jitter_ms)

    here = []
    monkeypatch.setattr(evidence_cache, "NIGHTS_PER_TASK", 6)
    monkeypatch.setattr(evidence_cache, "velocity_evidence", counting)
    assert weigh(tmp_path, nights, cluster=lambda: contextlib.nullcontext(client)) == 5
    assert sum(here) == 0


def test_they_are_weighed_here_if_the_cluster_fails(tmp_path, nights, monkeypatch):
    def unreachable():
        raise SurveyScorerError("cannot reach the scheduler")

    monkeypatch.setattr(evidence_cache, "NIGHTS_PER_TASK", 6)
    assert weigh(tmp_path, nights, cluster=unreachable) == 5


def test_tables_of_velocities_and_of_stars_are_remembered(nightly, out, tmp_path):
    rows = (f"tau Cet,{55000 + 97 * n},{60 * np.sin(n / 2):.1f},1\n" for n in range(15))
    tables = {"velocities": tmp_path / "bank.csv", "stars": tmp_path / "stars.csv"}
    tables["velocities"].write_text("star,mjd,rv_ms,rv_error_ms\n" + "".join(rows))
    tables["stars"].write_text("star,aliases,vmag\nHD 1002,tau Cet,3.5\n")

    def best():
        return read(out, CANDIDATES).iloc[0][["star", "familiar_name", "vmag"]].tolist()

    assert nightly(**tables).weighed == 1
    assert best() == ["HD 1002", "tau Cet", 3.5]
    for table in tables.values():
        table.unlink()
    assert (nightly().weighed, best()) == (0, ["HD 1002", "tau Cet", 3.5])
    nightly(velocities="none")
    stars = read(out, CANDIDATES)
    assert (stars["p_giant"] == stars["score"]).all()
    assert stars["vmag"].count() == 1


def test_a_damaged_copy_of_a_table_needs_a_person_but_stops_no_run(nightly, out, tmp_path):
    table = tmp_path / "bank.csv"
    table.write_text("star,mjd,rv_ms,rv_error_ms\nHD 1002,55000,3,1\n")
    nightly(velocities=table)
    table.unlink()
    next(out.glob("tables/*/bank.csv")).write_bytes(b"")
    record = nightly()
    assert (record.exit_status, record.error) == (1, None)
    assert "give --velocities again" in record.table_faults[0]


def test_a_folders_own_velocities_cannot_be_given_back_to_it(nightly, out):
    with pytest.raises(UsageError, match="is written by this run"):
        nightly(velocities=out / VELOCITIES)
