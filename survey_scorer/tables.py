"""The one reader of users' tables: labels, manifests, planet tables, line lists and their own."""

import csv
import io
import re
import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.locations import filesystem

_FITS = (".fits", ".fit", ".fts")
_VOTABLE = (".vot", ".votable", ".xml")
_PARQUET = (".parquet", ".pq")
#: FITS tables are read too, but their suffix does not tell them from spectra.
TABLE_SUFFIXES = (".csv", ".tsv", ".txt", ".tab", ".dat", ".ecsv", *_VOTABLE, *_PARQUET)
#: Other names for the columns that most tables have.
ALIASES = {
    "filename": "path",
    **dict.fromkeys(("star_name", "main_id", "target_name", "target", "object"), "star"),
}
TRUTHS = {
    **dict.fromkeys(("y", "yes", "t", "true", "1", "1.0"), True),
    **dict.fromkeys(("n", "no", "f", "false", "0", "0.0"), False),
}

_SEPARATORS = (",", "\t", ";", "|", " ")
_HEADER_LINES = 50
#: SIMBAD heads its column of row numbers with `#`, and that line is no comment.
_COMMENT = re.compile(r"#(?! *[|;\t])")
_NO_NUMBER = ("nan", "na", "n/a", "#n/a", "null", "none", "-", "--")
_NUMBER = r"[+-]?(?:(?:[0-9]+[.,]?[0-9]*|[.,][0-9]+)(?:e[+-]?[0-9]+)?|inf|infinity)"
_THOUSANDS = r"[+-]?[1-9][0-9]{0,2}[.,][0-9]{3}"
_DEGREES_IN = {"rad": 180 / np.pi, "h": 15, "hourangle": 15}


def read_table(
    path: str | Path,
    required: Sequence[str] = (),
    *,
    aliases: Mapping[str, str] = ALIASES,
    text: Sequence[str] = ("path", "star"),
    wanted: Callable[[str], bool] = bool,
) -> pd.DataFrame:
    """Read a CSV, TSV, ECSV, FITS, VOTable or Parquet table from a path or an fsspec URL.

    Columns are named by `column_name`, and `aliases` gives other names for those that are absent.
    Each `required` column must be there, and filled in every row. Empty cells are missing values,
    and a column that holds only numbers is numeric unless `text` lists it. The index is the row
    number that the user sees: in a text file, the line. `attrs["units"]` has any declared units.
    A wide table is read more quickly if `wanted` says which columns, by name, to keep.
    """
    try:
        fs, inner = filesystem(str(path))
        with fs.open(inner, "rb", compression="infer") as file:
            content = file.read()
    except (OSError, EOFError, ValueError, ImportError) as error:
        cause = "no such file" if isinstance(error, FileNotFoundError) else error
        raise UsageError(f"cannot read the table {path}: {cause}") from None
    table = _read_typed(content, path)
    if table is None:
        table = _read_delimited(content, path, required, aliases, wanted)
    names = _rename([str(name) for name in table.columns], aliases)
    if twice := sorted({name for name in names if name and names.count(name) > 1}):
        raise UsageError(f"{path} has two columns called `{twice[0]}`; rename one")
    if missing := [name for name in required if name not in names]:
        raise _no_columns(path, missing, aliases, f"it has {', '.join(filter(None, names))}")
    table = table.set_axis(names, axis=1).loc[:, [wanted(name) for name in names]]

    words = [name for name in table if name in text or _holds_text(table[name])]
    for name in words:
        cells = table[name].astype("string").str.strip()
        if name != "path":
            cells = cells.str.replace("\N{NO-BREAK SPACE}", " ")
        table[name] = cells.mask(cells == "")
    table = table.dropna(how="all")
    table.attrs["path"] = str(path)
    numeric = [name for name in words if name not in text and _is_numeric(table[name])]
    table.attrs["decimal_comma"] = any(_has_decimal_comma(table[name]) for name in numeric)
    for name in numeric:
        # A column that is ambiguous stays text, and is refused only when someone needs it.
        with suppress(UsageError):
            whole = table[name].dropna().str.fullmatch(r"-?[0-9]{1,19}").all()
            table[name] = _integers(table, name) if whole else numbers(table, name)
    for name in required:
        refuse_rows(table, name, table[name].isna(), "fill it in or remove the row")
    return table


def column_name(name: str) -> str:
    """The name that `read_table` gives a column: `Jupiter Host` is `jupiter_host`."""
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def numbers(table: pd.DataFrame, column: str) -> pd.Series:
    """A column as floats, NaN where it is empty, or an error that names the row."""
    if pd.api.types.is_numeric_dtype(table[column]):
        return table[column].astype(float)
    cells = _number_cells(table[column])
    refuse_rows(table, column, ~cells.str.fullmatch(_NUMBER), "that is not a number")
    other_mark = "." if table.attrs.get("decimal_comma") else ","
    unclear = cells.str.fullmatch(_THOUSANDS) & cells.str.contains(other_mark, regex=False)
    advice = f"the `{other_mark}` may mark decimals or thousands; use a decimal point throughout"
    refuse_rows(table, column, unclear, advice)
    return cells.str.replace(",", ".").astype(float).reindex(table.index)


