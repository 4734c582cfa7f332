"""Simulated exposures as FITS files, laid out as ESO's pipelines lay out real ones."""

from pathlib import Path
from typing import Literal

import numpy as np
from astropy.io import fits

from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.hdu import BLOCK_BYTES

LayoutName = Literal["s1d", "phase3"]

_COLUMN_CARDS = {
    "TUNIT1": "angstrom",
    "TUNIT2": "adu",
    "TUNIT3": "adu",
    "TUCD1": "em.wl;obs.atmos",
    "TUCD2": "phot.flux.density;em.wl;stat.uncalib",
    "TUCD3": "stat.error;phot.flux.density;em.wl;stat.uncalib",
    "TUTYP1": "spec:Data.SpectralAxis.Value",
    "TUTYP2": "spec:Data.FluxAxis.Value",
    "TUTYP3": "spec:Data.FluxAxis.Accuracy.StatError",
}


def write_fits(exposure: Exposure, path: str | Path, layout: LayoutName = "phase3") -> None:
    """Write an exposure as a FITS file that is marked as simulated.

    Parameters
    ----------
    exposure
        The spectrum, as `observe` gives it.
    path
        The file to write.
    layout
        `"s1d"` for an image as the HARPS pipeline writes it, or `"phase3"` for the table that
        ESO's archive serves.
    """
    observation, wavelength = exposure.observation, exposure.wavelength_air
    cards = {
        "OBJECT": observation.star,
        "RA": observation.ra,
        "DEC": observation.dec,
        "MJD-OBS": observation.mjd,
        "INSTRUME": observation.instrument,
        "SIMULATD": True,
    }
    if layout == "s1d":
        cards |= {
            "CRPIX1": 1.0,
            "CRVAL1": float(wavelength[0]),
            "CDELT1": round(float(wavelength[1] - wavelength[0]), 9),
            "CTYPE1": "Angstrom",
            "BUNIT": "Relative Flux",
        }
    else:
        cards |= {
            "PRODCATG": "SCIENCE.SPECTRUM",
            "SPECSYS": "BARYCENT",
            "SPEC_RES": exposure.resolving_power,
            "FLUXCAL": "UNCALIBRATED",
            "CONTNORM": False,
            "WAVELMIN": float(wavelength[0]) / 10,
            "WAVELMAX": float(wavelength[-1]) / 10,
        }
    primary = fits.PrimaryHDU(exposure.flux if layout == "s1d" else None)
    primary.header.update({key: value for key, value in cards.items() if value is not None})
    with Path(path).open("wb") as stream:
        primary.writeto(stream)
        if layout == "phase3":
            stream.write(_table(exposure))


def _table(exposure: Exposure) -> bytes:
    """The bytes of a Phase 3 file's extension, which astropy would take 0.2 s to write."""
    size = exposure.flux.size
    row = np.empty(1, [("WAVE", ">f8", size), ("FLUX", ">f4", size), ("ERR", ">f4", size)])
    row[0] = exposure.wavelength_air, exposure.flux, np.nan  # the archive's errors are all NaN too
    header = fits.BinTableHDU(name="SPECTRUM").header
    header.update(NAXIS1=row.nbytes, NAXIS2=1, TFIELDS=3, NELEM=size)
    for number, (name, code) in enumerate({"WAVE": "D", "FLUX": "E", "ERR": "E"}.items(), start=1):
        header.update({f"TTYPE{number}": name, f"TFORM{number}": f"{size}{code}"})
    header.update(_COLUMN_CARDS)
    return header.tostring().encode() + row.tobytes() + bytes(-row.nbytes % BLOCK_BYTES)
