"""Starting numba and Arrow without the libraries that each looks for and can do without.

That halves their start. Call these only in a process of our own, before it has other threads that
may import.
"""

import contextlib
import sys
from collections.abc import Iterator
from importlib.abc import MetaPathFinder


def start_numba() -> None:
    """No kernel uses the linear algebra that numba would take from SciPy."""
    from survey_scorer.spectra.kernels import load_numba

    with _absent("scipy.linalg"):
        load_numba()


def start_arrow() -> None:
    """Arrow will not convert to or from pandas afterwards, which a task never does."""
    import pyarrow as pa

    with _absent("pandas"):
        pa.array([0])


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
