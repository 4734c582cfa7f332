"""Polite HTTP: timeouts, back-off and Retry-After, and a token that stays with its server."""

import random
import time
from collections.abc import Callable
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests

from survey_scorer import __version__
from survey_scorer.archives.source import DownloadsStoppedError, FetchError

T = TypeVar("T")

TRIES = 5
#: Doubled after each try, which makes about 15 s in all.
FIRST_PAUSE_SECONDS = 1.0
CONNECT_SECONDS = 10.0
#: ESO gives a synchronous query 60 s.
READ_SECONDS = 75.0
#: The longest wait for a server that fails, or that asks us to wait.
PATIENCE_SECONDS = 600.0


class TransientError(FetchError):
    """Another try may succeed."""


class Connection(requests.Session):
    def __init__(self) -> None:
        super().__init__()
        self.headers["User-Agent"] = f"survey-scorer/{__version__}"
        self.auth = lambda request: request  # or requests would log in with ~/.netrc
        self._resume_at = 0.0

    def retrying(self, action: Callable[[], T], *, tries: int = TRIES) -> T:
        """Repeat `action` while it raises `TransientError`, and raise the last one."""
        for attempt in range(tries - 1):
            try:
                return self._when_welcome(action)
            except TransientError:
                time.sleep(FIRST_PAUSE_SECONDS * 2**attempt * random.uniform(0.75, 1.25))
        return self._when_welcome(action)

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        options["timeout"] = options.get("timeout") or (CONNECT_SECONDS, READ_SECONDS)
        response = super().send(request, **options)
        if response.status_code >= HTTPStatus.BAD_REQUEST:
            self._resume_at = time.monotonic() + _retry_after(response)
        return response

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: Any) -> None:
        """On a redirect: as in requests, but without turning to ~/.netrc."""
        if self.should_strip_auth(response.request.url, prepared_request.url or ""):
            prepared_request.headers.pop("Authorization", None)

    def _when_welcome(self, action: Callable[[], T]) -> T:
        wait = self._resume_at - time.monotonic()
        if wait > PATIENCE_SECONDS:
            raise DownloadsStoppedError(f"the server asks us to come back in {wait:,.0f} s")
        time.sleep(max(wait, 0))
        try:
            return action()
        except requests.RequestException as error:
            raise transient(error) from None


def transient(error: requests.RequestException) -> TransientError:
    """In our own words: those of requests quote addresses, and a redirect's may hold a secret."""
    host = urlsplit(getattr(error.request, "url", "")).hostname or "the server"
    match error:
        case requests.HTTPError() if error.response is not None:
            return TransientError(f"HTTP {error.response.status_code}: from {host}")
        case requests.exceptions.ChunkedEncodingError():
            return TransientError("cut short: the connection broke during the download")
        case requests.exceptions.SSLError():
            return TransientError(f"no secure connection: to {host}; see REQUESTS_CA_BUNDLE")
        case requests.exceptions.ProxyError():
            return TransientError("no connection: to the proxy that the environment names")
        case requests.ReadTimeout():
            return TransientError(f"no answer: from {host} in {READ_SECONDS:.0f} s")
        case requests.ConnectionError():
            return TransientError(f"no connection: to {host}")
    return TransientError(f"bad reply: {type(error).__name__} from {host}")


def _retry_after(response: requests.Response) -> float:
    """Seconds, from a number of them or from a date."""
    value = response.headers.get("Retry-After", "").strip()
    if value.isdecimal():
        return float(value)
    try:
        return (parsedate_to_datetime(value) - datetime.now(UTC)).total_seconds()
    except (ValueError, TypeError):
        return 0.0
