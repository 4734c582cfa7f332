"""What runs on each Dask worker: a plugin that holds the run's context, and the task."""

import time

from distributed import Worker, WorkerPlugin, get_worker

from survey_scorer import __version__
from survey_scorer.model.session import Device
from survey_scorer.runs.batches import Batch
from survey_scorer.runs.context import RunContext, check_version
from survey_scorer.runs.tasks import Outcome


class ContextPlugin(WorkerPlugin):
    """Holds a run's context on a worker, with the deadlines of the tasks that are running there.

    The scheduler sends it to every worker, also to those that join or restart later.
    """

    def __init__(self, context: RunContext) -> None:
        self.name, self._context = context.name, context
        self._deadlines: dict[str, float] = {}

    def setup(self, worker: Worker) -> None:
        """Have each heartbeat name the tasks that are stuck, for the client's `Watchdog`."""
        worker.metrics = worker.metrics | {self.name: lambda _: self._overdue()}

    def teardown(self, worker: Worker) -> None:
        # The heartbeat iterates over this dictionary, so it is replaced and not changed.
        worker.metrics = {name: m for name, m in worker.metrics.items() if name != self.name}

    def carry_out(self, key: str, batch: Batch, device: Device | None) -> Outcome:
        """Do one batch's work as the task `key`, and keep that task's deadline up to date."""

        def allow(seconds: float) -> None:
            self._deadlines[key] = time.monotonic() + seconds

        address = get_worker().address
        check_version(__version__, self._context.version, address)
        try:
            outcome = self._context.carry_out(batch, device, allow)
        finally:
            self._deadlines.pop(key, None)
        if self._context.notice:
            outcome.fallback[address] = self._context.notice
        return outcome

    def _overdue(self) -> list[str]:
        now = time.monotonic()
        return [key for key, deadline in self._deadlines.copy().items() if now > deadline]


def work(context_name: str, task_key: bytes, batch: Batch, device: Device | None) -> Outcome:
    """Do one batch's work, as a Dask task. Without a `device` it only fills the store.

    The task's own key comes as bytes, since Dask would take it for a reference if it were text.
    """
    plugin = get_worker().plugins[context_name]
    assert isinstance(plugin, ContextPlugin)
    return plugin.carry_out(task_key.decode(), batch, device)
