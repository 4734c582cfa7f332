"""Carrying out a plan on a Dask cluster, and recording each batch as it ends."""

import contextlib
import importlib.metadata
import logging
import queue
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

from distributed import Client, Future, KilledWorker

from survey_scorer import __version__
from survey_scorer.errors import SurveyScorerError
from survey_scorer.model.session import Device
from survey_scorer.results.ledger import Ledger
from survey_scorer.results.rows import Row
from survey_scorer.runs.agenda import Agenda, Batch
from survey_scorer.runs.cluster import GPU
from survey_scorer.runs.plan import Plan
from survey_scorer.runs.settings import DOWNLOADS, WORKER_TIMEOUT_SECONDS
from survey_scorer.runs.worker import Job, check_version, work

logger = logging.getLogger(__name__)

Progress = Callable[[int, int], None]
"""Called with the number of files done, and the number to do."""

#: One running and one waiting, so that no thread idles while the client records.
TASKS_PER_THREAD = 2
#: Small, so that a GPU worker runs as many tasks as it has threads. They share one session.
GPU_SHARE = 1 / 64
CENSUS_SECONDS = 2.0
SCHEDULER_LOST = "lost the Dask scheduler; what was done is kept, so run again"


class _Task(NamedTuple):
    batch: Batch
    device: Device | None
    on_gpu_worker: bool


class Runner:
    """Workers with the resource `GPU` score and the others prepare. Without any, each does both.

    With no `device`, it only fills the store.
    """

    def __init__(
        self,
        client: Client,
        job: Job,
        ledger: Ledger,
        *,
        device: Device | None,
        downloads: int = DOWNLOADS,
        worker_timeout: float = WORKER_TIMEOUT_SECONDS,
        progress: Progress | None = None,
    ) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        """The workers' time in each stage."""
        self.devices: Counter[str] = Counter()
        """Spectra scored by each provider."""
        self.most_in_flight = 0
        self._client, self._job, self._ledger, self._device = client, job, ledger, device
        self._downloads, self._worker_timeout, self._progress = downloads, worker_timeout, progress
        self._in_flight: dict[Future, _Task] = {}
        self._ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._threads, self._has_gpus = 0, False
        self._cpu_workers: list[str] = []
        self._counted_at = self._staffed_at = time.monotonic()
        self._done, self._total = 0, 0

    def run(self, plan: Plan) -> None:
        self._total = len(plan)
        try:
            self._await_workers()
            self._client.register_plugin(self._job, name=self._job.name)
            self._work_through(
                Agenda(plan.batches(workers=self._threads), downloads=self._downloads)
            )
        except Exception as error:
            # Once its scheduler is gone, a client fails in many ways, some of them plain Exception.
            lost = isinstance(error, OSError | CancelledError) or self._client.status != "running"
            if lost and not isinstance(error, SurveyScorerError):
                raise SurveyScorerError(SCHEDULER_LOST) from error
            raise
        finally:
            with contextlib.suppress(Exception):
                if self._client.status == "running":
                    self._client.cancel(list(self._in_flight))
                    self._client.unregister_worker_plugin(self._job.name)

    def _await_workers(self) -> None:
        self._take_census()
        if not self._threads:
            logger.info("Waiting up to %.0f s for a worker", self._worker_timeout)
        while not self._threads:
            time.sleep(CENSUS_SECONDS / 4)
            self._take_census()
        versions = self._client.run(importlib.metadata.version, "survey-scorer", on_error="return")
        for worker, version in versions.items():
            if not isinstance(version, OSError):  # that worker has just died
                theirs = version if isinstance(version, str) else "nowhere"
                check_version(theirs, __version__, worker)

    def _work_through(self, agenda: Agenda) -> None:
        self._record([], done=0)
        while self._fill(agenda):
            with contextlib.suppress(queue.Empty):
                self._collect(self._ended.get(timeout=CENSUS_SECONDS), agenda)
            if given_up := agenda.take_given_up():
                self._record(given_up, done=len(given_up))
            if time.monotonic() - self._counted_at > CENSUS_SECONDS:
                self._take_census()
                self._recall_from_lost_gpus(agenda)
        if given_up := agenda.take_given_up(at_end=True):
            self._record(given_up, done=len(given_up))

    def _fill(self, agenda: Agenda) -> bool:
        """Keep the cluster busy with a bounded number of tasks. False once all is done."""
        while len(self._in_flight) < TASKS_PER_THREAD * max(self._threads, 1):
            batch = agenda.next([task.batch for task in self._in_flight.values()])
            if batch is None:
                break
            self._submit(batch)
        self.most_in_flight = max(self.most_in_flight, len(self._in_flight))
        return bool(self._in_flight)

    def _submit(self, batch: Batch) -> None:
        placement: dict[str, Any] = {}
        if not self._has_gpus:  # unmarked workers may share a GPU, so they use it only if told to
            task = _Task(batch, "cpu" if self._device == "auto" else self._device, False)
        elif batch.is_stored:
            task = _Task(batch, self._device, True)
            placement = {"resources": {GPU: GPU_SHARE}, "priority": 1}
        else:
            task = _Task(batch, None, False)
            if self._cpu_workers:
                placement = {"workers": self._cpu_workers, "allow_other_workers": True}
        future = self._client.submit(
            work, self._job.name, batch.rows, task.device, pure=False, **placement
        )
        self._in_flight[future] = task
        future.add_done_callback(self._ended.put)

    def _collect(self, future: Future, agenda: Agenda) -> None:
        task = self._in_flight.pop(future, None)
        if task is None:  # recalled
            return
        try:
            outcome = future.result(timeout=10 * CENSUS_SECONDS)
        except KilledWorker as error:
            agenda.killed(task.batch, deaths=error.allowed_failures + 1)
            return
        except TimeoutError:  # its worker died holding the result, unless the task raised this
            if future.status == "error":
                raise
            agenda.put_back(task.batch)
            return
        finally:
            future.release()
        for stage, seconds in outcome.seconds.items():
            self.seconds[stage] += seconds
        self.devices.update(row.provider or "" for row in outcome.rows if row.status == "scored")
        to_score = self._device is not None and task.device is None
        self._record(
            outcome.rows, done=agenda.returned(task.batch, outcome.rows, to_score=to_score)
        )

    def _take_census(self) -> None:
        if self._client.status != "running":
            raise SurveyScorerError(SCHEDULER_LOST)
        workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
        self._counted_at = time.monotonic()
        self._threads = sum(worker["nthreads"] for worker in workers.values())
        self._cpu_workers = [a for a, w in workers.items() if not w["resources"].get(GPU)]
        self._has_gpus = self._device in ("auto", "cuda") and len(workers) > len(self._cpu_workers)
        if workers:
            self._staffed_at = self._counted_at
        elif self._counted_at - self._staffed_at > self._worker_timeout:
            raise SurveyScorerError(
                f"the cluster has had no worker for {self._worker_timeout:.0f} s; "
                "start some and run again"
            )

    def _recall_from_lost_gpus(self, agenda: Agenda) -> None:
        """When the last GPU worker has gone, nothing may go on waiting for one."""
        for future, task in list(self._in_flight.items()):
            if task.on_gpu_worker and not self._has_gpus:
                agenda.put_back(self._in_flight.pop(future).batch)
                future.cancel()

    def _record(self, rows: list[Row], *, done: int) -> None:
        self._ledger.record(rows)
        self._done += done
        if self._progress:
            self._progress(self._done, self._total)
