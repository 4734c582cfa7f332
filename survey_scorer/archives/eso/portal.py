"""Downloading products from ESO's data portal, and telling why one does not come."""

import contextlib
import time
from dataclasses import dataclass
from datetime import UTC, datetime
from http import HTTPStatus

import requests

from survey_scorer.archives.eso.access import TOKEN, Access
from survey_scorer.archives.eso.connection import (
    PATIENCE_SECONDS,
    TRIES,
    Connection,
    TransientError,
)
from survey_scorer.archives.eso.selection import is_in
from survey_scorer.archives.source import DownloadsStoppedError, FetchError
from survey_scorer.errors import NotAvailableError, UnusableSpectrumError
from survey_scorer.locations import filesystem, write_file
from survey_scorer.spectra.reading import read_spectrum

#: After so many files in a row have not come, each further one gets a single try.
MISSES_BEFORE_HASTE = 3
#: After so many in a row have failed, the portal is taken to be down.
FAILURES_BEFORE_STOP = 12
FITS_BLOCK_BYTES = 2880


class _NotFoundError(FetchError):
    """The portal says that it has no such file."""


class _NoTokenError(FetchError):
    """A fault of the cluster, and not of the portal."""


#: Answers that another try would not change.
_REFUSALS: dict[int, type[FetchError]] = {
    HTTPStatus.FORBIDDEN: FetchError,
    HTTPStatus.NOT_FOUND: _NotFoundError,
    HTTPStatus.GONE: _NotFoundError,
}


@dataclass
class _Streak:
    """Since the last file that arrived."""

    missed: int = 0
    failed: int = 0
    """Those of the missed files that ESO offers, as far as we can tell."""
    seconds: float = 0.0


class Portal:
    """One worker's downloads in one run."""

    def __init__(self, access: Access, keep: str | None = None) -> None:
        access.check()
        self._access, self._keep = access, keep
        self._connection = Connection()
        self._streak = _Streak()
        self._stopped: str | None = None

    def fetch(self, dp_id: str, *, limit: int) -> bytes:
        """Up to `limit` bytes of a product, from the kept files if it is among them."""
        kept = f"{self._keep}/{dp_id}.fits" if self._keep else None
        if kept and (content := _read_kept(kept, limit)):
            return content
        content = self._fetch_unless_down(dp_id, limit)
        if kept and len(content) < limit:
            try:
                write_file(kept, content)
            except Exception as error:  # each fsspec backend has errors of its own
                cause = getattr(error, "strerror", None) or error
                self._stopped = f"cannot keep files in {self._keep} ({cause})"
                raise DownloadsStoppedError(self._stopped) from None
        return content

    def _fetch_unless_down(self, dp_id: str, limit: int) -> bytes:
        if self._stopped:
            raise DownloadsStoppedError(self._stopped)
        start = time.monotonic()
        tries = TRIES if self._streak.missed < MISSES_BEFORE_HASTE else 1
        try:
            content = self._connection.retrying(lambda: self._get(dp_id, limit), tries=tries)
        except (DownloadsStoppedError, _NoTokenError):
            raise
        except FetchError as error:
            streak = self._streak
            streak.missed += 1
            self._raise_if_not_offered(dp_id, error)
            streak.failed += 1
            streak.seconds += time.monotonic() - start
            if streak.failed >= FAILURES_BEFORE_STOP or streak.seconds > PATIENCE_SECONDS:
                self._stopped = f"{self._access.file_url} keeps failing ({error})"
                raise DownloadsStoppedError(self._stopped) from None
            raise
        self._streak = _Streak()
        return content

    def _get(self, dp_id: str, limit: int) -> bytes:
        url, token = f"{self._access.file_url}/{dp_id}", self._access.token()
        # A token that has expired must not stand between us and a public file.
        for headers in [{"Authorization": f"Bearer {token}"}, {}] if token else [{}]:
            with self._connection.get(url, headers=headers, stream=True) as response:
                if response.status_code == HTTPStatus.UNAUTHORIZED:
                    continue
                if refusal := _REFUSALS.get(response.status_code):
                    raise refusal(f"HTTP {response.status_code}: from {self._access.file_url}")
                response.raise_for_status()
                return _read_body(response, limit)
        raise self._proprietary()

    def _proprietary(self) -> Exception:
        if self._access.token():
            return NotAvailableError(f"proprietary: {TOKEN} has no right to it, or has expired")
        if self._access.has_token:
            return _NoTokenError(
                f"no token on the worker: the file is proprietary, and only the client has an "
                f"{TOKEN} for {self._access.file_url}; give the workers the same ESO variables"
            )
        return NotAvailableError("proprietary: ESO asks for a login")

    def _raise_if_not_offered(self, dp_id: str, error: FetchError) -> None:
        """Ask ESO's table: what the portal answers for an id that it lacks is not documented,
        and a wrong address gives 404 too."""
        from survey_scorer.archives.eso.tap import ObsCore  # pyvo is slow to import

        try:
            listed = ObsCore(self._access.tap_url, tries=1).page(is_in("dp_id", [dp_id]))
        except FetchError:
            return
        if not listed and isinstance(error, _NotFoundError):
            raise UnusableSpectrumError("not at ESO", "withdrawn, or the id is mistyped")
        if not listed:
            raise NotAvailableError(f"not listed at ESO: withdrawn or hidden ({error})")
        if listed[0].obs_release_date > datetime.now(UTC).isoformat():
            raise self._proprietary()


def _read_body(response: requests.Response, limit: int) -> bytes:
    body, deadline = bytearray(), time.monotonic() + PATIENCE_SECONDS
    for chunk in response.iter_content(2**16):
        body += chunk
        if len(body) >= limit:
            return bytes(body[:limit])
        if time.monotonic() > deadline:
            raise FetchError(f"too slow: {len(body):,} bytes in {PATIENCE_SECONDS:.0f} s")
    content = bytes(body)
    _check_whole(
        content, end_is_marked=response.raw.chunked or "Content-Length" in response.headers
    )
    return content


def _check_whole(content: bytes, *, end_is_marked: bool) -> None:
    """Raises `TransientError` unless this is a spectrum, or a FITS file that is not one."""
    try:
        read_spectrum(content)
    except UnusableSpectrumError as error:
        if not content.startswith(b"SIMPLE  ="):
            raise TransientError("not the file: the server sent a page in its place") from None
        if error.cause == "cut short" or len(content) % FITS_BLOCK_BYTES or not end_is_marked:
            raise TransientError(f"cut short: {len(content):,} bytes arrived") from None


def _read_kept(location: str, limit: int) -> bytes | None:
    with contextlib.suppress(OSError):  # absent or damaged, and so to be downloaded
        fs, path = filesystem(location)
        content = fs.cat_file(path, start=0, end=min(fs.size(path), limit))
        _check_whole(content, end_is_marked=False)
        return content
    return None
