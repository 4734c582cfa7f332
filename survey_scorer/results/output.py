"""A run's output folder, on a disk or in a bucket."""

import base64
import contextlib
import hashlib
import os
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import xxhash

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.locations import (
    DRAFT_SUFFIX,
    drafting,
    explaining,
    filesystem,
    is_url,
    local_path,
    write_file,
)
from survey_scorer.model.bundle import Bundle, read_bundle

SCORES = "scores.parquet"
CANDIDATES = "candidates.parquet"
VELOCITIES = "velocities.parquet"
STORE = "store.zarr"
LEDGER = "ledger"
MODELS = "models"
RUNS = "runs"
#: The last catalogue that differed from the present one, for `diff` and the report.
PREVIOUS_CANDIDATES = f"{RUNS}/previous_candidates.parquet"
#: The result of weighing each star's velocities, kept so that the next run need not repeat it.
EVIDENCE = f"{RUNS}/evidence.parquet"
#: The files of the regions of the sky, while a run ranks them.
REGIONS = f"{RUNS}/regions"

ROW_GROUP_ROWS = 50_000


class Output:
    """An output folder, with the operations on its files.

    Files are named relative to the folder, and appear whole or not at all. A failure of the storage
    is raised as a `SurveyScorerError` that names the file.
    """

    def __init__(self, location: str | Path) -> None:
        location = str(location)
        if not location.strip():
            raise UsageError("the output folder's name is empty")
        self.is_local = not is_url(location)
        if self.is_local:
            location = os.path.realpath(local_path(location))
        self.location = location.rstrip("/")
        self.fs, self._root = filesystem(self.location)

    def __str__(self) -> str:
        return self.location

    def url(self, name: str) -> str:
        """Return a file's full path or URL, as a user would write it."""
        return f"{self.location}/{name}"

    def path(self, name: str) -> str:
        """Return a file's path as the file system `fs` takes it."""
        return f"{self._root}/{name}"

    def exists(self, name: str) -> bool:
        with self.explaining("read", name):
            return self.fs.exists(self.path(name))

    def names(self, folder: str) -> list[str]:
        """List the names in a folder, sorted and without hidden files. A missing one has none."""
        with (
            self.explaining("list", folder),
            contextlib.suppress(FileNotFoundError, NotADirectoryError),
        ):
            if self.is_local:
                names = {path.name for path in Path(self.path(folder)).iterdir()}
            else:  # some servers go on listing a folder whose objects have all been deleted
                start = f"{self.path(folder)}/"
                paths = [path for path in self.fs.find(self.path(folder)) if path.startswith(start)]
                names = {path.removeprefix(start).partition("/")[0] for path in paths} - {""}
            return sorted(name for name in names if not name.startswith("."))
        return []

    def read(self, name: str) -> bytes:
        with self.explaining("read", name):
            return self.fs.cat_file(self.path(name))

    def checksum(self, name: str) -> str:
        with self.explaining("read", name), self.fs.open(self.path(name), "rb") as stream:
            return hashlib.file_digest(stream, xxhash.xxh3_64).hexdigest()

    def read_table(self, name: str) -> pa.Table:
        """Read a whole Parquet file, and check its pages against their checksums."""
        with self.explaining("read", name):
            content = pa.BufferReader(self.read(name))
            return pq.ParquetFile(content, page_checksum_verification=True).read()

    def read_pages(self, name: str, columns: list[str] | None = None) -> Iterator[pa.Table]:
        """Yield the rows of a Parquet file, a row group at a time."""
        with self.explaining("read", name), self.fs.open(self.path(name), "rb") as stream:
            file = pq.ParquetFile(stream, page_checksum_verification=True)
            for group in range(file.num_row_groups):
                yield file.read_row_group(group, columns)

    def count_rows(self, name: str) -> int:
        """Count the rows of a Parquet file, from its footer."""
        with self.explaining("read", name), self.fs.open(self.path(name), "rb") as stream:
            return pq.read_metadata(stream).num_rows

    def read_schema(self, name: str) -> pa.Schema:
        """Read the columns and metadata of a Parquet file, without its rows."""
        with self.explaining("read", name), self.fs.open(self.path(name), "rb") as stream:
            return pq.read_schema(stream)

    def write(self, name: str, content: bytes) -> None:
        with self.explaining("write", name):
            write_file(self.url(name), content)

    def write_table(self, name: str, table: pa.Table) -> None:
        """Write a table as a Parquet file."""
        self.write(name, to_parquet(table))

    @contextlib.contextmanager
    def draft(self, name: str) -> Iterator[Path]:
        """Yield a path on this machine at which to write a file that may be too large for memory.

        The file takes the place of `name` when the context ends without an error.
        """
        with contextlib.ExitStack() as stack:
            with self.explaining("write", name):
                path = stack.enter_context(drafting(self.url(name)))
            try:
                yield path
            except OSError:  # an error of any other kind is not the storage's
                with self.explaining("write", name):
                    raise
            with self.explaining("write", name):
                stack.close()

    def move(self, name: str, new_name: str) -> None:
        with self.explaining("move", name):
            self.write(new_name, self.read(name))
            self.remove(name)

    def remove(self, name: str) -> None:
        """Delete a file, or a folder and all in it."""
        with self.explaining("delete", name), contextlib.suppress(FileNotFoundError):
            if not self.is_local:  # fsspec's `rm` would read brackets in the path as a glob
                for path in self.fs.find(self.path(name)):
                    self.fs.rm_file(path)
            elif Path(self.path(name)).is_dir():
                shutil.rmtree(self.path(name))
            else:
                Path(self.path(name)).unlink()

    def remove_drafts(self) -> None:
        """Delete the unfinished files that killed runs left."""
        if self.is_local:
            for draft in Path(self.location).rglob(f".*{DRAFT_SUFFIX}"):
                draft.unlink()

    def remove_drafts_of_tables(self) -> None:
        """Delete the drafts of the published tables, which are the only ones that can be large."""
        if not self.is_local:
            return
        for name in SCORES, CANDIDATES, VELOCITIES, PREVIOUS_CANDIDATES:
            table = Path(self.path(name))
            with self.explaining("delete the drafts of", name):
                for draft in table.parent.glob(f".{table.name}.*{DRAFT_SUFFIX}"):
                    draft.unlink()

    def size(self, folder: str = "") -> int:
        """Add up the bytes in all the files of a folder, by default of the whole output."""
        with self.explaining("list", folder):
            found = self.fs.find(self.path(folder).rstrip("/"), detail=True)
            return sum(info["size"] for info in found.values())

    def keep_bundle(self, bundle: Bundle) -> None:
        """Copy a bundle here, so that scores can be explained and verified without it."""
        with contextlib.suppress(SurveyScorerError):
            self.load_bundle(bundle.model_id)
            return  # an undamaged copy is here already
        for name, content in bundle.files.items():
            self.write(f"{MODELS}/{bundle.model_id}/{name}", content)

    def load_bundle(self, model_id: str) -> Bundle:
        """Load the copy of a bundle that `keep_bundle` made."""
        folder = f"{MODELS}/{model_id}"
        return read_bundle(lambda name: self.read(f"{folder}/{name}"), origin=self.url(folder))

    def explaining(self, verb: str, name: str) -> contextlib.AbstractContextManager[None]:
        """Within this context, a failure becomes the message "cannot <verb> <file>: <cause>"."""
        return explaining(verb, self.url(name))


