"""HTTP requests with timeouts, back-off and Retry-After, which send a token only to its server."""

import contextlib
import time
from collections.abc import Callable
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import urlsplit

import requests
from urllib3 import Retry
from urllib3.exceptions import InvalidHeader

from survey_scorer import __version__
from survey_scorer.errors import ArchiveStoppedError, FetchError

T = TypeVar("T")

TRIES = 5
#: The pause doubles after each try, which makes about 15 s in all.
FIRST_PAUSE_SECONDS = 1.0
CONNECT_SECONDS = 10.0
#: ESO gives a synchronous query 60 s.
READ_SECONDS = 75.0
#: The longest that we wait for a server that keeps failing, sends slowly, or asks us to wait.
LONGEST_WAIT_SECONDS = 600.0
REDIRECTS = 5

_REQUEST_SECONDS = (1 + REDIRECTS) * (CONNECT_SECONDS + READ_SECONDS)
_BODY_SECONDS = LONGEST_WAIT_SECONDS + READ_SECONDS
#: A try waits out Retry-After, asks with the token and without it, and reads the body.
_TRY_SECONDS = LONGEST_WAIT_SECONDS + 2 * _REQUEST_SECONDS + _BODY_SECONDS
#: The longest that one `Portal.read` takes if every limit above is used up: all its tries, the
#: pauses between them, and one query for why the file did not come. Parsing and `keep` have no
#: limit, and a server that sends a few bytes at a time sets off no timeout, so a caller needs this
#: as a deadline of its own.
LONGEST_READ_SECONDS = TRIES * _TRY_SECONDS + FIRST_PAUSE_SECONDS * 2**TRIES + _REQUEST_SECONDS


class TransientError(FetchError):
    """A request has failed in such a way that another try may succeed."""


class Connection(requests.Session):
    """A session with timeouts, which remembers how long the server has asked it to wait.

    `Retry` is not mounted on an adapter. There it would not see a body that is cut short or wrong,
    and urllib3 would log a warning with the address, which after a redirect may hold a secret.
    """

    def __init__(self) -> None:
        super().__init__()
        self.headers["User-Agent"] = f"survey-scorer/{__version__}"
        self.auth = lambda request: request  # or requests would log in with ~/.netrc
        self.max_redirects = REDIRECTS
        self._resume_at = 0.0

    def retrying(self, action: Callable[[], T], *, tries: int = TRIES) -> T:
        """Call `action` up to `tries` times, for as long as it raises `TransientError`.

        The pauses between tries grow, and the error of the last try is raised.
        """
        half = FIRST_PAUSE_SECONDS / 2
        # urllib3 makes no pause after the first failure, so one is counted in advance.
        retry = Retry(total=tries, backoff_factor=half, backoff_jitter=half).increment()
        while retry.total:
            with contextlib.suppress(TransientError):
                return self._try_once(action)
            retry = retry.increment()
            retry.sleep()
        return self._try_once(action)

    def send(self, request: requests.PreparedRequest, **options: Any) -> requests.Response:
        """Send a request with a timeout, and note any Retry-After in a reply that is an error."""
        options["timeout"] = options.get("timeout") or (CONNECT_SECONDS, READ_SECONDS)
        response = super().send(request, **options)
        if response.status_code >= HTTPStatus.BAD_REQUEST:
            with contextlib.suppress(InvalidHeader, ValueError, OverflowError):
                pause = Retry().parse_retry_after(response.headers.get("Retry-After", "0"))
                self._resume_at = time.monotonic() + pause
        return response

    def rebuild_auth(self, prepared_request: requests.PreparedRequest, response: Any) -> None:
        """Drop the token on a redirect to another server, without turning to ~/.netrc."""
        if self.should_strip_auth(response.request.url, prepared_request.url or ""):
            prepared_request.headers.pop("Authorization", None)

    def _try_once(self, action: Callable[[], T]) -> T:
        """Wait for as long as the server has asked, and then call `action`."""
        wait = self._resume_at - time.monotonic()
        if wait > LONGEST_WAIT_SECONDS:
            raise downloads_stopped(f"the server asks us to stay away for at least {wait:,.0f} s")
        time.sleep(max(wait, 0))
        try:
            return action()
        except requests.RequestException as error:
            raise as_transient(error) from None


def downloads_stopped(detail: str) -> ArchiveStoppedError:
    """The error that ends a run's downloads from ESO, for the reason `detail`."""
    return ArchiveStoppedError("downloads stopped", detail)


def as_transient(error: requests.RequestException) -> TransientError:
    """Reword an error of requests, whose message may quote an address that holds a secret."""
    host = urlsplit(getattr(error.request, "url", "")).hostname or "the server"
    match error:
        case requests.HTTPError() if error.response is not None:
            return TransientError(f"HTTP {error.response.status_code}", f"from {host}")
        case requests.exceptions.ChunkedEncodingError():
            return TransientError("cut short", "the connection broke during the download")
        case requests.exceptions.SSLError():
            return TransientError("no secure connection", f"to {host}; see REQUESTS_CA_BUNDLE")
        case requests.exceptions.ProxyError():
            return TransientError("no connection", "to the proxy that the environment names")
        case requests.ReadTimeout():
            return TransientError("no answer", f"from {host} in {READ_SECONDS:.0f} s")
        case requests.ConnectionError():
            return TransientError("no connection", f"to {host}")
    return TransientError("bad reply", f"{type(error).__name__} from {host}")
