from dataclasses import replace

import numpy as np
import onnx
import onnxruntime
import pytest

from benchmarks.reference import untrained_ensemble
from survey_scorer.errors import SurveyScorerError
from survey_scorer.model.manifest import OccurrenceLaw
from survey_scorer.training.bundling import folding
from survey_scorer.training.bundling.export import export_ensemble
from survey_scorer.training.networks.objective import Objective
from survey_scorer.training.recipe import Recipe

GRID = {"grid": {"start": 5000, "step": 0.03, "pixels": 302}, "bins": 2}
FLUX = np.random.default_rng(0).uniform(0.2, 1.1, (16, 302)).astype(np.float32)
DESIGNS = {
    "default": {},
    "plain": {
        "voter_pixel_angstrom": 0,
        "targets": [],
        "voter": {"compact": False, "convolutions": 2, "kernel": 4, "dropout": 0.1},
        "meta": {"dense_layers": 2, "activation": "selu", "input_dropout": 0.1},
    },
    "pretrained": {"ensemble": "pretrained", "voter_pixel_angstrom": 0},
}


def ensemble_of(design):
    ensemble = untrained_ensemble(Recipe.parse({"preprocessing": GRID} | DESIGNS[design]))
    rng = np.random.default_rng(1)
    for network in (*ensemble.voters.values(), ensemble.meta):
        network.set_weights([w + rng.uniform(-0.2, 0.2, w.shape) for w in network.get_weights()])
    return ensemble


def run(path, x):
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, session.run(names, {session.get_inputs()[0].name: x}), strict=True))


@pytest.fixture(scope="module", params=DESIGNS)
def exported(request, tmp_path_factory):
    ensemble, folder = ensemble_of(request.param), tmp_path_factory.mktemp("onnx")
    export_ensemble(ensemble, folder, FLUX)
    return ensemble, folder


def test_the_graph_gives_what_keras_gives(exported):
    ensemble, folder = exported
    flux = FLUX[:5, ::-1].copy()
    got, expected = run(folder / "ensemble.onnx", flux), ensemble.as_keras()(flux)
    assert got.keys() == expected.keys()
    assert np.ptp(got["probability"]) > 1e-4
    for name in got:
        np.testing.assert_allclose(got[name], expected[name], atol=2e-5)


def test_the_voters_files_and_the_meta_learners_compose_to_the_graph(exported):
    _, folder = exported
    bins = np.split(FLUX, 2, axis=1)
    opinions = [run(folder / f"voters/0{i}.onnx", bins[i].copy())["outputs"] for i in (0, 1)]
    probability = run(folder / "meta.onnx", np.hstack(opinions))["outputs"][:, 0]
    whole = run(folder / "ensemble.onnx", FLUX)
    np.testing.assert_allclose(probability, whole["probability"], atol=1e-6)
    np.testing.assert_allclose(opinions[1][:, 0], whole["votes"][:, 1], atol=1e-6)


def test_a_spectrums_outputs_do_not_depend_on_its_place_in_a_batch(exported):
    outputs = run(exported[1] / "ensemble.onnx", np.tile(FLUX[0], (16, 1)))
    assert all((values == values[0]).all() for values in outputs.values())


def test_the_graph_neither_transposes_nor_normalises(exported):
    kinds = {node.op_type for node in onnx.load(exported[1] / "ensemble.onnx").graph.node}
    assert "Conv" in kinds
    assert not kinds & {"Transpose", "BatchNormalization", "Unsqueeze"}


def test_export_fails_when_onnx_and_keras_differ(tmp_path, monkeypatch):
    weights = folding._weights
    monkeypatch.setattr(folding, "_weights", lambda layer: [w * 1.01 for w in weights(layer)])
    with pytest.raises(SurveyScorerError, match="ONNX and Keras differ"):
        export_ensemble(ensemble_of("default"), tmp_path, FLUX)
    assert not list(tmp_path.rglob("*.onnx"))


def test_without_a_label_a_vote_is_the_occurrence_at_the_voters_metallicity():
    objective = Objective(False, ("feh",), (0.3,), (2.0,))
    ensemble = replace(ensemble_of("plain"), objective=objective)
    feh = 0.3 + 2 * np.asarray(ensemble.voters[0](FLUX[:, :151]))[:, 0]
    votes = np.asarray(ensemble(FLUX)["votes"])
    np.testing.assert_allclose(votes[:, 0], OccurrenceLaw(feh_error=0.1)(feh), rtol=1e-5)
