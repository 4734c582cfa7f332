"""Measure a worker's peak memory as it pretrains a bin on 25,000 spectra by the paper's recipe.

    python -m benchmarks.pretraining_memory [--cpu-seconds N]

It runs one epoch, or as much of it as fits in the seconds given. The flux is noise.
"""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import zarr

from benchmarks.workload import peak_megabytes
from survey_scorer.labels.unlabelled import Unlabelled
from survey_scorer.runs.cluster import connect, keep_freed_memory
from survey_scorer.runs.inputs import CHUNK_ROWS
from survey_scorer.training.learners import train_autoencoder
from survey_scorer.training.recipe import Recipe

SPECTRA, BIN = 25_000, 12
RECIPE = Path(__file__).parents[1] / "training/paper-pretrained.toml"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cpu-seconds", type=float, default=np.inf)
    options = parser.parse_args()
    recipe = Recipe.load(RECIPE)
    design = recipe.autoencoder.with_values({"epochs": 1, "l1": 0.01, "l2": 0.01})
    recipe = recipe.model_copy(update={"autoencoder": design})
    preprocessing = recipe.preprocessing
    with tempfile.TemporaryDirectory() as folder, connect(workers=1) as client:
        matrix = zarr.create_array(
            folder,
            shape=(SPECTRA, preprocessing.grid.pixels),
            chunks=(CHUNK_ROWS, preprocessing.bin_pixels),
            dtype="float32",
            compressors=None,
        )
        flux = np.random.default_rng(0).random((SPECTRA, preprocessing.bin_pixels), np.float32)
        matrix[:, preprocessing.bin_slice(BIN)] = flux
        validation, fit = np.split(np.random.default_rng(0).permutation(SPECTRA), [SPECTRA // 10])

        def seconds() -> float:
            return next(iter(client.run(time.process_time).values()))

        client.run(keep_freed_memory)
        task = client.submit(train_autoencoder, Unlabelled(folder, fit, validation), recipe, 0, BIN)
        while not task.done() and seconds() < options.cpu_seconds:
            time.sleep(2)
        outcome = f"one epoch, {task.result().history}" if task.done() else "cut short"
        print(
            f"batch {design.batch} in parts of {design.batch_part}: peak "
            f"{peak_megabytes(client) / 1e3:.2f} GB after {seconds():.0f} CPU-s ({outcome})"
        )


if __name__ == "__main__":
    main()
