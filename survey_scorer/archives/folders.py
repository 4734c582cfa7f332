"""The archive of files on a disk, or at any URL that fsspec opens."""

import contextlib
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from survey_scorer.archives import files
from survey_scorer.archives.archive import Archive, T
from survey_scorer.archives.probes import probe_pieces, probe_ranges
from survey_scorer.archives.source import MISSING, Listing, SourceFile
from survey_scorer.errors import FetchError, NotAvailableError, UnusableSpectrumError
from survey_scorer.locations import filesystem, is_url, local_path
from survey_scorer.spectra.content import Content, Ranges

#: A file that has not changed for this long is not being copied.
STABLE_SECONDS = 2.0


class FolderArchive(Archive):
    """Lists and reads files through fsspec. It takes every source that no other archive does."""

    @classmethod
    def list_files(cls, source: str, listing: Listing, skip: str | None) -> Iterator[SourceFile]:
        location = source.rstrip("/") if is_url(source) else str(local_path(source))
        return files.find_files(location, skip=skip, on_error=listing.note)

    @classmethod
    def canonical(cls, source: str) -> str:
        return files.canonical(source)

    @classmethod
    def fingerprint(cls, source: str) -> str:
        return files.fingerprint(source)

    @classmethod
    def probe(cls, file: SourceFile) -> str:
        fs, path = filesystem(file.source)
        ranges = probe_ranges(files.size_in(file.fingerprint))
        return probe_pieces(fs.cat_file(path, start=start, end=end) for start, end in ranges)

    def read(self, file: SourceFile, parse: Callable[[Content], T], *, limit: int) -> T:
        content = _fetch(file, limit)
        try:
            return parse(content)
        except UnusableSpectrumError:
            check_not_growing(file)
            raise


def _fetch(file: SourceFile, limit: int) -> Content:
    """Fetch a file's bytes, or give `Ranges` of it if it has more than `limit`."""
    if file.fingerprint == MISSING:
        raise FetchError("unreadable", "the manifest lists it, but there is no such file")
    fs, path = filesystem(file.source)
    if not is_url(file.source) and Path(path).exists() and not Path(path).is_file():
        raise FetchError("unreadable", "it is a folder, a pipe or a device, and not a file")
    size = files.size_in(file.fingerprint)
    if size > limit:
        return Ranges(size, partial(_fetch_range, file))
    if size:
        return _fetch_range(file, 0, size)
    # It is empty, or of unknown size. S3 refuses any range of an empty object.
    with _checking_unchanged(file), fs.open(path, "rb") as stream:
        return stream.read(limit)


def _fetch_range(file: SourceFile, start: int, end: int) -> bytes:
    fs, path = filesystem(file.source)
    with _checking_unchanged(file):
        content = fs.cat_file(path, start=start, end=end)
    asked_for_part = end - start < files.size_in(file.fingerprint)
    if asked_for_part and len(content) > end - start:
        raise FetchError("unreadable", "its server cannot send part of a file; download it first")
    return content


@contextlib.contextmanager
def _checking_unchanged(file: SourceFile) -> Iterator[None]:
    """Raise `NotAvailableError` if the file that the block reads has vanished or changed."""
    try:
        yield
    except FileNotFoundError:
        raise NotAvailableError("vanished", "it was there when the run began") from None
    check_unchanged(file)


def check_not_growing(file: SourceFile) -> None:
    """Wait until a file is `STABLE_SECONDS` old, and raise `NotAvailableError` if it has changed.

    This is done before a file is rejected, since one that is half copied looks damaged.
    """
    if is_url(file.source):  # an object in a bucket appears whole
        return
    modified_ns = int(file.fingerprint.partition(":")[2])
    age = time.time() - modified_ns / 1e9
    time.sleep(min(max(STABLE_SECONDS - age, 0), STABLE_SECONDS))
    check_unchanged(file)


def check_unchanged(file: SourceFile) -> None:
    """Raise `NotAvailableError` if a file's size or date is no longer as it was listed."""
    try:
        unchanged = files.fingerprint(file.source) == file.fingerprint
    except FileNotFoundError:
        unchanged = False
    if not unchanged:
        raise NotAvailableError("still being copied", "it changed during the run")
