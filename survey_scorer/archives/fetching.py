"""Fetching a listed file from whichever archive holds it, within a deadline."""

from collections import Counter
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from urllib.parse import urlsplit

from survey_scorer.archives import files
from survey_scorer.archives.archive import T
from survey_scorer.archives.deadlines import returns_within
from survey_scorer.archives.disk import DiskArchive
from survey_scorer.archives.folders import FolderArchive
from survey_scorer.archives.listing import ARCHIVES, archive_of
from survey_scorer.archives.source import SourceFile
from survey_scorer.errors import FetchError, FileError
from survey_scorer.locations import is_url
from survey_scorer.spectra.content import Content

TIMEOUT_SECONDS = 120.0
TIMED_OUT = "timed out"
#: After so many files of one server have timed out in a row, no more of them are waited for.
MOST_TIMEOUTS_IN_A_ROW = 10


class Fetcher:
    """Fetches for one run. Downloads are kept in the folder `keep`, if there is one.

    Its methods raise `FileError` for every trouble, and never wait for ever.
    """

    def __init__(self, keep: str | None = None, *, timeout: float = TIMEOUT_SECONDS) -> None:
        keep = files.canonical(keep) if keep else None
        self._archives = {archive: archive(keep) for archive in ARCHIVES}
        self._timeout = timeout
        self._timeouts: Counter[str] = Counter()

    def read(self, file: SourceFile, parse: Callable[[Content], T], *, limit: int) -> T:
        """What `parse` makes of the content of a file. See `Archive.read`."""
        archive = self._archives[archive_of(file.source)]
        if type(archive) is FolderArchive and not is_url(file.source):
            archive = DiskArchive()
        return self.in_time(file, partial(archive.read, file, parse, limit=limit))

    def probe(self, file: SourceFile) -> str | None:
        """See `Archive.probe`."""
        return self.in_time(file, partial(archive_of(file.source).probe, file))

    def seconds_allowed(self, file: SourceFile) -> float:
        return self._timeout + self._archives[archive_of(file.source)].patience()

    def in_time(self, file: SourceFile, action: Callable[[], T]) -> T:
        """Carry out something that reads from a file, within the time allowed for one."""
        server = urlsplit(file.source).netloc if is_url(file.source) else ""
        if self._timeouts[server] >= MOST_TIMEOUTS_IN_A_ROW:
            raise FetchError(TIMED_OUT, f"not tried, since {MOST_TIMEOUTS_IN_A_ROW} others had")
        future: Future[T] = Future()
        seconds = self.seconds_allowed(file)
        if not returns_within(seconds, partial(_carry_out, action, future)):
            self._timeouts[server] += 1
            raise FetchError(TIMED_OUT, f"it was not read in {seconds:g} s")
        self._timeouts[server] = 0
        return future.result()


def _carry_out(action: Callable[[], T], future: Future[T]) -> None:
    try:
        future.set_result(action())
    except FileError as error:
        future.set_exception(error)
    except OSError as error:
        future.set_exception(FetchError("unreadable", str(error.strerror or error)))
    except BaseException as error:  # a storage backend's own error, or a fault of ours
        future.set_exception(FetchError(type(error).__name__, str(error)))
