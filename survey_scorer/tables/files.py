"""A table's file: fetching it, telling its format, and handing it to the library for that."""

import codecs
import fnmatch
import io
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import PurePosixPath

import pandas as pd
import pyarrow as pa

from survey_scorer.errors import UsageError
from survey_scorer.locations import filesystem

_FITS = (".fits", ".fit", ".fts")
_VOTABLE = (".vot", ".votable", ".xml")
_PARQUET = (".parquet", ".pq")
_SPREADSHEET = (".xls", ".xlsx", ".ods", ".numbers")
#: The suffixes that show a file to be a table. Those of FITS, and `.tbl`, may be a spectrum's.
TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".tab", ".dat", ".ecsv", ".ipac", ".mrt"),
    *_VOTABLE,
    *_PARQUET,
)
#: Headings between bars, and under them either their types or a row that has no bar in front.
_IPAC = re.compile(
    rb"(?:[\\#].*\n|[ \t]*\n)*+\|.*\|[ \t]*\n"
    rb"(?i:(?:\|[ -]*(?:char|date|double|float|int|integer|long|real|[cdfilr])[ -]*)+\|| +[^|\s])"
)
_CDS_DESCRIPTION = re.compile(rb"\nByte-by-byte Description of file: *(.*)", re.IGNORECASE)
#: A format shows within this many bytes, even behind a long description.
_OPENING_BYTES = 100_000


def fetch(path: str) -> bytes:
    """The content of a file, decompressed if its suffix says that it is compressed."""
    try:
        fs, inner = filesystem(path)
        with fs.open(inner, "rb", compression="infer") as file:
            return file.read()
    except Exception as error:  # Each file system and each compression has its own exceptions.
        cause = "no such file" if isinstance(error, FileNotFoundError) else error
        raise UsageError(f"cannot read the table {path}: {cause}") from None


def as_utf8(content: bytes, path: str) -> bytes:
    """UTF-8 text, checked, with no byte-order mark and with every line ending in a line feed."""
    content = content.removeprefix(codecs.BOM_UTF8).replace(b"\0", b"")
    if b"\r" in content:
        content = content.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    try:
        if not content.isascii():
            content.decode()
    except UnicodeDecodeError as error:
        row = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, row {row}: not UTF-8 text; save it as CSV (UTF-8)") from None
    return content


def read_self_describing(content: bytes, path: str) -> pd.DataFrame | None:
    """Read a format that declares its columns, or return None if the file is in no such format."""
    name = PurePosixPath(path).name.removesuffix(".gz")
    suffix = PurePosixPath(name.lower().removesuffix(".gz")).suffix
    opening = content[:_OPENING_BYTES].removeprefix(codecs.BOM_UTF8).replace(b"\r", b"")
    if suffix in _SPREADSHEET:
        raise UsageError(f"{path} is a spreadsheet; save it as CSV (UTF-8)")
    if name.lower() in ("readme", "readme.txt") and _CDS_DESCRIPTION.search(opening):
        raise UsageError(f"{path} only describes tables; give one of the .dat files that it lists")

    if suffix in _PARQUET:
        with _reading_as("Parquet", path):
            return _read_parquet(content)
    readme = _readme_of(path, name) if suffix == ".dat" else None
    if suffix in _FITS or opening.startswith(b"SIMPLE  ="):
        kind = "FITS"
    elif suffix in _VOTABLE or opening.startswith((b"<?xml", b"<VOTABLE")):
        kind = "VOTable"
    elif suffix == ".ecsv":
        kind = "ECSV"
    elif _IPAC.match(opening):
        kind = "IPAC"
    elif _CDS_DESCRIPTION.search(b"\n" + opening):
        kind, readme = "MRT", None
    elif readme:
        kind = "CDS"
    else:
        return None

    from survey_scorer.tables import astropy_formats  # astropy is slow to import

    with _reading_as(kind, path):
        if kind == "FITS":
            return astropy_formats.read_fits(content)
        if kind == "VOTable":
            return astropy_formats.read_votable(content)
        lines = as_utf8(content, path).decode().split("\n")
        if kind == "ECSV":
            return astropy_formats.read_ecsv(lines)
        if kind == "IPAC":
            return astropy_formats.read_ipac(lines, path)
        return astropy_formats.read_cds(lines, name, readme)


@contextmanager
def _reading_as(kind: str, path: str) -> Iterator[None]:
    """Silence a library's warnings, and turn its failure on a damaged file into a message."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except UsageError:
        raise
    except Exception as error:  # Each library has its own exceptions.
        raise UsageError(f"cannot read {path} as {kind}: {error}") from None


def _read_parquet(content: bytes) -> pd.DataFrame:
    import pyarrow.parquet as pq

    # Without `Int64`, identifiers would become floats wherever one of them is missing.
    whole = {pa.int64(): pd.Int64Dtype()}
    table = pq.ParquetFile(io.BytesIO(content)).read().to_pandas(types_mapper=whole.get)
    table = table.reset_index(drop=table.index.name is None)
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _readme_of(path: str, name: str) -> list[str] | None:
    """The lines of the CDS ReadMe beside a file, if there is one and it describes that `name`."""
    with suppress(UsageError):
        readme = fetch(re.sub(r"[^/\\]*$", "ReadMe", path, count=1))
        patterns = b" ".join(_CDS_DESCRIPTION.findall(b"\n" + readme)).decode(errors="replace")
        if any(fnmatch.fnmatch(name, pattern) for pattern in re.split(r"[,\s]+", patterns)):
            return readme.decode(errors="replace").splitlines()
    return None
