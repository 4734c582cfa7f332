"""Carrying out a plan on a Dask cluster."""

import contextlib
import importlib.metadata
import logging
import queue
import time
import uuid
from concurrent.futures import CancelledError
from typing import Any, NamedTuple

from distributed import Client, Future, KilledWorker

from survey_scorer import __version__
from survey_scorer.errors import SurveyScorerError
from survey_scorer.model.session import Device
from survey_scorer.results.writing import LedgerWriter
from survey_scorer.runs.agenda import TRIES, Agenda, Entry
from survey_scorer.runs.batches import ToScore
from survey_scorer.runs.cluster import GPU
from survey_scorer.runs.job import Job, check_version
from survey_scorer.runs.plan import Plan
from survey_scorer.runs.recording import Progress, Recorder
from survey_scorer.runs.watchdog import Watchdog
from survey_scorer.runs.worker import JobPlugin, work

logger = logging.getLogger(__name__)

#: One running and one waiting, so that no thread idles while the client records.
TASKS_PER_THREAD = 2
#: Small, so that a GPU worker runs as many tasks as it has threads. They share one session.
GPU_SHARE = 1 / 64
CENSUS_SECONDS = 2.0
SCHEDULER_LOST = "lost the Dask scheduler; what was done is kept, so run again"


class _Submitted(NamedTuple):
    entry: Entry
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
        ledger: LedgerWriter,
        *,
        device: Device | None,
        downloads: int,
        worker_timeout: float,
        progress: Progress | None,
    ) -> None:
        self._client, self._job, self._ledger, self._device = client, job, ledger, device
        self._downloads, self._worker_timeout, self._progress = downloads, worker_timeout, progress
        self._in_flight: dict[Future, _Submitted] = {}
        #: Futures as they end, and None when the watchdog has restarted a worker.
        self._events: queue.SimpleQueue[Future | None] = queue.SimpleQueue()
        self._watchdog = Watchdog(client, job.name, job.timeout, lambda: self._events.put(None))
        self._threads, self._has_gpus = 0, False
        self._cpu_workers: list[str] = []
        self._counted_at = self._staffed_at = time.monotonic()

    def run(self, plan: Plan) -> Recorder:
        """Gives the recorder, which has counted what the workers did."""
        with self._watchdog:
            try:
                self._await_workers()
                self._send_job()
                agenda = Agenda(plan.batches(workers=self._threads), downloads=self._downloads)
                with Recorder(self._ledger, self._job.model_id, len(plan), self._progress) as done:
                    self._work_through(agenda, done)
                return done
            except Exception as error:
                # Without its scheduler a client fails in many ways, some of them plain Exception.
                lost = isinstance(error, OSError | CancelledError)
                lost = lost or self._client.status != "running"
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

    def _send_job(self) -> None:
        """The call fails if one worker dies during it, and others may then lack the job."""
        for _ in range(TRIES):
            with contextlib.suppress(OSError):
                self._client.register_plugin(JobPlugin(self._job), name=self._job.name)
                return
            time.sleep(CENSUS_SECONDS / 4)  # for the scheduler to drop that worker
            self._await_workers()
        raise SurveyScorerError("workers die as they are given the job; see their memory and logs")

    def _work_through(self, agenda: Agenda, recorder: Recorder) -> None:
        recorder.begin()
        while self._fill(agenda):
            recorder.most_in_flight = max(recorder.most_in_flight, len(self._in_flight))
            with contextlib.suppress(queue.Empty):
                if future := self._events.get(timeout=CENSUS_SECONDS):
                    self._collect(future, agenda, recorder)
                else:
                    self._recall_stalled(agenda)
            recorder.keep_up(agenda)
            if time.monotonic() - self._counted_at > CENSUS_SECONDS:
                self._take_census()
                self._recall_from_lost_gpus(agenda)
        recorder.keep_up(agenda, at_end=True)

    def _fill(self, agenda: Agenda) -> bool:
        """Keep the cluster busy with a bounded number of tasks. False once all is done."""
        while len(self._in_flight) < TASKS_PER_THREAD * max(self._threads, 1):
            entry = agenda.next([task.entry for task in self._in_flight.values()])
            if entry is None:
                break
            self._submit(entry)
        return bool(self._in_flight)

    def _submit(self, entry: Entry) -> None:
        placement: dict[str, Any] = {}
        if not self._has_gpus:  # unmarked workers may share a GPU, so they use it only if told to
            task = _Submitted(entry, "cpu" if self._device == "auto" else self._device, False)
        elif isinstance(entry.batch, ToScore):
            task = _Submitted(entry, self._device, True)
            placement = {"resources": {GPU: GPU_SHARE}, "priority": 1}
        else:
            task = _Submitted(entry, None, False)
            if self._cpu_workers:
                placement = {"workers": self._cpu_workers, "allow_other_workers": True}
        key = f"work-{uuid.uuid4().hex}"
        future = self._client.submit(
            work, self._job.name, key.encode(), entry.batch, task.device, key=key, **placement
        )
        self._in_flight[future] = task
        future.add_done_callback(self._events.put)

    def _collect(self, future: Future, agenda: Agenda, recorder: Recorder) -> None:
        task = self._in_flight.pop(future, None)
        if task is None:  # recalled
            return
        try:
            outcome = future.result(timeout=10 * CENSUS_SECONDS)
        except KilledWorker as error:
            if future.key in self._watchdog.stalled:
                agenda.stalled(task.entry)
            else:
                agenda.killed(task.entry, deaths=error.allowed_failures + 1)
            return
        except TimeoutError:  # its worker died holding the result, unless the task raised this
            if future.status == "error":
                raise
            agenda.put_back(task.entry)
            return
        finally:
            future.release()
        stored = outcome.spectra.filter(outcome.spectra["array_name"].is_valid())
        if self._device and not task.device and len(stored):
            agenda.put_back(Entry(ToScore(stored, just_read=True), task.entry.deaths))
        self._job.fallbacks.note(outcome.fallback)
        recorder.record(task.entry.batch, outcome, agenda)

    def _take_census(self) -> None:
        if self._client.status != "running":
            raise SurveyScorerError(SCHEDULER_LOST)
        workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
        self._counted_at = time.monotonic()
        self._threads = sum(worker["nthreads"] for worker in workers.values())
        marked = {address for address, worker in workers.items() if worker["resources"].get(GPU)}
        self._cpu_workers = sorted(workers.keys() - (marked - self._job.fallbacks.workers))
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
                agenda.put_back(self._in_flight.pop(future).entry)
                future.cancel()

    def _recall_stalled(self, agenda: Agenda) -> None:
        """Dask may have handed a stuck task on to another worker, which it would stall in turn."""
        for future in list(self._in_flight):
            if future.key in self._watchdog.stalled and not future.done():
                agenda.stalled(self._in_flight.pop(future).entry)
                future.cancel()
