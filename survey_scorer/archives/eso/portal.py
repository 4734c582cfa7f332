"""Downloading products from ESO's data portal, and telling why one does not come."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Generic, TypeVar

import requests

from survey_scorer.archives.eso.access import TOKEN, Access
from survey_scorer.archives.eso.connection import (
    LONGEST_WAIT_SECONDS,
    TRIES,
    Connection,
    TransientError,
    downloads_stopped,
)
from survey_scorer.archives.eso.selection import adql_in
from survey_scorer.errors import (
    ArchiveStoppedError,
    FetchError,
    FileError,
    NotAvailableError,
    UnusableSpectrumError,
)
from survey_scorer.locations import filesystem, write_file
from survey_scorer.spectra.hdu import BLOCK_BYTES

T = TypeVar("T")

#: After so many files in a row have not arrived, each further one gets a single try.
MISSES_BEFORE_SINGLE_TRIES = 3
#: After so many in a row have failed, the portal is taken to be down.
FAILURES_BEFORE_STOP = 12


class _NotFoundError(FetchError):
    """The portal says that it has no such file."""


class _NoTokenError(FetchError):
    """The client has a token and this worker has none: a fault of the cluster, not the portal."""


#: The error for each HTTP status that another try would not change.
_REFUSALS: dict[int, type[FetchError]] = {
    HTTPStatus.FORBIDDEN: FetchError,
    HTTPStatus.NOT_FOUND: _NotFoundError,
    HTTPStatus.GONE: _NotFoundError,
}


@dataclass
class _Misses:
    """What has gone wrong since the last file that arrived."""

    missed: int = 0
    """The files that did not arrive."""
    failed: int = 0
    """Those of the missed files that ESO offers, as far as we can tell."""
    seconds: float = 0.0
    """The time spent on the failed files."""


@dataclass(frozen=True)
class _Parsed(Generic[T]):
    """A whole file, and what the caller's parser made of it."""

    content: bytes
    outcome: T | UnusableSpectrumError

    def result(self) -> T:
        """Return the parser's result, or raise its error."""
        if isinstance(self.outcome, UnusableSpectrumError):
            raise self.outcome
        return self.outcome


