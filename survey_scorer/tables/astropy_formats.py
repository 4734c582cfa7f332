"""The formats that astropy reads: FITS, VOTable, ECSV, IPAC, CDS, MRT and its own Parquet.

Each function gives a DataFrame whose index is the row as the user sees it, and whose
`attrs["units"]` has the unit of each heading that declares one.
"""

import io
import re
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from astropy.io import ascii as astropy_ascii
from astropy.io import fits, votable
from astropy.table import Column, MaskedColumn, Table
from astropy.time import Time

from survey_scorer.errors import UsageError
from survey_scorer.tables.values import UNTYPED

_OLD_EQUINOX = re.compile(r"(?<!\d)(?:1855|1875|1900|1950)(?!\d)")


def read_fits(content: bytes) -> pd.DataFrame:
    """Read the first table of a FITS file."""
    with fits.open(io.BytesIO(content)) as hdus:
        hdu = next((hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)), None)
        if hdu is None:
            raise ValueError("it holds no table")
        read = _read_ascii_hdu if isinstance(hdu, fits.TableHDU) else _read_binary_hdu
        return _from_table(read(hdu))


def read_votable(content: bytes) -> pd.DataFrame:
    """Read a VOTable, which must hold one table."""
    tables = list(votable.parse(io.BytesIO(content)).iter_tables())
    if len(tables) != 1:
        raise ValueError(f"it holds {len(tables)} tables, and must hold one")
    return _from_table(tables[0].to_table(use_names_over_ids=True))


def read_parquet(content: bytes) -> pd.DataFrame:
    """Read a Parquet file that astropy wrote."""
    return _from_table(Table.read(io.BytesIO(content), format="parquet"))


def read_ecsv(lines: list[str]) -> pd.DataFrame:
    """Read an ECSV table."""
    table = _from_table(Table.read(lines, format="ascii.ecsv"))
    return _indexed_by_line(table, _filled_lines(lines, comment=("#",)))


def read_ipac(lines: list[str], path: str) -> pd.DataFrame:
    """Read an IPAC table, as IRSA and the NASA Exoplanet Archive give."""
    filled = _filled_lines(lines, comment=("\\", "#"))
    table = _read_fixed_width(_reader(astropy_ascii.Ipac), filled)
    # astropy ignores what lies under a bar, and so would cut a value that is out of line.
    bars = [bar.start() for bar in re.finditer(r"\|", filled[min(filled)])]
    for line in table.index:
        text = filled[line].ljust(bars[-1])
        outside = "".join([text[bar] for bar in bars[:-1]]) + text[bars[-1] :]
        if outside.strip():
            raise UsageError(f"{path}, row {line}: a value does not lie between its column's bars")
    return table


def read_cds(lines: list[str], name: str, readme: list[str] | None) -> pd.DataFrame:
    """Read a CDS table, which its `readme` calls `name`, or an MRT table, which has no ReadMe."""
    reader = _reader(astropy_ascii.Cds)
    reader.header.readme, reader.data.table_name = readme, name
    return _read_fixed_width(reader, _filled_lines(lines))


class _CellsAsWritten(astropy_ascii.BaseOutputter):
    """Gives astropy's columns unconverted, since its error for a bad number names no row."""

    def __call__(self, cols: list[Any], meta: dict[str, Any]) -> list[Any]:
        return cols


def _reader(kind: type[astropy_ascii.BaseReader]) -> astropy_ascii.BaseReader:
    return astropy_ascii.get_reader(kind, outputter_cls=_CellsAsWritten, fill_values=[])


def _read_fixed_width(reader: astropy_ascii.BaseReader, lines: dict[int, str]) -> pd.DataFrame:
    """Read `lines` as untyped cells, or as text where a column is declared to be that."""
    columns, cells = reader.read(list(lines.values())), {}
    for column in columns:
        written = pa.array(column.str_vals, pa.string(), mask=getattr(column, "mask", None))
        dtype = "string" if issubclass(column.type, astropy_ascii.StrType) else UNTYPED
        cells[_heading(column)] = pd.array(written, UNTYPED).astype(dtype)
    table = pd.DataFrame(cells)
    table.attrs["units"] = _units(columns)
    return _indexed_by_line(table, lines)


