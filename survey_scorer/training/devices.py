"""Choosing the workers that train the networks, by the GPUs that TensorFlow sees on each.

Asking the driver is not enough: without CUDA's libraries, TensorFlow silently uses the CPU.
"""

import asyncio
import contextlib
import logging
from collections import Counter
from dataclasses import dataclass
from importlib import import_module
from typing import Any, Self

from distributed import Client

from survey_scorer import __version__
from survey_scorer.errors import SurveyScorerError
from survey_scorer.model.driver import count_gpus
from survey_scorer.runs.cluster import GPU
from survey_scorer.runs.settings import WORKER_TIMEOUT_SECONDS
from survey_scorer.text import counted

logger = logging.getLogger(__name__)

_ADVICE = 'to give it CUDA, run pip install ".[train-gpu]"'


def tensorflow_gpus() -> list[str]:
    """Name the GPUs that TensorFlow finds in this process, without opening any of them."""
    import tensorflow as tf

    details = tf.config.experimental.get_device_details
    return [
        details(gpu).get("device_name", "a GPU") for gpu in tf.config.list_physical_devices("GPU")
    ]


def claim_gpus_for_workers(*, warn: bool) -> int:
    """Count the GPUs that local workers can train on, and keep this process off them.

    TensorFlow opens every GPU that it may use, which would shut a worker out in exclusive mode.
    With `warn`, a GPU that TensorFlow cannot use is reported.
    """
    import tensorflow as tf

    gpus = len(tensorflow_gpus())
    if gpus:
        with contextlib.suppress(RuntimeError):  # the caller's program has opened them already
            tf.config.set_visible_devices([], "GPU")
    elif warn and (shown := count_gpus()):
        logger.warning(f"The driver shows {shown} GPU(s), but TensorFlow sees none; {_ADVICE}")
    return gpus


@dataclass(frozen=True)
class Devices:
    """What TensorFlow sees on the workers of a cluster."""

    seen: dict[str, list[str]]
    """The GPUs of each worker, by its address."""
    marked: list[str]
    """The workers that were started with the resource `GPU`."""

    @classmethod
    def of(cls, client: Client) -> Self:
        """Wait for a worker to join, and then ask every worker what it sees."""
        _await_worker(client)
        import_on_workers(client, __name__)
        seen = client.run(_ask_tensorflow)
        workers = client.scheduler_info(n_workers=-1)["workers"]
        marked = [each for each in seen if workers.get(each, {}).get("resources", {}).get(GPU)]
        return cls(seen, marked)

    @property
    def with_gpu(self) -> list[str]:
        """The workers that have a GPU to themselves, and can use it."""
        return [address for address in self.marked if self.seen[address]]

    @property
    def trainers(self) -> int:
        """How many workers train networks: those with a GPU, or else all."""
        return max(len(self.with_gpu or self.seen), 1)

    @property
    def placement(self) -> dict[str, Any]:
        """The options of `Client.submit` that send a network to those workers."""
        if not self.with_gpu:
            return {}
        if self.with_gpu == self.marked:
            # With no list of addresses, a worker that restarts or joins later can train too.
            return {"resources": {GPU: 1}}
        return {"resources": {GPU: 1}, "workers": self.with_gpu}

    def announce(self) -> None:
        """Log what the workers see, and which of them will train."""
        views = Counter(" and ".join(gpus) or "no GPU" for gpus in self.seen.values())
        found = ", and ".join(f"{view} on {_workers(count)}" for view, count in views.items())
        chosen = f"{_workers(self.trainers)} with a GPU" if self.with_gpu else "every worker"
        logger.info(f"TensorFlow sees {found}. Training on {chosen}.")
        blind = len(self.marked) - len(self.with_gpu)
        if blind:
            logger.warning(
                f"TensorFlow sees no GPU on {_workers(blind)} started with the resource {GPU}; "
                + _ADVICE
            )


def import_on_workers(client: Client, module: str) -> None:
    """Import a module on every worker, in a thread.

    Left to the unpickling of a task, importing TensorFlow would block a worker's event loop, on a
    busy machine for so long that the scheduler takes the worker for dead.
    """
    try:
        client.run(_import, module)
    except ImportError as error:
        raise SurveyScorerError(
            f"a worker cannot train ({error}): each needs survey-scorer {__version__} with the "
            "extra `train` or `train-gpu`"
        ) from None


def _await_worker(client: Client) -> None:
    if client.nthreads():
        return
    logger.info("Waiting up to %.0f s for a worker", WORKER_TIMEOUT_SECONDS)
    try:
        client.wait_for_workers(1, timeout=WORKER_TIMEOUT_SECONDS)
    except TimeoutError:
        raise SurveyScorerError("no worker has joined the scheduler; start one") from None


async def _import(module: str) -> None:
    await asyncio.to_thread(import_module, module)


async def _ask_tensorflow() -> list[str]:
    return await asyncio.to_thread(tensorflow_gpus)


def _workers(count: int) -> str:
    return counted(count, "worker")
