"""Changing the ledger. This needs the folder's lock, and a change counts whole or not at all."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from survey_scorer.columns import schema_of, to_table
from survey_scorer.results.head import HEAD, Head, Parts
from survey_scorer.results.ledger import Ledger
from survey_scorer.results.lock import Lock
from survey_scorer.results.output import LEDGER, Output, to_parquet
from survey_scorer.results.rows import TABLES
from survey_scorer.results.temp_table import PAGE_ROWS

#: The rows of a full part.
PART_ROWS = 10 * PAGE_ROWS
#: A table is merged once it has more recent parts than this, since each slows every query.
MOST_RECENT_PARTS = 8

#: SQL for the contents that some file points to. The spectra of any other have been replaced.
CONTENTS_IN_USE = """
    SELECT content FROM files UNION ALL SELECT replacement FROM files WHERE replacement IS NOT NULL
"""


class LedgerWriter(Ledger):
    """The ledger, open for changes.

    Added rows cannot be seen until `commit` is called, not even by this object's own queries.
    """

    def __init__(self, output: Output, head: Head, lock: Lock) -> None:
        super().__init__(output, head)
        self.lock = lock
        self._start_change()

    def add(self, table: str, rows: pa.Table | Sequence[Any]) -> None:
        """Add rows to a table, in place of any with the same keys."""
        if not len(rows):
            return
        if not isinstance(rows, pa.Table):
            rows = to_table(TABLES[table].row, rows)
        self._pending[table].append(rows)
        if sum(map(len, self._pending[table])) >= PART_ROWS:
            self._write_pending(table)

    def update(self, table: str, sql: str, **values: Any) -> int:
        """Add the rows that a query gives, commit them, and return their number."""
        result = self.select(sql, **values)
        for page in result.pages():
            self.add(table, page)
        self.drop(result)
        self.commit()
        return len(result)

    def keep_cursors(self, cursors: dict[str, str]) -> None:
        """Commit how far each archive query has been listed, for the next run to go on from."""
        self._next.cursors = cursors
        self.commit()

    def commit(self, *, always: bool = False) -> None:
        """Make the added rows part of the ledger. With `always`, write a head even without any."""
        for table in TABLES:
            self._write_pending(table)
        if always or self._next != self.head:
            self._next.commit = self.head.commit + 1
            self.lock.check()
            self.output.write(HEAD, self._next.model_dump_json(indent=1).encode())
            self.head = self._next
            self._start_change()

    def merge(self, *, thoroughly: bool = False) -> None:
        """Merge the parts of each table that has many recent ones.

        `thoroughly` rewrites every part of every table, and leaves out the spectra and scores that
        no file points to.
        """
        self.commit()
        for table in TABLES:
            if thoroughly or len(self.head.tables[table].recent) > MOST_RECENT_PARTS:
                self._merge_table(table, thoroughly)
        self.commit()

    def remove_old_parts(self) -> None:
        """Delete the parts that the head does not list.

        A merge leaves that to the next writer, as a command that only reads may still use them.
        """
        for table, parts in self.head.tables.items():
            for name in self.output.names(f"{LEDGER}/{table}"):
                if f"{table}/{name}" not in parts.every and name[:10].isdecimal():
                    self.lock.check()
                    self.output.remove(f"{LEDGER}/{table}/{name}")

    def _merge_table(self, table: str, thoroughly: bool) -> None:
        merged = {} if thoroughly else self._parts_to_keep(table)
        to_rewrite = [part for part in self.head.tables[table].every if part not in merged]
        sql = f"FROM ({self.present_rows(table, to_rewrite)})"
        if thoroughly and table != "files":
            sql += f" WHERE content IN ({CONTENTS_IN_USE})"
        pages = self.stream(sql)
        while pages_of_part := list(islice(pages, PART_ROWS // PAGE_ROWS)):
            part, checksum = self._write_part(table, *pages_of_part)
            merged[part] = checksum
        self._next.tables[table] = Parts(merged=merged)

    def _parts_to_keep(self, table: str) -> dict[str, str]:
        """Find the large parts in which every row still counts. A merge need not rewrite those."""
        parts = self.head.tables[table].every
        rows = self.present_rows(table, parts)
        counts = self.mapping(f"SELECT filename, count(*) FROM ({rows}) GROUP BY 1")
        counts_by_path = {Path(filename): count for filename, count in counts.items()}
        kept = {}
        for part, checksum in parts.items():
            path = self.path_of(part)
            count = counts_by_path.get(path, 0)
            if count >= PART_ROWS // 2 and count == pq.read_metadata(path).num_rows:
                kept[part] = checksum
        return kept

    def _start_change(self) -> None:
        self._next = self.head.model_copy(deep=True)
        self._pending: dict[str, list[pa.Table]] = {table: [] for table in TABLES}
        self._parts_written = 0

    def _write_pending(self, table: str) -> None:
        if self._pending[table]:
            part, checksum = self._write_part(table, *self._pending[table])
            self._next.tables[table].recent[part] = checksum
            self._pending[table] = []

    def _write_part(self, table: str, *rows: pa.Table) -> tuple[str, str]:
        """Write a part. Returns its name, which sorts after all earlier ones, and its checksum."""
        schema = schema_of(TABLES[table].row)
        pages = [page.select(schema.names).cast(schema) for page in rows]
        content = to_parquet(pa.concat_tables(pages))
        self._parts_written += 1
        part = f"{table}/{self.head.commit + 1:010d}-{self._parts_written:04d}.parquet"
        self.lock.check()
        self.output.write(f"{LEDGER}/{part}", content)
        if not self.output.is_local:
            self._keep_copy(part, content)
        return part, xxhash.xxh3_64_hexdigest(content)
