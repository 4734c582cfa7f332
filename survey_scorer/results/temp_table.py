"""The result of a query of the ledger, left in DuckDB because it may be too large for memory."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

if TYPE_CHECKING:
    from survey_scorer.results.ledger import Ledger

#: How many rows are brought into memory at a time.
PAGE_ROWS = 50_000


@dataclass(frozen=True)
class TempTable:
    """The rows of a query, as they were when it ran. DuckDB holds them, on disk if need be."""

    ledger: "Ledger"
    name: str
    count: int

    def __len__(self) -> int:
        return self.count

    def pages(self, rows: int = PAGE_ROWS) -> Iterator[pa.Table]:
        """Yield the rows in order, so many at a time. Other queries may run in between."""
        for start in range(0, self.count, rows):
            yield self.ledger.rows_of(self, start, start + rows)

    def groups(self, column: str) -> Iterator[pa.Table]:
        """Yield each run of rows that share a value of `column`, by which they must be sorted."""
        unfinished = None
        for page in self.pages():
            rows = page if unfinished is None else pa.concat_tables([unfinished, page])
            values = rows[column].to_numpy()
            starts = np.flatnonzero(values[1:] != values[:-1]) + 1
            *finished, last = np.split(np.arange(len(rows)), starts)
            # Unlike a slice, a copy can be sent to a worker without the rest of its page.
            for numbers in finished:
                yield rows.take(numbers)
            unfinished = rows.take(last)  # it may go on in the next page
        if unfinished is not None:
            yield unfinished
