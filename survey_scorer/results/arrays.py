"""Writing and reading one array of the store: a Zarr 3 array with a single, uncompressed chunk.

Blosc would save three tenths of the bytes of float16, and make writing about three times as slow.
The arrays that version 0.1.0 compressed are read all the same.
"""

import json
import math
import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from survey_scorer.locations import is_url
from survey_scorer.results.output import STORE, Output
from survey_scorer.spectra.grid import Grid

if TYPE_CHECKING:
    import zarr
    from zarr.abc.store import Store as ZarrStore

#: The grid of every array of version 1. Those do not record their grid.
VERSION_1_GRID = Grid(start=3766.5, step=0.03, pixels=105_350)
#: The name of an array's one chunk.
CHUNK = "c.0.0"


@dataclass(frozen=True)
class ArrayInfo:
    """The size, wavelength grid and number type of an array."""

    rows: int
    grid: Grid
    dtype: np.dtype

    @property
    def row_bytes(self) -> int:
        return self.grid.pixels * self.dtype.itemsize


class ArrayFiles:
    """The files of a store's arrays. Errors of Zarr and of the file system are left to the caller.

    Zarr is slow to import, so each method that needs it imports it.
    """

    def __init__(self, output: Output) -> None:
        self._output = output

    def write(self, name: str, fluxes: dict[str | None, NDArray], grid: Grid) -> None:
        """Write an array with a row for each flux. `fluxes` holds them by their digests."""
        import zarr

        rows = list(fluxes.values())
        shape, dtype = (len(rows), grid.pixels), rows[0].dtype.newbyteorder("<")
        zarr.create_array(
            self._zarr_store,
            name=name,
            shape=shape,
            chunks=shape,
            dtype=dtype,
            fill_value=np.nan,
            compressors=None,
            attributes=array_attributes(grid, list(fluxes)),
            dimension_names=("spectrum", "pixel"),
            chunk_key_encoding={"name": "default", "separator": "."},
        )
        # The chunk is just the rows, end to end. Zarr would first join them in memory.
        with self._output.fs.open(self._chunk_path(name), "wb") as chunk:
            for flux in rows:
                chunk.write(flux.astype(dtype, copy=False).tobytes())

    def read(self, name: str) -> tuple[NDArray, Grid]:
        """Read an array's flux, of shape (spectra, pixels), and its grid."""
        found = self._read_without_zarr(name)
        if found:
            return found
        array = self._open(name)
        return np.asarray(array[:]), _grid_of(array)

    def info(self, name: str) -> ArrayInfo:
        array = self._open(name)
        return ArrayInfo(array.shape[0], _grid_of(array), np.dtype(array.dtype))

    def metadata(self, array: str | None) -> Any:
        """Read the `zarr.json` of an array or, for None, of the store itself."""
        return json.loads(self._output.fs.cat_file(self._output.path(metadata_file(array))))

    def _read_without_zarr(self, name: str) -> tuple[NDArray, Grid] | None:
        """Read an array that is just as `write` leaves it. Returns None for any other.

        Zarr copies the chunk on its way, and takes over three times as long for 64 HARPS spectra.
        That would slow rescoring, and to import it would slow `explain` and `report`.
        """
        match self.metadata(name):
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
                dtype = np.dtype(kind).newbyteorder("<")
                with self._output.fs.open(self._chunk_path(name), "rb") as chunk:
                    if chunk.seek(0, os.SEEK_END) != math.prod(shape) * dtype.itemsize:
                        return None
                    chunk.seek(0)
                    flux = np.empty(shape, dtype)
                    chunk.readinto(flux.reshape(-1).view(np.uint8))
                return flux, Grid.model_validate(grid)
        return None

    def _chunk_path(self, name: str) -> str:
        return self._output.path(f"{STORE}/{name}/{CHUNK}")

    @cached_property
    def _zarr_store(self) -> "ZarrStore":
        from zarr.storage import FsspecStore, LocalStore

        url = self._output.url(STORE)
        return FsspecStore.from_url(url) if is_url(url) else LocalStore(url)

    def _open(self, name: str) -> "zarr.Array":
        import zarr

        return zarr.open_array(self._zarr_store, path=name, mode="r", zarr_format=3)


def metadata_file(array: str | None) -> str:
    """Name, within the output folder, the `zarr.json` of an array or of the store itself."""
    return f"{STORE}/{array}/zarr.json" if array else f"{STORE}/zarr.json"


def array_attributes(grid: Grid, digests: Sequence[str | None]) -> dict[str, Any]:
    """Make the attributes by which an array can be used without the ledger."""
    return {"grid": grid.model_dump(), "flux_digests": list(digests)}


def _grid_of(array: "zarr.Array") -> Grid:
    return Grid.model_validate(array.attrs.get("grid", VERSION_1_GRID))
