"""A run's presence on each Dask worker: its store, and its bundle, loaded once."""

import threading
import time

from distributed import Worker, WorkerPlugin, get_worker

from survey_scorer import __version__
from survey_scorer.archives.fetching import TIMEOUT_SECONDS, Fetcher
from survey_scorer.errors import SurveyScorerError
from survey_scorer.model.bundle import Bundle
from survey_scorer.model.scorer import Scorer
from survey_scorer.model.session import Device
from survey_scorer.results.output import Output
from survey_scorer.results.store import Store
from survey_scorer.runs.cluster import keep_freed_memory
from survey_scorer.runs.plan import Batch
from survey_scorer.runs.tasks import Outcome, Task

_loading = threading.Lock()


class Job(WorkerPlugin):
    """The scheduler sends this to every worker, also to those that join or restart later.

    So workers need no copy of the bundle, and cannot have another one than the client.
    """

    def __init__(
        self,
        output: Output,
        bundle: Bundle | None,
        *,
        keep_spectra: bool = True,
        keep_fits: str | None = None,
        half: bool = False,
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        # A run that was killed leaves its plugin behind; the next one on its folder replaces it.
        self.name = f"survey-scorer {output}"
        self.model_id = bundle.model_id if bundle else None
        self.fetcher, self.timeout = Fetcher(keep_fits, timeout=timeout), timeout
        self._location, self._keep_spectra = output.location, keep_spectra
        self._bundle, self._half, self._version = bundle, half, __version__
        self._is_ready = False
        self._store: Store | None = None
        self._scorers: dict[Device, Scorer] = {}
        self._deadlines: dict[str, float] = {}

    def setup(self, worker: Worker) -> None:
        """Have each heartbeat name the tasks that are stuck, for the client's `Watchdog`."""
        worker.metrics = worker.metrics | {self.name: lambda _: self._overdue()}

    def teardown(self, worker: Worker) -> None:
        # The heartbeat iterates over this dictionary, so it is replaced and not changed.
        worker.metrics = {name: m for name, m in worker.metrics.items() if name != self.name}

    def carry_out(self, key: str, batch: Batch, device: Device | None) -> Outcome:
        def begin_step(seconds: float) -> None:
            self._deadlines[key] = time.monotonic() + self.timeout + seconds

        begin_step(0)
        try:
            self._get_ready(device)
            scorer = self._scorers.get(device) if device else None
            return Task(self._store, scorer, self.fetcher, begin_step).carry_out(batch)
        finally:
            del self._deadlines[key]

    def _get_ready(self, device: Device | None) -> None:
        with _loading:
            if not self._is_ready:
                check_version(__version__, self._version, get_worker().address)
                keep_freed_memory()
                if self._keep_spectra:
                    self._store = Store(Output(self._location))
                    self._store.check()
                self._is_ready = True
            if self._bundle and device and device not in self._scorers:
                self._scorers[device] = Scorer(self._bundle, device, half=self._half)

    def _overdue(self) -> list[str]:
        now = time.monotonic()
        return [key for key, deadline in self._deadlines.copy().items() if now > deadline]


def work(job_name: str, task_key: bytes, batch: Batch, device: Device | None) -> Outcome:
    """The one Dask task of a run. Without a `device` it only fills the store.

    The task's own key comes as bytes, since Dask would take it for a reference if it were text.
    """
    job = get_worker().plugins[job_name]
    assert isinstance(job, Job)
    return job.carry_out(task_key.decode(), batch, device)


def check_version(theirs: str, ours: str, worker: str) -> None:
    if theirs != ours:
        raise SurveyScorerError(
            f"the worker {worker} has survey-scorer {theirs} and the client {ours}; "
            "install the same version everywhere"
        )
