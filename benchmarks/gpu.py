"""Scoring on a GPU against scoring on the same machine's CPU.

    python -m benchmarks.gpu [BUNDLE]... [--spectra 2000] [--workers N]

It needs the extra `gpu`, and no TensorFlow. Without a bundle it times the starter.
`python -m benchmarks.inference --write FOLDER`, with the extra `train`, writes full-size bundles.
"""

import argparse
import shutil
import statistics
import tempfile
import time
from pathlib import Path

import numpy as np

import survey_scorer
from benchmarks.workload import distinct_archive, harps_files
from survey_scorer.model.bundle import Bundle, load_bundle
from survey_scorer.model.half import to_half
from survey_scorer.model.session import Session, open_session
from survey_scorer.spectra.grid import Flux

ROWS, REPEATS = 256, 5


def milliseconds_each(session: Session, flux: Flux) -> float:
    """The median time for a spectrum, with the copies to the device and back."""
    session.run(flux)
    seconds = []
    for _ in range(REPEATS):
        started = time.perf_counter()
        session.run(flux)
        seconds.append(time.perf_counter() - started)
    return 1000 * statistics.median(seconds) / len(flux)


def model_inputs(bundle: Bundle, files: list[Path]) -> Flux:
    """`ROWS` normalised spectra: those of `files` in turn, each with noise of its own."""
    spectra = [survey_scorer.read_spectrum(file) for file in files]
    preprocessing = bundle.manifest.preprocessing
    rows = [survey_scorer.preprocess(spectrum, preprocessing).flux.value for spectrum in spectra]
    flux = np.resize(rows, (ROWS, preprocessing.grid.pixels))
    return (flux + np.random.default_rng(0).normal(0, 0.005, flux.shape)).astype(np.float32)


def compare_sessions(bundle: Bundle, flux: Flux) -> None:
    """Time inference alone: on one core, on the GPU, and on the GPU in half precision."""
    on_cpu = open_session(bundle.graph, "cpu")
    few = flux[: on_cpu.batch_size]
    cpu_ms, expected = milliseconds_each(on_cpu, few), on_cpu.run(few)["votes"]
    print(f"  one core      {cpu_ms:8.3f} ms")
    for name, graph in ("float32", bundle.graph), ("float16", to_half(bundle.graph)):
        session = open_session(graph, "cuda")
        gpu_ms = milliseconds_each(session, flux)
        difference = np.nanmax(np.abs(session.run(few)["votes"] - expected))
        print(
            f"  GPU, {name}  {gpu_ms:8.3f} ms, {cpu_ms / gpu_ms:5.1f} times as fast, "
            f"votes within {difference:.1e}"
        )


def compare_runs(model: str, archive: Path, out: Path, workers: int | None) -> None:
    """Time whole runs into a new folder, with the start of the cluster."""
    seconds, scores = {}, {}
    for device in "cpu", "cuda":
        started = time.perf_counter()
        survey_scorer.run(archive, out, model=model, device=device, workers=workers)
        seconds[device] = time.perf_counter() - started
        scores[device] = survey_scorer.read_scores(out).set_index("source")["score"]
        shutil.rmtree(out)
    difference = (scores["cpu"] - scores["cuda"]).abs().max()
    print(
        f"  a whole run   {seconds['cpu']:.1f} s on CPUs and {seconds['cuda']:.1f} s with the GPU, "
        f"{seconds['cpu'] / seconds['cuda']:.2f} times as fast, scores within {difference:.1e}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("bundles", nargs="*", default=["starter"])
    parser.add_argument("--spectra", type=int, default=2000)
    parser.add_argument("--workers", type=int)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        files = harps_files(folder)["s1d"]
        archive = distinct_archive(files, folder / "archive", options.spectra)
        survey_scorer.run(files, folder / "first", device="cpu")  # to compile the kernels
        for model in options.bundles:
            bundle = load_bundle(model)
            print(bundle.manifest.name, flush=True)
            compare_sessions(bundle, model_inputs(bundle, files))
            compare_runs(model, archive, folder / "out", options.workers)


if __name__ == "__main__":
    main()
