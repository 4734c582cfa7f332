"""Simulated exposures as FITS files, laid out as ESO's pipelines lay out real ones."""

from pathlib import Path
from typing import Literal

import numpy as np
import rustfits

from survey_scorer.spectra.exposure import Exposure

Layout = Literal["s1d", "phase3"]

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


def write_fits(exposure: Exposure, path: str | Path, layout: Layout = "phase3") -> None:
    """Write a HARPS `s1d` image, or the Phase 3 table that the archive serves."""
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
    # astropy takes 0.2 s to write a row this wide.
    with rustfits.FITS(str(path), "w+") as file:
        if layout == "s1d":
            file.write_image(exposure.flux)
        else:
            size = wavelength.size
            row = np.empty(1, [("WAVE", "f8", size), ("FLUX", "f4", size), ("ERR", "f4", size)])
            row[0] = wavelength, exposure.flux, np.nan  # the archive's errors are all NaN too
            file.write_table(row, extname="SPECTRUM", header={"NELEM": size, **_COLUMN_CARDS})
        file[0].header.update({key: value for key, value in cards.items() if value is not None})
