"""Reading the ledger. Its tables lie in immutable Parquet parts, and DuckDB queries them there.

Queries see the present rows as `files`, `spectra` and `scores`. `spectra_history` also has the
rows that later ones have overruled, as far back as the last merge.
"""

import contextlib
import glob
import hashlib
import tempfile
import uuid
from collections.abc import Collection, Generator, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, Self

import duckdb
import pyarrow as pa
import xxhash

from survey_scorer.columns import schema_of
from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.head import Head, IncompleteLedgerError, Parts
from survey_scorer.results.output import LEDGER, Output
from survey_scorer.results.rows import TABLES
from survey_scorer.results.temp_table import PAGE_ROWS, TempTable

#: DuckDB keeps at most this much in memory, and the rest in a folder with the prefix below.
MEMORY_LIMIT = "2GB"
SPILL_PREFIX = ".spill-"


class Ledger(contextlib.AbstractContextManager):
    """A read-only view of the ledger, as one head describes it.

    Opening it raises `IncompleteLedgerError` if a part is missing or damaged. `unsaved` holds the
    rows of each table for a head without parts, so that an older format can be read unchanged.
    """

    def __init__(
        self, output: Output, head: Head, unsaved: Mapping[str, pa.Table] | None = None
    ) -> None:
        self.output, self.head = output, head
        self._resources = contextlib.ExitStack()
        #: A folder on this machine with the parts in it. For a bucket, they are copied there.
        self._folder = Path(output.url(LEDGER))
        if not output.is_local:
            self._folder = Path(self._resources.enter_context(tempfile.TemporaryDirectory()))
        settings: dict[str, Any] = {
            "memory_limit": MEMORY_LIMIT,
            "temp_directory": str(self._folder / f"{SPILL_PREFIX}{uuid.uuid4().hex}"),
            "autoinstall_known_extensions": False,
        }
        self._database = self._resources.enter_context(duckdb.connect(config=settings))
        self._database.execute("SET enable_progress_bar = false")
        self._viewed: dict[str, Parts] = {}
        for name, table in TABLES.items():
            rows = unsaved[name] if unsaved else schema_of(table.row).empty_table()
            self._database.register(f"unsaved_{name}", rows)
        try:
            for parts in head.tables.values():
                for part, checksum in parts.every.items():
                    self._check_part(part, checksum)
        except BaseException:
            self._resources.close()
            raise

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._resources.close()

    def query(self, sql: str, **values: Any) -> pa.Table:
        """Run SQL and return its rows.

        The SQL names an Arrow table or a `TempTable` by its keyword, and any other as `$keyword`.
        """
        with self._ready(values) as parameters:
            return self._database.sql(sql, params=parameters).to_arrow_table()

    def column(self, sql: str, **values: Any) -> list[Any]:
        """Run SQL and return the values of its first column."""
        return self.query(sql, **values).column(0).to_pylist()

    def mapping(self, sql: str, **values: Any) -> dict[Any, Any]:
        """Run SQL that gives two columns, and return the second by the first."""
        keys, mapped = self.query(sql, **values).columns
        return dict(zip(keys.to_pylist(), mapped.to_pylist(), strict=True))

    def stream(self, sql: str, **values: Any) -> Generator[pa.Table, None, None]:
        """Run SQL and yield its rows in pages. No other query may run until it ends or closes."""
        with self._ready(values) as parameters:
            rows = self._database.sql(sql, params=parameters).to_arrow_reader(PAGE_ROWS)
            # DuckDB's batches may be of any size, and must not decide how a file is laid out.
            rest = rows.schema.empty_table()
            for batch in rows:
                rest = pa.concat_tables([rest, pa.Table.from_batches([batch])])
                while len(rest) >= PAGE_ROWS:
                    yield rest.slice(0, PAGE_ROWS)
                    rest = rest.slice(PAGE_ROWS)
            if len(rest):
                yield rest

    def select(self, sql: str, **values: Any) -> TempTable:
        """Run SQL and leave its rows in DuckDB, for a result that may be too large for memory."""
        name = f"result_{uuid.uuid4().hex}"
        with self._ready(values) as parameters:
            created = self._database.execute(f"CREATE TABLE {name} AS {sql}", parameters)
            count = created.fetchall()[0][0]
        return TempTable(self, name, count)

    def load(self, pages: Iterable[pa.Table]) -> TempTable:
        """Copy rows into DuckDB, for later queries to use. There must be at least one page."""
        name, count = f"result_{uuid.uuid4().hex}", 0
        for page in pages:
            with self._ready({"page": page}, views=False):
                self._database.execute(f"CREATE TABLE IF NOT EXISTS {name} AS FROM page LIMIT 0")
                self._database.execute(f"INSERT INTO {name} FROM page")
            count += len(page)
        return TempTable(self, name, count)

    def rows_of(self, result: TempTable, start: int, end: int) -> pa.Table:
        """Return the rows of a temporary table from number `start` up to, but without, `end`."""
        with self._ready({}, views=False):
            sql = f"FROM {result.name} WHERE rowid >= {start} AND rowid < {end} ORDER BY rowid"
            return self._database.sql(sql).to_arrow_table()

    def drop(self, *results: TempTable) -> None:
        """Delete temporary tables."""
        with self._ready({}, views=False):
            for result in results:
                self._database.execute(f"DROP TABLE {result.name}")

    def present_rows(self, table: str, parts: Collection[str]) -> str:
        """Return SQL for the rows of some parts that still count, each with its `filename`."""
        sql = f"FROM ({self._all_rows(table, parts)})"
        if self.head.tables[table].recent:
            sql += f" ANTI JOIN overruled_{table} USING (filename, file_row_number)"
        if table == "files":
            sql += " WHERE NOT removed"
        return sql

    def path_of(self, part: str) -> Path:
        """Return the path at which a part can be read on this machine."""
        return self._folder / part

    def _check_part(self, part: str, checksum: str) -> None:
        name = f"{LEDGER}/{part}"
        if not self.output.exists(name):
            raise IncompleteLedgerError(self.output, f"{name} is missing")
        if not self.output.is_local:
            self._keep_copy(part, self.output.read(name))
        with self.output.explaining("read", name), self.path_of(part).open("rb") as stream:
            found = hashlib.file_digest(stream, xxhash.xxh3_64).hexdigest()
        if found != checksum:
            raise IncompleteLedgerError(self.output, f"{name} is damaged")

    def _keep_copy(self, part: str, content: bytes) -> None:
        with self.output.explaining("copy", f"{LEDGER}/{part}"):
            self.path_of(part).parent.mkdir(exist_ok=True)
            self.path_of(part).write_bytes(content)

    def _define_views(self) -> None:
        """Make the views of each table whose parts have changed since the last query."""
        for name, table in TABLES.items():
            parts = self.head.tables[name]
            if self._viewed.get(name) == parts:
                continue
            if parts.recent:
                self._find_overruled(name)
            columns = ", ".join(f'"{column}"' for column in schema_of(table.row).names)
            views = {name: self.present_rows(name, parts.every)}
            if name == "spectra":
                views["spectra_history"] = self._all_rows(name, parts.every)
            for view, rows in views.items():
                self._database.execute(
                    f"CREATE OR REPLACE TEMP VIEW {view} AS SELECT {columns} FROM ({rows})"
                )
            self._viewed[name] = parts

    def _find_overruled(self, table: str) -> None:
        """List, in a temporary table, the rows that a later one with the same key overrules.

        They are few, so every query can skip them cheaply. To find them, only the keys whose hash
        occurs twice need to be sorted.
        """
        key, parts = ", ".join(TABLES[table].key), self.head.tables[table]
        rows = self._all_rows(table, parts.every)
        recent, merged = self._all_rows(table, parts.recent), self._all_rows(table, parts.merged)
        self._database.execute(
            f"""
            CREATE OR REPLACE TEMP TABLE overruled_{table} AS
            SELECT filename, file_row_number FROM ({rows}) WHERE hash({key}) IN (
                SELECT hash({key}) FROM (
                    {recent}
                    UNION ALL BY NAME
                    FROM ({merged}) WHERE hash({key}) IN (SELECT hash({key}) FROM ({recent}))
                )
                GROUP BY 1 HAVING count(*) > 1
            )
            QUALIFY row_number() OVER (
                PARTITION BY {key} ORDER BY filename DESC, file_row_number DESC
            ) > 1
            """
        )

    def _all_rows(self, table: str, parts: Collection[str]) -> str:
        """Return SQL for every row of some parts, with its `filename` and `file_row_number`."""
        unsaved = f"SELECT *, '' AS filename, 0 AS file_row_number FROM unsaved_{table}"
        if not parts:
            return unsaved
        paths = (glob.escape(str(self.path_of(part))).replace("'", "''") for part in parts)
        quoted = ", ".join(f"'{path}'" for path in paths)
        # Rows are joined by column name, so a field that an older part lacks is null there.
        return f"""
            ({unsaved} LIMIT 0) UNION ALL BY NAME FROM read_parquet(
                [{quoted}], union_by_name = true, hive_partitioning = false,
                filename = true, file_row_number = true
            )
        """

    @contextlib.contextmanager
    def _ready(self, values: dict[str, Any], *, views: bool = True) -> Iterator[dict[str, Any]]:
        """Prepare for a query: register the tables among `values`, and yield the other values."""
        tables = {name: v for name, v in values.items() if isinstance(v, pa.Table | TempTable)}
        try:
            if views:
                self._define_views()
            for name, rows in tables.items():
                relation = self._database.table(rows.name) if isinstance(rows, TempTable) else rows
                self._database.register(name, relation)
            yield {name: value for name, value in values.items() if name not in tables}
            for name in tables:
                self._database.unregister(name)
        except (duckdb.Error, RuntimeError, OSError) as error:  # Arrow gives a stream's as OSError
            if isinstance(error.__cause__, KeyboardInterrupt | SystemExit):
                raise error.__cause__ from None  # DuckDB wraps a signal that arrives in a query
            raise SurveyScorerError(f"cannot query the ledger of {self.output}: {error}") from error
