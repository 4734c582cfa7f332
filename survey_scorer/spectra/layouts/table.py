"""A table with columns of wavelength and flux, as ESO's Phase 3: one row, or a row a pixel."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.hdu import Hdu
from survey_scorer.spectra.layouts import plain
from survey_scorer.spectra.layouts.gaps import mask_bad_pixels


def recognises(file: FitsFile) -> bool:
    """Whether the HDU that can hold a spectrum is a table."""
    hdu = plain.spectrum_hdu(file)
    return hdu is not None and hdu.is_table


def read(file: FitsFile, *, vacuum: bool = False) -> Iterator[Exposure]:
    """Yield the table's one spectrum.

    `vacuum` gives the medium of a column of wavelengths that does not state its own.
    """
    hdu = plain.spectrum_hdu(file)
    assert hdu

    _, flux = _first_column(hdu, plain.FLUXES)
    flux = mask_bad_pixels(flux, hdu.columns, lambda name: hdu.column(name).ravel())
    name, axis = _first_column(hdu, plain.WAVELENGTHS)
    if name == "loglam":
        with np.errstate(over="ignore"):
            axis = 10 ** axis.astype(np.float64)
    header, number = hdu.header, hdu.columns[name]
    # In a Phase 3 table `em.wl` alone is a vacuum wavelength, and `em.wl;obs.atmos` an air one.
    ucd = header.upper(f"TUCD{number}")
    implied = vacuum or name in plain.IN_VACUUM
    if "EM.WL" in ucd:
        implied = "OBS.ATMOS" not in ucd
    unit = header.text(f"TUNIT{number}")
    vacuum = plain.is_vacuum(header, unit, implied) and name not in plain.IN_AIR
    yield plain.to_exposure(header, axis, flux, unit=unit, vacuum=vacuum)


def _first_column(hdu: Hdu, names: tuple[str, ...]) -> tuple[str, NDArray]:
    """The first of some names that is a column's, and that column's numbers as one flat array."""
    name = hdu.find_column(*names) or ""
    values = hdu.column(name)
    if not plain.count_pixels(values.shape) or values.dtype.kind not in "fiu":
        raise UnusableSpectrumError("no spectrum", f"the column {name.upper()} has no numbers")
    return name, values.ravel()
