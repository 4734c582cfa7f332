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
from survey_scorer.runs.agenda import Agenda
from survey_scorer.runs.batches import Batch, ToRead, ToScore
from survey_scorer.spectra import reading

if TYPE_CHECKING:
    from survey_scorer.runs.tasks import Outcome

Progress = Callable[[int, int], None]
"""Called with the number of files done, and the number to do."""

#: Rows are committed after a twentieth of the run so far, within these seconds. That is the most
#: work that a kill can undo, and it keeps the ledger's parts few.
COMMIT_SECONDS = (0.5, 60.0)


class Recorder(AbstractContextManager):
    """Records the batches of a plan of `total` files and spectra, wherever they were worked on.

    Leaving the context commits their rows, even after an error.
    """

    def __init__(
        self, ledger: LedgerWriter, model_id: str | None, total: int, progress: Progress | None
    ) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        """The workers' time in each stage."""
        self.devices: Counter[str] = Counter()
        """Spectra scored by each provider."""
        self.most_in_flight = 0
        self._ledger, self._model_id, self._progress = ledger, model_id, progress
        self._done, self._total = 0, total
        self._started = self._committed_at = time.monotonic()

    def __exit__(self, *error: object) -> None:
        self._ledger.commit()

    def begin(self) -> None:
        """Call when a worker is ready."""
        self._started = self._committed_at = time.monotonic()
        self._advance(0)

    def record(self, batch: Batch, outcome: "Outcome", agenda: Agenda) -> None:
        """Take in a batch that has come back."""
        agenda.returned(read=len(outcome.files) > 0 and len(outcome.spectra) > 0, stop=outcome.stop)
        for stage, seconds in outcome.seconds.items():
            self.seconds[stage] += seconds
        scored = outcome.scores.filter(pc.equal(outcome.scores["status"], "scored"))
        self.devices.update(scored["provider"].to_pylist())
        # In this order, a run that is interrupted here commits no file without its spectra.
        self._ledger.add("scores", outcome.scores)
        self._ledger.add("spectra", outcome.spectra)
        self._ledger.add("files", outcome.files)
        self._count_done(batch)

    def keep_up(self, agenda: Agenda, *, at_end: bool = False) -> None:
        """Record the batches that have been given up, and commit if it is time to."""
        for batch, error in agenda.take_given_up(at_end=at_end):
            self._give_up(batch, error)
        now, (soonest, latest) = time.monotonic(), COMMIT_SECONDS
        if now - self._committed_at > min(max((now - self._started) / 20, soonest), latest):
            self._ledger.commit()
            self._committed_at = time.monotonic()

    def _give_up(self, batch: Batch, error: FileError) -> None:
        if isinstance(batch, ToRead):
            tried = (replace(file, reader_version=reading.reader_version()) for file in batch.files)
            self._ledger.add("files", [file.troubled(error) for file in tried])
        else:
            model_id, rows = self._model_id or "", from_table(SpectrumRow, batch.spectra)
            unjudged = (row for row, judged in zip(rows, batch.judged, strict=True) if not judged)
            self._ledger.add("scores", [ScoreRow.unscored(r, model_id, error) for r in unjudged])
        self._count_done(batch)

    def _count_done(self, batch: Batch) -> None:
        if not (isinstance(batch, ToScore) and batch.just_read):
            self._advance(len(batch))

    def _advance(self, count: int) -> None:
        self._done += count
        if self._progress:
            self._progress(self._done, self._total)
