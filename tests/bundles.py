"""A bundle that needs no training: each bin votes by how deep its lines are."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from survey_scorer.model.bundle import ENSEMBLE_FILE, seal_bundle
from survey_scorer.model.manifest import Manifest
from survey_scorer.spectra.preprocessing import Preprocessing


def depth_votes(flux, bins=25, gain=10.0):
    """What the graph computes, in NumPy. Its probability is the mean of these."""
    return 1 / (1 + np.exp(-gain * (0.9 - flux.reshape(len(flux), bins, -1).mean(axis=2))))


def write_depth_bundle(folder, *, preprocessing=None, gain=10.0, **manifest):
    preprocessing = preprocessing or Preprocessing()
    bins = preprocessing.bins
    constants = {"shape": [0, bins, -1], "level": np.float32(0.9), "gain": np.float32(gain)}
    # Means are taken as products: the rounding of ReduceMean depends on a row's place in the batch.
    constants["over_pixels"] = np.full(
        (preprocessing.bin_pixels, 1), 1 / preprocessing.bin_pixels, "f4"
    )
    constants["over_bins"] = np.full((bins, 2), 1 / bins, "f4")
    graph = helper.make_graph(
        [
            helper.make_node("Reshape", ["flux", "shape"], ["binned"]),
            helper.make_node("MatMul", ["binned", "over_pixels"], ["column"]),
            helper.make_node("Flatten", ["column"], ["mean"]),
            helper.make_node("Sub", ["level", "mean"], ["depth"]),
            helper.make_node("Mul", ["gain", "depth"], ["logit"]),
            helper.make_node("Sigmoid", ["logit"], ["votes"]),
            helper.make_node("MatMul", ["votes", "over_bins"], ["pair"]),
            helper.make_node("ReduceMax", ["pair"], ["probability"], axes=[1], keepdims=0),
        ],
        "depth",
        [_tensor("flux", "batch", preprocessing.grid.pixels)],
        [_tensor("votes", "batch", bins), _tensor("probability", "batch")],
        [numpy_helper.from_array(np.array(value), name) for name, value in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / ENSEMBLE_FILE).write_bytes(model.SerializeToString())
    values = {"name": "depth", "meaning": "The depth of the lines.", "trained_on": "nothing"}
    values |= {"preprocessing": preprocessing, "voters": tuple(range(bins))} | manifest
    return seal_bundle(folder, Manifest(**values))


def _tensor(name, *shape):
    return helper.make_tensor_value_info(name, TensorProto.FLOAT, shape)
