"""The Zarr store: a group of arrays of shape (spectra, pixels), each with its own grid.

An array has a random name, is written once by one task, and counts only when the ledger refers
to it. So tasks need no coordination, and one that is killed or repeated can damage nothing.

Arrays are not compressed. Blosc would save three tenths of the bytes of float16, and make writing
about three times as slow. Those that version 0.1.0 compressed are read all the same.

Zarr is slow to import, so it is imported only to make an array, or to read one that is not plain.
"""

import contextlib
import json
import math
import os
import re
import uuid
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.locations import explaining, is_url
from survey_scorer.results.output import STORE, Output
from survey_scorer.results.rows import SpectrumRow
from survey_scorer.spectra.grid import Grid
from survey_scorer.spectra.stored import StoredSpectrum

if TYPE_CHECKING:
    import zarr
    from zarr.abc.store import Store as ZarrStore
    from zarr.codecs import BloscCodec

FORMAT_VERSION = 2
#: Arrays of version 1 do not say their grid. All are on this one.
VERSION_1_GRID = Grid(start=3766.5, step=0.03, pixels=105_350)
#: What Zarr, JSON and Blosc raise for an array that is lost or garbled.
DAMAGE = (
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
    ValueError,
    RuntimeError,
    SystemError,
)
#: The name of an array's one chunk.
CHUNK = "c.0.0"


def flux_digest(flux: NDArray[np.floating]) -> str:
    """Tells copies of one exposure, and shows whether the store gives back what it was given."""
    return xxhash.xxh3_64_hexdigest(flux.data)


def codec(dtype: np.dtype) -> "BloscCodec":
    """For model inputs, on which it is three times as fast as Zarr's default, and smaller."""
    from zarr.codecs import BloscCodec

    return BloscCodec(cname="lz4", clevel=5, shuffle="shuffle", typesize=dtype.itemsize)


@dataclass(frozen=True)
class Shape:
    """What an array holds."""

    rows: int
    grid: Grid
    dtype: np.dtype

    @property
    def row_bytes(self) -> int:
        return self.grid.pixels * self.dtype.itemsize


