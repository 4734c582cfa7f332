"""Finding the FITS files on a disk, or at any URL that fsspec opens."""

import errno
import glob
import os
import posixpath
import stat
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

from survey_scorer.archives.source import SourceFile
from survey_scorer.locations import filesystem, is_url, local_path

OnError = Callable[[OSError], None]

FITS_SUFFIXES = tuple(
    suffix + packing for suffix in (".fits", ".fit", ".fts") for packing in ("", ".gz", ".fz", ".z")
)
#: Only root may read this folder, which is at the top of many Linux disks.
LOST_AND_FOUND = "lost+found"


def canonical(source: str) -> str:
    """One spelling for a file, however it was reached. A link to a file keeps its own name."""
    if is_url(source):
        protocol, _, rest = source.partition("://")
        # A key in a bucket may hold `//`, so only a path that needs it is normalised.
        relative = "/./" in rest or "/../" in rest
        return f"{protocol}://{posixpath.normpath(rest) if relative else rest.rstrip('/')}"
    path = local_path(source)
    # Unlike `Path.resolve`, this does not raise on a link to itself.
    if path.is_dir():
        return os.path.realpath(path)
    return str(Path(os.path.realpath(path.parent), path.name))


def fingerprint(source: str) -> str:
    """A file's size and date, as `size:date`. Raises `OSError` if it cannot be reached."""
    if not is_url(source):
        return _local_fingerprint(os.stat(source))  # noqa: PTH116  a Path would treble the time
    fs, path = filesystem(source)
    return _remote_fingerprint(fs.info(path))


def size_in(fingerprint: str) -> int:
    """The bytes of a file, as its fingerprint gives them. It is 0 where that is not known."""
    size = fingerprint.partition(":")[0]
    return int(size) if size.isdecimal() else 0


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
            if stat.S_ISREG(status.st_mode) and is_fits_name(name):
                yield SourceFile(path, _local_fingerprint(status))
            elif stat.S_ISDIR(status.st_mode) and (folder := canonical(path)) not in visited:
                visited.add(folder)
                inside = sorted(entry.path for entry in os.scandir(folder) if _may_hold(entry))
                yield from _walk(inside, skip, visited, on_error)
        except OSError as error:
            if os.path.lexists(path) or not isinstance(error, FileNotFoundError):
                on_error(error)  # a file that has just been deleted is no problem; a dead link is


def _may_hold(entry: os.DirEntry) -> bool:
    """Every link passes, since only following it shows whether it leads to data or is broken."""
    if is_fits_name(entry.name):
        return True
    return not _is_hidden(entry.name) and (entry.is_symlink() or entry.is_dir())


def _find_remote(url: str, skip: str | None) -> Iterator[SourceFile]:
    fs, path = filesystem(url)
    base, pattern = _split_glob(path, fs.exists)
    # To fsspec, a web server's index is both a file and a folder.
    if not pattern and fs.isfile(path) and (is_fits_name(path) or not fs.isdir(path)):
        yield SourceFile(url, fingerprint(url))
        return
    found = fs.glob(f"{glob.escape(base)}/{pattern}", detail=True) if pattern else {}
    folders = [name for name, info in found.items() if info["type"] == "directory"]
    for folder in folders if pattern else [base]:
        found |= fs.find(folder, detail=True)
    for name, info in sorted(found.items()):
        source, parts = fs.unstrip_protocol(name), name.removeprefix(base).split("/")
        wanted = (
            info["type"] == "file" and is_fits_name(parts[-1]) and not any(map(_is_hidden, parts))
        )
        if wanted and not _is_within(source, skip):
            bare = info["size"] is None  # a web server's index gives only names
            yield SourceFile(source, fingerprint(source) if bare else _remote_fingerprint(info))


def _is_within(path: str, folder: str | None) -> bool:
    return folder is not None and f"{path}/".startswith(f"{folder}/")


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == LOST_AND_FOUND


def is_fits_name(name: str) -> bool:
    return name.lower().endswith(FITS_SUFFIXES) and not name.startswith(".")


def _local_fingerprint(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}"


def _remote_fingerprint(info: dict[str, Any]) -> str:
    stamps = (info.get(key) for key in ("ETag", "etag", "mtime", "Last-Modified", "created"))
    stamp = next(filter(None, stamps), "")
    # A backend may give a time in one form when it lists a folder, and in another for one file.
    return f"{info['size'] or 0}:{stamp.timestamp() if isinstance(stamp, datetime) else stamp}"
