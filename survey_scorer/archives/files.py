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

#: Takes the error of a file or folder that cannot be reached, so that the listing can go on.
OnError = Callable[[OSError], None]

FITS_SUFFIXES = tuple(
    suffix + packing for suffix in (".fits", ".fit", ".fts") for packing in ("", ".gz", ".fz", ".z")
)
#: Only root may read this folder, which is at the top of many Linux disks.
LOST_AND_FOUND = "lost+found"


def canonical(source: str) -> str:
    """Spell a file's path or URL in one way, however it was reached.

    Links to folders are resolved, but a link to a file keeps its own name.
    """
    if is_url(source):
        protocol, _, rest = source.partition("://")
        # A key in a bucket may hold `//`, so only a path that needs it is normalised.
        has_dots = "/./" in rest or "/../" in rest
        rest = posixpath.normpath(rest) if has_dots else rest.rstrip("/")
        return f"{protocol}://{rest}"
    path = local_path(source)
    # Unlike `Path.resolve`, `realpath` does not raise on a link to itself.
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
    """The size of a file in bytes, from its fingerprint, or 0 if that does not give it."""
    size = fingerprint.partition(":")[0]
    return int(size) if size.isdecimal() else 0


def find_files(source: str, *, skip: str | None, on_error: OnError) -> Iterator[SourceFile]:
    """Yield the file that a source names, or the FITS files in its folder or matching its glob.

    Hidden files and the folder `skip` are passed over. A file or folder within it that cannot be
    reached goes to `on_error`. Raises `OSError` if the source itself is not there.
    """
    if _is_within(canonical(source), skip):  # a source inside that folder was named on purpose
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
    """Split a path into a base that exists and the glob pattern after it, which may be empty.

    A part that exists is taken literally, whatever brackets it holds. Raises `FileNotFoundError`
    if the base is not there.
    """
    parts = path.split("/")
    for index, part in enumerate(parts):
        if glob.has_magic(part) and not exists("/".join(parts[: index + 1])):
            top = "/" if path.startswith("/") else "."
            base = "/".join(parts[:index]) or top
            if exists(base):
                return base, "/".join(parts[index:])
            break
    if not exists(path):
        raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT), path)
    return path, ""


def _walk(
    paths: list[str], skip: str | None, visited: set[str], on_error: OnError
) -> Iterator[SourceFile]:
    """Yield the FITS files among some local paths, and below those that are folders.

    `visited` collects the real path of each folder, so that a loop of links ends.
    """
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
                inside = sorted(
                    entry.path for entry in os.scandir(folder) if _may_lead_to_fits(entry)
                )
                yield from _walk(inside, skip, visited, on_error)
        except OSError as error:
            # A dead link is a problem, but a file that has just been deleted is not.
            was_deleted = isinstance(error, FileNotFoundError) and not os.path.lexists(path)
            if not was_deleted:
                on_error(error)


def _may_lead_to_fits(entry: os.DirEntry) -> bool:
    """Whether an entry of a folder is a FITS file, or a folder or link that is not hidden.

    Only following a link shows whether it leads to data or is broken.
    """
    if is_fits_name(entry.name):
        return True
    return not _is_hidden(entry.name) and (entry.is_symlink() or entry.is_dir())


def _find_remote(url: str, skip: str | None) -> Iterator[SourceFile]:
    """Do what `find_files` does, for a URL."""
    fs, path = filesystem(url)
    base, pattern = _split_glob(path, fs.exists)
    # To fsspec, a web server's index is both a file and a folder.
    if not pattern and fs.isfile(path) and (is_fits_name(path) or not fs.isdir(path)):
        yield SourceFile(url, fingerprint(url))
        return
    if pattern:
        found = fs.glob(f"{glob.escape(base)}/{pattern}", detail=True)
        folders = [name for name, info in found.items() if info["type"] == "directory"]
    else:
        found, folders = {}, [base]
    for folder in folders:
        found |= fs.find(folder, detail=True)
    for name, info in sorted(found.items()):
        source = fs.unstrip_protocol(name)
        parts = name.removeprefix(base).split("/")
        if info["type"] != "file" or not is_fits_name(parts[-1]):
            continue
        if any(map(_is_hidden, parts)) or _is_within(source, skip):
            continue
        if info["size"] is None:  # a web server's index gives only names
            yield SourceFile(source, fingerprint(source))
        else:
            yield SourceFile(source, _remote_fingerprint(info))


def _is_within(path: str, folder: str | None) -> bool:
    return folder is not None and f"{path}/".startswith(f"{folder}/")


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or name == LOST_AND_FOUND


def is_fits_name(name: str) -> bool:
    """Whether a file's name ends as a FITS file's does, compressed or not, and is not hidden."""
    return name.lower().endswith(FITS_SUFFIXES) and not name.startswith(".")


def _local_fingerprint(status: os.stat_result) -> str:
    return f"{status.st_size}:{status.st_mtime_ns}"


def _remote_fingerprint(info: dict[str, Any]) -> str:
    """The size and the best stamp of version that fsspec's `info` of a file has."""
    stamps = (info.get(key) for key in ("ETag", "etag", "mtime", "Last-Modified", "created"))
    stamp = next(filter(None, stamps), "")
    # A backend may give a time in one form when it lists a folder, and in another for one file.
    if isinstance(stamp, datetime):
        stamp = stamp.timestamp()
    return f"{info['size'] or 0}:{stamp}"