class Store:
    def __init__(self, output: Output) -> None:
        self._output, self.location = output, output.url(STORE)

    def create(self) -> None:
        """Start the store if there is none or its own metadata are lost, and `check` it."""
        if not self.attributes():
            attributes = {"format_version": FORMAT_VERSION}
            group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
            self._output.write(f"{STORE}/zarr.json", json.dumps(group, indent=1).encode())
        self.check()

    def check(self) -> None:
        """Raises unless there is a store that this version can use."""
        attributes = self.attributes()
        if not attributes and self.names():
            raise SurveyScorerError(f"{self.location}/zarr.json is damaged; the next run mends it")
        if not attributes:
            raise SurveyScorerError(
                f"there is no store at {self.location}. Every worker must see the output folder "
                "at the same path as the client: use a shared file system or s3://"
            )
        if attributes.get("format_version") not in range(1, FORMAT_VERSION + 1):
            raise UsageError(
                f"{self.location} has another format than this survey-scorer knows; "
                "upgrade, or use a new output folder"
            )

    def attributes(self, *, array: str | None = None) -> dict[str, Any]:
        """Those of the store or of one array. There are none if it is missing or garbled."""
        with explaining("read", self.location), contextlib.suppress(*DAMAGE):
            match self._metadata(array):
                case {"zarr_format": 3, "node_type": kind, "attributes": dict(attributes)}:
                    return attributes if kind == ("array" if array else "group") else {}
        return {}

    def set_attributes(self, attributes: dict[str, Any], *, array: str | None = None) -> None:
        """Replace those of the store or of one array. Unlike Zarr's, this survives a power cut."""
        name = f"{STORE}/{array}/zarr.json" if array else f"{STORE}/zarr.json"
        metadata = json.loads(self._output.read(name)) | {"attributes": attributes}
        self._output.write(name, json.dumps(metadata, indent=1).encode())

    def note_commit(self, commit: int) -> None:
        """Note how far the ledger has got, so that an older one from a backup is not believed."""
        attributes = self.attributes()
        if attributes.get("ledger_commit") != commit:
            self.set_attributes(attributes | {"ledger_commit": commit})

    def names(self) -> list[str]:
        """The arrays that `write` has made. Anything else in the store is the user's."""
        return [name for name in self._output.names(STORE) if re.fullmatch("[0-9a-f]{16}", name)]

    def write(
        self, rows: Sequence[SpectrumRow], spectra: Sequence[StoredSpectrum]
    ) -> list[SpectrumRow]:
        """Store spectra, in an array for each grid and number type, and give their rows with
        their places. Those with the same flux share a place."""
        alike: defaultdict[tuple[Grid, np.dtype], dict[str | None, NDArray]] = defaultdict(dict)
        for row, spectrum in zip(rows, spectra, strict=True):
            alike[spectrum.grid, spectrum.flux.dtype][row.flux_digest] = spectrum.flux
        places = {}
        for (grid, _), fluxes in alike.items():
            name = self._write_array(list(fluxes.values()), grid, list(fluxes))
            places.update({digest: (name, index) for index, digest in enumerate(fluxes)})
        return [row.placed(*places[row.flux_digest]) for row in rows]

    def load(self, rows: Sequence[SpectrumRow]) -> list[StoredSpectrum | None]:
        """The spectra of some rows, with None for any that is lost or does not match its digest."""
        by_array = defaultdict(list)
        for index, row in enumerate(rows):
            if row.array_name:
                by_array[row.array_name].append(index)
        spectra: list[StoredSpectrum | None] = [None] * len(rows)
        for name, indices in by_array.items():
            flux, grid = self._read_array(name)
            for index in indices:
                row, number = rows[index], rows[index].array_row or 0
                if row.measured and number < len(flux):
                    # A few rows are copied, or they would keep their whole array in memory.
                    found = flux[number].copy() if len(indices) < len(flux) else flux[number]
                    if flux_digest(found) == row.flux_digest:
                        spectra[index] = StoredSpectrum(found, row.measured, grid)
        return spectra

    def digests(self, name: str) -> list[str]:
        """The digest of each row of an array, as it reads now. A lost array has none."""
        flux, _ = self._read_array(name)
        return [flux_digest(row) for row in flux]

    def shape(self, name: str) -> Shape | None:
        """None for an array that is lost."""
        with explaining("read", self.location), contextlib.suppress(*DAMAGE):
            array = self._open(name)
            return Shape(array.shape[0], _grid(array), np.dtype(array.dtype))
        return None

    def sync(self, name: str) -> None:
        """Wait until an array is on the disk. Call this before deleting another copy of it."""
        if self._output.is_local and os.name == "posix":
            folder = Path(self.location, name)
            with explaining("write", self.location):
                for path in *folder.iterdir(), folder, folder.parent:
                    descriptor = os.open(path, os.O_RDONLY)
                    try:
                        os.fsync(descriptor)
                    finally:
                        os.close(descriptor)

    def remove(self, name: str) -> None:
        self._output.remove(f"{STORE}/{name}")

    def _write_array(
        self, fluxes: Sequence[NDArray], grid: Grid, digests: Sequence[str | None]
    ) -> str:
        import zarr

        name, shape = uuid.uuid4().hex[:16], (len(fluxes), grid.pixels)
        dtype = fluxes[0].dtype.newbyteorder("<")
        try:
            with explaining("write", self.location):
                zarr.create_array(
                    self._zarr,
                    name=name,
                    shape=shape,
                    chunks=shape,
                    dtype=dtype,
                    fill_value=np.nan,
                    compressors=None,
                    attributes=array_attributes(grid, digests),
                    dimension_names=("spectrum", "pixel"),
                    chunk_key_encoding={"name": "default", "separator": "."},
                )
                # The one chunk is its rows, end to end. Zarr would first join them in memory.
                with self._output.fs.open(
                    self._output.path(f"{STORE}/{name}/{CHUNK}"), "wb"
                ) as chunk:
                    for flux in fluxes:
                        chunk.write(flux.astype(dtype, copy=False).tobytes())
        except SurveyScorerError:
            with contextlib.suppress(SurveyScorerError):
                self.remove(name)
            raise
        return name

    def _read_array(self, name: str) -> tuple[NDArray, Grid]:
        """An array that is lost or garbled has no rows."""
        with explaining("read", self.location), contextlib.suppress(*DAMAGE):
            if plain := self._read_plain(name):
                return plain
            array = self._open(name)
            return np.asarray(array[:]), _grid(array)
        return np.empty(0), VERSION_1_GRID

    def _read_plain(self, name: str) -> tuple[NDArray, Grid] | None:
        """An array as `_write_array` leaves it, read straight into place. None for any other."""
        match self._metadata(name):
            case {
                "zarr_format": 3,
                "node_type": "array",
                "shape": [int(), int()] as shape,
                "data_type": "float16" | "float32" as kind,
                "chunk_grid": {"configuration": {"chunk_shape": chunks}},
                "chunk_key_encoding": {"name": "default", "configuration": {"separator": "."}},
                "codecs": [{"name": "bytes", "configuration": {"endian": "little"}}],
                "attributes": {"grid": grid},
            } if chunks == shape:
                fs, path = self._output.fs, self._output.path(f"{STORE}/{name}/{CHUNK}")
                dtype = np.dtype(kind).newbyteorder("<")
                with fs.open(path, "rb") as chunk:
                    if chunk.seek(0, os.SEEK_END) != math.prod(shape) * dtype.itemsize:
                        return None
                    chunk.seek(0)
                    flux = np.empty(shape, dtype)
                    chunk.readinto(flux.reshape(-1).view(np.uint8))
                return flux, Grid.model_validate(grid)
        return None

    def _metadata(self, array: str | None) -> Any:
        name = f"{STORE}/{array}/zarr.json" if array else f"{STORE}/zarr.json"
        return json.loads(self._output.fs.cat_file(self._output.path(name)))

    @cached_property
    def _zarr(self) -> "ZarrStore":
        from zarr.storage import FsspecStore, LocalStore

        url = self.location
        return FsspecStore.from_url(url) if is_url(url) else LocalStore(url)

    def _open(self, name: str) -> "zarr.Array":
        import zarr

        return zarr.open_array(self._zarr, path=name, mode="r", zarr_format=3)


def array_attributes(grid: Grid, digests: Sequence[str | None]) -> dict[str, Any]:
    """What an array says of itself, so that it can be used without the ledger."""
    return {"grid": grid.model_dump(), "flux_digests": list(digests)}


def _grid(array: "zarr.Array") -> Grid:
    return Grid.model_validate(array.attrs.get("grid", VERSION_1_GRID))
