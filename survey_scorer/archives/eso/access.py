"""The addresses of ESO's services, and the token for them. Both come from the environment."""

import os
import re
from dataclasses import dataclass
from typing import Self
from urllib.parse import urlsplit

from survey_scorer.errors import UsageError

DEFAULT_ADDRESSES = {
    "ESO_TAP_URL": "https://archive.eso.org/tap_obs",
    "ESO_FILE_URL": "https://dataportal.eso.org/dataPortal/file",
    "PAPER_LISTS_URL": "https://raw.githubusercontent.com/miguel-zammit-uom/thesis_resources/"
    "0f0eebe34e14372b1147f1c2b1b4624ae6363c82/Chapter_4__SpectralClassifier/Datasets",
}
TOKEN = "ESO_TOKEN"


def address(variable: str) -> str:
    """The address that an environment variable gives, or else its default."""
    return (os.environ.get(variable, "").strip() or DEFAULT_ADDRESSES[variable]).rstrip("/")


@dataclass(frozen=True)
class Access:
    """The addresses that the client gives its workers, and whether the client has a token.

    The token itself is not here, so it never passes through Dask.
    """

    tap_url: str
    file_url: str
    has_token: bool

    @classmethod
    def from_environment(cls) -> Self:
        """Read this process's environment variables."""
        return cls(address("ESO_TAP_URL"), address("ESO_FILE_URL"), bool(_token()))

    def token(self) -> str | None:
        """This process's token, or None if it has none or its token is for another server."""
        own, wanted = urlsplit(address("ESO_FILE_URL")), urlsplit(self.file_url)
        if (own.scheme, own.netloc) != (wanted.scheme, wanted.netloc):
            return None
        return _token() or None

    def check(self) -> None:
        """Raise `UsageError` if an address or the token is malformed.

        No message shows the value at fault, since it may hold a secret.
        """
        check_address("ESO_TAP_URL", self.tap_url)
        check_address("ESO_FILE_URL", self.file_url)
        if not re.fullmatch(r"[\w.~+/=-]*", _token(), re.ASCII):
            raise UsageError(f"{TOKEN} must be the `id_token` alone, without quotes or spaces")


def check_address(variable: str, url: str) -> None:
    """Raise `UsageError` unless the `url` that `variable` gives is a plain http(s) address."""
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url):
        raise UsageError(
            f"{variable} must be an http(s) address without a login or a query, such as "
            + DEFAULT_ADDRESSES[variable]
        )


def _token() -> str:
    return os.environ.get(TOKEN, "").strip().removeprefix("Bearer ")
