"""Changing the ledger. Only the lock's holder does, and a change counts whole or not at all."""

from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from survey_scorer.columns import schema_of, to_table
from survey_scorer.results.head import HEAD, Head, Parts
from survey_scorer.results.ledger import PAGE_ROWS, Ledger
from survey_scorer.results.lock import Lock
from survey_scorer.results.output import LEDGER, Output, to_parquet
from survey_scorer.results.rows import TABLES

PART_ROWS = 10 * PAGE_ROWS
#: A table is merged once it has more recent parts than this, since each slows every query.
MOST_RECENT_PARTS = 8

#: The contents that some file points to. Spectra and scores of any other have been replaced.
IN_USE = """
    SELECT content FROM files UNION ALL SELECT replacement FROM files WHERE replacement IS NOT NULL
"""


class LedgerWriter(Ledger):
    """Rows that are added stay out of sight, also of this object's queries, until `commit`."""

    def __init__(self, output: Output, head: Head, lock: Lock) -> None:
        super().__init__(output, head)
        self.lock = lock
        self._start_change()

    def add(self, table: str, rows: pa.Table | Sequence[Any]) -> None:
        """Add rows to a table, in place of any with the same keys."""
        row, _ = TABLES[table]
        if not len(rows):
            return
        self._pending[table].append(rows if isinstance(rows, pa.Table) else to_table(row, rows))
        if sum(map(len, self._pending[table])) >= PART_ROWS:
            self._write_pending(table)

    def update(self, table: str, sql: str, **values: Any) -> int:
        """Add the rows that a query gives, commit them, and give their number."""
        result = self.select(sql, **values)
        for page in result.pages():
            self.add(table, page)
        self.drop(result)
        self.commit()
        return len(result)

    def keep_cursors(self, cursors: dict[str, str]) -> None:
        self._next.cursors = cursors
        self.commit()

    def commit(self, *, always: bool = False) -> None:
        """Make what has been added part of the ledger. With `always`, also if that is nothing."""
        for table in TABLES:
            self._write_pending(table)
        if always or self._next != self.head:
            self._next.commit = self.head.commit + 1
            self.lock.check()
            self.output.write(HEAD, self._next.model_dump_json(indent=1).encode())
            self.head = self._next
            self._start_change()

    def merge(self, *, thoroughly: bool = False) -> None:
        """Merge the tables that have many recent parts. `thoroughly` rewrites every part, and
        leaves out the spectra and scores that no file points to."""
        self.commit()
        for table in TABLES:
            parts = self.head.tables[table]
            if not thoroughly and len(parts.recent) <= MOST_RECENT_PARTS:
                continue
            kept = {} if thoroughly else self._tight_parts(table)
            rows = self.present_rows(table, [part for part in parts.every if part not in kept])
            wanted = f"WHERE content IN ({IN_USE})" if thoroughly and table != "files" else ""
            pages = self.stream(f"FROM ({rows}) {wanted}")
            while some := list(islice(pages, PART_ROWS // PAGE_ROWS)):
                kept.update([self._write_part(table, *some)])
            self._next.tables[table] = Parts(merged=kept)
        self.commit()

    def remove_old_parts(self) -> None:
        """Delete the parts that the head does not list. A merge leaves them for the next writer
        to delete, since a command that only reads may still be using them."""
        for table, parts in self.head.tables.items():
            for name in self.output.names(f"{LEDGER}/{table}"):
                if f"{table}/{name}" not in parts.every and name[:10].isdecimal():
                    self.lock.check()
                    self.output.remove(f"{LEDGER}/{table}/{name}")

    def _tight_parts(self, table: str) -> dict[str, str]:
        """The large parts in which every row still counts. A merge need not rewrite those."""
        parts = self.head.tables[table].every
        rows = self.present_rows(table, parts)
        counts = self.query(f"SELECT filename, count(*) FROM ({rows}) GROUP BY 1").to_pydict()
        present = {Path(path): count for path, count in zip(*counts.values(), strict=True)}
        return {
            part: checksum
            for part, checksum in parts.items()
            if (count := present.get(self.path_of(part), 0)) >= PART_ROWS // 2
            and count == pq.read_metadata(self.path_of(part)).num_rows
        }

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
        """Gives the part's name, which sorts after those of all earlier parts, and its checksum."""
        schema = schema_of(TABLES[table][0])
        content = to_parquet(pa.concat_tables(t.select(schema.names).cast(schema) for t in rows))
        self._parts_written += 1
        part = f"{table}/{self.head.commit + 1:010d}-{self._parts_written:04d}.parquet"
        self.lock.check()
        self.output.write(f"{LEDGER}/{part}", content)
        if not self.output.is_local:
            self._keep_copy(part, content)
        return part, xxhash.xxh3_64_hexdigest(content)
