"""Running one Dask task for each bin, and keeping a checkpoint of each that finishes."""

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
"""Called with the name of a stage, the number of its items that are done, and their total."""


def no_progress(stage: str, done: int, total: int) -> None:
    """Show no progress."""


@dataclass(frozen=True)
class BinTasks:
    """Runs a function for each bin on the workers of `client`. Checkpoints go in `work`."""

    client: Client
    work: Path
    progress: StageProgress = no_progress

    def run(
        self, stage: str, key: str, train: Callable[..., Fitted], arguments: list[Any]
    ) -> list[Fitted]:
        """Train each bin that has no checkpoint under `key`, and give the networks of all the bins.

        `train` is called with each bin's `arguments`, on a worker with a GPU if there are any.
        """
        folder = self.work / f"{stage}-{key}"
        folder.mkdir(parents=True, exist_ok=True)
        paths = [folder / f"{index:02d}.npz" for index in range(len(arguments))]
        wanted = {i: each for i, each in enumerate(arguments) if not paths[i].exists()}
        kept = len(paths) - len(wanted)
        if kept:
            logger.info("%d of %d %s are trained already", kept, len(paths), stage)
        placement = Devices.of(self.client).placement if wanted else {}
        for index, fitted in self.each(stage, train, wanted, **placement):
            fitted.save(paths[index])
        return [Fitted.load(path) for path in paths]

    def count_finished(self, stage: str) -> int:
        """Count the bins that have a checkpoint of this stage, under the key that has the most."""
        folders = self.work.glob(f"{stage}-*")
        counts = [len(list(folder.glob("*[0-9].npz"))) for folder in folders]
        return max(counts, default=0)

    def each(
        self,
        stage: str,
        function: Callable[..., Any],
        arguments: Mapping[int, Any],
        **placement: Any,
    ) -> Iterator[tuple[int, Any]]:
        """Call `function` with each bin's `arguments`, and yield bins and results as they finish.

        `placement` has the options of `Devices.placement`.
        """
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