class Portal:
    """ESO's data portal, as one worker uses it in one run.

    Downloads are kept in the folder or URL `keep`, if one is given.
    """

    def __init__(self, access: Access, keep: str | None = None) -> None:
        access.check()
        self._access, self._keep = access, keep
        self._connection = Connection()
        self._misses = _Misses()
        self._stopped: str | None = None

    def read(self, dp_id: str, parse: Callable[[bytes], T], *, limit: int) -> T:
        """Return what `parse` makes of a product, which is downloaded unless it has been kept.

        `parse` is called once for each body that arrives, with up to `limit` bytes of it. It must
        raise `UnusableSpectrumError` for content that it cannot use. If that content is a part of
        the file or a web page, the download is tried again. Otherwise the error is passed on.

        Raises `NotAvailableError` if the product cannot be had yet, `UnusableSpectrumError` if it
        never can, and `FetchError` for a fault on the way.
        """
        kept = f"{self._keep}/{dp_id}.fits" if self._keep else None
        content = _read_kept(kept, limit) if kept else None
        if content:
            with contextlib.suppress(TransientError):  # a damaged copy is downloaded again
                return _parse_whole(content, parse, limit, end_is_marked=False).result()
        parsed = self._download_unless_down(dp_id, parse, limit)
        if kept and len(parsed.content) < limit:
            self._write_kept(kept, parsed.content)
        return parsed.result()

    def _write_kept(self, location: str, content: bytes) -> None:
        """Keep a download. If that fails, stop all downloads, since they would be lost too."""
        try:
            write_file(location, content)
        except Exception as error:  # each fsspec backend has errors of its own
            cause = getattr(error, "strerror", None) or error
            self._stopped = f"cannot keep files in {self._keep} ({cause})"
            raise downloads_stopped(self._stopped) from None

    def _download_unless_down(
        self, dp_id: str, parse: Callable[[bytes], T], limit: int
    ) -> _Parsed[T]:
        """Download with retries, and stop all downloads once too many in a row have failed."""
        if self._stopped:
            raise downloads_stopped(self._stopped)
        start = time.monotonic()
        tries = TRIES if self._misses.missed < MISSES_BEFORE_SINGLE_TRIES else 1
        try:
            parsed = self._connection.retrying(lambda: self._get(dp_id, parse, limit), tries=tries)
        except (ArchiveStoppedError, _NoTokenError):
            raise
        except FetchError as error:
            misses = self._misses
            misses.missed += 1
            self._raise_if_not_offered(dp_id, error)
            misses.failed += 1
            misses.seconds += time.monotonic() - start
            if misses.failed >= FAILURES_BEFORE_STOP or misses.seconds > LONGEST_WAIT_SECONDS:
                self._stopped = f"{self._access.file_url} keeps failing ({error})"
                raise downloads_stopped(self._stopped) from None
            raise
        self._misses = _Misses()
        return parsed

    def _get(self, dp_id: str, parse: Callable[[bytes], T], limit: int) -> _Parsed[T]:
        """Make one try at downloading and parsing a product."""
        url, token = f"{self._access.file_url}/{dp_id}", self._access.token()
        # The second request has no token, so that one that has expired cannot bar a public file.
        attempts = [{"Authorization": f"Bearer {token}"}, {}] if token else [{}]
        for headers in attempts:
            with self._connection.get(url, headers=headers, stream=True) as response:
                if response.status_code == HTTPStatus.UNAUTHORIZED:
                    continue
                refusal = _REFUSALS.get(response.status_code)
                if refusal:
                    raise refusal(f"HTTP {response.status_code}", f"from {self._access.file_url}")
                response.raise_for_status()
                end_is_marked = response.raw.chunked or "Content-Length" in response.headers
                content = _read_body(response, limit)
            return _parse_whole(content, parse, limit, end_is_marked=end_is_marked)
        raise self._proprietary()

    def _proprietary(self) -> FileError:
        """The error for a proprietary product, which says what is wrong with the token."""
        if self._access.token():
            return NotAvailableError("proprietary", f"{TOKEN} has no right to it, or has expired")
        if self._access.has_token:
            return _NoTokenError(
                "no token on the worker",
                f"the file is proprietary, and only the client has an "
                f"{TOKEN} for {self._access.file_url}; give the workers the same ESO variables",
            )
        return NotAvailableError("proprietary", "ESO asks for a login")

    def _raise_if_not_offered(self, dp_id: str, error: FetchError) -> None:
        """Raise a more exact error if ESO's table shows a product to be absent or proprietary.

        The portal's own answer cannot tell: what it says of an id that it lacks is not documented,
        and a wrong address gives 404 too.
        """
        from survey_scorer.archives.eso.tap import ObsCore  # pyvo is slow to import

        # A job could hold the worker for an hour, only to explain one failure.
        table = ObsCore(self._access.tap_url, tries=1, allow_jobs=False)
        try:
            listed = table.page(adql_in("dp_id", [dp_id]))
        except FetchError:
            return
        if not listed and isinstance(error, _NotFoundError):
            raise UnusableSpectrumError("not at ESO", "withdrawn, or the id is mistyped")
        if not listed:
            raise NotAvailableError("not listed at ESO", f"withdrawn or hidden ({error})")
        if listed[0].obs_release_date > datetime.now(UTC).isoformat():
            raise self._proprietary()


def _read_body(response: requests.Response, limit: int) -> bytes:
    """Read up to `limit` bytes of a response, and give up on one that comes too slowly."""
    body, deadline = bytearray(), time.monotonic() + LONGEST_WAIT_SECONDS
    for chunk in response.iter_content(2**16):
        body += chunk
        if len(body) >= limit:
            return bytes(body[:limit])
        if time.monotonic() > deadline:
            raise FetchError("too slow", f"{len(body):,} bytes in {LONGEST_WAIT_SECONDS:.0f} s")
    return bytes(body)


def _parse_whole(
    content: bytes, parse: Callable[[bytes], T], limit: int, *, end_is_marked: bool
) -> _Parsed[T]:
    """Parse content, and raise `TransientError` if it is unusable and may not be the whole file.

    `end_is_marked` says whether a transfer that broke off would have been noticed.
    """
    try:
        return _Parsed(content, parse(content))
    except UnusableSpectrumError as error:
        if len(content) >= limit:  # we cut it ourselves, and another try would do the same
            return _Parsed(content, error)
        if not content.startswith(b"SIMPLE  ="):
            raise TransientError("not the file", "the server sent a page in its place") from None
        if error.cause == "cut short" or len(content) % BLOCK_BYTES or not end_is_marked:
            raise TransientError("cut short", f"{len(content):,} bytes arrived") from None
        return _Parsed(content, error)


def _read_kept(location: str, limit: int) -> bytes | None:
    """Up to `limit` bytes of a kept file, or None if it is absent or cannot be read."""
    try:
        fs, path = filesystem(location)
        return fs.cat_file(path, start=0, end=min(fs.size(path), limit))
    except OSError:
        return None
