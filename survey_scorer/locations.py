"""Paths and URLs, through fsspec."""

import re
from pathlib import Path

import fsspec

from survey_scorer.errors import UsageError


def is_url(location: str) -> bool:
    return bool(re.match(r"[a-z][a-z0-9+]+://", location)) and not location.startswith("file://")


def filesystem(location: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The file system of a location, and its path there."""
    if not is_url(location):  # fsspec would read `::` in a path as a chain of protocols
        return fsspec.filesystem("file"), str(Path(location.removeprefix("file://")).absolute())
    protocol = location.partition("://")[0]
    try:
        # A cached listing would hide what other processes have written since.
        return fsspec.core.url_to_fs(location, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        advice = 'run pip install ".[s3]"' if protocol == "s3" else error
        raise UsageError(f"cannot open {protocol}:// locations: {advice}") from None
