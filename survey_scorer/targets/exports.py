"""Writing a table of candidates as Parquet, CSV, ECSV, FITS or VOTable."""

import io
import json
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet as pq
from astropy import units
from astropy.io import fits, votable
from astropy.io.votable.converters import get_converter
from astropy.table import MaskedColumn, Table
from astropy.table.meta import get_yaml_from_table

from survey_scorer.errors import UsageError
from survey_scorer.results.published import provenance, with_provenance
from survey_scorer.targets.formatting import is_candidate_column
from survey_scorer.targets.saving import save_file
from survey_scorer.targets.schema import CANDIDATES_SCHEMA, SELECTION_SCHEMA
from survey_scorer.text import printable, spreadsheet_text

_FIELDS = {field.name: field for field in (*CANDIDATES_SCHEMA, *SELECTION_SCHEMA)}
#: Only Parquet keeps lists. Elsewhere this separates their items, since names hold spaces.
_LIST_SEPARATOR = "|"
_FITS_KEYWORDS = {
    "format_version": "FORMAT",
    "model_id": "MODEL_ID",
    "meaning": "MEANING",
    "selection": "SELECT",
}


def export_table(stars: pd.DataFrame, path: str | Path, *, overwrite: bool = False) -> None:
    """Write a table of candidates in the format that the file's suffix names.

    Parameters
    ----------
    stars
        A table from `select_candidates` or `read_candidates`, or some of its rows and columns.
    path
        A path or an fsspec URL that ends in `.parquet`, `.csv`, `.ecsv`, `.fits`, `.vot`,
        `.votable` or `.xml`.
    overwrite
        Whether to replace a file that exists. A run's own tables are never replaced.

    Raises
    ------
    UsageError
        If the suffix is none of those, or the file exists and may not be replaced.
    """
    write = _WRITERS.get(Path(path).suffix.lower())
    if not write:
        raise UsageError(f"cannot tell the format of {path}; end it in {', '.join(_WRITERS)}")
    save_file(path, write(_to_arrow(stars)), overwrite=overwrite)


def _to_arrow(stars: pd.DataFrame) -> pa.Table:
    """The table in Arrow, where the catalogue's own columns have their types, units and UCDs."""
    fields, arrays = [], []
    for name in stars:
        array = pa.array(stars[name], from_pandas=True)
        if name in SELECTION_SCHEMA.names or is_candidate_column(stars[name]):
            field = _FIELDS[name]
        elif array.type in (pa.large_string(), pa.null()):
            field = pa.field(name, pa.string())
        else:
            field = pa.field(name, array.type)
        fields.append(field)
        arrays.append(pa.nulls(len(array), field.type) if array.null_count == len(array) else array)
    table = pa.table(arrays, names=list(stars)).cast(pa.schema(fields))
    return with_provenance(table, stars.attrs)


def _flat(table: pa.Table, escape: Callable[[str], str] = str) -> pa.Table:
    """The table as numbers, truth values and one-line text, which goes through `escape`."""
    for position, field in enumerate(table.schema):
        kind = field.type
        if not (pa.types.is_integer(kind) or pa.types.is_floating(kind) or kind == pa.bool_()):
            cells = [_as_text(cell, escape) for cell in table[position].to_pylist()]
            table = table.set_column(position, field.with_type(pa.string()), pa.array(cells, "str"))
    return table


def _as_text(cell: object, escape: Callable[[str], str]) -> str | None:
    if isinstance(cell, list):
        cell = _LIST_SEPARATOR.join(map(str, cell))
    return None if cell is None else escape(printable(str(cell)))


def _to_astropy(table: pa.Table) -> Table:
    """The flattened table in astropy, with each column's unit, description and UCD."""
    flat, columns = _flat(table), []
    for field, cells in zip(flat.schema, flat.columns, strict=True):
        about = {key.decode(): text.decode() for key, text in (field.metadata or {}).items()}
        if field.type == pa.string():
            values = np.array(cells.fill_null("").to_pylist(), dtype=str)
        else:
            values = cells.fill_null(pa.scalar(0).cast(field.type)).to_numpy()
        column = MaskedColumn(
            values,
            field.name,
            mask=cells.is_null().to_numpy(),
            unit=about.get("unit"),
            description=about.get("description"),
            meta={"ucd": about["ucd"]} if about else {},
        )
        columns.append(column)
    return Table(columns, meta=_notes(table))


