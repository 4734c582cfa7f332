"""The Zarr store: a group with one array of shape (spectra, pixels) for each batch.

An array has a random name, is written once by one task, and counts only when the ledger refers
to it. So tasks need no coordination, and one that is killed or repeated can damage nothing.
"""

import contextlib
import re
import uuid
from collections.abc import Sequence

import numpy as np
import xxhash
import zarr
from numpy.typing import NDArray
from zarr.abc.store import Store as ZarrStore
from zarr.codecs import BloscCodec

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.locations import explaining, is_url
from survey_scorer.spectra.grid import STORE_GRID, Flux

FORMAT_VERSION = 1
#: Three times as fast as Zarr's default on spectra, and smaller.
CODEC = BloscCodec(cname="lz4", clevel=5, shuffle="shuffle", typesize=4)
#: What Zarr, JSON and Blosc raise for an array that is lost or garbled.
DAMAGE = (FileNotFoundError, ValueError, RuntimeError, SystemError)
ATTRIBUTES = {"format_version": FORMAT_VERSION, "grid": STORE_GRID.model_dump()}


def flux_digest(flux: Flux) -> str:
    """Tells copies of one exposure, and shows whether the store gives back what it was given."""
    return xxhash.xxh3_64_hexdigest(flux.data)


def is_batch(name: str) -> bool:
    """Whether a member of the store is one that `Store.write` made."""
    return bool(re.fullmatch("[0-9a-f]{16}", name))


class Store:
    def __init__(self, location: str) -> None:
        self.location = location
        self._store = open_zarr(location)

    def create(self) -> None:
        """Start the store if there is none, and `check` it."""
        if self._attributes() is None:
            with explaining("write", self.location):
                zarr.create_group(self._store, attributes=ATTRIBUTES)
        self.check()

    def check(self) -> None:
        attributes = self._attributes()
        if attributes is None:
            raise SurveyScorerError(
                f"there is no store at {self.location}. Every worker must see the output folder "
                "at the same path as the client: use a shared file system or s3://"
            )
        if attributes != ATTRIBUTES:
            raise UsageError(
                f"{self.location} has another format or grid than this survey-scorer writes "
                f"({attributes}); upgrade, or use a new output folder"
            )

    def write(self, flux: NDArray[np.float32]) -> str:
        """Store a batch, and give its name."""
        batch = uuid.uuid4().hex[:16]
        with explaining("write", self.location):
            array = zarr.create_array(
                self._store,
                name=batch,
                shape=flux.shape,
                chunks=flux.shape,
                dtype="float32",
                fill_value=np.nan,
                compressors=CODEC,
                dimension_names=("spectrum", "pixel"),
                chunk_key_encoding={"name": "default", "separator": "."},
                config={"write_empty_chunks": True},  # spares a pass over the data
            )
            array[:] = flux
        return batch

    def read(self, batch: str, rows: Sequence[int], digests: Sequence[str]) -> list[Flux | None]:
        """Rows of a batch, with None for any that is lost or does not match its digest."""
        flux = np.empty(0, dtype=np.float32)
        with explaining("read", self.location), contextlib.suppress(*DAMAGE):
            flux = np.asarray(self._open(batch)[:])
        return [
            flux[row] if row < len(flux) and flux_digest(flux[row]) == digest else None
            for row, digest in zip(rows, digests, strict=True)
        ]

    def count_rows(self, batch: str) -> int:
        """0 for an array that is lost."""
        with explaining("read", self.location), contextlib.suppress(*DAMAGE):
            return self._open(batch).shape[0]
        return 0

    def _open(self, batch: str) -> zarr.Array:
        return zarr.open_array(self._store, path=batch, mode="r", zarr_format=3)

    def _attributes(self) -> dict | None:
        with explaining("read", self.location), contextlib.suppress(FileNotFoundError):
            return dict(zarr.open_group(self._store, mode="r", zarr_format=3).attrs)
        return None


def open_zarr(location: str) -> ZarrStore:
    if is_url(location):
        return zarr.storage.FsspecStore.from_url(location)
    return zarr.storage.LocalStore(location)
