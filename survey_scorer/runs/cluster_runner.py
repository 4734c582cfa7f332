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
from survey_scorer.runs.batch_queue import TRIES, BatchQueue, QueuedBatch
from survey_scorer.runs.batches import ToScore
from survey_scorer.runs.cluster import GPU
from survey_scorer.runs.context import RunContext, check_version
from survey_scorer.runs.plan import Plan
from survey_scorer.runs.recording import Progress, Recorder
from survey_scorer.runs.watchdog import Watchdog
from survey_scorer.runs.worker import ContextPlugin, work

logger = logging.getLogger(__name__)

#: Each thread has one task running and one waiting, so that none idles while the client records.
TASKS_PER_THREAD = 2
#: How much of a worker's GPU a task claims. It is small, so that the worker runs as many tasks as
#: it has threads. They share one session.
GPU_SHARE = 1 / 64
#: How often the scheduler is asked which workers there are.
POLL_SECONDS = 2.0
SCHEDULER_LOST = "lost the Dask scheduler; what was done is kept, so run again"


class _Submitted(NamedTuple):
    entry: QueuedBatch
    device: Device | None
    on_gpu_worker: bool


class ClusterRunner:
    """Submits a plan's batches to a Dask cluster, and records what comes back.

    If some workers have the resource `GPU`, they score and the others read files into the store.
    If none has, each does both. With no `device`, nothing is scored.
    """

    def __init__(
        self,
        client: Client,
        context: RunContext,
        ledger: LedgerWriter,
        *,
        device: Device | None,
        downloads: int,
        worker_timeout: float,
        progress: Progress | None,
    ) -> None:
        self._client, self._context, self._ledger, self._device = client, context, ledger, device
        self._downloads, self._worker_timeout, self._progress = downloads, worker_timeout, progress
        self._in_flight: dict[Future, _Submitted] = {}
        #: Futures as they end, and None when the watchdog has restarted a worker.
        self._events: queue.SimpleQueue[Future | None] = queue.SimpleQueue()
        self._watchdog = Watchdog(
            client, context.name, context.timeout, lambda: self._events.put(None)
        )
        self._threads, self._has_gpus = 0, False
        self._cpu_workers: list[str] = []
        self._polled_at = self._had_worker_at = time.monotonic()

    def run(self, plan: Plan) -> Recorder:
        """Do the work and commit its rows. Returns the recorder, which has counted the work."""
        with self._watchdog:
            try:
                self._await_workers()
                self._send_context()
                batches = BatchQueue(plan.batches(workers=self._threads), downloads=self._downloads)
                with Recorder(
                    self._ledger, self._context.model_id, len(plan), self._progress
                ) as done:
                    self._work_through(batches, done)
                return done
            except Exception as error:
                # Without its scheduler a client fails in many ways, some of them plain Exception.
                is_closed = self._client.status != "running"
                is_lost = is_closed or isinstance(error, OSError | CancelledError)
                if is_lost and not isinstance(error, SurveyScorerError):
                    raise SurveyScorerError(SCHEDULER_LOST) from error
                raise
            finally:
                with contextlib.suppress(Exception):
                    if self._client.status == "running":
                        self._client.cancel(list(self._in_flight))
                        self._client.unregister_worker_plugin(self._context.name)

    def _await_workers(self) -> None:
        """Wait until there is a worker, and check that each has this version of the package."""
        self._poll_workers()
        if not self._threads:
            logger.info("Waiting up to %.0f s for a worker", self._worker_timeout)
        while not self._threads:
            time.sleep(POLL_SECONDS / 4)
            self._poll_workers()
        versions = self._client.run(importlib.metadata.version, "survey-scorer", on_error="return")
        for worker, version in versions.items():
            if not isinstance(version, OSError):  # that worker has just died
                theirs = version if isinstance(version, str) else "nowhere"
                check_version(theirs, __version__, worker)

    def _send_context(self) -> None:
        """Send the run's context to every worker.

        That fails if one dies meanwhile, and others may then lack the context, so it is repeated.
        """
        for _ in range(TRIES):
            with contextlib.suppress(OSError):
                self._client.register_plugin(ContextPlugin(self._context), name=self._context.name)
                return
            time.sleep(POLL_SECONDS / 4)  # for the scheduler to drop that worker
            self._await_workers()
        raise SurveyScorerError(
            "workers die as they are given the model; see their memory and logs"
        )

    def _work_through(self, batches: BatchQueue, recorder: Recorder) -> None:
        recorder.begin()
        while self._fill(batches):
            recorder.most_in_flight = max(recorder.most_in_flight, len(self._in_flight))
            with contextlib.suppress(queue.Empty):
                future = self._events.get(timeout=POLL_SECONDS)
                if future:
                    self._collect(future, batches, recorder)
                else:
                    self._recall_stalled(batches)
            recorder.keep_up(batches)
            if time.monotonic() - self._polled_at > POLL_SECONDS:
                self._poll_workers()
                self._recall_from_lost_gpus(batches)
        recorder.keep_up(batches, at_end=True)

    def _fill(self, batches: BatchQueue) -> bool:
        """Submit tasks until the cluster is busy. Returns whether any is in flight."""
        while len(self._in_flight) < TASKS_PER_THREAD * max(self._threads, 1):
            entry = batches.next([task.entry for task in self._in_flight.values()])
            if entry is None:
                break
            self._submit(entry)
        return bool(self._in_flight)

    def _submit(self, entry: QueuedBatch) -> None:
        placement: dict[str, Any] = {}
        if not self._has_gpus:
            # Workers without the resource may share a GPU, so they use it only if told to.
            task = _Submitted(entry, "cpu" if self._device == "auto" else self._device, False)
        elif isinstance(entry.batch, ToScore):
            task = _Submitted(entry, self._device, True)
            placement = {"resources": {GPU: GPU_SHARE}, "priority": 1}
        else:  # it only reads, and `_collect` then queues its spectra for a GPU
            task = _Submitted(entry, None, False)
            if self._cpu_workers:
                placement = {"workers": self._cpu_workers, "allow_other_workers": True}
        key = f"work-{uuid.uuid4().hex}"
        future = self._client.submit(
            work, self._context.name, key.encode(), entry.batch, task.device, key=key, **placement
        )
        self._in_flight[future] = task
        future.add_done_callback(self._events.put)

    def _collect(self, future: Future, batches: BatchQueue, recorder: Recorder) -> None:
        """Record the outcome of a task that has ended, or tell the queue that its worker died."""
        task = self._in_flight.pop(future, None)
        if task is None:  # it was taken back from its worker
            return
        try:
            outcome = future.result(timeout=10 * POLL_SECONDS)
        except KilledWorker as error:
            if future.key in self._watchdog.stalled:
                batches.stalled(task.entry)
            else:
                batches.killed(task.entry, deaths=error.allowed_failures + 1)
            return
        except TimeoutError:  # its worker died holding the result, unless the task raised this
            if future.status == "error":
                raise
            batches.put_back(task.entry)
            return
        finally:
            future.release()
        stored = outcome.spectra.filter(outcome.spectra["array_name"].is_valid())
        if self._device and not task.device and len(stored):
            batches.put_back(QueuedBatch(ToScore(stored, just_read=True), task.entry.deaths))
        self._context.fallbacks.note(outcome.fallback)
        recorder.record(task.entry.batch, outcome, batches)

    def _poll_workers(self) -> None:
        """Find out which workers there are. Raises an error if there has been none for too long."""
        if self._client.status != "running":
            raise SurveyScorerError(SCHEDULER_LOST)
        workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
        self._polled_at = time.monotonic()
        self._threads = sum(worker["nthreads"] for worker in workers.values())
        marked = {address for address, worker in workers.items() if worker["resources"].get(GPU)}
        gpu_workers = marked - self._context.fallbacks.workers
        self._cpu_workers = sorted(workers.keys() - gpu_workers)
        self._has_gpus = self._device in ("auto", "cuda") and bool(gpu_workers)
        if workers:
            self._had_worker_at = self._polled_at
        elif self._polled_at - self._had_worker_at > self._worker_timeout:
            raise SurveyScorerError(
                f"the cluster has had no worker for {self._worker_timeout:.0f} s; "
                "start some and run again"
            )

    def _recall_from_lost_gpus(self, batches: BatchQueue) -> None:
        """Take back the tasks that wait for a GPU worker, once the last of those has gone."""
        for future, task in list(self._in_flight.items()):
            if task.on_gpu_worker and not self._has_gpus:
                batches.put_back(self._in_flight.pop(future).entry)
                future.cancel()

    def _recall_stalled(self, batches: BatchQueue) -> None:
        """Take back the stuck tasks, which Dask would hand on to other workers and stall those."""
        for future in list(self._in_flight):
            if future.key in self._watchdog.stalled and not future.done():
                batches.stalled(self._in_flight.pop(future).entry)
                future.cancel()