def _notes(table: pa.Table) -> dict[str, str]:
    """What an export says of itself: its format, its model, the scores' meaning and the filters."""
    about = provenance(table)
    notes = {
        "format_version": about.get("format_version"),
        "model_id": about.get("model_id"),
        "meaning": " ".join([about.get("meaning", ""), *about.get("caveats", [])]),
        "selection": json.dumps(about.get("selection", {})),
    }
    return {name: printable(str(text)) for name, text in notes.items() if text}


def _parquet(table: pa.Table) -> bytes:
    described = _to_astropy(table.slice(0, 0))
    yaml = "\n".join(get_yaml_from_table(described))  # where astropy looks for units
    content = io.BytesIO()
    metadata = table.schema.metadata | {"table_meta_yaml": yaml}
    pq.write_table(table.replace_schema_metadata(metadata), content)
    return content.getvalue()


def _csv(table: pa.Table) -> bytes:
    content = io.BytesIO()
    pyarrow.csv.write_csv(_flat(table, spreadsheet_text), content)
    return content.getvalue()


def _ecsv(table: pa.Table) -> bytes:
    content = io.StringIO()
    _to_astropy(table).write(content, format="ascii.ecsv")
    return content.getvalue().encode()


def _without_dex(table: Table) -> Table:
    """The table without the unit dex, which FITS and VOUnits do not have."""
    for column in table.itercols():
        if column.unit == units.dex:
            column.unit = None
    return table


def _fits(table: pa.Table) -> bytes:
    flat = _without_dex(_to_astropy(table))
    plain = Table({_ascii(name): _for_fits(flat[name]) for name in flat.colnames})
    hdu = fits.table_to_hdu(plain)
    hdu.name = "CANDIDATES"
    for number, column in enumerate(flat.itercols(), start=1):
        if column.unit:
            hdu.columns[number - 1].unit = column.unit.to_string().replace(" ", "")
        if column.description:
            hdu.header[f"TCOMM{number}"] = column.description
            hdu.header[f"TUCD{number}"] = column.meta["ucd"]
    for name, text in flat.meta.items():
        hdu.header[_FITS_KEYWORDS[name]] = _ascii(text)
    content = io.BytesIO()
    fits.HDUList([fits.PrimaryHDU(), hdu]).writeto(content)
    return content.getvalue()


def _for_fits(column: MaskedColumn) -> np.ma.MaskedArray:
    """A column as FITS can hold it: text as ASCII, and truth values as 1 and 0.

    astropy would read a null in a column of logical values as false.
    """
    values = np.asarray(column)
    if values.dtype.kind == "U":
        return np.ma.array([_ascii(text) for text in values], dtype="S")
    if values.dtype.kind in "biu":
        values = values.astype(np.int16 if values.dtype == bool else np.int64)
        return np.ma.array(values, mask=column.mask, fill_value=np.iinfo(values.dtype).min)
    return np.ma.array(values, mask=column.mask)


def _ascii(text: str) -> str:
    return text.encode("ascii", "backslashreplace").decode()


def _votable(table: pa.Table) -> bytes:
    flat = _without_dex(_to_astropy(table))
    with warnings.catch_warnings(action="ignore"):  # of names that are not XML identifiers
        document = votable.from_table(flat)
    element = document.get_first_table()
    element.name = "candidates"
    for field in element.fields:
        if field.datatype == "bit":  # which cannot be null
            field.datatype = "boolean"
        elif field.arraysize == "1":  # text that is all empty, or of one letter
            field.arraysize = "*"
        field.converter = get_converter(field)
    element.description = "\n".join(f"{name}: {text}" for name, text in flat.meta.items())
    content = io.BytesIO()
    document.to_xml(content)
    return content.getvalue()


_WRITERS: dict[str, Callable[[pa.Table], bytes]] = {
    ".parquet": _parquet,
    ".csv": _csv,
    ".ecsv": _ecsv,
    ".fits": _fits,
    ".vot": _votable,
    ".votable": _votable,
    ".xml": _votable,
}
