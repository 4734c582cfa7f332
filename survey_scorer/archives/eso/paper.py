"""The two observation lists of Zammit & Zarb Adami (2024), from the first author's repository."""

import logging
import os
from pathlib import Path

from survey_scorer.archives.eso.access import address, check_address
from survey_scorer.archives.eso.products import PREFIX
from survey_scorer.errors import FetchError, SurveyScorerError, UsageError

logger = logging.getLogger(__name__)

#: Each list's file, and its SHA-256.
LISTS = {
    "paper-labelled": (
        "Labelled_Dataset.csv",
        "5391d02311644a72646451870bd921737ccb3de48216c9a632464073a717141c",
    ),
    "paper-unlabelled": (
        "Unlabelled_Dataset.csv",
        "43f05917e4723aeb5ab29a6bea4dd647c74b9597914bdb228db71bed5c1f5c27",
    ),
}


def local_table(location: str) -> str:
    """Turn `eso:list=NAME` into the path of that list, and leave any other location as it is."""
    name = location.removeprefix(f"{PREFIX}list=")
    if name != location and name in LISTS:
        return str(fetch_list(name))
    return location


def fetch_list(name: str) -> Path:
    """Give a list's path in the user's cache, and download it unless an intact copy is there."""
    file, sha256 = LISTS[name]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = cache / "survey-scorer" / file
    url = f"{address('PAPER_LISTS_URL')}/{file}"
    check_address("PAPER_LISTS_URL", url)
    try:
        return _retrieve(url, sha256, path)
    except FetchError as error:
        raise SurveyScorerError(
            f"cannot fetch {url} ({error}). Run again later, or put a copy at {path}"
        ) from None
    except OSError as error:
        cause = error.strerror or "permission denied"  # pooch rewords a PermissionError
        raise UsageError(f"cannot write {path}: {cause}; set XDG_CACHE_HOME") from None


def _retrieve(url: str, sha256: str, path: Path) -> Path:
    """Have pooch check the file at `path`, and replace it if it is absent or has another hash."""
    # These are slow to import, and most commands need no list.
    import pooch
    import requests

    from survey_scorer.archives.eso.connection import Connection, TransientError, as_transient

    def download(url: str, draft: str, _: object) -> None:
        """Stand in for pooch's downloader, which reads ~/.netrc and ignores Retry-After."""
        logger.info("Fetching %s", url)
        try:
            response = connection.get(url)
            response.raise_for_status()
        except requests.RequestException as error:  # some are also a ValueError
            raise as_transient(error) from None
        Path(draft).write_bytes(response.content)

    def attempt() -> str:
        try:
            return pooch.retrieve(url, sha256, path.name, path.parent, downloader=download)
        except ValueError:
            raise TransientError("not the paper's list", f"its SHA-256 is not {sha256}") from None

    # pooch logs straight to stderr, through a logger that other libraries may use too.
    pooch_logger = pooch.get_logger()
    was_disabled, pooch_logger.disabled = pooch_logger.disabled, True
    try:
        with Connection() as connection:
            return Path(connection.retrying(attempt))
    finally:
        pooch_logger.disabled = was_disabled
