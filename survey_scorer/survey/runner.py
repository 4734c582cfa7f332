"""Carrying out a plan on a Dask cluster, and recording each batch as it ends."""

import contextlib
import importlib.metadata
import logging
import queue
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError
from dataclasses import dataclass, replace

from distributed import Client, Future, KilledWorker

from survey_scorer import __version__
from survey_scorer.archives.listing import is_throttled
from survey_scorer.errors import SurveyScorerError
from survey_scorer.model.session import Device
from survey_scorer.survey.cluster import GPU
from survey_scorer.survey.ledger import Ledger
from survey_scorer.survey.plan import Plan
from survey_scorer.survey.rows import Row
from survey_scorer.survey.settings import DOWNLOADS, WORKER_TIMEOUT_SECONDS
from survey_scorer.survey.worker import Job, check_version, work

logger = logging.getLogger(__name__)

Progress = Callable[[int, int], None]
"""Called with the number of files done, and the number to do."""

#: A file that kills this many workers, on its own, is rejected.
TRIES = 3
#: If so many files in a row do, the fault is the workers' and not the files'.
MOST_KILLERS_IN_A_ROW = 5
#: One running and one waiting, so that no thread idles while the client records.
TASKS_PER_THREAD = 2
CENSUS_SECONDS = 2.0


@dataclass(frozen=True)
class _Task:
    rows: list[Row]
    device: Device | None = None
    on_gpu: bool = False
    deaths: int | None = None
    """For a file under suspicion, the workers that it has killed on its own."""


def _downloads(rows: list[Row]) -> bool:
    """A task fetches its files one after another, so it holds one of the allowed downloads."""
    return not rows[0].batch and is_throttled(rows[0].source)