def _read_binary_hdu(hdu: fits.BinTableHDU) -> Table:
    """Read a binary table. `Table.read` takes a null among true and false for false."""
    logical = [column.name for column in hdu.columns if column.format in ("L", "1L")]
    nulls = {name: np.asarray(hdu.data)[name] == 0 for name in logical}
    table = Table.read(hdu)
    for name, is_null in nulls.items():
        if is_null.any():
            table[name] = MaskedColumn(table[name], mask=is_null)
    return table


def _read_ascii_hdu(hdu: fits.TableHDU) -> Table:
    """Read an ASCII table. `Table.read` takes a blank integer for 0, and fails on a TNULL."""
    written, table = np.asarray(hdu.data), Table()
    for column in hdu.columns:
        blanks = [b"", str(column.null or "").strip().encode()]
        is_blank = np.isin(np.char.strip(written[column.name]), blanks)
        table[column.name] = MaskedColumn(hdu.data[column.name], mask=is_blank, unit=column.unit)
    return table


def _from_table(table: Table) -> pd.DataFrame:
    """Convert a table to pandas, with rows that count from 1."""
    table = _with_simple_columns(table)
    frame, columns = table.to_pandas(), list(table.itercols())
    for column in columns:
        if isinstance(column, MaskedColumn) and column.dtype.kind == "i" and column.mask.any():
            # astropy 7.0 passes these through floats, which cannot hold a Gaia identifier.
            frame[column.name] = pd.arrays.IntegerArray(np.asarray(column, np.int64), column.mask)
    frame.columns = [_heading(column.info) for column in columns]
    frame.attrs["units"] = _units(column.info for column in columns)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _with_simple_columns(table: Table) -> Table:
    """The table without its columns of arrays, and with a `SkyCoord` as `ra` and `dec`."""
    simple = Table([column for column in table.itercols() if _is_simple(column)], copy=False)
    simple.convert_bytestring_to_unicode()  # so that bad text fails here, and not later
    for name, column in table.columns.items():
        if isinstance(column, Time) and column.ndim == 1:
            simple[name] = column
        elif hasattr(column, "icrs") and {"ra", "dec"}.isdisjoint(map(str.lower, simple.colnames)):
            simple["ra"], simple["dec"] = column.icrs.ra.to("deg"), column.icrs.dec.to("deg")
    return simple


def _is_simple(column: Any) -> bool:
    """Whether a column has one plain value in each row."""
    if not isinstance(column, Column) or column.ndim > 1:
        return False
    return column.dtype != object or not any(np.ndim(cell) for cell in column)


def _heading(column: Any) -> str:
    """A column's heading, with the equinox added to that of a position which is not for J2000."""
    description = getattr(column, "description", None) or ""
    old = _OLD_EQUINOX.search(description)
    is_position = re.fullmatch(r"RA(?:[hms]|deg)|DE(?:[-dms]|deg)", column.name)
    if is_position and old and "2000" not in description:
        return f"{column.name}_B{old[0]}"
    return column.name


def _units(columns: Iterable[Any]) -> dict[str, str]:
    """The unit of each heading that has one. CDS writes `---` for none."""
    units = {_heading(column): str(getattr(column, "unit", None) or "") for column in columns}
    return {heading: unit for heading, unit in units.items() if unit.strip("-")}


def _filled_lines(lines: list[str], comment: tuple[str, ...] = ()) -> dict[int, str]:
    """The lines that are not blank and do not begin with a `comment` mark, by their numbers."""
    numbered = enumerate(lines, start=1)
    return {line: text for line, text in numbered if text.strip() and not text.startswith(comment)}


def _indexed_by_line(table: pd.DataFrame, lines: dict[int, str]) -> pd.DataFrame:
    """Give the rows the numbers of the last of `lines`. The others are the header's."""
    return table.set_axis(np.fromiter(lines, np.int64)[len(lines) - len(table) :])
