"""Runs with a worker that is marked GPU=1, on a stand-in for the device."""

import pandas as pd
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail

from survey_scorer.cli.run import _print_summary
from survey_scorer.model.session import CPU, CUDA, CudaError
from survey_scorer.results.output import Output
from survey_scorer.results.record import last_finished
from survey_scorer.runs import cluster_runner, fallbacks
from survey_scorer.runs.context import RunContext
from tests.gpus import BUSY, install_cuda, install_driver


@pytest.fixture
def gpu_client(client_here, monkeypatch):
    install_driver(monkeypatch)

    async def mark(dask_worker):
        await dask_worker.set_resources(GPU=1)

    client_here.run(mark)
    return client_here


def test_a_gpu_worker_scores_on_one_session(nightly, gpu_client, monkeypatch):
    attempts = install_cuda(monkeypatch)
    record = nightly(client=gpu_client)
    assert (record.devices, record.fallbacks, len(attempts)) == ({CUDA: 4}, [], 1)


def test_a_fall_back_is_in_the_log_the_summary_and_the_record(
    nightly, gpu_client, out, monkeypatch, caplog, capsys
):
    monkeypatch.setattr(fallbacks.logger, "handlers", [caplog.handler])
    monkeypatch.setattr(fallbacks.logger, "propagate", False)
    install_cuda(monkeypatch, opening=Fail(BUSY))
    record = nightly(client=gpu_client)
    assert (record.devices, record.exit_status) == ({CPU: 4}, 0)
    (notice,) = last_finished(Output(out)).fallbacks
    assert "used the CPU. CUDA does not load: another process holds the GPU" in notice
    assert caplog.messages.count(notice) == 1
    _print_summary(record)
    assert notice in capsys.readouterr().out


def test_a_worker_that_fell_back_then_counts_as_a_cpu_worker(nightly, gpu_client, out, monkeypatch):
    install_cuda(monkeypatch, opening=Fail(BUSY))
    collect = cluster_runner.ClusterRunner._collect

    def collect_and_count(self, *arguments):
        collect(self, *arguments)
        self._poll_workers()

    monkeypatch.setattr(cluster_runner.ClusterRunner, "_collect", collect_and_count)
    monkeypatch.setattr(cluster_runner, "TASKS_PER_THREAD", 1)
    devices, carry_out = [], RunContext.carry_out

    def watched(context, batch, device, allow):
        devices.append(device)
        return carry_out(context, batch, device, allow)

    monkeypatch.setattr(RunContext, "carry_out", watched)
    nightly(client=gpu_client)
    assert devices[:2] == [None, "auto"]
    assert devices[-1] == "cpu"
    assert list(pd.read_parquet(out / "scores.parquet")["status"]) == 4 * ["scored"]


def test_with_device_cuda_no_worker_falls_back(nightly, gpu_client, monkeypatch):
    install_cuda(monkeypatch, opening=Fail(BUSY))
    with pytest.raises(CudaError, match=r"a worker on .* cannot score"):
        nightly(client=gpu_client, device="cuda")


def test_a_small_model_stays_on_the_cpu_unless_cuda_is_asked_for(
    nightly, gpu_client, monkeypatch, tmp_path
):
    attempts = install_cuda(monkeypatch)
    monkeypatch.setattr("survey_scorer.model.session.SMALLEST_GRAPH_FOR_GPU", 10**7)
    record = nightly(client=gpu_client)
    assert (record.devices, record.fallbacks, attempts) == ({CPU: 4}, [], [])
    assert nightly(client=gpu_client, out=tmp_path / "b", device="cuda").devices == {CUDA: 4}


def test_a_few_files_are_scored_without_starting_a_gpu_worker(nightly, monkeypatch):
    install_driver(monkeypatch)
    record = nightly(client=None)
    assert (record.devices, record.fallbacks, record.most_tasks_in_flight) == ({CPU: 4}, [], 1)


def test_the_client_leaves_the_gpu_to_its_worker(nightly, monkeypatch):
    """The stand-in is in this process only, so the worker that is started for it finds no GPU."""
    install_driver(monkeypatch)
    attempts = install_cuda(monkeypatch)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    record = nightly(client=None, workers=2)
    assert (attempts, record.devices) == ([], {CPU: 4})
    assert "shows no GPU" in record.fallbacks[0]
