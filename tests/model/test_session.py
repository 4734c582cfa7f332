"""Tests marked `gpu` need a CUDA device. The others run the same code with the CPU in its place."""

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from onnxruntime.capi.onnxruntime_pybind11_state import Fail, RuntimeException

from survey_scorer.errors import SurveyScorerError
from survey_scorer.model import half, session
from survey_scorer.model.bundle import load_bundle
from survey_scorer.model.driver import count_gpus
from survey_scorer.model.scorer import Scorer
from survey_scorer.model.session import CPU, CUDA, BoundSession, CudaError, open_session
from tests.bundles import depth_votes
from tests.gpus import BUSY, NO_CODE, install_cuda, install_driver

needs_gpu = [pytest.mark.gpu, pytest.mark.skipif(not count_gpus(), reason="there is no GPU")]
no_gpu = pytest.mark.skipif(bool(count_gpus()), reason="there is a GPU")


@pytest.fixture(scope="module")
def graph(depth_model):
    return load_bundle(depth_model).graph


@pytest.fixture(scope="module")
def flux():
    rng = np.random.default_rng(0)
    return (rng.uniform(0.8, 1, (70, 1)) + rng.normal(0, 0.01, (70, 104_350))).astype(np.float32)


def bound_on_cpu(graph):
    return BoundSession(ort.InferenceSession(graph, providers=[CPU]), device_type="cpu")


@pytest.mark.parametrize("count", [1, 16, 70])
@pytest.mark.parametrize(
    "open_",
    [
        pytest.param(lambda graph: open_session(graph, "cpu"), id="cpu"),
        pytest.param(bound_on_cpu, id="bound"),
        pytest.param(lambda graph: open_session(graph, "cuda"), id="cuda", marks=needs_gpu),
    ],
)
def test_any_number_of_spectra_gets_its_own_votes(graph, flux, open_, count):
    votes = open_(graph).run(flux[:count])["votes"]
    np.testing.assert_allclose(votes, depth_votes(flux[:count]), atol=1e-5)


def test_the_starters_score_does_not_depend_on_a_spectrums_place_in_the_batch():
    scorer = Scorer(load_bundle(), "cpu")
    shape = 21, scorer.manifest.preprocessing.grid.pixels
    flux = np.random.default_rng(0).normal(1, 0.05, shape).astype(np.float32)
    together = scorer.predict(flux).score
    assert list(together) == [scorer.predict(row[None]).score[0] for row in flux]
    in_a_crowd = scorer.predict(np.tile(flux, (14, 1))).score
    assert list(in_a_crowd) == 14 * list(together)


@pytest.mark.parametrize(
    "message",
    [
        "Failed to allocate memory for requested buffer",
        "CUBLAS failure 3: CUBLAS_STATUS_ALLOC_FAILED",
        "CUDNN failure 4004: CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED",
    ],
)
def test_the_batch_shrinks_when_memory_runs_out_and_other_errors_pass(
    graph, flux, monkeypatch, message
):
    bound = bound_on_cpu(graph)
    run_batch = bound._run_batch

    def small_device(batch):
        if len(batch) > 10:
            raise RuntimeError(message)
        return run_batch(batch)

    monkeypatch.setattr(bound, "_run_batch", small_device)
    np.testing.assert_allclose(bound.run(flux)["votes"], depth_votes(flux), atol=1e-5)
    assert bound.batch_size == 8
    bound.batch_size, message = 64, "an illegal memory access"
    with pytest.raises(RuntimeError, match="illegal"):
        bound.run(flux)


@no_gpu
@pytest.mark.filterwarnings("ignore:Specified provider")
@pytest.mark.parametrize("driver_shows", [0, 1])
def test_a_silent_fall_back_to_the_cpu_is_noticed(graph, monkeypatch, driver_shows):
    install_driver(monkeypatch, gpus=driver_shows)
    with pytest.raises(SurveyScorerError, match="CUDA does not load"):
        open_session(graph, "cuda")
    assert open_session(graph, "auto").provider == CPU


@pytest.mark.parametrize("kind", [Fail, RuntimeException, RuntimeError])
@pytest.mark.parametrize("when", ["opening", "running"])
def test_when_cuda_raises_auto_says_so_and_uses_the_cpu(graph, monkeypatch, caplog, kind, when):
    monkeypatch.setattr(session.logger, "handlers", [caplog.handler])
    install_driver(monkeypatch)
    install_cuda(monkeypatch, **{when: kind("cuDNN is not there")})
    assert open_session(graph, "auto").provider == CPU
    assert "Scoring on the CPU" in caplog.text
    assert "cuDNN is not there" in caplog.text
    with pytest.raises(CudaError, match=r'pip install "\.\[gpu\]".*cuDNN is not there'):
        open_session(graph, "cuda")


