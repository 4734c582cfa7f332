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
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import duckdb
import numpy as np
import pyarrow as pa
import xxhash

from survey_scorer.columns import schema_of
from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.head import Head, IncompleteLedgerError, Parts
from survey_scorer.results.output import LEDGER, Output
from survey_scorer.results.rows import TABLES

#: Beyond this, DuckDB spills to disk.
MEMORY_LIMIT = "2GB"
PAGE_ROWS = 50_000
SPILL_PREFIX = ".spill-"


class Ledger(contextlib.AbstractContextManager):
    """The ledger as one head describes it. Raises `IncompleteLedgerError` if a part is not whole.

    `unsaved` gives the rows of a head without parts, for reading an older format unchanged.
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
        for name, (row, _) in TABLES.items():
            rows = unsaved[name] if unsaved else schema_of(row).empty_table()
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
        """Run SQL. A value that is a table or a `Result` is known to it by its keyword, and any
        other as `$keyword`."""
        with self._ready(values) as parameters:
            return self._database.sql(sql, params=parameters).to_arrow_table()

    def column(self, sql: str, **values: Any) -> list[Any]:
        """The values of a query's first column."""
        return self.query(sql, **values).column(0).to_pylist()

    def stream(self, sql: str, **values: Any) -> Generator[pa.Table, None, None]:
        """As `query`, a page at a time. No other query may run until it has ended or is closed."""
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

    def select(self, sql: str, **values: Any) -> "Result":
        """As `query`, for a result that may be too large for memory."""
        name = f"result_{uuid.uuid4().hex}"
        with self._ready(values) as parameters:
            ((count,),) = self._database.execute(
                f"CREATE TABLE {name} AS {sql}", parameters
            ).fetchall()
        return Result(self, name, count)

    def hold(self, pages: Iterable[pa.Table]) -> "Result":
        """Take in rows that may be too many for memory. There must be at least one page."""
        name, count = f"result_{uuid.uuid4().hex}", 0
        for page in pages:
            with self._ready({"page": page}, views=False):
                self._database.execute(f"CREATE TABLE IF NOT EXISTS {name} AS FROM page LIMIT 0")
                self._database.execute(f"INSERT INTO {name} FROM page")
            count += len(page)
        return Result(self, name, count)

    def rows_of(self, result: "Result", start: int, end: int) -> pa.Table:
        """Some rows of a result, by their numbers."""
        with self._ready({}, views=False):
            sql = f"FROM {result.name} WHERE rowid >= {start} AND rowid < {end} ORDER BY rowid"
            return self._database.sql(sql).to_arrow_table()

    def drop(self, *results: "Result") -> None:
        """Free the room that results take."""
        with self._ready({}, views=False):
            for result in results:
                self._database.execute(f"DROP TABLE {result.name}")

    def present_rows(self, table: str, parts: Collection[str]) -> str:
        """SQL for the rows of some of a table's parts that still count, with their `filename`."""
        kept = "WHERE NOT removed" if "removed" in schema_of(TABLES[table][0]).names else ""
        overruled = f"ANTI JOIN overruled_{table} USING (filename, file_row_number)"
        is_merged = not self.head.tables[table].recent
        return f"FROM ({self._all_rows(table, parts)}) {'' if is_merged else overruled} {kept}"

    def path_of(self, part: str) -> Path:
        """Where a part can be read on this machine."""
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
        for name, (row, _) in TABLES.items():
            parts = self.head.tables[name]
            if self._viewed.get(name) == parts:
                continue
            if parts.recent:
                self._find_overruled(name)
            columns = ", ".join(f'"{column}"' for column in schema_of(row).names)
            views = {name: self.present_rows(name, parts.every)}
            if name == "spectra":
                views["spectra_history"] = self._all_rows(name, parts.every)
            for view, rows in views.items():
                self._database.execute(
                    f"CREATE OR REPLACE TEMP VIEW {view} AS SELECT {columns} FROM ({rows})"
                )
            self._viewed[name] = parts

    def _find_overruled(self, table: str) -> None:
        """List the rows that a later one with the same key overrules. They are few, so that every
        query can pass over them cheaply. Only keys whose hash occurs twice need to be sorted."""
        key, parts = TABLES[table][1], self.head.tables[table]
        rows = self._all_rows(table, parts.every)
        self._database.execute(
            f"""
            CREATE OR REPLACE TEMP TABLE overruled_{table} AS
            SELECT filename, file_row_number FROM ({rows}) WHERE hash({key}) IN (
                SELECT hash({key}) FROM (
                    {self._all_rows(table, parts.recent)}
                    UNION ALL BY NAME
                    FROM ({self._all_rows(table, parts.merged)}) WHERE hash({key}) IN (
                        SELECT hash({key}) FROM ({self._all_rows(table, parts.recent)})
                    )
                )
                GROUP BY 1 HAVING count(*) > 1
            )
            QUALIFY row_number() OVER (
                PARTITION BY {key} ORDER BY filename DESC, file_row_number DESC
            ) > 1
            """
        )

    def _all_rows(self, table: str, parts: Collection[str]) -> str:
        """SQL for every row of some parts, with its `filename` and `file_row_number`."""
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
        """Set up the views and the tables among `values`, and give the other values."""
        tables = {name: v for name, v in values.items() if isinstance(v, pa.Table | Result)}
        try:
            if views:
                self._define_views()
            for name, rows in tables.items():
                relation = self._database.table(rows.name) if isinstance(rows, Result) else rows
                self._database.register(name, relation)
            yield {name: value for name, value in values.items() if name not in tables}
            for name in tables:
                self._database.unregister(name)
        except (duckdb.Error, RuntimeError, OSError) as error:  # Arrow gives a stream's as OSError
            if isinstance(error.__cause__, KeyboardInterrupt | SystemExit):
                raise error.__cause__ from None  # DuckDB wraps a signal that arrives in a query
            raise SurveyScorerError(f"cannot query the ledger of {self.output}: {error}") from error


@dataclass(frozen=True)
class Result:
    """The rows of a query, as they were when it ran. DuckDB holds them, on disk if need be."""

    ledger: Ledger
    name: str
    count: int

    def __len__(self) -> int:
        return self.count

    def pages(self, rows: int = PAGE_ROWS) -> Iterator[pa.Table]:
        for start in range(0, self.count, rows):
            yield self.ledger.rows_of(self, start, start + rows)

    def groups(self, column: str) -> Iterator[pa.Table]:
        """The rows that share a value of `column`, by which they must be in order."""
        rest = None
        for page in self.pages():
            rows = page if rest is None else pa.concat_tables([rest, page])
            values = rows[column].to_numpy()
            starts = np.flatnonzero(values[1:] != values[:-1]) + 1
            # Unlike a slice, a copy can be sent to a worker without the rest of its page.
            *whole, rest = (rows.take(group) for group in np.split(np.arange(len(rows)), starts))
            yield from whole
        if rest is not None:
            yield rest
