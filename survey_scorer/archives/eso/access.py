"""Where ESO's services are, and the token for them. Both come from the environment."""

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
    return (os.environ.get(variable, "").strip() or DEFAULT_ADDRESSES[variable]).rstrip("/")


@dataclass(frozen=True)
class Access:
    """What the client tells its workers. The token is not in it, so it never crosses Dask."""

    tap_url: str
    file_url: str
    has_token: bool

    @classmethod
    def from_environment(cls) -> Self:
        return cls(address("ESO_TAP_URL"), address("ESO_FILE_URL"), bool(_token()))

    def token(self) -> str | None:
        """This process's token, unless its environment means it for another server."""
        meant_for = urlsplit(address("ESO_FILE_URL"))[:2]
        return (_token() or None) if meant_for == urlsplit(self.file_url)[:2] else None

    def check(self) -> None:
        """No message shows the value at fault, which may hold a secret."""
        check_address("ESO_TAP_URL", self.tap_url)
        check_address("ESO_FILE_URL", self.file_url)
        if not re.fullmatch(r"[\w.~+/=-]*", _token(), re.ASCII):
            raise UsageError(f"{TOKEN} must be the `id_token` alone, without quotes or spaces")


def check_address(variable: str, url: str) -> None:
    if not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", url):
        raise UsageError(
            f"{variable} must be an http(s) address without a login or a query, such as "
            + DEFAULT_ADDRESSES[variable]
        )


def _token() -> str:
    return os.environ.get(TOKEN, "").strip().removeprefix("Bearer ")