class Runner:
    """Workers with the resource `GPU` score and the others prepare. Without any, each does both."""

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
        self._client, self._job, self._ledger = client, job, ledger
        self._device, self._worker_timeout, self._progress = device, worker_timeout, progress
        self._most_downloads = downloads
        self._in_flight: dict[Future, _Task] = {}
        self._ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        self._to_repeat: deque[list[Row]] = deque()
        self._suspects: deque[_Task] = deque()
        self._killers: list[Row] = []
        self._threads, self._gpu_workers = 0, 0
        self._cpu_workers: list[str] = []
        self._counted_at = self._staffed_at = time.monotonic()
        self._done, self._total = 0, 0

    def run(self, plan: Plan) -> None:
        self._total = len(plan)
        try:
            self._check_workers()
            self._client.register_plugin(self._job, name=self._job.name)
            self._work_through(plan)
        except (OSError, CancelledError) as error:
            raise self._scheduler_lost() from error
        finally:
            with contextlib.suppress(Exception):  # the scheduler may be gone
                if self._client.status == "running":
                    self._client.cancel(list(self._in_flight))
                    self._client.unregister_worker_plugin(self._job.name)

    def _check_workers(self) -> None:
        self._take_census()
        if not self._threads:
            logger.info("Waiting up to %.0f s for a worker", self._worker_timeout)
        while not self._threads:
            time.sleep(CENSUS_SECONDS / 4)
            self._take_census()
        versions = self._client.run(importlib.metadata.version, "survey-scorer", on_error="return")
        for worker, version in versions.items():
            if not isinstance(version, OSError):  # that worker has just died
                check_version(
                    version if isinstance(version, str) else "nowhere", __version__, worker
                )

    def _work_through(self, plan: Plan) -> None:
        batches = plan.batches(workers=self._threads)
        self._report(0)
        while self._fill(batches):
            with contextlib.suppress(queue.Empty):
                self._collect(self._ended.get(timeout=CENSUS_SECONDS))
            if time.monotonic() - self._counted_at > CENSUS_SECONDS:
                self._take_census()
        self._record(self._killers)

    def _fill(self, batches: Iterator[list[Row]]) -> bool:
        """Keep the cluster busy with a bounded number of tasks. False once all is done."""
        while len(self._in_flight) < TASKS_PER_THREAD * max(self._threads, 1):
            rows = self._to_repeat.popleft() if self._to_repeat else next(batches, None)
            if rows is None:
                break
            downloading = sum(_downloads(task.rows) for task in self._in_flight.values())
            if _downloads(rows) and downloading >= self._most_downloads:
                self._to_repeat.append(rows)
                break
            self._submit(_Task(rows))
        if self._suspects and not self._in_flight:  # alone, so that a death can only be its doing
            self._submit(self._suspects.popleft())
        self.most_in_flight = max(self.most_in_flight, len(self._in_flight))
        return bool(self._in_flight)

    def _submit(self, task: _Task) -> None:
        placement: dict = {}
        if not self._gpu_workers:
            task = replace(
                task, device=self._device and ("cuda" if self._device == "cuda" else "cpu")
            )
        elif task.rows[0].batch:
            task = replace(task, device=self._device, on_gpu=True)
            placement = {"resources": {GPU: 0.5}, "priority": 1}  # two at once: one loads, one runs
        else:
            task = replace(task, device=None)
            placement = {"workers": self._cpu_workers or None}
            placement["allow_other_workers"] = bool(self._cpu_workers)
        if self._client.status != "running":
            raise self._scheduler_lost()
        future = self._client.submit(
            work, self._job.name, task.rows, task.device, pure=False, **placement
        )
        self._in_flight[future] = task
        future.add_done_callback(self._ended.put)

    def _collect(self, future: Future) -> None:
        task = self._in_flight.pop(future, None)
        if task is None:
            return
        try:
            outcome = future.result(timeout=10 * CENSUS_SECONDS)
        except KilledWorker as error:
            self._suspect(task, deaths=error.allowed_failures + 1)
            return
        except TimeoutError:  # its worker died holding the result, and Dask is redoing the task
            self._in_flight[future] = task
            future.add_done_callback(self._ended.put)
            return
        finally:
            if future not in self._in_flight:
                future.release()
        for stage, seconds in outcome.seconds.items():
            self.seconds[stage] += seconds
        self.devices.update(r.provider or "" for r in outcome.rows if r.status == "scored")
        self._ledger.record(outcome.rows)
        to_score = [row for row in outcome.rows if row.batch and self._device and not task.device]
        self._report(len(outcome.rows) - len(to_score))
        if to_score and task.deaths is not None:
            self._suspects.appendleft(_Task(to_score, deaths=task.deaths))
        elif to_score:
            self._to_repeat.appendleft(to_score)
        elif self._killers:  # workers can do the job, so those files were to blame
            self._record(self._killers)
            self._killers = []

    def _suspect(self, task: _Task, *, deaths: int) -> None:
        if task.deaths is None:
            logger.warning("A worker died; its %d files will be tried one by one", len(task.rows))
            self._suspects.extend(_Task([row], deaths=0) for row in task.rows)
        elif task.deaths + deaths < TRIES:
            self._suspects.appendleft(_Task(task.rows, deaths=task.deaths + deaths))
        elif len(self._killers) + 1 < MOST_KILLERS_IN_A_ROW:
            reason = f"kills its worker: {task.deaths + deaths} died on this file alone"
            self._killers.append(task.rows[0].dropped("rejected", reason))
        else:
            raise SurveyScorerError(
                "workers die on every file, most likely for lack of memory; "
                "give each 1 GB, or see their logs"
            )

    def _take_census(self) -> None:
        if self._client.status != "running":
            raise self._scheduler_lost()
        workers = self._client.scheduler_info(n_workers=-1).get("workers", {})
        self._counted_at = time.monotonic()
        self._threads = sum(worker["nthreads"] for worker in workers.values())
        self._cpu_workers = [a for a, w in workers.items() if w["resources"].get(GPU, 0) < 0.5]
        use_gpus = self._device in ("auto", "cuda")
        self._gpu_workers = len(workers) - len(self._cpu_workers) if use_gpus else 0
        if workers:
            self._staffed_at = self._counted_at
        elif self._counted_at - self._staffed_at > self._worker_timeout:
            raise SurveyScorerError(
                f"the cluster has had no worker for {self._worker_timeout:.0f} s; "
                "start some and run again"
            )
        if not self._gpu_workers:  # the last has gone: nothing may go on waiting for one
            for future in [future for future, task in self._in_flight.items() if task.on_gpu]:
                self._to_repeat.append(self._in_flight.pop(future).rows)
                future.cancel()

    def _record(self, rows: list[Row]) -> None:
        self._ledger.record(rows)
        self._report(len(rows))

    def _report(self, done: int) -> None:
        self._done += done
        if self._progress:
            self._progress(self._done, self._total)

    def _scheduler_lost(self) -> SurveyScorerError:
        return SurveyScorerError("lost the Dask scheduler; what was done is kept, so run again")
