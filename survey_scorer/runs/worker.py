"""A run's presence on each Dask worker: its job, and the deadlines of its tasks."""

import time

from distributed import Worker, WorkerPlugin, get_worker

from survey_scorer import __version__
from survey_scorer.model.session import Device
from survey_scorer.runs.batches import Batch
from survey_scorer.runs.job import Job, check_version
from survey_scorer.runs.tasks import Outcome


class JobPlugin(WorkerPlugin):
    """The scheduler sends this to every worker, also to those that join or restart later."""

    def __init__(self, job: Job) -> None:
        self.name, self._job = job.name, job
        self._deadlines: dict[str, float] = {}

    def setup(self, worker: Worker) -> None:
        """Have each heartbeat name the tasks that are stuck, for the client's `Watchdog`."""
        worker.metrics = worker.metrics | {self.name: lambda _: self._overdue()}

    def teardown(self, worker: Worker) -> None:
        # The heartbeat iterates over this dictionary, so it is replaced and not changed.
        worker.metrics = {name: m for name, m in worker.metrics.items() if name != self.name}

    def carry_out(self, key: str, batch: Batch, device: Device | None) -> Outcome:
        def allow(seconds: float) -> None:
            self._deadlines[key] = time.monotonic() + seconds

        address = get_worker().address
        check_version(__version__, self._job.version, address)
        try:
            outcome = self._job.carry_out(batch, device, allow)
        finally:
            self._deadlines.pop(key, None)
        if self._job.notice:
            outcome.fallback[address] = self._job.notice
        return outcome

    def _overdue(self) -> list[str]:
        now = time.monotonic()
        return [key for key, deadline in self._deadlines.copy().items() if now > deadline]


def work(job_name: str, task_key: bytes, batch: Batch, device: Device | None) -> Outcome:
    """The one Dask task of a run. Without a `device` it only fills the store.

    The task's own key comes as bytes, since Dask would take it for a reference if it were text.
    """
    plugin = get_worker().plugins[job_name]
    assert isinstance(plugin, JobPlugin)
    return plugin.carry_out(task_key.decode(), batch, device)
