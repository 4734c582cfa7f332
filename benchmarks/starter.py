"""Time the starter, or another bundle, for each spectrum on one core.

    OMP_NUM_THREADS=1 python -m benchmarks.starter [BUNDLE]

The coarse spectrum is one of `examples/`, and the sharp one is a simulated HARPS spectrum.
"""

import sys
import time
import timeit
from collections.abc import Callable
from pathlib import Path

import numpy as np

from survey_scorer.model.bundle import load_bundle
from survey_scorer.model.scorer import Scorer
from survey_scorer.simulation import Star, observe
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import to_stored

BATCH = 64


def milliseconds(function: Callable[[], object]) -> float:
    """Give the least CPU time of 20 calls, for each of the `BATCH` spectra."""
    return 1000 * min(timeit.repeat(function, timer=time.process_time, number=1, repeat=20)) / BATCH


def main(folder: str | None = None) -> None:
    bundle = load_bundle(folder)
    scorer, preprocessing = Scorer(bundle, "cpu"), bundle.manifest.preprocessing
    coarse = to_stored(read_exposure(Path(__file__).parents[1] / "examples/HD_217014.fits"))
    sharp = to_stored(observe(Star()))
    flux = np.tile(normalise(coarse, preprocessing).flux, (BATCH, 1))
    steps = {
        "normalise, coarse": lambda: [normalise(coarse, preprocessing) for _ in range(BATCH)],
        "normalise, HARPS": lambda: [normalise(sharp, preprocessing) for _ in range(BATCH)],
        "the graph": lambda: scorer.predict(flux),
        "all of scoring, coarse": lambda: scorer.judge([coarse] * BATCH),
    }
    print(bundle.model_id)
    for name, step in steps.items():
        print(f"{name}: {milliseconds(step):.3f} ms")


if __name__ == "__main__":
    main(*sys.argv[1:])