@pytest.mark.parametrize(
    ("machine", "error", "advice"),
    [
        ({"cuda": 12040}, "failure 35", r"CUDA 13 \(580 or later\), .* stops at CUDA 12.4"),
        ({"capability": (7, 0)}, NO_CODE, "capability 7.5 or 8.0, and the Stand-in has 7.0"),
        ({}, BUSY, "another process holds the GPU"),
        ({}, "CUDA failure 2: out of memory", "another process holds the GPU"),
    ],
)
def test_reinstalling_is_not_advised_where_it_mends_nothing(
    graph, monkeypatch, machine, error, advice
):
    install_driver(monkeypatch, **machine)
    install_cuda(monkeypatch, opening=Fail(error))
    with pytest.raises(CudaError, match=advice) as raised:
        open_session(graph, "cuda")
    assert "pip install" not in str(raised.value)


def test_auto_gives_a_gpu_only_a_large_model(monkeypatch):
    smallest = session.SMALLEST_GRAPH_FOR_GPU
    install_driver(monkeypatch)
    monkeypatch.setattr(session, "SMALLEST_GRAPH_FOR_GPU", smallest)
    install_cuda(monkeypatch)
    starter = load_bundle().graph
    large = onnx.load_from_string(starter)
    large.doc_string = " " * 50_000_000  # about the size of the paper's basic ensemble
    assert open_session(starter, "auto").provider == CPU
    assert open_session(starter, "cuda").provider == CUDA
    assert open_session(large.SerializeToString(), "auto").provider == CUDA


def test_a_graph_that_leaves_its_width_open_runs_on_a_gpu(graph, flux, monkeypatch):
    model = onnx.load_from_string(graph)
    model.graph.input[0].type.tensor_type.shape.dim[1].dim_param = "pixels"
    install_driver(monkeypatch)
    install_cuda(monkeypatch)
    opened = open_session(model.SerializeToString(), "cuda")
    np.testing.assert_allclose(opened.run(flux[:1])["votes"], depth_votes(flux[:1]), atol=1e-5)


def test_the_advice_does_not_break_an_environment_for_training(graph, monkeypatch, tmp_path):
    install_driver(monkeypatch)
    install_cuda(monkeypatch, opening=Fail("libcublas.so.13: cannot open shared object file"))
    (tmp_path / "nvidia_cudnn_cu12-9.10.dist-info").mkdir()
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(CudaError, match="in another environment"):
        open_session(graph, "cuda")


@pytest.mark.parametrize(("status", "warns"), [(100, False), (803, True)])
def test_a_broken_driver_is_reported_and_a_machine_without_gpus_is_not(
    monkeypatch, caplog, status, warns
):
    monkeypatch.setattr(session.logger, "handlers", [caplog.handler])
    install_driver(monkeypatch, status=status)
    assert session.usable_gpus("auto") == 0
    assert ("does not start (CUDA error 803)" in caplog.text) == warns


@pytest.mark.parametrize("device", [pytest.param("cuda", marks=needs_gpu)])
def test_cuda_runs_in_full_float32(graph, device):
    opened = open_session(graph, device)
    assert opened.provider == CUDA
    assert opened._session.get_provider_options()[CUDA]["use_tf32"] == "0"


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_half_precision_is_used_only_after_it_has_agreed(graph, flux, device, monkeypatch):
    monkeypatch.setattr(half, "TRIAL_SPECTRA", 70)
    monkeypatch.setattr(half, "TOLERANCE", 0.02)
    full, rounded = open_session(graph, device), open_session(half.to_half(graph), device)
    exact = full.run(flux)["probability"]

    def score(outputs):
        return outputs["probability"]

    checked = half.HalfPrecision(full, rounded)
    np.testing.assert_array_equal(score(checked.run(flux, score)), exact)
    assert 0 < np.abs(score(checked.run(flux, score)) - exact).max() < 0.02

    monkeypatch.setattr(half, "TOLERANCE", 1e-7)
    with pytest.raises(SurveyScorerError, match="turn half_precision off"):
        half.HalfPrecision(full, rounded).run(flux, score)
