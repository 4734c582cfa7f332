"""Running the tasks of ranking: on a cluster if they are many, and otherwise in this process."""

import logging
import pickle
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from survey_scorer import __version__
from survey_scorer.archives.fetching import TIMEOUT_SECONDS
from survey_scorer.errors import SurveyScorerError
from survey_scorer.runs.cluster import keep_freed_memory

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

#: With fewer tasks than this, the client does them itself sooner than a cluster could start.
FEWEST_TASKS = 4

Item = TypeVar("Item")
Result = TypeVar("Result")


@dataclass(frozen=True)
class TaskPool:
    """Calls a function on each of some items, on a cluster if that is worth its start."""

    cluster: Callable[[], AbstractContextManager["Client"]] | None = None
    """A function that starts a cluster or connects to one. Without it, all is done here."""
    timeout: float = TIMEOUT_SECONDS
    """The seconds to wait for each result from the cluster."""

    def map(self, task: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
        """Return the result of `task` for each item. What a cluster fails to do is done here."""
        done: list[Result] = []
        if self.cluster and len(items) >= FEWEST_TASKS:
            from distributed import KilledWorker

            try:
                with self.cluster() as client:
                    self._gather(client, task, items, done)
            except (SurveyScorerError, KilledWorker, CancelledError, OSError) as error:
                logger.warning("The cluster failed (%r), so the rest is done here", error)
        return done + [task(item) for item in items[len(done) :]]

    def _gather(
        self,
        client: "Client",
        task: Callable[[Item], Result],
        items: Sequence[Item],
        done: list[Result],
    ) -> None:
        """Append the cluster's results to `done` in order, so that a failure loses none of them."""
        with warnings.catch_warnings():
            # The task may hold the user's tables, so it is sent only once.
            warnings.filterwarnings("ignore", "Sending large graph")
            sent = client.submit(bytes, pickle.dumps(task), pure=False)
            futures = client.map(_on_worker, items, task=sent, version=__version__, pure=False)
        try:
            for future in futures:
                done.append(future.result(timeout=self.timeout))
        finally:
            for future in (sent, *futures):
                future.release()


def _on_worker(item: Any, task: bytes, version: str) -> Any:
    from distributed import get_worker

    from survey_scorer.runs.context import check_version

    check_version(__version__, version, get_worker().address)
    keep_freed_memory()
    return pickle.loads(task)(item)
