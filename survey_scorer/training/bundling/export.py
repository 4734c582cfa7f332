"""Exporting Keras networks to ONNX through tf2onnx, and checking the result against Keras."""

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
#: The most by which an exported graph may differ from Keras, at each of these batch sizes.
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

    def opinions_of(network: keras.Model) -> Callable[..., dict[str, Any]]:
        def outputs(x: Any, run: Any = keras.Model.__call__) -> dict[str, Any]:
            return {"outputs": objective.opinions(run(network, x))}

        return outputs

    (folder / "voters").mkdir(parents=True, exist_ok=True)
    errors, opinions = [], []
    for index, voter in ensemble.voters.items():
        of_bin = flux[:, ensemble.preprocessing.bin_slice(index)]
        path = folder / f"voters/{index:02d}.onnx"
        expected, error = _export(opinions_of(voter), "flux", of_bin, path)
        opinions.append(expected["outputs"])
        errors.append(error)
    meta = opinions_of(ensemble.meta)
    _, meta_error = _export(meta, "opinions", np.hstack(opinions), folder / "meta.onnx")
    units = {"parameters": objective.scale, "errors": objective.scale}
    _, whole_error = _export(ensemble, "flux", flux, folder / ENSEMBLE_FILE, units)
    return max(*errors, meta_error, whole_error)


def _export(
    function: Callable[..., dict[str, Any]],
    input_name: str,
    x: NDArray[np.float32],
    path: Path,
    units: dict[str, Any] | None = None,
) -> tuple[dict[str, NDArray[np.float32]], float]:
    """Write one graph, and give Keras's outputs for `x` and the graph's largest error in them.

    `function(x, run)` gives named outputs, and evaluates each network by `run`, or else by Keras.
    An output that is in `units` has its error measured in those.
    """
    with keras.device("cpu"):  # a GPU rounds its products to TF32
        expected = {key: np.asarray(value) for key, value in function(tf.constant(x)).items()}
    traced = tf.function(lambda x: function(x, run_folded), autograph=False)
    signature = [tf.TensorSpec((None, x.shape[1]), tf.float32, input_name)]
    model, _ = tf2onnx.convert.from_function(traced, signature, opset=OPSET)
    content = model.SerializeToString()

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    largest = 0.0
    for size in BATCH_SIZES:
        outputs = session.run(list(expected), {input_name: x[:size]})
        for key, got in zip(expected, outputs, strict=True):
            error = _largest_difference(got, expected[key][:size], (units or {}).get(key, 1))
            if not error <= TOLERANCE:  # so that NaN fails too
                raise SurveyScorerError(
                    f"{path.name}: ONNX and Keras differ by {error:.2g} in `{key}` at a batch of "
                    f"{size}, over the {TOLERANCE:g} allowed, so no bundle was made"
                )
            largest = max(largest, error)
    path.write_bytes(content)
    return expected, largest


def _largest_difference(got: NDArray[Any], expected: NDArray[Any], unit: Any) -> float:
    """Give the largest difference between two outputs. It is NaN if only one of them abstains."""
    both_abstain = np.isnan(got) & np.isnan(expected)
    difference = np.where(both_abstain, 0, got - expected)
    return float(np.max(np.abs(difference) / unit))
