"""Finding workers that have stopped or are stuck in a task, and restarting them."""

import contextlib
import logging
import threading
import time
from collections.abc import Callable, Sequence

from distributed import Client

logger = logging.getLogger(__name__)

#: How often the workers are looked at.
LOOK_SECONDS = 2.0
#: How long a worker's nanny has to kill it and start another.
RESTART_SECONDS = 20


class Watchdog(contextlib.AbstractContextManager):
    """Restarts a worker that is silent for `timeout` seconds, or has a task past its deadline.

    It has a thread of its own, since a stopped worker also blocks calls to the cluster. `stalled`
    gathers the keys of the tasks that were stuck, and `on_restart` is called after each restart.
    """

    def __init__(
        self, client: Client, context_name: str, timeout: float, on_restart: Callable[[], None]
    ) -> None:
        self.stalled: set[str] = set()
        self._client, self._context_name, self._timeout = client, context_name, timeout
        self._on_restart = on_restart
        #: For each worker, its last heartbeat by the scheduler's clock, and by ours.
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
                stuck = self._find_stuck()
                if stuck and not self._ended.is_set():
                    self._restart(stuck)

    def _find_stuck(self) -> dict[str, Sequence[str]]:
        """Find the workers that are stuck, each with the keys of the tasks to blame."""
        workers = self._client.scheduler_info(n_workers=-1)["workers"]
        now, stuck = time.monotonic(), {}
        for address, worker in workers.items():
            last_seen, heard = self._heard.get(address, (None, now))
            if worker["last_seen"] != last_seen:
                self._heard[address] = worker["last_seen"], now
            elif now - heard > self._timeout:
                stuck[address] = self._client.processing([address])[address]
            overdue = worker["metrics"].get(self._context_name)
            if overdue:
                stuck[address] = overdue
        return stuck

    def _restart(self, stuck: dict[str, Sequence[str]]) -> None:
        for address, keys in stuck.items():
            logger.warning("The worker %s has made no progress for %g s", address, self._timeout)
            self.stalled.update(keys)
        try:
            self._client.restart_workers(
                list(stuck), timeout=RESTART_SECONDS, raise_for_error=False
            )
        finally:
            self._on_restart()
