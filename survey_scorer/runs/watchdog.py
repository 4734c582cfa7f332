"""Finding workers that have stopped or are stuck in a task, and restarting them."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable

from distributed import Client

logger = logging.getLogger(__name__)

LOOK_SECONDS = 2.0
#: How long a worker's nanny has to kill it and start another.
RESTART_SECONDS = 20


class Watchdog(contextlib.AbstractContextManager):
    """Watches from a thread of its own, since a stopped worker also blocks calls to the cluster.

    `stalled` gathers the keys of the tasks that were stuck. `on_restart` is called once their
    worker is out of the way.
    """

    def __init__(
        self, client: Client, job_name: str, timeout: float, on_restart: Callable[[], None]
    ) -> None:
        self.stalled: set[str] = set()
        self._client, self._job_name, self._timeout = client, job_name, timeout
        self._on_restart = on_restart
        #: For each worker, the scheduler's time of its last heartbeat, and ours of seeing that.
        self._heard: dict[str, tuple[float, float]] = {}
        self._ended = threading.Event()

    def __enter__(self) -> "Watchdog":
        threading.Thread(target=self._watch, daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._ended.set()

    def _watch(self) -> None:
        while not self._ended.wait(LOOK_SECONDS):
            with contextlib.suppress(Exception):  # a lost scheduler is for the runner to report
                self._look()

    def _look(self) -> None:
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        now, stuck = time.monotonic(), {}
        for address, worker in workers.items():
            last_seen, heard = self._heard.get(address, (None, now))
            if worker["last_seen"] != last_seen:
                self._heard[address] = worker["last_seen"], now
            elif now - heard > self._timeout:
                stuck[address] = self._client.processing([address])[address]
            if overdue := worker["metrics"].get(self._job_name):
                stuck[address] = overdue
        if stuck and not self._ended.is_set():
            for address, keys in stuck.items():
                logger.warning(
                    "The worker %s has made no progress for %g s", address, self._timeout
                )
                self.stalled.update(keys)
            try:
                self._client.restart_workers(
                    list(stuck), timeout=RESTART_SECONDS, raise_for_error=False
                )
            finally:
                self._on_restart()
