"""The Zarr store: a group of arrays of shape (spectra, pixels), each with its own grid.

An array has a random name, is written once by one task, and counts only when the ledger refers
to it. So tasks need no coordination, and one that is killed or repeated can damage nothing.
"""

import contextlib
import json
import os
import re
import uuid
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.locations import explaining
from survey_scorer.results.arrays import VERSION_1_GRID, ArrayFiles, ArrayInfo, metadata_file
from survey_scorer.results.output import STORE, Output
from survey_scorer.results.rows import SpectrumRow
from survey_scorer.spectra.grid import Grid
from survey_scorer.spectra.stored import StoredSpectrum

if TYPE_CHECKING:
    from zarr.codecs import BloscCodec

FORMAT_VERSION = 2
#: What Zarr, JSON and Blosc raise for an array that is lost or garbled.
DAMAGE = (
    FileNotFoundError,
    IsADirectoryError,
    NotADirectoryError,
    ValueError,
    RuntimeError,
    SystemError,
)


def flux_digest(flux: NDArray[np.floating]) -> str:
    """Hash a spectrum's flux, to recognise its copies and to detect damage in the store."""
    return xxhash.xxh3_64_hexdigest(flux.data)


def codec(dtype: np.dtype) -> "BloscCodec":
    """Return the Zarr codec for matrices of model inputs. The store itself is not compressed.

    On those it is three times as fast as Zarr's default, and gives smaller files.
    """
    from zarr.codecs import BloscCodec

    return BloscCodec(cname="lz4", clevel=5, shuffle="shuffle", typesize=dtype.itemsize)


class Store:
    """The stored spectra of an output folder."""

    def __init__(self, output: Output) -> None:
        self.location = output.url(STORE)
        self._output, self._arrays = output, ArrayFiles(output)

    def create(self) -> None:
        """Create the store if there is none or its `zarr.json` is lost, and then `check` it."""
        if not self.attributes():
            attributes = {"format_version": FORMAT_VERSION}
            group = {"zarr_format": 3, "node_type": "group", "attributes": attributes}
            self._output.write(metadata_file(None), json.dumps(group, indent=1).encode())
        self.check()

    def check(self) -> None:
        """Raise an error unless there is a store that this version can use."""
        attributes = self.attributes()
        if not attributes and self.names():
            raise SurveyScorerError(
                f"{self.location}/zarr.json is damaged; the next run repairs it"
            )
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
        """Read the attributes of the store or of one array: none if it is missing or garbled."""
        with explaining("read", self.location), contextlib.suppress(*DAMAGE):
            match self._arrays.metadata(array):
                case {"zarr_format": 3, "node_type": kind, "attributes": dict(attributes)}:
                    return attributes if kind == ("array" if array else "group") else {}
        return {}

    def set_attributes(self, attributes: dict[str, Any], *, array: str | None = None) -> None:
        """Replace the attributes of the store or of one array.

        Zarr's own way of doing so could leave half a file after a power cut.
        """
        name = metadata_file(array)
        metadata = json.loads(self._output.read(name)) | {"attributes": attributes}
        self._output.write(name, json.dumps(metadata, indent=1).encode())

    def note_commit(self, commit: int) -> None:
        """Record the ledger's present commit, so that an older ledger from a backup is noticed."""
        attributes = self.attributes()
        if attributes.get("ledger_commit") != commit:
            self.set_attributes(attributes | {"ledger_commit": commit})

    def names(self) -> list[str]:
        """List the arrays that `write` has made. Anything else in the store is the user's."""
        return [name for name in self._output.names(STORE) if re.fullmatch("[0-9a-f]{16}", name)]

    def write(
        self, rows: Sequence[SpectrumRow], spectra: Sequence[StoredSpectrum]
    ) -> list[SpectrumRow]:
        """Store spectra, and return their rows with their places in the store.

        One array is written for each grid and number type. Spectra with equal flux share a place.
        """
        arrays: defaultdict[tuple[Grid, np.dtype], dict[str | None, NDArray]] = defaultdict(dict)
        for row, spectrum in zip(rows, spectra, strict=True):
            arrays[spectrum.grid, spectrum.flux.dtype][row.flux_digest] = spectrum.flux
        places = {}
        for (grid, _), fluxes in arrays.items():
            name = self._write_array(fluxes, grid)
            for array_row, digest in enumerate(fluxes):
                places[digest] = name, array_row
        return [row.placed(*places[row.flux_digest]) for row in rows]

    def load(self, rows: Sequence[SpectrumRow]) -> list[StoredSpectrum | None]:
        """Load the spectrum of each row, or None if it is lost or does not match its digest."""
        by_array = defaultdict(list)
        for index, row in enumerate(rows):
            if row.array_name:
                by_array[row.array_name].append(index)
        spectra: list[StoredSpectrum | None] = [None] * len(rows)
        for name, indices in by_array.items():
            array, grid = self._read_array(name)
            for index in indices:
                row = rows[index]
                array_row = row.array_row or 0
                if not row.measured or array_row >= len(array):
                    continue
                flux = array[array_row]
                if len(indices) < len(array):
                    flux = flux.copy()  # or a few rows would keep their whole array in memory
                if flux_digest(flux) == row.flux_digest:
                    spectra[index] = StoredSpectrum(flux, row.measured, grid)
        return spectra

    def digests(self, name: str) -> list[str]:
        """Read an array and compute the digest of each row. A lost array has none."""
        flux, _ = self._read_array(name)
        return [flux_digest(row) for row in flux]

    def info(self, name: str) -> ArrayInfo | None:
        """Read an array's size, grid and number type. Returns None if the array is lost."""
        with explaining("read", self.location), contextlib.suppress(*DAMAGE):
            return self._arrays.info(name)
        return None

    def size(self, name: str) -> int:
        """Add up the bytes in an array's files."""
        return self._output.size(f"{STORE}/{name}")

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

    def _write_array(self, fluxes: dict[str | None, NDArray], grid: Grid) -> str:
        """Write an array under a new name, which is returned. A failure leaves nothing behind."""
        name = uuid.uuid4().hex[:16]
        try:
            with explaining("write", self.location):
                self._arrays.write(name, fluxes, grid)
        except SurveyScorerError:
            with contextlib.suppress(SurveyScorerError):
                self.remove(name)
            raise
        return name

    def _read_array(self, name: str) -> tuple[NDArray, Grid]:
        """Read an array's flux and grid. One that is lost or garbled has no rows."""
        with explaining("read", self.location), contextlib.suppress(*DAMAGE):
            return self._arrays.read(name)
        return np.empty(0), VERSION_1_GRID
