"""Which batch goes out next, and what becomes of each that returns. It knows nothing of Dask."""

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
#: If so many in a row are given up, the fault is the workers' or their disks'.
MOST_GIVEN_UP_IN_A_ROW = 5


@dataclass(frozen=True)
class Entry:
    batch: Batch
    deaths: int | None = None
    """For one file or spectrum under suspicion, the workers that it has killed on its own."""


class Agenda:
    def __init__(self, planned: Iterator[Batch], *, downloads: int) -> None:
        self._planned, self._most_downloads = map(Entry, planned), downloads
        self._waiting: deque[Entry] = deque()
        self._suspects: deque[Entry] = deque()
        self._killers: list[Entry] = []
        self._given_up_in_a_row = 0
        self._workers_can_read = False
        self._stop: ArchiveStoppedError | None = None
        self._given_up: list[tuple[Batch, FileError]] = []

    def next(self, in_flight: Collection[Entry]) -> Entry | None:
        """None if nothing may start until something in flight ends."""
        if any(entry.deaths is not None for entry in in_flight):
            return None  # a suspect runs alone, so that a death can only be its doing
        while entry := self._waiting.popleft() if self._waiting else next(self._planned, None):
            if not entry.batch.downloads:
                return entry
            if self._stop:
                self._given_up.append((entry.batch, self._stop))
            elif sum(other.batch.downloads for other in in_flight) < self._most_downloads:
                return entry
            else:
                self._waiting.append(entry)
                return None
        return self._suspects.popleft() if self._suspects and not in_flight else None

    def put_back(self, entry: Entry) -> None:
        """It goes out again before anything new."""
        (self._waiting if entry.deaths is None else self._suspects).appendleft(entry)

    def returned(self, *, read: bool, stop: ArchiveStoppedError | None = None) -> None:
        """A batch has come back. `read` says whether a spectrum was read in it."""
        if stop and not self._stop:
            self._stop = stop
            logger.warning("%s. The next run fetches what is left.", stop)
        self._workers_can_read |= read
        self._given_up_in_a_row = 0

    def killed(self, entry: Entry, *, deaths: int) -> None:
        """Workers died while they held this batch."""
        if entry.deaths is None:
            logger.warning("A worker died; its batch of %d is tried one by one", len(entry.batch))
            self._suspect(entry)
        elif entry.deaths + deaths < TRIES:
            self.put_back(replace(entry, deaths=entry.deaths + deaths))
        else:
            self._count_given_up(
                "workers die on every file, most likely for lack of memory; "
                "give each 1 GB, or see their logs"
            )
            self._killers.append(replace(entry, deaths=entry.deaths + deaths))

    def stalled(self, entry: Entry) -> None:
        """A worker stopped, or passed its deadline, while it held this batch."""
        if entry.deaths is None:
            self._suspect(entry)
        else:
            self._count_given_up(
                "workers get stuck on every file; check the disk of --out, or raise task_timeout"
            )
            self._given_up.append((entry.batch, FileError(TIMED_OUT, "its worker got stuck on it")))

    def take_given_up(self, *, at_end: bool = False) -> list[tuple[Batch, FileError]]:
        """The batches that were settled here, without a worker, since the last call, and why."""
        if at_end:
            self._given_up += [(entry.batch, self._blame(entry)) for entry in self._killers]
            self._killers = []
        batches, self._given_up = self._given_up, []
        return batches

    def _suspect(self, entry: Entry) -> None:
        self._suspects.extend(Entry(single, deaths=0) for single in entry.batch.singles())

    def _count_given_up(self, advice: str) -> None:
        self._given_up_in_a_row += 1
        if self._given_up_in_a_row >= MOST_GIVEN_UP_IN_A_ROW:
            raise SurveyScorerError(advice)

    def _blame(self, entry: Entry) -> FileError:
        """Only a file can be at fault, and only if the workers could read others. A stored
        spectrum has been through a worker before."""
        if isinstance(entry.batch, ToRead) and self._workers_can_read:
            return UnusableSpectrumError(KILLS_WORKER, f"{entry.deaths} died on this file alone")
        return FileError("workers died", f"{entry.deaths} in a row; see their memory and logs")
