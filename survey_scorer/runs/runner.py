"""Carrying out a plan on a Dask cluster, and recording each batch as it ends."""

import contextlib
import importlib.metadata
import logging
import queue
import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError
from dataclasses import replace
from typing import Any, NamedTuple

import pyarrow.compute as pc
from distributed import Client, Future, KilledWorker

from survey_scorer import __version__
from survey_scorer.columns import from_table
from survey_scorer.errors import FileError, SurveyScorerError
from survey_scorer.model.session import Device
from survey_scorer.results.rows import ScoreRow, SpectrumRow
from survey_scorer.results.writing import LedgerWriter
from survey_scorer.runs.agenda import Agenda, Entry
from survey_scorer.runs.cluster import GPU
from survey_scorer.runs.plan import Batch, Plan, ToRead, ToScore
from survey_scorer.runs.settings import DOWNLOADS, WORKER_TIMEOUT_SECONDS
from survey_scorer.runs.tasks import Outcome
from survey_scorer.runs.watchdog import Watchdog
from survey_scorer.runs.worker import Job, check_version, work
from survey_scorer.spectra import reading

logger = logging.getLogger(__name__)

Progress = Callable[[int, int], None]
"""Called with the number of files done, and the number to do."""

#: One running and one waiting, so that no thread idles while the client records.
TASKS_PER_THREAD = 2
#: Small, so that a GPU worker runs as many tasks as it has threads. They share one session.
GPU_SHARE = 1 / 64
CENSUS_SECONDS = 2.0
#: Rows are committed after a twentieth of the run so far, within these seconds. That is the most
#: work that a kill can undo, and it keeps the ledger's parts few.
COMMIT_SECONDS = (0.5, 60.0)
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
        self._in_flight: dict[Future, _Submitted] = {}
        #: Futures as they end, and None when the watchdog has restarted a worker.
        self._events: queue.SimpleQueue[Future | None] = queue.SimpleQueue()
        self._watchdog = Watchdog(client, job.name, job.timeout, lambda: self._events.put(None))
        self._threads, self._has_gpus = 0, False
        self._cpu_workers: list[str] = []
        self._started = time.monotonic()
        self._counted_at = self._staffed_at = self._committed_at = self._started
        self._done, self._total = 0, 0

    def run(self, plan: Plan) -> None:
        self._total = len(plan)
        with self._watchdog:
            try:
                self._await_workers()
                batches = plan.batches(workers=self._threads)
                self._work_through(Agenda(batches, downloads=self._downloads))
            except Exception as error:
                # Without its scheduler a client fails in many ways, some of them plain Exception.
                lost = isinstance(error, OSError | CancelledError)
                lost = lost or self._client.status != "running"
                if lost and not isinstance(error, SurveyScorerError):
                    raise SurveyScorerError(SCHEDULER_LOST) from error
                raise
            finally:
                self._ledger.commit()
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
        self._client.register_plugin(self._job, name=self._job.name)

    def _work_through(self, agenda: Agenda) -> None:
        self._advance(0)
        while self._fill(agenda):
            with contextlib.suppress(queue.Empty):
                if future := self._events.get(timeout=CENSUS_SECONDS):
                    self._collect(future, agenda)
                else:
                    self._recall_stalled(agenda)
            for batch, error in agenda.take_given_up():
                self._give_up(batch, error)
            now, (soonest, latest) = time.monotonic(), COMMIT_SECONDS
            if now - self._committed_at > min(max((now - self._started) / 20, soonest), latest):
                self._ledger.commit()
                self._committed_at = time.monotonic()
            if now - self._counted_at > CENSUS_SECONDS:
                self._take_census()
                self._recall_from_lost_gpus(agenda)
        for batch, error in agenda.take_given_up(at_end=True):
            self._give_up(batch, error)

    def _fill(self, agenda: Agenda) -> bool:
        """Keep the cluster busy with a bounded number of tasks. False once all is done."""
        while len(self._in_flight) < TASKS_PER_THREAD * max(self._threads, 1):
            entry = agenda.next([task.entry for task in self._in_flight.values()])
            if entry is None:
                break
            self._submit(entry)
        self.most_in_flight = max(self.most_in_flight, len(self._in_flight))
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

    def _collect(self, future: Future, agenda: Agenda) -> None:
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
        agenda.returned(read=len(outcome.files) > 0 and len(outcome.spectra) > 0, stop=outcome.stop)
        if self._device and not task.device and len(stored):
            agenda.put_back(Entry(ToScore(stored, just_read=True), task.entry.deaths))
        self._record(task.entry.batch, outcome)

    def _record(self, batch: Batch, outcome: Outcome) -> None:
        for stage, seconds in outcome.seconds.items():
            self.seconds[stage] += seconds
        scored = outcome.scores.filter(pc.equal(outcome.scores["status"], "scored"))
        self.devices.update(scored["provider"].to_pylist())
        # In this order, a run that is interrupted here commits no file without its spectra.
        self._ledger.add("scores", outcome.scores)
        self._ledger.add("spectra", outcome.spectra)
        self._ledger.add("files", outcome.files)
        self._count_done(batch)

    def _give_up(self, batch: Batch, error: FileError) -> None:
        if isinstance(batch, ToRead):
            tried = (replace(file, reader_version=reading.reader_version()) for file in batch.files)
            self._ledger.add("files", [file.troubled(error) for file in tried])
        else:
            model_id, rows = self._job.model_id or "", from_table(SpectrumRow, batch.spectra)
            unjudged = (row for row, judged in zip(rows, batch.judged, strict=True) if not judged)
            self._ledger.add("scores", [ScoreRow.unscored(r, model_id, error) for r in unjudged])
        self._count_done(batch)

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
                agenda.put_back(self._in_flight.pop(future).entry)
                future.cancel()

    def _recall_stalled(self, agenda: Agenda) -> None:
        """Dask may have handed a stuck task on to another worker, which it would stall in turn."""
        for future in list(self._in_flight):
            if future.key in self._watchdog.stalled and not future.done():
                agenda.stalled(self._in_flight.pop(future).entry)
                future.cancel()

    def _count_done(self, batch: Batch) -> None:
        if not (isinstance(batch, ToScore) and batch.just_read):
            self._advance(len(batch))

    def _advance(self, count: int) -> None:
        self._done += count
        if self._progress:
            self._progress(self._done, self._total)
