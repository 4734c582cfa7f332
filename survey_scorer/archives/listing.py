"""From the SOURCEs that a user names to the files that they stand for."""

import logging
import re
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path

from survey_scorer.archives import files
from survey_scorer.archives.eso import products
from survey_scorer.archives.source import MISSING, Listing, SourceFile
from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.locations import is_url

logger = logging.getLogger(__name__)


def list_sources(
    sources: Sequence[str], *, skip: str | None = None, cursors: Mapping[str, str] | None = None
) -> Listing:
    """List files, folders, globs, manifests, URLs and ESO queries, passing over the folder `skip`.

    A source that cannot be reached becomes a problem of the listing, and does not stop it.
    """
    listing = Listing(cursors=dict(cursors or {}))
    found: dict[str, SourceFile] = {}

    def note(error: OSError) -> None:
        listing.problems.append(f"{error.filename}: {error.strerror}")

    for source in sources:
        try:
            file = None
            for file in _list_source(source, skip, listing.cursors, note):
                if not _is_unicode(file.source):
                    listing.problems.append(f"{file.source!a}: the name is not UTF-8; rename it")
                elif file.star or file.source not in found:
                    found[file.source] = file
            if file is None and not products.is_eso(source):
                logger.warning("%s has no FITS file", source)
        except UsageError:
            raise
        except SurveyScorerError as error:
            listing.problems.append(f"{source}: {error}")
            listing.outage = True
        except Exception as error:  # each fsspec backend has errors of its own
            listing.problems.append(f"{source}: {getattr(error, 'strerror', None) or error}")
    listing.files = list(found.values())
    return listing


def locate(source: str, star: str | None = None) -> SourceFile:
    """One file as it is now, with the fingerprint `MISSING` if it is not there.

    ESO is not asked: the download finds out whether a product is there.
    """
    source = _canonical(source)
    if products.is_eso(source):
        return SourceFile(source, products.FINGERPRINT, star)
    try:
        return SourceFile(source, files.fingerprint(source), star)
    except (FileNotFoundError, NotADirectoryError):
        return SourceFile(source, MISSING, star)


def source_in_table(path: str, table: str) -> str:
    """The source that a cell of the column `path` names: a relative one starts at the table."""
    prefixes = ("~", "file://", products.PREFIX)
    if not (is_url(path) or Path(path).is_absolute() or path.startswith(prefixes)):
        path = f"{table.rpartition('/')[0] if '/' in table else '.'}/{path}"
    return _canonical(path)


def is_throttled(source: str) -> bool:
    """Whether the file is on someone else's server, which allows few downloads at a time."""
    return products.is_eso(source)


def superseded(sources: Sequence[str], exposures: Sequence[Hashable]) -> dict[str, str]:
    """Among throttled files, each that a later reduction of its exposure replaces, and by which."""
    latest = {exposure: source for source, exposure in sorted(zip(sources, exposures, strict=True))}
    pairs = zip(sources, exposures, strict=True)
    return {source: latest[exposure] for source, exposure in pairs if latest[exposure] != source}


def _canonical(source: str) -> str:
    if products.is_eso(source):
        return products.product_source(products.product_id(source))
    return files.canonical(source)


def _list_source(
    source: str, skip: str | None, cursors: dict[str, str], note: files.OnError
) -> Iterator[SourceFile]:
    if products.is_eso(source):
        from survey_scorer.archives.eso.search import find_products  # only now is pyvo needed

        return find_products(source, cursors)
    if not is_url(source):
        source = str(Path(source.removeprefix("file://")).expanduser())
    if _is_manifest(source):
        return _list_manifest(source, note)
    return files.find_files(source.rstrip("/") or "/", skip=skip, on_error=note)


def _is_manifest(source: str) -> bool:
    from survey_scorer.tables import TABLE_SUFFIXES  # pandas is slow to import; workers need none

    path = Path(source)
    if source.lower().removesuffix(".gz").endswith(TABLE_SUFFIXES):
        return not path.is_dir()
    if not path.is_file():
        return False
    with path.open("rb") as stream:  # in FITS, only its column tells a manifest from a spectrum
        return bool(re.search(rb"(?i)TTYPE\d+ *= '(path|filename) *'", stream.read(4 * 2880)))


def _list_manifest(manifest: str, note: files.OnError) -> Iterator[SourceFile]:
    from survey_scorer.tables import read_table

    files.fingerprint(manifest)  # a manifest that is not there is unreachable, not malformed
    table = read_table(manifest, required=("path",))
    stars = table["star"].fillna("") if "star" in table else [""] * len(table)
    for path, star in zip(table["path"], stars, strict=True):
        try:
            yield locate(source_in_table(path, manifest), star or None)
        except OSError as error:
            note(error)


def _is_unicode(text: str) -> bool:
    return text.isascii() or not any("\ud800" <= character <= "\udfff" for character in text)
