"""Keras to ONNX, through tf2onnx, checked against Keras."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnxruntime
import tensorflow as tf
import tf2onnx
from numpy.typing import NDArray

from survey_scorer.errors import SurveyScorerError
from survey_scorer.model.bundle import ENSEMBLE_FILE
from survey_scorer.training.bundling.folding import run_folded
from survey_scorer.training.networks.ensemble import Ensemble

OPSET = 17
TOLERANCE = 1e-4
BATCH_SIZES = (1, 7, 64)


def export_ensemble(ensemble: Ensemble, folder: Path, flux: NDArray[np.float32]) -> float:
    """Write `ensemble.onnx`, `meta.onnx` and `voters/`, and give their largest error.

    Each is compared with Keras on `flux`, some spectra of shape (n, pixels) such as the model
    will meet. Parameters are compared in standard deviations of the training stars, since
    float32 cannot hold a temperature to 1e-4 K.
    """
    flux = np.resize(flux, (max(BATCH_SIZES), flux.shape[1]))
    objective = ensemble.objective
    errors: list[float] = []
    opinions = []

    def export_network(network: keras.Model, name: str, x: Any, path: Path) -> NDArray[Any]:
        def outputs(x: Any, run: Any = keras.Model.__call__) -> dict[str, Any]:
            return {"outputs": objective.opinions(run(network, x))}

        expected = _export(outputs, name, x, path, {}, errors)
        return expected["outputs"]

    (folder / "voters").mkdir(parents=True, exist_ok=True)
    for index, voter in ensemble.voters.items():
        piece = flux[:, ensemble.preprocessing.bin_slice(index)]
        opinions.append(export_network(voter, "flux", piece, folder / f"voters/{index:02d}.onnx"))
    export_network(ensemble.meta, "opinions", np.hstack(opinions), folder / "meta.onnx")
    units = dict.fromkeys(("parameters", "errors"), objective.scale)
    _export(ensemble, "flux", flux, folder / ENSEMBLE_FILE, units, errors)
    return max(errors)


def _export(
    function: Callable[..., dict[str, Any]],
    name: str,
    x: NDArray[np.float32],
    path: Path,
    units: dict[str, Any],
    errors: list[float],
) -> dict[str, NDArray[np.float32]]:
    with keras.device("cpu"):  # a GPU rounds its products to TF32
        expected = {key: np.asarray(value) for key, value in function(tf.constant(x)).items()}
    traced = tf.function(lambda x: function(x, run_folded), autograph=False)
    model, _ = tf2onnx.convert.from_function(
        traced, [tf.TensorSpec((None, x.shape[1]), tf.float32, name)], opset=OPSET
    )
    content = model.SerializeToString()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    for size in BATCH_SIZES:
        for key, got in zip(expected, session.run(list(expected), {name: x[:size]}), strict=True):
            wanted = expected[key][:size]
            both_abstain = np.isnan(got) & np.isnan(wanted)
            error = float(
                np.max(np.abs(np.where(both_abstain, 0, got - wanted)) / units.get(key, 1))
            )
            if not error <= TOLERANCE:
                raise SurveyScorerError(
                    f"{path.name}: ONNX and Keras differ by {error:.2g} in `{key}` at a batch of "
                    f"{size}, over the {TOLERANCE:g} allowed, so no bundle was made"
                )
            errors.append(error)
    path.write_bytes(content)
    return expected
