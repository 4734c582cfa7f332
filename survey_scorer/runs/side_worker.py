"""What runs inside a side process. It imports its libraries only once it has started."""

import contextlib
import gc
import os
import pickle
import sys
import traceback
from collections.abc import Iterator
from importlib.abc import MetaPathFinder
from multiprocessing.connection import Connection

from survey_scorer.errors import SurveyScorerError


def serve(pipe: Connection) -> None:
    """Take a job, and then batches until the client has gone.

    For a batch it sends the seconds allowed for each step, and then the outcome or the error.
    """
    _warm_up()
    with contextlib.suppress(EOFError, OSError):
        job = pipe.recv()
        pipe.send("ready")
        while True:
            batch, device = pipe.recv()
            try:
                reply = job.carry_out(batch, device, pipe.send)
            except Exception as error:
                reply = _portable(error)
            pipe.send(reply)
    os._exit(0)  # a read that hangs may have left a thread behind


def _warm_up() -> None:
    """Do now what the first task would otherwise wait for."""
    gc.set_threshold(100_000)  # imports make many objects and little garbage
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":
        os.environ[name] = "1"  # as on a Dask worker
    from survey_scorer.runs.tasks import Outcome
    from survey_scorer.spectra.kernels import load_numba

    # At their first use, Arrow and numba each look for a library that they can do without, and
    # that no task needs. Importing the two would take a quarter of this process's start.
    with _absent("pandas", "scipy.linalg"):
        Outcome()
        load_numba()


@contextlib.contextmanager
def _absent(*modules: str) -> Iterator[None]:
    """In this context, importing one of `modules` fails as if it were not installed."""

    class Refusing(MetaPathFinder):
        def find_spec(self, name: str, *_: object, **__: object) -> None:
            if name in modules:
                raise ModuleNotFoundError(name, name=name)

    finder = Refusing()
    sys.meta_path.insert(0, finder)
    try:
        yield
    finally:
        sys.meta_path.remove(finder)


def _portable(error: Exception) -> Exception:
    """The error with its traceback as a note, or in words if it cannot be sent as it is."""
    described = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(described)
    if not isinstance(error, SurveyScorerError):
        error.add_note(f"On the worker:\n{described}")
    return error
