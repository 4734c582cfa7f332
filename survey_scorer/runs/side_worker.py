"""What runs inside a side process. It imports its libraries only once it has started."""

import contextlib
import gc
import multiprocessing
import os
import pickle
import threading
import traceback
from importlib import import_module
from multiprocessing.connection import Connection

from survey_scorer.errors import SurveyScorerError
from survey_scorer.runs.warming import load_kernels, start_arrow, start_numba


def serve(pipe: Connection) -> None:
    """Receive a run's context through a pipe, and then do batches until the client has gone.

    For each batch it sends back the seconds allowed for each step, then the outcome or the error.
    """
    threading.Thread(target=_end_with_client, daemon=True).start()
    _warm_up()
    with contextlib.suppress(EOFError, OSError):
        if not pipe.poll():  # the client is still busy, so there is time to spare
            load_kernels()
        context = pipe.recv()
        pipe.send("ready")
        while True:
            batch, device = pipe.recv()
            try:
                reply = context.carry_out(batch, device, pipe.send)
            except Exception as error:
                reply = _portable(error)
            pipe.send(reply)
    os._exit(0)  # a read that hangs may have left a thread behind


def _end_with_client() -> None:
    """End this process when the client ends. A killed client cannot see to that itself."""
    client = multiprocessing.parent_process()
    if client:
        client.join()
        os._exit(1)


def _warm_up() -> None:
    """Do now what the first task would otherwise wait for."""
    gc.set_threshold(100_000)  # imports make many objects and little garbage
    for name in "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS":
        os.environ[name] = "1"  # as on a Dask worker
    import_module("survey_scorer.runs.tasks")
    start_arrow()
    start_numba()


def _portable(error: Exception) -> Exception:
    """Prepare an error for the pipe: add its traceback, or put it in words if it cannot pickle."""
    described = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        return RuntimeError(described)
    if not isinstance(error, SurveyScorerError):
        error.add_note(f"On the worker:\n{described}")
    return error
