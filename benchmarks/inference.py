"""Our ONNX graphs against tf2onnx's own translation of the same Keras models, on one core.

    python -m benchmarks.inference [basic] [pretrained] [default] [--voters 25] [--write FOLDER]

The weights are untrained. Each graph is timed at its own best batch size, in CPU time. For the
basic ensemble a third graph runs all voters as grouped convolutions and batched products.
`--write` times nothing, and writes the ensembles as bundles, for `benchmarks.gpu`.
"""

import argparse
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import survey_scorer.training  # noqa: F401 (it quietens TensorFlow, if imported first)

# isort: split
import numpy as np
import onnxruntime as ort
import tensorflow as tf
import tf2onnx
from keras import layers

from benchmarks.reference import RECIPES, Reference, untrained_ensemble, write_reference_bundle
from survey_scorer.model.bundle import ENSEMBLE_FILE
from survey_scorer.spectra.grid import PAPER_GRID, Flux
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.training.bundling.export import OPSET, TOLERANCE, export_ensemble
from survey_scorer.training.bundling.folding import folded_weights, run_folded
from survey_scorer.training.networks.ensemble import Ensemble

BATCHES = (1, 4, 8, 16, 64)


def grouped(ensemble: Ensemble, flux: tf.Tensor) -> dict[str, tf.Tensor]:
    """The plain voters side by side: (batch, voters x filters, 1, pixels) until flattened."""
    voters = list(ensemble.voters.values())
    x = tf.reshape(flux, (-1, len(voters), 1, ensemble.preprocessing.bin_pixels))
    for index, layer in enumerate(voters[0].layers):
        if isinstance(layer, layers.Conv1D | layers.Dense):
            pairs = ([*voter.layers, None][index : index + 2] for voter in voters)
            kernels, biases = zip(*(folded_weights(*pair) for pair in pairs), strict=True)
        if isinstance(layer, layers.Conv1D):
            x = tf.nn.conv2d(x, np.concatenate(kernels, -1)[None], 1, "SAME", data_format="NCHW")
            x = tf.nn.bias_add(x, np.concatenate(biases), data_format="NCHW")
        elif isinstance(layer, layers.Dense):
            x = x @ np.stack(kernels) + np.stack(biases)[:, None]
        elif isinstance(layer, layers.MaxPooling1D):
            size = (1, *layer.pool_size)
            x = tf.nn.max_pool2d(x, size, size, "VALID", data_format="NCHW")
        elif isinstance(layer, layers.Flatten):
            x = tf.transpose(tf.reshape(x, (-1, len(voters), layer.output.shape[1])), (1, 0, 2))
        elif isinstance(layer, layers.ReLU):
            x = tf.nn.relu(x)
    votes = tf.transpose(tf.sigmoid(x[:, :, 0]))
    return {"votes": votes, "probability": tf.sigmoid(run_folded(ensemble.meta, votes)[:, 0])}


def operations(network: layers.Layer) -> int | np.integer:
    """Multiplications and additions for one spectrum."""
    if hasattr(network, "layers"):
        return sum(map(operations, network.layers))
    if isinstance(network, layers.Conv1D | layers.Dense):
        return 2 * np.prod(network.kernel.shape) * np.prod(network.output.shape[1:-1])
    return 0


def least_seconds(function: Callable[[], object], repeats: int = 5) -> float:
    times = []
    for _ in range(repeats):
        started = time.process_time()
        function()
        times.append(time.process_time() - started)
    return min(times)


def session_of(graph: bytes) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(graph, options, ["CPUExecutionProvider"])


def peak_rate(side: int = 768) -> float:
    square = np.random.default_rng(0).random((side, side), np.float32)
    signature = [tf.TensorSpec(square.shape, name="x")]
    model, _ = tf2onnx.convert.from_function(tf.function(lambda x: x @ square), signature)
    session = session_of(model.SerializeToString())
    return 2 * side**3 / least_seconds(lambda: session.run(None, {"x": square}), repeats=100)


def graphs_of(ensemble: Ensemble, flux: Flux, *, with_grouped: bool) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        export_ensemble(ensemble, Path(folder), flux)
        graphs = {"ours": (Path(folder) / ENSEMBLE_FILE).read_bytes()}
    signature = [tf.TensorSpec((None, flux.shape[1]), tf.float32, "flux")]
    converted = {"stock": tf2onnx.convert.from_keras(ensemble.as_keras(), signature, opset=OPSET)}
    if with_grouped:
        traced = tf.function(lambda x: grouped(ensemble, x), autograph=False)
        converted["grouped"] = tf2onnx.convert.from_function(traced, signature, opset=OPSET)
    return graphs | {name: model.SerializeToString() for name, (model, _) in converted.items()}


def compare(design: Reference, voters: int) -> None:
    grid = PAPER_GRID.model_copy(update={"pixels": voters * Preprocessing().bin_pixels})
    recipe = RECIPES[design]
    ensemble = untrained_ensemble(
        recipe.model_copy(update={"preprocessing": Preprocessing(grid=grid, bins=voters)})
    )
    flux = np.random.default_rng(0).uniform(0.2, 1.1, (64, grid.pixels)).astype(np.float32)
    flop = sum(map(operations, ensemble.voters.values()))
    print(f"{design}: {voters} voters, {flop / 1e6:.0f} MFLOP a spectrum")
    best, votes = {}, {}
    for name, graph in graphs_of(ensemble, flux, with_grouped=design == "basic").items():
        session = session_of(graph)

        def run(size: int, session: ort.InferenceSession = session) -> list[np.ndarray]:
            return session.run(None, {"flux": flux[:size]})

        votes[name] = next(each for each in run(7) if each.shape == (7, voters))
        difference = np.abs(votes[name] - votes["ours"]).max()
        assert difference < TOLERANCE, f"{name} is another function"
        best[name], size = min((least_seconds(partial(run, n)) / n, n) for n in BATCHES)
        print(
            f"  {name:8}{1e3 * best[name]:7.2f} ms at a batch of {size:2}, "
            f"{flop / best[name] / 1e9:3.0f} GFLOP/s, {best[name] / best['ours']:.2f} times ours, "
            f"votes within {difference:.0e}",
            flush=True,
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("designs", nargs="*", default=list(RECIPES))
    parser.add_argument("--voters", type=int, default=25)
    parser.add_argument("--write", type=Path, metavar="FOLDER")
    options = parser.parse_args()
    if options.write:
        for design in options.designs:
            (options.write / design).mkdir(parents=True)
            write_reference_bundle(options.write / design, design=design)
        return
    print(f"A large matrix product reaches {peak_rate() / 1e9:.0f} GFLOP/s on this core.")
    for design in options.designs:
        compare(design, options.voters)


if __name__ == "__main__":
    main()
