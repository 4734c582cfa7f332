"""Doing ahead of time what the first task of a process would otherwise wait for.

numba and Arrow each import a large library that they can do without. Hiding it from them halves
their start. Do that only in a process of our own, before other threads may import.
"""

import contextlib
import sys
from collections.abc import Iterator
from importlib.abc import MetaPathFinder


def start_numba() -> None:
    """Start numba without SciPy's linear algebra, which no kernel uses."""
    from survey_scorer.spectra.kernels import load_numba

    with _absent("scipy.linalg"):
        load_numba()


def start_arrow() -> None:
    """Start Arrow without pandas. It then cannot convert to or from that, which no task does."""
    import pyarrow as pa

    with _absent("pandas"):
        pa.array([0])


def load_kernels() -> None:
    """Measure a made-up echelle spectrum, which loads most kernels from numba's cache."""
    import numpy as np

    from survey_scorer.spectra.even_axis import EvenAxis
    from survey_scorer.spectra.exposure import Exposure
    from survey_scorer.spectra.stored import to_stored

    flux = np.random.default_rng(0).normal(1, 0.01, 10_000).astype(np.float32)
    to_stored(Exposure(EvenAxis(5000.0, 0.01, flux.size), flux, resolving_power=115_000))


@contextlib.contextmanager
def _absent(module: str) -> Iterator[None]:
    """In this context, importing `module` fails as if it were not installed."""

    class Refusing(MetaPathFinder):
        def find_spec(self, name: str, *_: object, **__: object) -> None:
            if name == module:
                raise ModuleNotFoundError(name, name=name)

    finder = Refusing()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
