"""A run's presence on each Dask worker: its store, and its bundle, loaded once."""

import ctypes
import platform
import threading
from collections.abc import Sequence

from distributed import WorkerPlugin, get_worker

from survey_scorer import __version__
from survey_scorer.errors import SurveyScorerError
from survey_scorer.model.bundle import Bundle
from survey_scorer.model.scorer import Scorer
from survey_scorer.model.session import Device
from survey_scorer.survey.rows import Row
from survey_scorer.survey.store import Store
from survey_scorer.survey.tasks import Outcome, process_batch

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
_loading = threading.Lock()


class Job(WorkerPlugin):
    """The scheduler sends this to every worker, also to those that join or restart later.

    So workers need no copy of the bundle, and cannot have another one than the client.
    """

    def __init__(self, store: str, bundle: Bundle | None, keep_fits: str | None = None) -> None:
        # A run that was killed leaves its plugin behind; the next one on its store replaces it.
        self.name = f"survey-scorer {store}"
        self.keep_fits = keep_fits
        self._location, self._bundle, self._version = store, bundle, __version__
        self._store: Store | None = None
        self._scorers: dict[Device, Scorer] = {}

    def store(self) -> Store:
        with _loading:
            if self._store is None:
                check_version(__version__, self._version, get_worker().address)
                keep_freed_memory()
                store = Store(self._location)
                store.check()
                self._store = store
        return self._store

    def scorer(self, device: Device) -> Scorer | None:
        with _loading:
            if self._bundle and device not in self._scorers:
                self._scorers[device] = Scorer(self._bundle, device)
        return self._scorers.get(device)


def work(job_name: str, rows: Sequence[Row], device: Device | None) -> Outcome:
    """The one Dask task of a run. Without a `device` it only fills the store."""
    job = get_worker().plugins[job_name]
    assert isinstance(job, Job)
    store, scorer = job.store(), job.scorer(device) if device else None
    return process_batch(rows, store, scorer, keep_fits=job.keep_fits)


def check_version(theirs: str, ours: str, worker: str) -> None:
    if theirs != ours:
        raise SurveyScorerError(
            f"the worker {worker} has survey-scorer {theirs} and the client {ours}; "
            "install the same version everywhere"
        )


def keep_freed_memory() -> None:
    """Let glibc reuse freed arrays. Dask has it hand each one back to the kernel, and faulting
    the pages in again for the next spectrum takes longer than the arithmetic."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(M_TRIM_THRESHOLD, 256 * 2**20)
