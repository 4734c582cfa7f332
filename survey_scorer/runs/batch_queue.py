"""The order in which batches go to workers, and what is done when a worker dies or hangs.

A batch whose worker dies or hangs is split into *suspects*, of one file or spectrum each. A suspect
runs with nothing else in flight, so that it alone can be blamed. This module knows nothing of Dask.
"""

import logging
from collections import deque
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace

from survey_scorer.archives.fetching import TIMED_OUT
from survey_scorer.errors import (
    ArchiveStoppedError,
    FileError,
    SurveyScorerError,
    UnusableSpectrumError,
)
from survey_scorer.results.rows import KILLS_WORKER
from survey_scorer.runs.batches import Batch, ToRead

logger = logging.getLogger(__name__)

#: A file or spectrum is given up once it has killed this many workers on its own.
TRIES = 3
#: If this many in a row are given up, the fault is the workers' or their disks', and the run stops.
MOST_GIVEN_UP_IN_A_ROW = 5


@dataclass(frozen=True)
class QueuedBatch:
    """A batch in the queue or in flight."""

    batch: Batch
    deaths: int | None = None
    """For a suspect, how many workers it has killed on its own. None for any other batch."""

    @property
    def is_suspect(self) -> bool:
        return self.deaths is not None


class BatchQueue:
    """Hands out the `planned` batches, with at most `downloads` of them downloading at a time."""

    def __init__(self, planned: Iterator[Batch], *, downloads: int) -> None:
        self._planned, self._most_downloads = map(QueuedBatch, planned), downloads
        self._waiting: deque[QueuedBatch] = deque()
        self._suspects: deque[QueuedBatch] = deque()
        #: The suspects that have used up their tries. Whom to blame is decided at the end.
        self._killers: list[QueuedBatch] = []
        self._given_up_in_a_row = 0
        self._workers_can_read = False
        self._stop: ArchiveStoppedError | None = None
        self._given_up: list[tuple[Batch, FileError]] = []

    def next(self, in_flight: Collection[QueuedBatch]) -> QueuedBatch | None:
        """Return the batch to start now, or None if none is left or may start yet."""
        if any(entry.is_suspect for entry in in_flight):
            return None
        while entry := self._next_ordinary():
            if not entry.batch.downloads:
                return entry
            if self._stop:
                self._given_up.append((entry.batch, self._stop))
            elif sum(other.batch.downloads for other in in_flight) < self._most_downloads:
                return entry
            else:
                self._waiting.append(entry)
                return None
        if self._suspects and not in_flight:
            return self._suspects.popleft()
        return None

    def put_back(self, entry: QueuedBatch) -> None:
        """Queue a batch to go out before any other of its kind."""
        queue = self._suspects if entry.is_suspect else self._waiting
        queue.appendleft(entry)

    def returned(self, *, read: bool, stop: ArchiveStoppedError | None = None) -> None:
        """Note that a batch has come back.

        `read` says whether a spectrum was read in it, and `stop` why no more should be downloaded.
        """
        if stop and not self._stop:
            self._stop = stop
            logger.warning("%s. The next run fetches what is left.", stop)
        self._workers_can_read |= read
        self._given_up_in_a_row = 0

    def killed(self, entry: QueuedBatch, *, deaths: int) -> None:
        """Note that `deaths` workers died while they held a batch, and retry it or give it up."""
        if entry.deaths is None:
            logger.warning(
                "A worker died, so the %d files or spectra that it held are tried one by one",
                len(entry.batch),
            )
            self._suspect(entry)
        elif entry.deaths + deaths < TRIES:
            self.put_back(replace(entry, deaths=entry.deaths + deaths))
        else:
            self._count_given_up(
                "workers die on every file, most likely for lack of memory; "
                "give each 1 GB, or see their logs"
            )
            self._killers.append(replace(entry, deaths=entry.deaths + deaths))

    def stalled(self, entry: QueuedBatch) -> None:
        """Note that a worker hung while it held a batch, and retry it or give it up."""
        if not entry.is_suspect:
            self._suspect(entry)
        else:
            self._count_given_up(
                "workers get stuck on every file; check the disk of --out, or raise task_timeout"
            )
            self._given_up.append((entry.batch, FileError(TIMED_OUT, "its worker got stuck on it")))

    def take_given_up(self, *, at_end: bool = False) -> list[tuple[Batch, FileError]]:
        """Return the batches that have been given up since the last call, each with the reason."""
        if at_end:
            self._given_up += [(entry.batch, self._blame(entry)) for entry in self._killers]
            self._killers = []
        batches, self._given_up = self._given_up, []
        return batches

    def _next_ordinary(self) -> QueuedBatch | None:
        return self._waiting.popleft() if self._waiting else next(self._planned, None)

    def _suspect(self, entry: QueuedBatch) -> None:
        self._suspects.extend(QueuedBatch(single, deaths=0) for single in entry.batch.singles())

    def _count_given_up(self, advice: str) -> None:
        self._given_up_in_a_row += 1
        if self._given_up_in_a_row >= MOST_GIVEN_UP_IN_A_ROW:
            raise SurveyScorerError(advice)

    def _blame(self, entry: QueuedBatch) -> FileError:
        """Decide whether a suspect that killed its workers is rejected, or has only failed.

        Only a file can be at fault, and only if the workers could read others. A stored spectrum
        cannot, since it has been through a worker before.
        """
        if isinstance(entry.batch, ToRead) and self._workers_can_read:
            return UnusableSpectrumError(KILLS_WORKER, f"{entry.deaths} died on this file alone")
        return FileError("workers died", f"{entry.deaths} in a row; see their memory and logs")