def booleans(table: pd.DataFrame, column: str) -> pd.Series:
    """A column of `Y`, `yes`, `TRUE`, `1` and their opposites. An empty cell stays missing."""
    cells = table[column].dropna().astype("string").str.casefold()
    refuse_rows(table, column, ~cells.isin(TRUTHS), "write yes or no, or leave it empty")
    return cells.map(TRUTHS).astype("boolean").reindex(table.index)


def positions(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """`ra` and `dec` in degrees, from degrees or from sexagesimal text; NaN where not given."""
    if "ra" not in table or "dec" not in table:
        return pd.Series(np.nan, table.index), pd.Series(np.nan, table.index)
    ra, dec = _degrees(table, "ra", "hourangle"), _degrees(table, "dec", "deg")
    refuse_rows(table, "ra", (ra < 0) | (ra > 360), "it must be from 0 to 360 degrees")
    refuse_rows(table, "dec", dec.abs() > 90, "it must be from -90 to 90 degrees")
    return ra, dec


def refuse_rows(table: pd.DataFrame, column: str, bad: pd.Series, cause: str) -> None:
    """Raise a `UsageError` that names the first row where `bad` is true, if there is one."""
    rows = bad.index[bad.to_numpy(dtype=bool)]
    if len(rows):
        value = table.loc[rows[0], column]
        shown = "empty" if pd.isna(value) else repr(str(value))
        more = f" (and {len(rows) - 1} more)" if len(rows) > 1 else ""
        where = f"{table.attrs.get('path', 'the table')}, row {rows[0]}{more}"
        raise UsageError(f"{where}: `{column}` is {shown}: {cause}")


def _read_typed(content: bytes, path: str | Path) -> pd.DataFrame | None:
    """Read a format that declares its columns, or return None for delimited text."""
    suffix = Path(str(path).lower().removesuffix(".gz")).suffix
    if suffix in (".xls", ".xlsx", ".ods", ".numbers"):
        raise UsageError(f"{path} is a spreadsheet; save it as CSV (UTF-8)")
    if suffix not in (".ecsv", *_FITS, *_VOTABLE, *_PARQUET):
        return None
    from astropy.table import Table  # slow to import, and plain text needs none of it

    try:
        with warnings.catch_warnings(action="ignore"):
            if suffix in _PARQUET:
                table = pd.read_parquet(io.BytesIO(content))
                table = table.reset_index(drop=table.index.name is None)
                return table.set_axis(pd.RangeIndex(1, len(table) + 1))
            if suffix == ".ecsv":
                typed = Table.read(content.decode("utf-8-sig").splitlines(), format="ascii.ecsv")
            elif suffix in _VOTABLE:
                typed = Table.read(io.BytesIO(content), format="votable", use_names_over_ids=True)
            else:
                typed = Table.read(io.BytesIO(content), format="fits", character_as_bytes=False)
            typed.convert_bytestring_to_unicode()  # which fails here, and not later, for bad text
            table = typed[[name for name in typed.colnames if typed[name].ndim == 1]].to_pandas()
    except Exception as error:  # Each library has its own exceptions for a damaged file.
        raise UsageError(f"cannot read {path} as a {suffix} table: {error}") from None
    table.attrs["units"] = {column_name(c.name): str(c.unit) for c in typed.itercols() if c.unit}
    return table.set_axis(pd.RangeIndex(1, len(table) + 1))


def _decode(content: bytes, path: str | Path) -> str:
    try:
        return content.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        row = content.count(b"\n", 0, error.start) + 1
        raise UsageError(f"{path}, row {row}: not UTF-8 text; save it as CSV (UTF-8)") from None


def _read_delimited(
    content: bytes,
    path: str | Path,
    required: Sequence[str],
    aliases: Mapping[str, str],
    wanted: Callable[[str], bool],
) -> pd.DataFrame:
    lines = io.StringIO(_decode(content, path).replace("\0", ""), newline=None).readlines()
    start, separator = _find_header(lines, path, required, aliases)
    header = _split(lines[start], separator)
    kept = [place for place, name in enumerate(_rename(header, aliases)) if wanted(name)]
    body = ["\n" if line.startswith(("#", "```")) else line for line in lines[start + 1 :]]
    if separator == " ":
        body = [line.replace("\t", " ") for line in body]
    reader = csv.reader(body, delimiter=separator, skipinitialspace=True)
    rows, row = {}, start + 2
    try:
        for cells in reader:
            if "".join(cells[len(header) :]).strip():
                raise UsageError(
                    f"{path}, row {row}: {len(cells)} values for {len(header)} columns; "
                    f"put quotes around a value that holds {separator!r}"
                )
            spanned = "".join(body[row - start - 2 : reader.line_num])
            if cells and "\n" in cells[-1] and spanned.count('"') % 2:
                raise UsageError(f"{path}, row {row}: a quote is opened and never closed")
            cells += [""] * (len(header) - len(cells))
            rows[row] = [cells[place] for place in kept]
            row = start + reader.line_num + 2
    except csv.Error as error:
        raise UsageError(f"{path}, row {row}: {error}; is a quote left open?") from None
    return pd.DataFrame(list(rows.values()), list(rows), [header[i] for i in kept], dtype="string")


def _find_header(
    lines: list[str], path: str | Path, required: Sequence[str], aliases: Mapping[str, str]
) -> tuple[int, str]:
    """The line that names the columns, under any titles and comments, and its separator."""
    filled = [number for number, line in enumerate(lines) if line.strip()]
    plain = [number for number in filled if not _COMMENT.match(lines[number])][:_HEADER_LINES]
    if not plain:
        raise UsageError(f"{path} is empty")

    def named(number: int, separator: str) -> list[str]:
        return list(filter(None, _rename(_split(lines[number], separator), aliases)))

    def is_header(number: int, separator: str) -> bool:
        found = set(named(number, separator))
        return found >= set(required) if required else not found.isdisjoint(aliases.values())

    if not required:
        widths = {mark: [len(named(line, mark)) for line in plain] for mark in _SEPARATORS[:-1]}
        separator = max(widths, key=lambda mark: sum(widths[mark]))
        full = np.array(widths[separator]) >= np.median(widths[separator])
        first_full = plain[full.argmax()], separator
        if is_header(*first_full):
            return first_full
    # numpy.savetxt and many catalogues put the names in the last comment.
    candidates = [*plain, *[number for number in filled if number < plain[0]][-1:]]
    for separators in (_SEPARATORS[:-1], _SEPARATORS[-1:]):
        for number in candidates:
            for separator in separators:
                if is_header(number, separator):
                    alone = len(_split(lines[number], separator)) == 1
                    return number, "\x1f" if alone else separator
    if not required:
        return first_full
    raise _no_columns(path, required, aliases, f"it begins {lines[plain[0]].strip()[:100]!r}")


def _split(line: str, separator: str) -> list[str]:
    line = line.lstrip("# ").rstrip("\n")[: csv.field_size_limit()]
    if separator == " ":
        line = " ".join(line.split())
    return next(csv.reader([line], delimiter=separator, skipinitialspace=True))


def _rename(names: list[str], aliases: Mapping[str, str]) -> list[str]:
    # Case tells some columns apart, such as SIMBAD's magnitudes in the bands R and r.
    twins = {name for name in names if _upper_letters(name) in set(names) - {name}}
    names = [column_name(name) + "_lower" * (name in twins) for name in names]
    for other, ours in aliases.items():
        if ours not in names:
            names = [ours if name == other else name for name in names]
    return names


def _upper_letters(name: str) -> str:
    """The name with its words of one letter in upper case."""
    return re.sub(r"(?<![A-Za-z])[a-z](?![A-Za-z])", lambda letter: letter[0].upper(), name)


def _no_columns(
    path: str | Path, missing: Sequence[str], aliases: Mapping[str, str], found: str
) -> UsageError:
    wanted = [
        " or ".join(f"`{name}`" for name in (ours, *(k for k in aliases if aliases[k] == ours)))
        for ours in missing
    ]
    return UsageError(f"{path} needs a column {', and a column '.join(wanted)}; {found}")


def _holds_text(cells: pd.Series) -> bool:
    return pd.api.types.infer_dtype(cells) == "string"


def _number_cells(cells: pd.Series) -> pd.Series:
    cells = cells.dropna().astype("string").str.lower().str.replace("\N{MINUS SIGN}", "-")
    return cells[~cells.isin(_NO_NUMBER)]


def _is_numeric(cells: pd.Series) -> bool:
    return bool(_number_cells(cells).str.fullmatch(_NUMBER).all())


def _has_decimal_comma(cells: pd.Series) -> bool:
    return bool((cells.str.contains(",", regex=False) & ~cells.str.fullmatch(_THOUSANDS)).any())


def _integers(table: pd.DataFrame, column: str) -> pd.Series:
    """Whole numbers stay exact: a float cannot hold a Gaia identifier."""
    values = [None if pd.isna(cell) else int(cell) for cell in table[column]]
    if any(value and abs(value) >= 2**63 for value in values):
        return table[column]
    return pd.Series(values, table.index, dtype="Int64")


def _degrees(table: pd.DataFrame, column: str, sexagesimal_unit: str) -> pd.Series:
    from astropy.coordinates import Angle

    if pd.api.types.is_numeric_dtype(table[column]):
        unit = table.attrs.get("units", {}).get(column)
        return table[column].astype(float) * _DEGREES_IN.get(unit, 1)
    cells = _number_cells(table[column])
    sexagesimal = cells[~cells.str.fullmatch(_NUMBER)]
    degrees = numbers(table.drop(index=sexagesimal.index), column).reindex(table.index)
    for row, cell in sexagesimal.items():
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            degrees[row] = Angle(cell.replace(",", "."), unit=sexagesimal_unit).deg
    advice = "write degrees, or sexagesimal such as 01:44:04.1"
    refuse_rows(table, column, degrees[sexagesimal.index].isna(), advice)
    return degrees
