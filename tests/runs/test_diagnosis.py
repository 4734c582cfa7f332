from dataclasses import replace

from survey_scorer import __version__
from survey_scorer.model.bundle import load_bundle
from survey_scorer.model.session import CPU, CUDA
from survey_scorer.runs.diagnosis import Diagnosis, examine
from tests.gpus import NO_CODE, install_cuda, install_driver

STAGES = {"read": 2, "measure": 3, "store": 1, "load": 0.5, "normalise": 1.5}
WORKER = Diagnosis("host", __version__, "1", "CUDA", None, STAGES | {"gpu": 1}, 1e-6)


def test_a_gpu_needs_as_many_cpu_workers_as_keep_its_slowest_part_busy():
    assert WORKER.cpu_workers_per_gpu == 6
    assert replace(WORKER, milliseconds=STAGES | {"gpu": 0.01}).cpu_workers_per_gpu == 12
    assert replace(WORKER, milliseconds=STAGES).cpu_workers_per_gpu is None


def test_other_scores_or_another_version_are_faults():
    assert WORKER.faults == []
    assert len(replace(WORKER, version="0.0.1", gpu_difference=0.01).faults) == 2
    assert replace(WORKER, why_no_gpu="CUDA does not load").faults == []
    assert replace(WORKER, why_no_gpu="CUDA does not load", marked=True).faults


def test_a_marked_worker_names_what_it_has_and_what_it_lacks(depth_model, monkeypatch):
    install_driver(monkeypatch, cuda=12020, capability=(7, 0))
    install_cuda(monkeypatch, opening=RuntimeError(NO_CODE))
    found = examine(load_bundle(depth_model), marked=True)
    assert found.hardware == "Its driver is for CUDA 12.2, and shows Stand-in (capability 7.0)"
    assert "580 or later" in found.why_no_gpu
    assert "the Stand-in has 7.0" in found.why_no_gpu
    assert found.faults == ["it is marked GPU=1 but scores on the CPU"]


def test_only_a_marked_worker_opens_the_gpu_and_compares_it_with_the_cpu(depth_model, monkeypatch):
    install_driver(monkeypatch)
    attempts = install_cuda(monkeypatch)
    assert (examine(load_bundle(depth_model), marked=False).provider, attempts) == (CPU, [])
    found = examine(load_bundle(depth_model), marked=True)
    assert (found.provider, found.gpu_difference, found.faults) == (CUDA, 0, [])
    assert not found.model_is_small
    monkeypatch.setattr("survey_scorer.model.session.SMALLEST_GRAPH_FOR_GPU", 10**7)
    assert examine(load_bundle(depth_model), marked=False).model_is_small
