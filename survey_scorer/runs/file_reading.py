"""Fetching one file's spectra on a worker, a few at a time and each time within a deadline."""

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import TypeVar

from survey_scorer.archives.fetching import Fetcher
from survey_scorer.archives.probes import probe_content
from survey_scorer.archives.source import SourceFile
from survey_scorer.spectra import reading
from survey_scorer.spectra.content import MAX_BYTES, Content
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.timing import timing

T = TypeVar("T")

#: How many spectra are read under one deadline.
SPECTRA_IN_A_STEP = 64


class FileReading:
    """One try at a file. Its time is added to the stages `fetch` and `read` of `seconds`."""

    def __init__(self, file: SourceFile, fetcher: Fetcher, seconds: dict[str, float]) -> None:
        self.probe: str | None = None
        """The digest by which the file is recognised after a move, once it has been fetched."""
        self._file, self._fetcher, self._seconds = file, fetcher, seconds
        # A read that timed out may still run and write here, so this is not `seconds` itself.
        self._parsing: dict[str, float] = {}
        self._rest: Iterator[Exposure] = iter(())

    def exposures(self, begin_step: Callable[[float], None]) -> Iterator[Exposure]:
        """Yield the file's spectra. `FileError` may be raised after some have been yielded.

        `begin_step` is called before each step, with the seconds that the step may take.
        """
        file, fetcher = self._file, self._fetcher
        fetch = partial(fetcher.read, file, self._parse, limit=MAX_BYTES + 1)
        while True:
            begin_step(fetcher.seconds_allowed(file))
            some = self._timed(fetch)
            yield from some
            if len(some) < SPECTRA_IN_A_STEP:
                return
            fetch = partial(fetcher.in_time, file, self._take)

    def _parse(self, content: Content) -> list[Exposure]:
        """Start on a fetched file, and return its first spectra.

        Those are read within the fetch, where the archive can still tell why a file is unusable.
        """
        self.probe = probe_content(content)
        self._rest = iter(reading.read_exposures(content))
        return self._take()

    def _take(self) -> list[Exposure]:
        with timing(self._parsing, "read"):
            return list(islice(self._rest, SPECTRA_IN_A_STEP))

    def _timed(self, fetch: Callable[[], T]) -> T:
        """Call `fetch`, and split its time between the stages `fetch` and `read`."""
        try:
            with timing(self._seconds, "fetch"):
                return fetch()
        finally:
            parsing = self._parsing.pop("read", 0)
            self._seconds["fetch"] -= parsing
            self._seconds["read"] = self._seconds.get("read", 0) + parsing
