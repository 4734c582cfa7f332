"""Files on a disk, or at any URL that fsspec opens."""

import errno
import glob
import os
import posixpath
import stat
import time
from collections.abc import Callable, Iterator
from datetime import datetime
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
#: Only root may read this folder, which is at the top of many Linux disks.
LOST_AND_FOUND = "lost+found"


def canonical(source: str) -> str:
    """One spelling for a file, however it was reached. A link to a file keeps its own name."""
    if is_url(source):
        protocol, _, rest = source.partition("://")
        # A key in a bucket may hold `//`, so only a path that needs it is normalised.
        relative = "/./" in rest or "/../" in rest
        return f"{protocol}://{posixpath.normpath(rest) if relative else rest.rstrip('/')}"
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
    if _is_within(canonical(source), skip):  # the user has named it, so it is meant
        skip = None
    if is_url(source):
        yield from _find_remote(source, skip)
        return
    base, pattern = _split_glob(source, os.path.lexists)
    if not pattern and not Path(source).is_dir():
        yield SourceFile(canonical(source), fingerprint(source))
        return
    matches = glob.glob(pattern, root_dir=base, recursive=True) if pattern else [""]  # noqa: PTH207
    shown = sorted(match for match in matches if LOST_AND_FOUND not in Path(match).parts)
    paths = [canonical(str(Path(base, match))) for match in shown]
    yield from _walk(paths, skip, set(), on_error)


def read_file(file: SourceFile, *, limit: int) -> bytes:
    """Up to `limit` bytes. Raises `NotAvailableError` if it is not the file that was listed."""
    if file.fingerprint == MISSING:
        raise FileNotFoundError("the manifest lists it, but there is no such file")
    try:
        fs, path = filesystem(file.source)
        if size := _size(file):
            content = fs.cat_file(path, start=0, end=min(size, limit))
        else:  # empty, or of unknown size; S3 refuses any range of an empty object
            with fs.open(path, "rb") as stream:
                content = stream.read(limit)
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


def _split_glob(path: str, exists: Callable[[str], bool]) -> tuple[str, str]:
    """A part that exists, taken literally whatever brackets it holds, and the pattern after it."""
    parts = path.split("/")
    for count in range(len(parts) + 1):
        base, longer = "/".join(parts[:count]), "/".join(parts[: count + 1])
        if count < len(parts) and glob.has_magic(parts[count]) and not exists(longer):
            base = base or ("/" if path.startswith("/") else ".")
            if not exists(base):
                break
            return base, "/".join(parts[count:])
    if not exists(path):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return path, ""


def _walk(
    paths: list[str], skip: str | None, visited: set[str], on_error: OnError
) -> Iterator[SourceFile]:
    for path in paths:
        if _is_within(path, skip):
            continue
        name = path.rpartition("/")[2]
        try:
            status = os.stat(path)  # noqa: PTH116  a Path for each file would treble the time
            if stat.S_ISREG(status.st_mode) and _is_fits(name):
                yield SourceFile(path, _local_fingerprint(status))
            elif stat.S_ISDIR(status.st_mode) and (folder := canonical(path)) not in visited:
                visited.add(folder)
                inside = sorted(entry.path for entry in os.scandir(folder) if _may_hold(entry))
                yield from _walk(inside, skip, visited, on_error)
        except OSError as error:
            if os.path.lexists(path) or not isinstance(error, FileNotFoundError):
                on_error(error)  # a file that has just been deleted is no problem; a dead link is


def _may_hold(entry: os.DirEntry) -> bool:
    return _is_fits(entry.name) or (not _is_hidden(entry.name) and entry.is_dir())


def _find_remote(url: str, skip: str | None) -> Iterator[SourceFile]:
    fs, path = filesystem(url)
    base, pattern = _split_glob(path, fs.exists)
    # To fsspec, a web server's index is both a file and a folder.
    if not pattern and fs.isfile(path) and (_is_fits(path) or not fs.isdir(path)):
        yield SourceFile(url, fingerprint(url))
        return
    found = fs.glob(f"{glob.escape(base)}/{pattern}", detail=True) if pattern else {}
    folders = [name for name, info in found.items() if info["type"] == "directory"]
    for folder in folders if pattern else [base]:
        found |= fs.find(folder, detail=True)
    for name, info in sorted(found.items()):
        source, parts = fs.unstrip_protocol(name), name.removeprefix(base).split("/")
        wanted = info["type"] == "file" and _is_fits(parts[-1]) and not any(map(_is_hidden, parts))
        if wanted and not _is_within(source, skip):
            bare = info["size"] is None  # a web server's index gives only names
            yield SourceFile(source, fingerprint(source) if bare else _remote_fingerprint(info))


def _is_within(path: str, folder: str | None) -> bool:
    return folder is not None and f"{path}/".startswith(f"{folder}/")


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == LOST_AND_FOUND


def _is_fits(name: str) -> bool:
    return name.lower().endswith(FITS_SUFFIXES) and not name.startswith(".")


def _size(file: SourceFile) -> int:
    return int(file.fingerprint.partition(":")[0])


def _local_fingerprint(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}"


def _remote_fingerprint(info: dict[str, Any]) -> str:
    stamps = (info.get(key) for key in ("ETag", "etag", "mtime", "Last-Modified", "created"))
    stamp = next(filter(None, stamps), "")
    # A backend may give a time in one form when it lists a folder, and in another for one file.
    return f"{info['size'] or 0}:{stamp.timestamp() if isinstance(stamp, datetime) else stamp}"
