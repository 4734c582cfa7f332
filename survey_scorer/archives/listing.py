"""From the SOURCEs that a user names to the files that they stand for."""

import logging
import math
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from survey_scorer.archives.archive import Archive
from survey_scorer.archives.eso.archive import EsoArchive
from survey_scorer.archives.folders import FolderArchive
from survey_scorer.archives.source import MISSING, Listing, SourceFile
from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.locations import is_url, local_path
from survey_scorer.spectra.hdu import BLOCK_BYTES

logger = logging.getLogger(__name__)

#: A source belongs to the first of these whose prefix it has.
ARCHIVES: tuple[type[Archive], ...] = (EsoArchive, FolderArchive)

#: Spectra come as FITS and IPAC tables too, so only a column of paths shows that one is a manifest.
#: This finds its name in either kind of header, within the length of four FITS blocks.
_PATH_COLUMN = re.compile(rb"(?im)TTYPE\d+ *= '(path|filename) *'|^(\|.*)?\| *(path|filename) *\|")
_MANIFEST_HEADER_BYTES = 4 * BLOCK_BYTES


def archive_of(source: str) -> type[Archive]:
    """The kind of archive that a source belongs to."""
    return next(archive for archive in ARCHIVES if source.startswith(archive.prefix))


def list_sources(
    sources: Sequence[str], *, skip: str | None = None, cursors: Mapping[str, str] | None = None
) -> Listing:
    """List the files that some files, folders, globs, manifests, URLs and ESO queries stand for.

    Each file is given once, and the folder `skip` is passed over. `cursors` are those of the last
    listing, from which an ESO query goes on. A source that cannot be reached becomes one of the
    listing's `problems`, and does not stop it.
    """
    listing = Listing(cursors=dict(cursors or {}))
    found: dict[str, SourceFile] = {}
    for file in walk_sources(sources, listing, skip=skip):
        earlier = found.get(file.source)
        found[file.source] = merge_entries(earlier, file) if earlier else file
    listing.files = list(found.values())
    return listing


def walk_sources(
    sources: Sequence[str], listing: Listing, *, skip: str | None = None
) -> Iterator[SourceFile]:
    """Yield the files that `list_sources` lists, for when they are more than memory holds.

    A file is yielded each time that a source names it. Only problems and cursors are put in
    `listing`.
    """
    for source in sources:
        try:
            is_empty = True
            for file in _list_source(source, listing, skip):
                is_empty = False
                if _is_unicode(file.source):
                    yield file
                else:
                    listing.problems.append(f"{file.source!a}: the name is not UTF-8; rename it")
            # An immutable archive lists only what is new, which may well be nothing.
            if is_empty and not archive_of(source).immutable:
                logger.warning("%s has no FITS file", source)
        except UsageError:
            raise
        except SurveyScorerError as error:
            listing.problems.append(f"{source}: {error}")
            listing.outage = True
        except Exception as error:  # each fsspec backend has errors of its own
            listing.problems.append(f"{source}: {getattr(error, 'strerror', None) or error}")


def merge_entries(first: SourceFile, second: SourceFile) -> SourceFile:
    """Combine two entries for one file, keeping the better name and the better position.

    A value is better than a manifest's blank cell, which is better than no manifest at all.
    Of two values, the second is kept.
    """
    named = second if second.star or first.star is None else first
    second_has_position = second.ra is not None and not math.isnan(second.ra)
    placed = second if second_has_position or first.ra is None else first
    return replace(named, ra=placed.ra, dec=placed.dec)


def locate(source: str) -> SourceFile:
    """Look up one file as it is now. Its fingerprint is `MISSING` if it is not there."""
    archive = archive_of(source)
    source = archive.canonical(source)
    try:
        return SourceFile(source, archive.fingerprint(source))
    except (FileNotFoundError, NotADirectoryError):
        return SourceFile(source, MISSING)


def fingerprint_now(source: str) -> str | None:
    """A file's fingerprint, `MISSING` if it is gone, or None if its storage does not answer."""
    try:
        return locate(source).fingerprint
    except Exception:  # each fsspec backend has errors of its own
        return None


def has_left(source: str) -> bool:
    """Whether a file is certainly gone from its place, or is reached there only through a link."""
    return fingerprint_now(source) == MISSING or archive_of(source).canonical(source) != source


def has_scheme(source: str) -> bool:
    """Whether a source begins by saying where it is, as `s3://` does, and so is no plain path."""
    return is_url(source) or source.startswith("file://") or bool(archive_of(source).prefix)


def anchored(location: str, folder: Path) -> str:
    """Resolve a location from a settings file in `folder`, to which a path is relative."""
    if has_scheme(location) or not location.strip():  # a blank one is for the caller to refuse
        return location
    return os.path.normpath(folder.resolve() / local_path(location))


def source_in_table(path: str, table: str) -> str:
    """The canonical source for the cell `path` of the table at the location `table`.

    A relative path starts from the table's folder.
    """
    if not (has_scheme(path) or _is_absolute(path)):
        folder = table.rpartition("/")[0] if "/" in table else "."
        path = f"{folder}/{path}"
    return archive_of(path).canonical(path)


def exposure_id(source: str) -> str:
    """Name a file so that an archive's product and any copy of it get the same name.

    A file that is named after an archive's id gets that archive's source. Any other keeps its own.
    """
    ids = (archive.exposure_id(source) for archive in ARCHIVES)
    return next(filter(None, ids), source)


def _list_source(source: str, listing: Listing, skip: str | None) -> Iterator[SourceFile]:
    archive = archive_of(source)
    if archive is FolderArchive and is_manifest(source):
        return _list_manifest(source if is_url(source) else str(local_path(source)), listing)
    return archive.list_files(source, listing, skip)


def is_manifest(source: str) -> bool:
    """Whether a source is a table that lists files, rather than a spectrum or a folder."""
    from survey_scorer.tables import TABLE_SUFFIXES  # pandas is slow to import; workers need none

    path = local_path(source)
    if source.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES):
        return not path.is_dir()
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return bool(_PATH_COLUMN.search(stream.read(_MANIFEST_HEADER_BYTES)))


def _list_manifest(manifest: str, listing: Listing) -> Iterator[SourceFile]:
    """Yield the files that a manifest lists, each with the name and position that it gives."""
    from survey_scorer.tables import has_positions, positions, read_table

    FolderArchive.fingerprint(manifest)  # raises OSError, so an absent one is not a UsageError
    if not is_url(manifest) and not Path(manifest).is_file():
        raise OSError("it is a pipe or a device, and a manifest must be a file")
    table = read_table(manifest, required=("path",))
    absent = [None] * len(table)
    stars = table["star"].fillna("") if "star" in table else absent
    ras, decs = positions(table)  # which warns of columns that it cannot read
    if not has_positions(table):
        ras, decs = absent, absent
    for path, star, ra, dec in zip(table["path"], stars, ras, decs, strict=True):
        try:
            file = replace(locate(source_in_table(path, manifest)), star=star, ra=ra, dec=dec)
        except OSError as error:
            listing.note(error)
            continue
        if file.fingerprint == MISSING and Path(file.source).is_symlink():
            listing.problems.append(f"{file.source}: the link leads nowhere")
        yield file


def _is_absolute(path: str) -> bool:
    try:
        return local_path(path).is_absolute()
    except UsageError:  # its `~` names no user, so it is the start of a file's name
        return False


def _is_unicode(text: str) -> bool:
    """Whether a name has no surrogates, which stand in for bytes that were not UTF-8."""
    return text.isascii() or not any("\ud800" <= character <= "\udfff" for character in text)
