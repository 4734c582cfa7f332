"""The two observation lists of Zammit & Zarb Adami (2024), from the first author's repository."""

import hashlib
import logging
import os
from pathlib import Path

from survey_scorer.archives.eso.access import address, check_address
from survey_scorer.archives.eso.products import PREFIX
from survey_scorer.archives.source import FetchError
from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.locations import write_file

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
    """For `eso:list=NAME`, the path of that list. Any other location comes back as it is."""
    name = location.removeprefix(f"{PREFIX}list=")
    if name != location and name in LISTS:
        return str(fetch_list(name))
    return location


def fetch_list(name: str) -> Path:
    """A list's path in the user's cache. It is downloaded unless a true copy is there."""
    file, sha256 = LISTS[name]
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    path = cache / "survey-scorer" / file
    if path.is_file() and hashlib.sha256(path.read_bytes()).hexdigest() == sha256:
        return path
    url = f"{address('PAPER_LISTS_URL')}/{file}"
    check_address("PAPER_LISTS_URL", url)
    logger.info("Fetching %s", url)
    try:
        write_file(str(path), _download(url, sha256))
    except FetchError as error:
        raise SurveyScorerError(
            f"cannot fetch {url} ({error}). Run again later, or put a copy at {path}"
        ) from None
    except OSError as error:
        raise UsageError(f"cannot write {path}: {error.strerror}; set XDG_CACHE_HOME") from None
    return path


def _download(url: str, sha256: str) -> bytes:
    from survey_scorer.archives.eso.connection import Connection, TransientError

    def attempt() -> bytes:
        response = connection.get(url)
        response.raise_for_status()
        if (found := hashlib.sha256(response.content).hexdigest()) != sha256:
            raise TransientError(f"not the paper's list: its SHA-256 is {found}, not {sha256}")
        return response.content

    with Connection() as connection:
        return connection.retrying(attempt)
