"""A table's file: fetching it, telling its format, and handing it to the library for that."""

import codecs
import fnmatch
import io
import re
import warnings
from contextlib import suppress
from pathlib import PurePosixPath

import pandas as pd
import pyarrow as pa

from survey_scorer.errors import UsageError
from survey_scorer.locations import filesystem

_FITS = (".fits", ".fit", ".fts")
_VOTABLE = (".vot", ".votable", ".xml")
_PARQUET = (".parquet", ".pq")
_COMPRESSED = re.compile(r"\.(?:gz|bz2|xz|zip)$", re.IGNORECASE)
_SPREADSHEET = (".xls", ".xlsx", ".ods", ".numbers")
#: The suffixes that show a file to be a table. Those of FITS, and `.tbl`, may be a spectrum's.
TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".tab", ".dat", ".rdb", ".ecsv", ".ipac", ".mrt"),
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
    """Check that text is UTF-8, drop any byte-order mark and NULs, and end lines in line feeds."""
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
    name = _COMPRESSED.sub("", PurePosixPath(path).name)
    kind = _format(content, path, name)
    readme = _readme_of(path, name) if kind is None and name.lower().endswith(".dat") else None
    kind = "CDS" if readme else kind
    if kind is None:
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            return _read_as(kind, content, path, name, readme)
    except UsageError:
        raise
    except Exception as error:  # Each library has its own exceptions for a damaged file.
        raise UsageError(f"cannot read {path} as {kind}: {error}") from None


def _format(content: bytes, path: str, name: str) -> str | None:
    """The format that a file's `name` or its first bytes show, or None if they show none."""
    suffix = PurePosixPath(name.lower()).suffix
    opening = content[:_OPENING_BYTES].removeprefix(codecs.BOM_UTF8).replace(b"\r", b"")
    if suffix in _SPREADSHEET:
        raise UsageError(f"{path} is a spreadsheet; save it as CSV (UTF-8)")
    if suffix in _PARQUET:
        return "Parquet"
    if suffix in _FITS or opening.startswith(b"SIMPLE  ="):
        return "FITS"
    if suffix in _VOTABLE or opening.startswith((b"<?xml", b"<VOTABLE")):
        return "VOTable"
    # Gaia's bulk files are ECSV named `.csv`, but hold `null` for numbers, which astropy refuses.
    if suffix == ".ecsv" or (opening.startswith(b"# %ECSV") and suffix != ".csv"):
        return "ECSV"
    if _IPAC.match(opening):
        return "IPAC"
    if not _CDS_DESCRIPTION.search(b"\n" + opening):
        return None
    if name.lower().startswith("readme"):
        raise UsageError(f"{path} only describes tables; give one of the .dat files that it lists")
    return "MRT"


def _read_as(
    kind: str, content: bytes, path: str, name: str, readme: list[str] | None
) -> pd.DataFrame:
    """Hand the content to the library that reads its `kind` of format."""
    if kind == "Parquet":
        return _read_parquet(content)

    from survey_scorer.tables import astropy_formats  # astropy is slow to import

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


def _read_parquet(content: bytes) -> pd.DataFrame:
    import pyarrow.parquet as pq

    file = pq.ParquetFile(io.BytesIO(content))
    metadata = file.schema_arrow.metadata
    if metadata and all(key.startswith((b"table_meta_yaml", b"table::")) for key in metadata):
        # astropy wrote it, and only astropy knows its units and which of its values are masked.
        from survey_scorer.tables import astropy_formats

        return astropy_formats.read_parquet(content)
    # Without `Int64`, identifiers would become floats wherever one of them is missing.
    table = file.read().to_pandas(types_mapper={pa.int64(): pd.Int64Dtype()}.get)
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
