"""Sharing out the work of publishing: to a cluster if there is much of it, and else here."""

import logging
import pickle
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, TypeVar

from survey_scorer import __version__
from survey_scorer.errors import SurveyScorerError
from survey_scorer.runs.cluster import keep_freed_memory

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

#: With fewer tasks than this, the client does them itself sooner than a cluster could start.
FEWEST_TASKS = 4

#: Starts a cluster, or connects to one.
Cluster = Callable[[], AbstractContextManager["Client"]]
Share = TypeVar("Share")
Result = TypeVar("Result")


def share_out(
    task: Callable[[Share], Result],
    shares: Sequence[Share],
    cluster: Cluster | None,
    timeout: float,
) -> list[Result]:
    """The result of `task` for each share. What a cluster fails to do is done here."""
    done: list[Result] = []
    if cluster and len(shares) >= FEWEST_TASKS:
        from distributed import KilledWorker

        try:
            with cluster() as client, warnings.catch_warnings():
                # The task may hold the user's tables, so it is sent only once.
                warnings.filterwarnings("ignore", "Sending large graph")
                sent = client.submit(bytes, pickle.dumps(task), pure=False)
                futures = client.map(_on_worker, shares, task=sent, version=__version__, pure=False)
                try:
                    for future in futures:
                        done.append(future.result(timeout=timeout))
                finally:
                    for future in (sent, *futures):
                        future.release()
        except (SurveyScorerError, KilledWorker, CancelledError, OSError) as error:
            logger.warning("The cluster failed (%r), so the rest is done here", error)
    return done + [task(share) for share in shares[len(done) :]]


def _on_worker(share: Any, task: bytes, version: str) -> Any:
    from distributed import get_worker

    from survey_scorer.runs.job import check_version

    check_version(__version__, version, get_worker().address)
    keep_freed_memory()
    return pickle.loads(task)(share)
