"""Reading some columns or some rows of `candidates.parquet`, which may hold millions of stars."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import ArrayLike

from survey_scorer.results.output import CANDIDATES, Output, to_parquet
from survey_scorer.results.published import FORMAT_VERSION, provenance, read_published
from survey_scorer.targets.candidates import to_frame


class CandidatesFile:
    """The candidates of an output folder, as they were when it was opened."""

    def __init__(self, out: str | Path) -> None:
        self.output = output = Output(out)
        with output.explaining("read", CANDIDATES):
            self._file = pq.ParquetFile(_open(output), page_checksum_verification=True)
        self.provenance = provenance(self._file.schema_arrow)
        self.column_names: list[str] = self._file.schema_arrow.names

    def __len__(self) -> int:
        return self._file.metadata.num_rows

    def columns(self, names: Iterable[str]) -> pd.DataFrame:
        """These columns of every star. Lists and dates stay in Arrow, so no row makes an object."""
        with self.output.explaining("read", CANDIDATES):
            table = self._file.read(list(dict.fromkeys(names)))
        packed = {
            field.name: pd.arrays.ArrowExtensionArray(table[field.name])
            for field in table.schema
            if pa.types.is_list(field.type) or pa.types.is_date(field.type)
        }
        frame = to_frame(table.drop_columns(list(packed))).reindex(pd.RangeIndex(len(self)))
        frame.attrs = {}
        return frame.assign(**packed)

    def rows(self, positions: ArrayLike) -> pd.DataFrame:
        """Every column of the stars at these positions, which become the index."""
        positions = np.asarray(positions, dtype=np.int64)
        metadata = self._file.metadata
        sizes = np.array([metadata.row_group(n).num_rows for n in range(metadata.num_row_groups)])
        ends = sizes.cumsum(dtype=np.int64)
        groups, place = np.unique(np.searchsorted(ends, positions, "right"), return_inverse=True)
        skipped = ends[groups] - sizes[groups].cumsum(dtype=np.int64)
        with self.output.explaining("read", CANDIDATES):
            table = self._file.read_row_groups(groups.tolist())
        return to_frame(table.take(positions - skipped[place])).set_axis(positions)

    def was_matched_to_planets(self) -> bool:
        """Whether the stars show that their run had a table of planets."""
        if self.columns(["known_host"]).notna().any(axis=None):
            return True
        flags = self.columns(["quality_flags"])["quality_flags"].list.flatten()
        return bool(flags.isin(("may_be_host", "doubtful_match", "disputed_planet")).any())


def _open(output: Output) -> pa.NativeFile:
    about = provenance(output.read_schema(CANDIDATES)) if output.exists(CANDIDATES) else {}
    if about.get("format_version") != FORMAT_VERSION:
        # `read_published` adds today's columns, or says what is wrong.
        table = _with_undecided_hosts(read_published(output, CANDIDATES))
        return pa.BufferReader(to_parquet(table))
    if output.is_local:
        return pa.OSFile(output.path(CANDIDATES))
    return pa.BufferReader(output.read(CANDIDATES))  # whole, since a run may replace the object


def _with_undecided_hosts(table: pa.Table) -> pa.Table:
    """Version 0.1.0 stored false for a star flagged `may_be_host`, of which nothing is known."""
    if "quality_flags" not in table.column_names:
        return table
    may_be_host = ["may_be_host" in flags for flags in table["quality_flags"].to_pylist()]
    for name in ("known_host", "known_giant"):
        values = pc.if_else(pa.array(may_be_host, pa.bool_()), None, table[name])
        table = table.set_column(table.column_names.index(name), table.schema.field(name), values)
    return table
