"""A table with columns of wavelength and flux, as ESO's Phase 3: one row, or a row a pixel."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.fitsfile import FitsFile
from survey_scorer.spectra.layouts import plain
from survey_scorer.spectra.layouts.gaps import with_gaps


def recognises(file: FitsFile) -> bool:
    hdu = plain.spectrum_hdu(file)
    return hdu is not None and hdu.is_table


def read(file: FitsFile, *, vacuum: bool = False) -> Iterator[Exposure]:
    """`vacuum` gives the medium of a column of wavelengths that does not say its own."""
    hdu = plain.spectrum_hdu(file)
    assert hdu

    def column(names: tuple[str, ...]) -> tuple[str, NDArray]:
        name = hdu.find_column(*names) or ""
        values = hdu.column(name)
        if not plain.count_pixels(values.shape) or values.dtype.kind not in "fiu":
            raise UnusableSpectrumError("no spectrum", f"the column {name.upper()} has no numbers")
        return name, values.ravel()

    _, flux = column(plain.FLUXES)
    flux = with_gaps(flux, hdu.columns, lambda name: hdu.column(name).ravel())
    name, axis = column(plain.WAVELENGTHS)
    if name == "loglam":
        with np.errstate(over="ignore"):
            axis = 10 ** axis.astype(np.float64)
    header, number = hdu.header, hdu.columns[name]
    # In a Phase 3 table `em.wl` alone is a vacuum wavelength, and `em.wl;obs.atmos` an air one.
    ucd = header.upper(f"TUCD{number}")
    implied = "OBS.ATMOS" not in ucd if "EM.WL" in ucd else vacuum or name in plain.IN_VACUUM
    unit = header.text(f"TUNIT{number}")
    vacuum = plain.is_vacuum(header, unit, implied) and name not in plain.IN_AIR
    yield plain.to_exposure(header, axis, flux, unit=unit, vacuum=vacuum)