def to_parquet(table: pa.Table) -> bytes:
    """Return the bytes of a Parquet file that holds a table."""
    content = pa.BufferOutputStream()
    write_parquet(content, table.schema, [table])
    return content.getvalue().to_pybytes()


def write_parquet(
    target: Path | pa.NativeFile,
    schema: pa.Schema,
    tables: Iterable[pa.Table],
    metadata: Callable[[], dict[bytes, str]] = dict,
) -> None:
    """Write tables into one Parquet file, holding one of them at a time.

    `metadata` is called after the last table, so that it can describe them all. What it returns is
    added to the schema's metadata.
    """
    # Measured numbers seldom repeat, so to try a dictionary on them would only take time.
    texts = [field.name for field in schema if field.type == pa.string()]
    with pq.ParquetWriter(
        target, schema, use_dictionary=texts, write_page_checksum=True, store_schema=False
    ) as writer:
        for table in tables:
            writer.write_table(table, row_group_size=ROW_GROUP_ROWS)
        # The writer would store the schema without the late metadata, so we store it in its place,
        # encoded as Arrow does it.
        schema = schema.with_metadata((schema.metadata or {}) | metadata())
        stored = {b"ARROW:schema": base64.b64encode(schema.serialize())}
        writer.add_key_value_metadata((schema.metadata or {}) | stored)
