from dataclasses import replace

from survey_scorer import __version__
from survey_scorer.runs.diagnosis import Diagnosis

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
