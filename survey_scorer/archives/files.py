"""Files on a disk, or at any URL that fsspec opens."""

import glob
import os
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from survey_scorer.archives.source import MISSING, SourceFile
from survey_scorer.errors import NotAvailableError
from survey_scorer.locations import filesystem, is_url

OnError = Callable[[OSError], None]

FITS_SUFFIXES = tuple(
    suffix + packing for suffix in (".fits", ".fit", ".fts") for packing in ("", ".gz", ".z")
)
#: A file that has not changed for this long is not being copied.
SETTLE_SECONDS = 2.0


def canonical(source: str) -> str:
    """One spelling for a file, however it was reached. A link to a file keeps its own name."""
    if is_url(source):
        return source.rstrip("/")
    path = Path(source.removeprefix("file://")).expanduser()
    return str(path.resolve() if path.is_dir() else path.parent.resolve() / path.name)


def fingerprint(source: str) -> str:
    """Raises `OSError` if the file cannot be reached."""
    if not is_url(source):
        return _local_fingerprint(Path(source).stat())
    fs, path = filesystem(source)
    return _remote_fingerprint(fs.info(path))


def find_files(source: str, *, skip: str | None, on_error: OnError) -> Iterator[SourceFile]:
    """A file itself, or the FITS files in a folder or among the matches of a glob.

    Hidden files and the folder `skip` are passed over. Raises `OSError` if nothing is there.
    """
    if is_url(source):
        yield from _find_remote(source)
        return
    # A name that exists is taken literally, whatever brackets it holds.
    literal = Path(source).exists() or not glob.has_magic(source)
    visited = {skip}
    for match in [source] if literal else sorted(glob.glob(source, recursive=True)):  # noqa: PTH207
        if Path(match).is_dir():
            yield from _walk(canonical(match), visited, on_error)
        elif literal or _is_fits(Path(match).name):
            yield SourceFile(canonical(match), fingerprint(match))


def read_file(file: SourceFile, *, limit: int) -> bytes:
    """Up to `limit` bytes. Raises `NotAvailableError` if it is not the file that was listed."""
    if file.fingerprint == MISSING:
        raise FileNotFoundError("the manifest lists it, but there is no such file")
    try:
        if is_url(file.source):
            fs, path = filesystem(file.source)
            content = fs.cat_file(path, 0, min(_size(file) or limit, limit))
        else:
            with Path(file.source).open("rb") as stream:
                content = stream.read(min(_size(file), limit))
    except FileNotFoundError:
        raise NotAvailableError("vanished: it was there when the run began") from None
    _check_unchanged(file)
    return content


def check_settled(file: SourceFile) -> None:
    """Before a file is blamed for its content: raises `NotAvailableError` if it is growing."""
    if not is_url(file.source):  # an object in a bucket appears whole
        age = time.time() - int(file.fingerprint.partition(":")[2]) / 1e9
        time.sleep(min(max(SETTLE_SECONDS - age, 0), SETTLE_SECONDS))
        _check_unchanged(file)


def _check_unchanged(file: SourceFile) -> None:
    try:
        unchanged = fingerprint(file.source) == file.fingerprint
    except FileNotFoundError:
        unchanged = False
    if not unchanged:
        raise NotAvailableError("still being copied: it changed during the run")


def _walk(folder: str, visited: set[str | None], on_error: OnError) -> Iterator[SourceFile]:
    if folder in visited:
        return
    visited.add(folder)
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        on_error(error)
        return
    for entry in entries:
        if entry.is_dir() and not entry.name.startswith(".") and entry.name != "lost+found":
            yield from _walk(canonical(entry.path), visited, on_error)
        elif _is_fits(entry.name):
            try:
                yield SourceFile(entry.path, _local_fingerprint(entry.stat()))
            except OSError as error:
                if entry.is_symlink() or not isinstance(error, FileNotFoundError):
                    on_error(error)


def _find_remote(url: str) -> Iterator[SourceFile]:
    fs, path = filesystem(url)
    if fs.isfile(path):
        yield SourceFile(url, fingerprint(url))
        return
    found = fs.glob(path, detail=True) if glob.has_magic(path) else fs.find(path, detail=True)
    if not found and not glob.has_magic(path) and not fs.exists(path):
        raise FileNotFoundError("there is nothing there")
    for name, info in sorted(found.items()):
        if info["type"] == "file" and _is_fits(name.rpartition("/")[2]):
            yield SourceFile(fs.unstrip_protocol(name), _remote_fingerprint(info))


def _is_fits(name: str) -> bool:
    return name.lower().endswith(FITS_SUFFIXES) and not name.startswith(".")


def _size(file: SourceFile) -> int:
    return int(file.fingerprint.partition(":")[0])


def _local_fingerprint(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}"


def _remote_fingerprint(info: dict[str, Any]) -> str:
    stamps = (info.get(key) for key in ("ETag", "etag", "mtime", "Last-Modified", "created"))
    return f"{info['size'] or 0}:{next((stamp for stamp in stamps if stamp), '')}"
