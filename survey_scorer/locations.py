"""Locations, which are paths on this machine or URLs, and writing files to them safely."""

import contextlib
import os
import re
import tempfile
import uuid
from collections.abc import Iterator
from pathlib import Path

import fsspec

from survey_scorer.errors import SurveyScorerError, UsageError

#: The ending of a file that is still being written.
DRAFT_SUFFIX = ".survey-scorer-draft"


def is_url(location: str) -> bool:
    """Whether a location is a URL. One that begins with `file://` counts as a local path."""
    return bool(re.match(r"[a-z][a-z0-9+]+://", location)) and not location.startswith("file://")


def local_path(location: str | Path) -> Path:
    """Turn a local location, as a user has typed it, into a path: expand `~`, drop `file://`."""
    path = Path(str(location).removeprefix("file://"))
    try:
        return path.expanduser()
    except RuntimeError:
        raise UsageError(
            f"{location}: there is no home folder {path.parts[0]}. "
            f"If that is a file's own name, write ./{location}"
        ) from None


def filesystem(location: str) -> tuple[fsspec.AbstractFileSystem, str]:
    """The fsspec file system that holds a location, and the location's path within it."""
    if not is_url(location):  # fsspec would read `::` in a path as a chain of protocols
        return fsspec.filesystem("file"), str(local_path(location).absolute())
    protocol = location.partition("://")[0]
    try:
        # A cached listing would hide what other processes have written since.
        return fsspec.core.url_to_fs(location, use_listings_cache=False)
    except (ImportError, ValueError) as error:
        advice = 'run pip install ".[s3]"' if protocol == "s3" else error
        raise UsageError(f"cannot open {protocol}:// locations: {advice}") from None


@contextlib.contextmanager
def explaining(verb: str, location: str) -> Iterator[None]:
    """Turn any failure within the block into the error `cannot <verb> <location>: <cause>`.

    It catches every exception, since each storage backend has error types of its own.
    """
    try:
        yield
    except SurveyScorerError:
        raise
    except Exception as error:
        cause = getattr(error, "strerror", None) or str(error) or type(error).__name__
        raise SurveyScorerError(f"cannot {verb} {location}: {cause}") from error


def write_file(location: str, content: bytes) -> None:
    """Write a file, so that it appears whole or not at all."""
    if is_url(location):
        fs, name = filesystem(location)
        fs.pipe_file(name, content)
    else:
        with drafting(location) as draft:
            draft.write_bytes(content)


@contextlib.contextmanager
def drafting(location: str) -> Iterator[Path]:
    """Yield a local path at which to write a file, and then publish that file at `location`.

    The file appears whole, and only if the block raises nothing: by a rename on a disk, or as one
    object in a bucket.
    """
    fs, name = filesystem(location)
    if is_url(location):
        with tempfile.TemporaryDirectory() as folder:
            draft = Path(folder, "draft")
            yield draft
            fs.put_file(str(draft), name)
        return
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    # The name is cut so that the draft's name stays within the file system's limit.
    draft = path.with_name(f".{path.name[:40]}.{uuid.uuid4().hex}{DRAFT_SUFFIX}")
    try:
        yield draft
        with draft.open("r+b") as stream:
            os.fsync(stream.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
