"""A run's presence on each Dask worker: its store, and its bundle, loaded once."""

import threading
from collections.abc import Sequence

from distributed import WorkerPlugin, get_worker

from survey_scorer import __version__
from survey_scorer.archives.fetching import Fetcher
from survey_scorer.errors import SurveyScorerError
from survey_scorer.model.bundle import Bundle
from survey_scorer.model.scorer import Scorer
from survey_scorer.model.session import Device
from survey_scorer.results.rows import Row
from survey_scorer.results.store import Store
from survey_scorer.runs.cluster import keep_freed_memory
from survey_scorer.runs.tasks import Outcome, process_batch

_loading = threading.Lock()


class Job(WorkerPlugin):
    """The scheduler sends this to every worker, also to those that join or restart later.

    So workers need no copy of the bundle, and cannot have another one than the client.
    """

    def __init__(
        self, store: str, bundle: Bundle | None, *, keep_fits: str | None = None, half: bool = False
    ) -> None:
        # A run that was killed leaves its plugin behind; the next one on its store replaces it.
        self.name = f"survey-scorer {store}"
        self.fetcher, self._half = Fetcher(keep_fits), half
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
                self._scorers[device] = Scorer(self._bundle, device, half=self._half)
        return self._scorers.get(device)


def work(job_name: str, rows: Sequence[Row], device: Device | None) -> Outcome:
    """The one Dask task of a run. Without a `device` it only fills the store."""
    job = get_worker().plugins[job_name]
    assert isinstance(job, Job)
    store, scorer = job.store(), job.scorer(device) if device else None
    return process_batch(rows, store, scorer, fetcher=job.fetcher)


def check_version(theirs: str, ours: str, worker: str) -> None:
    if theirs != ours:
        raise SurveyScorerError(
            f"the worker {worker} has survey-scorer {theirs} and the client {ours}; "
            "install the same version everywhere"
        )
