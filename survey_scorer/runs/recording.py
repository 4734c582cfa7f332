"""Adding the rows of each batch to the ledger, and counting what the workers have done."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import TYPE_CHECKING

import pyarrow.compute as pc

from survey_scorer.columns import from_table
from survey_scorer.errors import FileError
from survey_scorer.results.rows import ScoreRow, SpectrumRow
from survey_scorer.results.writing import LedgerWriter
from survey_scorer.runs.batch_queue import BatchQueue
from survey_scorer.runs.batches import Batch, ToRead, ToScore
from survey_scorer.spectra import reading

if TYPE_CHECKING:
    from survey_scorer.runs.tasks import Outcome

Progress = Callable[[int, int], None]
"""A function that is called with the number of files done so far, and their total."""

#: The least and the most time between commits. Within those, it is a twentieth of the run so far.
#: Longer waits keep the ledger's parts few, but let a kill undo more work.
COMMIT_SECONDS = (0.5, 60.0)


class Recorder(AbstractContextManager):
    """Adds the rows of finished batches to the ledger, and counts what the workers did.

    `total` is the number of files and spectra in the plan. Leaving the context commits the rows,
    even after an error.
    """

    def __init__(
        self, ledger: LedgerWriter, model_id: str | None, total: int, progress: Progress | None
    ) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        """The workers' time in each stage."""
        self.devices: Counter[str] = Counter()
        """How many spectra each ONNX Runtime provider scored."""
        self.most_in_flight = 0
        self._ledger, self._model_id, self._progress = ledger, model_id, progress
        self._done, self._total = 0, total
        self._started = self._committed_at = time.monotonic()

    def __exit__(self, *error: object) -> None:
        self._ledger.commit()

    def begin(self) -> None:
        """Start the clock and the report of progress. Call this once a worker is ready."""
        self._started = self._committed_at = time.monotonic()
        self._advance(0)

    def record(self, batch: Batch, outcome: "Outcome", batches: BatchQueue) -> None:
        """Add the rows of a batch that has come back, and tell the queue of it."""
        read_a_spectrum = len(outcome.files) > 0 and len(outcome.spectra) > 0
        batches.returned(read=read_a_spectrum, stop=outcome.stop)
        for stage, seconds in outcome.seconds.items():
            self.seconds[stage] += seconds
        scored = outcome.scores.filter(pc.equal(outcome.scores["status"], "scored"))
        self.devices.update(scored["provider"].to_pylist())
        # In this order, a run that is interrupted here commits no file without its spectra.
        self._ledger.add("scores", outcome.scores)
        self._ledger.add("spectra", outcome.spectra)
        self._ledger.add("files", outcome.files)
        self._count_done(batch)

    def keep_up(self, batches: BatchQueue, *, at_end: bool = False) -> None:
        """Record the batches that have been given up, and commit if it is time to."""
        for batch, error in batches.take_given_up(at_end=at_end):
            self._give_up(batch, error)
        now = time.monotonic()
        shortest, longest = COMMIT_SECONDS
        interval = min(max((now - self._started) / 20, shortest), longest)
        if now - self._committed_at > interval:
            self._ledger.commit()
            self._committed_at = time.monotonic()

    def _give_up(self, batch: Batch, error: FileError) -> None:
        """Give each file or spectrum of a batch a row that says why it was not done."""
        if isinstance(batch, ToRead):
            version = reading.reader_version()
            tried = [replace(file, reader_version=version) for file in batch.files]
            self._ledger.add("files", [file.after_error(error) for file in tried])
        else:
            spectra = from_table(SpectrumRow, batch.spectra)
            scores = []
            for spectrum, has_result in zip(spectra, batch.has_result, strict=True):
                if not has_result:
                    scores.append(ScoreRow.unscored(spectrum, self._model_id or "", error))
            self._ledger.add("scores", scores)
        self._count_done(batch)

    def _count_done(self, batch: Batch) -> None:
        already_counted = isinstance(batch, ToScore) and batch.just_read
        if not already_counted:
            self._advance(len(batch))

    def _advance(self, count: int) -> None:
        self._done += count
        if self._progress:
            self._progress(self._done, self._total)
