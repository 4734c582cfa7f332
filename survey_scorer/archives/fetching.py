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
#: The `cause` of a file that was not read in time.
TIMED_OUT = "timed out"
#: After so many files of one server have timed out in a row, its other files are not tried.
MOST_TIMEOUTS_IN_A_ROW = 10


class Fetcher:
    """Fetches the files of one run, each within `timeout` seconds plus its archive's retries.

    Downloads are kept in the folder or URL `keep`, if one is given. Every failure is raised as a
    `FileError`, and no method waits for ever.
    """

    def __init__(self, keep: str | None = None, *, timeout: float = TIMEOUT_SECONDS) -> None:
        keep = files.canonical(keep) if keep else None
        self._archives = {archive: archive(keep) for archive in ARCHIVES}
        self._timeout = timeout
        self._timeouts: Counter[str] = Counter()

    def read(self, file: SourceFile, parse: Callable[[Content], T], *, limit: int) -> T:
        """Fetch a file, and return what `parse` makes of its content. See `Archive.read`."""
        archive = self._archives[archive_of(file.source)]
        if type(archive) is FolderArchive and not is_url(file.source):
            archive = DiskArchive()
        return self.in_time(file, partial(archive.read, file, parse, limit=limit))

    def probe(self, file: SourceFile) -> str | None:
        """Give a file's probe, or None if its archive cannot. See `Archive.probe`."""
        return self.in_time(file, partial(archive_of(file.source).probe, file))

    def seconds_allowed(self, file: SourceFile) -> float:
        """How long one read of a file may take."""
        return self._timeout + self._archives[archive_of(file.source)].extra_seconds()

    def in_time(self, file: SourceFile, action: Callable[[], T]) -> T:
        """Run an action that reads from a file, and give up on it after `seconds_allowed`."""
        server = _server_of(file.source)
        if self._timeouts[server] >= MOST_TIMEOUTS_IN_A_ROW:
            raise FetchError(
                TIMED_OUT,
                f"not tried, since {MOST_TIMEOUTS_IN_A_ROW} files in a row from the same "
                "disk or server timed out",
            )
        future: Future[T] = Future()
        seconds = self.seconds_allowed(file)
        if not returns_within(seconds, partial(_run_into, action, future)):
            self._timeouts[server] += 1
            raise FetchError(TIMED_OUT, f"it was not read in {seconds:g} s")
        self._timeouts[server] = 0
        return future.result()


def _server_of(source: str) -> str:
    """The name under which a file's timeouts are counted. All local disks share the empty one."""
    return urlsplit(source).netloc if is_url(source) else archive_of(source).prefix


def _run_into(action: Callable[[], T], future: Future[T]) -> None:
    """Run an action, and put its result in `future`, or its failure as a `FileError`."""
    try:
        future.set_result(action())
    except FileError as error:
        future.set_exception(error)
    except OSError as error:
        future.set_exception(FetchError("unreadable", str(error.strerror or error)))
    except BaseException as error:  # a storage backend's own error, or a fault of ours
        future.set_exception(FetchError(type(error).__name__, str(error)))
