"""The lease of a bucket, on fsspec's memory file system. `test_s3.py` has a real server."""

import uuid

import pytest

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results import lock
from survey_scorer.results.output import Output


@pytest.fixture
def bucket(monkeypatch):
    monkeypatch.setattr(lock, "HEARTBEAT_SECONDS", 0.03)
    monkeypatch.setattr(lock, "EXPIRY_SECONDS", 0.5)
    return Output(f"memory://{uuid.uuid4().hex}")


def test_a_living_run_keeps_its_lease_and_frees_it_at_the_end(bucket, monkeypatch):
    monkeypatch.setattr(lock, "EXPIRY_SECONDS", 60)
    with lock.locked(bucket) as held:
        with pytest.raises(SurveyScorerError, match=r"another run \(process"), lock.locked(bucket):
            pass
        held.check()
    assert bucket.names(lock.LEASES) == []


def test_a_stalled_run_loses_its_lease_and_may_not_write(bucket, monkeypatch):
    with monkeypatch.context() as stall:
        stall.setattr(lock._Lease, "_keep_alive", lambda self: None)
        stalled = lock._Lease(bucket)
    with lock.locked(bucket) as successor:
        with pytest.raises(SurveyScorerError, match="took over"):
            stalled.check()
        stalled.release()
        successor.check()
        assert len(bucket.names(lock.LEASES)) == 1
