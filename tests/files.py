"""FITS files for the tests and benchmarks, written by astropy so that the reader is checked."""

import io
import os

import numpy as np
from astropy.io import fits

from survey_scorer.simulation import Star, observe, write_fits


def image_bytes(flux, cards):
    hdu = fits.PrimaryHDU(flux)
    hdu.header.update(cards)
    return _bytes(hdu)


def table_bytes(columns, cards=(), one_row=True, primary=None):
    if one_row:
        data = np.array(
            [tuple(columns.values())], [(n, c.dtype, c.size) for n, c in columns.items()]
        )
    else:
        data = np.rec.fromarrays(list(columns.values()), names=list(columns))
    table = fits.BinTableHDU(data)
    table.header.update(cards)
    primary = primary or fits.Header({"PRODCATG": "SCIENCE.SPECTRUM"})
    return _bytes(fits.PrimaryHDU(header=primary), table)


def phase3_bytes(test_data, s1d):
    """A whole HARPS Phase 3 file, composed of real headers and the flux of a real s1d."""
    headers = test_data / "spectra/headers"
    primary = fits.Header.fromstring((headers / "harps_adp_2017_primary.txt").read_text(), sep="\n")
    text = (headers / "harps_adp_2025_both_hdus.txt").read_text()
    extension = fits.Header.fromstring(text[text.index("XTENSION") :], sep="\n")
    flux, header = fits.getdata(s1d, header=True)
    wavelength = header["CRVAL1"] + header["CDELT1"] * np.arange(flux.size)
    columns = {"WAVE": wavelength, "FLUX": flux, "ERR": np.full_like(flux, np.nan)}
    return table_bytes(columns, extension["TU*"], primary=primary)


def write_star(path, number=0, **star):
    """A simulated HARPS s1d of a star that depends on `number`, as old as a settled file."""
    values = {"name": f"HD {1000 + number}", "ra": 1.0 + number % 350, "feh": number % 9 / 10 - 0.4}
    path.parent.mkdir(parents=True, exist_ok=True)
    write_fits(observe(Star(**values | star), seed=number, mjd=58000.0 + number), path, "s1d")
    return settle(path)


def settle(path):
    earlier = path.stat().st_mtime_ns - 60 * 10**9
    os.utime(path, ns=(earlier, earlier))
    return path


def _bytes(*hdus):
    content = io.BytesIO()
    fits.HDUList(list(hdus)).writeto(content, output_verify="ignore")
    return content.getvalue()
