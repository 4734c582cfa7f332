"""The files that pass between the client and the tasks that rank regions."""

import contextlib
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import pyarrow as pa

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.output import REGIONS, Output

#: Batches are small, since the merge holds one of every region in memory.
_ROWS_PER_BATCH = 8192
#: The merge also has every region's file open, and S3 would read ahead 50 MB in each.
_READ_AHEAD_BYTES = 2**22


@dataclass(frozen=True)
class Scratch:
    """A folder of Arrow files within the output folder, which every worker can reach."""

    location: str
    """The path or URL of the output folder."""
    folder: str
    """The name of this folder within it."""

    @classmethod
    @contextlib.contextmanager
    def within(cls, output: Output) -> Iterator[Self]:
        """Yield an empty folder, and delete it afterwards, with any that a killed run left."""
        output.remove(REGIONS)
        try:
            # A task of a killed run may still be writing, so each run has a name of its own.
            yield cls(output.location, f"{REGIONS}/{uuid.uuid4().hex}")
        finally:
            with contextlib.suppress(SurveyScorerError):  # the next run tries again
                output.remove(REGIONS)

    @contextlib.contextmanager
    def writing(self, name: str, schema: pa.Schema) -> Iterator[pa.RecordBatchStreamWriter]:
        """Open a file to write tables to. It appears when the context ends."""
        options = pa.ipc.IpcWriteOptions(compression="lz4", use_threads=False)
        with (
            Output(self.location).draft(f"{self.folder}/{name}") as path,
            pa.OSFile(str(path), "wb") as stream,
            pa.ipc.new_stream(stream, schema, options=options) as writer,
        ):
            yield writer

    def write(self, name: str, table: pa.Table) -> None:
        with self.writing(name, table.schema) as writer:
            writer.write_table(table, _ROWS_PER_BATCH)

    def read(self, name: str) -> pa.Table:
        with self._reading(name) as reader:
            return reader.read_all()

    def batches(self, name: str) -> Iterator[pa.RecordBatch]:
        """Read a file a batch at a time."""
        with self._reading(name) as reader:
            yield from reader

    @contextlib.contextmanager
    def _reading(self, name: str) -> Iterator[pa.RecordBatchStreamReader]:
        output, name = Output(self.location), f"{self.folder}/{name}"
        with (
            output.explaining("read", name),
            output.fs.open(output.path(name), block_size=_READ_AHEAD_BYTES) as stream,
        ):
            yield pa.ipc.open_stream(stream, options=pa.ipc.IpcReadOptions(use_threads=False))
