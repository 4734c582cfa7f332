"""Running one Dask task for each bin, and keeping what is finished."""

import logging
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from distributed import Client, KilledWorker, as_completed

from survey_scorer.errors import SurveyScorerError
from survey_scorer.runs.cluster import keep_freed_memory
from survey_scorer.training.checkpoints import Fitted
from survey_scorer.training.devices import Devices, import_on_workers

logger = logging.getLogger(__name__)

StageProgress = Callable[[str, int, int], None]
"""Called with what is being made, the number done and the number to do."""


def no_progress(stage: str, done: int, total: int) -> None:
    """Shows nothing."""


@dataclass(frozen=True)
class BinTasks:
    client: Client
    work: Path
    progress: StageProgress = no_progress

    def run(
        self, stage: str, key: str, train: Callable[..., Fitted], arguments: list[Any]
    ) -> list[Fitted]:
        """Train each bin that has no checkpoint under `key`, on the GPUs if any can be used."""
        folder = self.work / f"{stage}-{key}"
        folder.mkdir(parents=True, exist_ok=True)
        paths = [folder / f"{index:02d}.npz" for index in range(len(arguments))]
        wanted = {i: each for i, each in enumerate(arguments) if not paths[i].exists()}
        if kept := len(paths) - len(wanted):
            logger.info("%d of %d %s are trained already", kept, len(paths), stage)
        placement = Devices.of(self.client).placement if wanted else {}
        for index, fitted in self.each(stage, train, wanted, **placement):
            fitted.save(paths[index])
        return [Fitted.load(path) for path in paths]

    def count_finished(self, stage: str) -> int:
        """The most bins that have a checkpoint of this stage, under any one key."""
        folders = self.work.glob(f"{stage}-*")
        return max((len(list(folder.glob("*[0-9].npz"))) for folder in folders), default=0)

    def each(
        self,
        stage: str,
        function: Callable[..., Any],
        arguments: Mapping[int, Any],
        **placement: Any,
    ) -> Iterator[tuple[int, Any]]:
        """Each bin and its result, as they finish. `placement` is that of `Devices`."""
        if not arguments:
            return
        import_on_workers(self.client, function.__module__)
        pending = {
            self.client.submit(_on_worker, function, *each, pure=False, **placement): index
            for index, each in arguments.items()
        }
        try:
            self.progress(stage, 0, len(arguments))
            for future in as_completed(list(pending), loop=self.client.loop):
                yield pending.pop(future), future.result()
                self.progress(stage, len(arguments) - len(pending), len(arguments))
        except KilledWorker:
            raise SurveyScorerError(
                f"a worker died while training {stage}, most likely for lack of memory. Run again "
                "with fewer workers; those that finished are kept"
            ) from None
        finally:
            self.client.cancel(list(pending))


def _on_worker(function: Callable[..., Any], *arguments: Any) -> Any:
    keep_freed_memory()
    return function(*arguments)
