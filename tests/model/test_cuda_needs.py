import shutil
import subprocess

import onnxruntime as ort
import pytest

from survey_scorer.model.cuda_needs import (
    FAT_BINARY,
    GpuCode,
    Needs,
    installed_needs,
    read_gpu_code,
)
from survey_scorer.model.driver import Driver, Gpu, ask_driver
from tests.gpus import install_driver

#: The needs of the oldest wheel that is allowed, and of the pinned one.
WHEELS = {
    "1.21.0": "CUDA 12 (525 or later), and a GPU of compute capability "
    "6.0, 7.0, 7.5, 8.0, 8.6, 9.0 or later",
    "1.32.0": "CUDA 13 (580 or later), and a GPU of compute capability "
    "7.5, 8.0, 8.6, 8.9, 9.0 or 12.0",
}


def test_the_driver_is_asked_for_its_version_and_its_gpus(monkeypatch):
    install_driver(monkeypatch, gpus=2, cuda=12040, capability=(7, 5))
    assert ask_driver() == Driver(2 * (Gpu("Stand-in", (7, 5)),), cuda=(12, 4))


def test_the_needs_are_those_of_the_installed_wheel():
    needs = installed_needs()
    if needs is None or ort.__version__ not in WHEELS:
        pytest.skip("this ONNX Runtime is not a known build for CUDA")
    assert str(needs).endswith(WHEELS[ort.__version__])


@pytest.mark.integration
@pytest.mark.skipif(not shutil.which("nvcc"), reason="there is no nvcc")
def test_the_targets_are_those_that_nvcc_was_asked_for(tmp_path):
    (tmp_path / "kernel.cu").write_text("__global__ void kernel(int *x) { *x = 1; }")
    codes = ["compute_75,code=sm_75", "compute_80,code=compute_80", "compute_90a,code=sm_90a"]
    options = [f"-gencode=arch={code}" for code in codes]
    subprocess.run(["nvcc", "-fatbin", "kernel.cu", *options], cwd=tmp_path, check=True)
    assert read_gpu_code(tmp_path / "kernel.fatbin") == {
        GpuCode((7, 5)),
        GpuCode((8, 0), portable=True),
        GpuCode((9, 0), exact=True),
    }


@pytest.mark.parametrize("content", [b"", b"text", FAT_BINARY, FAT_BINARY + b"\x40" + bytes(99)])
def test_a_library_that_cannot_be_read_rules_out_no_gpu(tmp_path, content):
    (tmp_path / "library").write_bytes(content)
    needs = Needs("ONNX Runtime", 13, frozenset(read_gpu_code(tmp_path / "library")))
    assert needs.unmet_by(Driver((Gpu("Any", (5, 0)),), cuda=(13, 0))) == []
    assert str(needs).endswith("(580 or later)")


@pytest.mark.parametrize(
    ("target", "served"),
    [
        (GpuCode((8, 6)), [(8, 6), (8, 9)]),
        (GpuCode((8, 6), portable=True), [(8, 6), (8, 9), (10, 0)]),
        (GpuCode((8, 6), exact=True), [(8, 6)]),
    ],
)
def test_code_runs_on_its_own_generation_and_only_ptx_on_later_ones(target, served):
    assert [gpu for gpu in [(8, 0), (8, 6), (8, 9), (10, 0)] if target.runs_on(gpu)] == served
