"""A small plan's one worker, which is a real process here."""

import multiprocessing
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from subprocess import PIPE
from types import SimpleNamespace

import pyarrow as pa
import pytest

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.runs import side_process
from survey_scorer.runs.execution import SMALL_PLAN, Workers, is_small
from survey_scorer.runs.plan import Plan
from survey_scorer.runs.side_process import DiedError, SideProcess, StuckError, started_early


@dataclass
class Obedient:
    """A run's context whose batches say what to do."""

    timeout: float = 0.5

    def carry_out(self, batch, device, allow):
        if batch == "die":
            os._exit(1)
        if batch == "stop":
            os.kill(os.getpid(), signal.SIGSTOP)
        if batch == "hang":
            print(os.getpid(), flush=True)
            time.sleep(600)
        if batch == "ask for time":
            allow(30)
            time.sleep(2 * self.timeout)
        if batch == "refuse":
            raise UsageError("the store has another format")
        if batch == "raise what cannot be sent":
            raise ValueError(lambda: None)
        return str(os.getpid())


def children():
    return {process.pid for process in multiprocessing.active_children()}


def test_a_process_that_dies_or_stops_is_replaced_and_one_that_raises_is_not(monkeypatch):
    monkeypatch.setattr(side_process, "GRACE_SECONDS", 0)
    before = children()
    with SideProcess(Obedient(), 120) as process:
        first = process.carry_out("ask for time", None)
        with pytest.raises(UsageError, match="another format"):
            process.carry_out("refuse", None)
        with pytest.raises(RuntimeError, match="ValueError"):
            process.carry_out("raise what cannot be sent", None)
        assert process.carry_out("work", None) == first != str(os.getpid())
        with pytest.raises(DiedError):
            process.carry_out("die", None)
        with pytest.raises(StuckError):
            process.carry_out("stop", None)
    assert children() <= before


def test_a_process_that_hangs_does_not_outlive_a_client_that_is_killed():
    script = (
        f"from {__name__} import Obedient, SideProcess\n"
        "SideProcess(Obedient(600), 120).carry_out('hang', None)"
    )
    root = Path(__file__).parents[2]
    with subprocess.Popen([sys.executable, "-c", script], stdout=PIPE, cwd=root) as client:
        worker = int(client.stdout.readline())
        client.kill()
        try:
            client.communicate(timeout=20)  # the pipe closes when its last writer has gone
        except subprocess.TimeoutExpired:
            os.kill(worker, signal.SIGKILL)
            pytest.fail("the worker was left behind")


def test_a_process_that_does_not_start_in_time_ends_the_run():
    before = children()
    with pytest.raises(SurveyScorerError, match="got stuck as it started"):
        SideProcess(Obedient(), 0.001)
    assert children() <= before


def test_a_process_is_started_early_unless_a_cluster_is_asked_for(monkeypatch):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    before = children()
    with started_early(workers=2), started_early(scheduler="tcp://127.0.0.1:1"):
        assert children() <= before
    with started_early():
        assert len(children() - before) == 1
    assert children() <= before


@pytest.mark.parametrize(
    ("source", "size", "count", "small"),
    [
        ("/data/a.fits", 10**6, SMALL_PLAN, True),
        ("/data/a.fits", 10**6, SMALL_PLAN + 1, False),
        ("/data/coadd.fits", 300 * 10**6, 2, False),
        ("s3://data/a.fits", 10**6, 2, False),
        ("s3://data/coadd.fits", 10**9, 1, True),
    ],
)
def test_a_plan_is_small_if_one_process_is_about_as_quick_as_several(source, size, count, small):
    class Files(SimpleNamespace):
        def __len__(self):
            return count

    table = pa.Table.from_pylist([{"source": source, "fingerprint": f"{size}:0"}] * count)
    assert is_small(Plan(Files(pages=lambda: [table]), [])) is small


def test_workers_that_were_asked_for_are_used():
    assert Workers().may_be_one_process()
    for workers in Workers(2), Workers(scheduler="tcp://127.0.0.1:1"):
        assert not workers.may_be_one_process()
