"""The formats that astropy reads: FITS, VOTable, ECSV, IPAC, and CDS with its variant MRT.

Each function gives a DataFrame whose index is the row as the user sees it, and whose
`attrs["units"]` has the unit of each heading that declares one.
"""

import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from astropy.io import ascii as astropy_ascii
from astropy.io import fits, votable
from astropy.table import MaskedColumn, Table

from survey_scorer.errors import UsageError
from survey_scorer.tables.values import UNTYPED

_OLD_EQUINOX = re.compile(r"(?<!\d)(?:1855|1875|1900|1950)(?!\d)")


def read_fits(content: bytes) -> pd.DataFrame:
    """The first table of a FITS file."""
    with fits.open(io.BytesIO(content)) as hdus:
        hdu = next((hdu for hdu in hdus if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)), None)
        if hdu is None:
            raise ValueError("it holds no table")
        is_ascii = isinstance(hdu, fits.TableHDU)
        return _from_table(_with_blanks_masked(hdu) if is_ascii else Table.read(hdu))


def read_votable(content: bytes) -> pd.DataFrame:
    """The one table of a VOTable."""
    tables = list(votable.parse(io.BytesIO(content)).iter_tables())
    if len(tables) != 1:
        raise ValueError(f"it holds {len(tables)} tables, and must hold one")
    return _from_table(tables[0].to_table(use_names_over_ids=True))


def read_ecsv(lines: list[str]) -> pd.DataFrame:
    """An ECSV table."""
    table = _from_table(Table.read(lines, format="ascii.ecsv"))
    return table.set_axis(_last(_line_numbers(lines, comment="#"), len(table)))


def read_ipac(lines: list[str], path: str) -> pd.DataFrame:
    """An IPAC table, as IRSA and the NASA Exoplanet Archive give."""
    numbers = _line_numbers(lines, comment=("\\", "#"))
    kept = [lines[number - 1] for number in numbers]
    table = _read_fixed_width(_reader(astropy_ascii.Ipac), kept, numbers)
    # astropy ignores what lies under a bar, and so would cut a value that is out of line.
    bars = [bar.start() for bar in re.finditer(r"\|", kept[0])]
    for number in table.index:
        line = lines[number - 1].ljust(bars[-1] + 1)
        if "".join([line[bar] for bar in bars]).strip() or line[bars[-1] :].strip():
            raise UsageError(
                f"{path}, row {number}: a value does not lie between its column's bars"
            )
    return table


def read_cds(lines: list[str], name: str, readme: list[str] | None) -> pd.DataFrame:
    """A CDS table whose file is called `name` in its `readme`, or an MRT table, which has none."""
    reader = _reader(astropy_ascii.Cds)
    reader.header.readme, reader.data.table_name = readme, name
    numbers = _line_numbers(lines, comment=())
    return _read_fixed_width(reader, [lines[number - 1] for number in numbers], numbers)


class _CellsAsWritten(astropy_ascii.BaseOutputter):
    """Gives astropy's columns unconverted, since its error for a bad number names no row."""

    def __call__(self, cols: list[Any], meta: dict[str, Any]) -> list[Any]:
        return cols


def _reader(kind: type[astropy_ascii.BaseReader]) -> astropy_ascii.BaseReader:
    return astropy_ascii.get_reader(kind, outputter_cls=_CellsAsWritten, fill_values=[])


def _read_fixed_width(
    reader: astropy_ascii.BaseReader, lines: list[str], numbers: list[int]
) -> pd.DataFrame:
    columns, cells = reader.read(lines), {}
    for column in columns:
        written = pa.array(column.str_vals, pa.string(), mask=getattr(column, "mask", None))
        is_text = issubclass(column.type, astropy_ascii.StrType)
        cells[_heading(column)] = pd.array(written, UNTYPED).astype(
            "string" if is_text else UNTYPED
        )
    table = pd.DataFrame(cells)
    table.attrs["units"] = _units(columns)
    return table.set_axis(_last(numbers, len(table)))


def _with_blanks_masked(hdu: fits.TableHDU) -> Table:
    """An ASCII table of FITS. `Table.read` takes a blank integer for 0, and fails on a TNULL."""
    written, table = np.asarray(hdu.data), Table()
    for column in hdu.columns:
        blanks = [b"", str(column.null or "").strip().encode()]
        is_blank = np.isin(np.char.strip(written[column.name]), blanks)
        table[column.name] = MaskedColumn(hdu.data[column.name], mask=is_blank, unit=column.unit)
    return table


def _from_table(table: Table) -> pd.DataFrame:
    table.convert_bytestring_to_unicode()  # so that bad text fails here, and not later
    columns = [column for column in table.itercols() if column.ndim == 1]
    frame = table[[column.info.name for column in columns]].to_pandas()
    for column in columns:
        if isinstance(column, MaskedColumn) and column.dtype.kind == "i" and column.mask.any():
            # astropy 7.0 passes these through floats, which cannot hold a Gaia identifier.
            frame[column.name] = pd.arrays.IntegerArray(np.asarray(column, np.int64), column.mask)
    frame.columns = [_heading(column.info) for column in columns]
    frame.attrs["units"] = _units(column.info for column in columns)
    return frame.set_axis(pd.RangeIndex(1, len(frame) + 1))


def _heading(column: Any) -> str:
    """A column's heading, with the equinox added to that of a position which is not for J2000."""
    description = getattr(column, "description", None) or ""
    old = _OLD_EQUINOX.search(description)
    is_position = re.fullmatch(r"RA(?:[hms]|deg)|DE(?:[-dms]|deg)", column.name)
    if is_position and old and "2000" not in description:
        return f"{column.name}_B{old[0]}"
    return column.name


def _units(columns: Iterable[Any]) -> dict[str, str]:
    units = {_heading(column): str(getattr(column, "unit", None) or "") for column in columns}
    return {heading: unit for heading, unit in units.items() if unit.strip("-")}


def _line_numbers(lines: list[str], comment: str | tuple[str, ...]) -> list[int]:
    """The numbers, from 1, of the lines that are neither blank nor a comment."""
    numbered = enumerate(lines, start=1)
    return [number for number, line in numbered if line.strip() and not line.startswith(comment)]


def _last(numbers: Sequence[int], count: int) -> np.ndarray:
    return np.array(numbers[len(numbers) - count :], dtype=np.int64)
