"""Reads some columns or some rows of `candidates.parquet`, which may hold millions of stars."""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import ArrayLike, NDArray

from survey_scorer.results.output import CANDIDATES, Output, to_parquet
from survey_scorer.results.published import is_current, provenance, read_published
from survey_scorer.targets.candidates import nullable_frame

_ROWS_PER_PAGE = 250_000


class CandidatesFile:
    """The candidates of an output folder, as they were when this was opened.

    A star's *position* is its row in the file, and is the index of every table that this gives.
    """

    def __init__(self, out: str | Path, name: str = CANDIDATES) -> None:
        self.output, self._name = Output(out), name
        with self.output.explaining("read", name):
            self._file = pq.ParquetFile(
                _open(self.output, name), pre_buffer=False, page_checksum_verification=True
            )
        self.provenance = provenance(self._file.schema_arrow)
        self.column_names: list[str] = self._file.schema_arrow.names

    def __len__(self) -> int:
        return self._file.metadata.num_rows

    def columns(self, names: Iterable[str]) -> pd.DataFrame:
        """Read these columns of every star. Lists and dates stay in Arrow, which saves memory."""
        with self.output.explaining("read", self._name):
            return _packed_frame(self._file.read(list(dict.fromkeys(names))), first=0)

    def pages(self, names: Iterable[str]) -> Iterator[pd.DataFrame]:
        """Read what `columns` does, some rows at a time."""
        names, first = list(dict.fromkeys(names)), 0
        with self.output.explaining("read", self._name):
            for batch in self._file.iter_batches(_ROWS_PER_PAGE, columns=names):
                yield _packed_frame(pa.Table.from_batches([batch]), first)
                first += len(batch)

    def positions(
        self, names: Iterable[str], test: Callable[[pd.DataFrame], ArrayLike]
    ) -> NDArray[np.intp]:
        """The positions of the stars that pass a test, which is given pages with these columns."""
        found = [np.empty(0, np.intp)]
        for page in self.pages(names):
            found.append(page.index[np.asarray(test(page), dtype=bool)])
        return np.concatenate(found)

    def rows(self, positions: ArrayLike, names: Iterable[str] | None = None) -> pd.DataFrame:
        """Read the stars at these positions, with the columns in `names` or else with all."""
        positions = np.asarray(positions, dtype=np.int64)
        names = list(dict.fromkeys(self.column_names if names is None else names))
        wanted, place = np.unique(positions, return_inverse=True)
        parts, first = [self._file.schema_arrow.empty_table().select(names)], 0
        with self.output.explaining("read", self._name):
            for group in range(self._file.num_row_groups):
                end = first + self._file.metadata.row_group(group).num_rows
                start, stop = wanted.searchsorted([first, end])
                rows = wanted[start:stop] - first
                if len(rows):
                    parts.append(self._file.read_row_group(group, names).take(rows))
                first = end
        return nullable_frame(pa.concat_tables(parts).take(place)).set_axis(positions)

    def was_matched_to_planets(self) -> bool:
        """Whether the stars show that their run had a table of planets.

        Such a table gives each star a `known_host`, or a flag that says why it has none. So the
        first page is enough to tell.
        """
        stars = next(self.pages(["known_host", "quality_flags"]), None)
        if stars is None:
            return False
        if stars["known_host"].notna().any():
            return True
        flags = stars["quality_flags"].list.flatten()
        return bool(flags.isin(("may_be_host", "doubtful_match", "disputed_planet")).any())


def _packed_frame(table: pa.Table, first: int) -> pd.DataFrame:
    """Convert to pandas, with the index starting at `first`, and lists and dates left in Arrow."""
    packed = {
        field.name: pd.arrays.ArrowExtensionArray(table[field.name])
        for field in table.schema
        if pa.types.is_list(field.type) or pa.types.is_date(field.type)
    }
    frame = nullable_frame(table.drop_columns(list(packed))).reindex(pd.RangeIndex(len(table)))
    frame.attrs = {}
    return frame.assign(**packed).set_axis(pd.RangeIndex(first, first + len(table)))


def _open(output: Output, name: str) -> pa.NativeFile:
    """Open a table of candidates. One from an older version is brought up to date in memory."""
    if not is_current(output, name):
        # `read_published` adds today's columns, or says what is wrong.
        return pa.BufferReader(to_parquet(_with_undecided_hosts(read_published(output, name))))
    if output.is_local:
        return pa.OSFile(output.path(name))
    return pa.BufferReader(output.read(name))  # whole, since a run may replace the object


def _with_undecided_hosts(table: pa.Table) -> pa.Table:
    """Make `known_host` and `known_giant` null for each star that is flagged `may_be_host`.

    Version 0.1.0 stored false there, although nothing is known of such a star.
    """
    if not {"quality_flags", "known_host", "known_giant"} <= {*table.column_names}:
        return table
    may_be_host = ["may_be_host" in flags for flags in table["quality_flags"].to_pylist()]
    for name in ("known_host", "known_giant"):
        values = pc.if_else(pa.array(may_be_host, pa.bool_()), None, table[name])
        table = table.set_column(table.column_names.index(name), table.schema.field(name), values)
    return table
