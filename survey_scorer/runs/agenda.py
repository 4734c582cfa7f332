"""Which batch goes out next, and what becomes of each that returns. It knows nothing of Dask."""

import logging
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass

from survey_scorer.archives.fetching import stops_downloads
from survey_scorer.archives.listing import is_throttled
from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.rows import Row

logger = logging.getLogger(__name__)

#: A file that kills this many workers, on its own, is rejected.
TRIES = 3
#: If so many files in a row do, the fault is the workers' and not the files'.
MOST_KILLERS_IN_A_ROW = 5


@dataclass(frozen=True)
class Batch:
    rows: list[Row]
    deaths: int | None = None
    """For a file under suspicion, the workers that it has killed on its own."""

    @property
    def is_stored(self) -> bool:
        return self.rows[0].batch is not None

    @property
    def downloads(self) -> bool:
        """A task fetches its files one after another, so it holds one of the allowed downloads."""
        return not self.is_stored and is_throttled(self.rows[0].source)


class Agenda:
    def __init__(self, planned: Iterator[list[Row]], *, downloads: int) -> None:
        self._planned, self._most_downloads = map(Batch, planned), downloads
        self._waiting: deque[Batch] = deque()
        self._suspects: deque[Batch] = deque()
        self._killers: list[Row] = []
        self._why_no_downloads: str | None = None
        self._given_up: list[Row] = []

    def next(self, in_flight: Collection[Batch]) -> Batch | None:
        """None if nothing may start until something in flight ends."""
        if any(batch.deaths is not None for batch in in_flight):
            return None  # a suspect runs alone, so that a death can only be its doing
        while batch := self._waiting.popleft() if self._waiting else next(self._planned, None):
            if not batch.downloads:
                return batch
            if self._why_no_downloads:
                self._given_up += [r.unscored("failed", self._why_no_downloads) for r in batch.rows]
            elif sum(other.downloads for other in in_flight) < self._most_downloads:
                return batch
            else:
                self._waiting.append(batch)
                return None
        return self._suspects.popleft() if self._suspects and not in_flight else None

    def put_back(self, batch: Batch) -> None:
        """It goes out again before anything new."""
        (self._waiting if batch.deaths is None else self._suspects).appendleft(batch)

    def returned(self, batch: Batch, rows: list[Row], *, to_score: bool) -> int:
        """Take in a batch's rows, and give the number that are done. With `to_score`, the stored
        ones go out again for that."""
        stop = next((row.reason for row in rows if stops_downloads(row.reason)), None)
        if stop and not self._why_no_downloads:
            self._why_no_downloads = stop
            logger.warning("%s. The next run fetches what is left.", stop)
        if to_score and (stored := [row for row in rows if row.batch]):
            self.put_back(Batch(stored, batch.deaths))
            return len(rows) - len(stored)
        self._blame_killers()  # workers can do the job, so those files were at fault
        return len(rows)

    def killed(self, batch: Batch, *, deaths: int) -> None:
        """Workers died while they held this batch."""
        if batch.deaths is None:
            logger.warning("A worker died; its %d files will be tried one by one", len(batch.rows))
            self._suspects.extend(Batch([row], deaths=0) for row in batch.rows)
        elif batch.deaths + deaths < TRIES:
            self.put_back(Batch(batch.rows, batch.deaths + deaths))
        elif len(self._killers) + 1 < MOST_KILLERS_IN_A_ROW:
            reason = f"kills its worker: {batch.deaths + deaths} died on this file alone"
            self._killers.append(batch.rows[0].dropped("rejected", reason))
        else:
            raise SurveyScorerError(
                "workers die on every file, most likely for lack of memory; "
                "give each 1 GB, or see their logs"
            )

    def take_given_up(self, *, at_end: bool = False) -> list[Row]:
        """The rows that were settled here, without a worker, since the last call."""
        if at_end:
            self._blame_killers()
        rows, self._given_up = self._given_up, []
        return rows

    def _blame_killers(self) -> None:
        self._given_up += self._killers
        self._killers = []
