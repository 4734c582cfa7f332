"""The scripts that an astronomer would write in place of survey-scorer.

Each reads files, makes a model's input, and runs the model in batches. Neither measures a
velocity, looks for gaps or spikes, flags or stores anything. Of this package they use only the
description of the input. `throughput.py` checks that they make what `normalise` makes.
"""

import re
from collections.abc import Callable, Sequence
from pathlib import Path

import fitsio
import numpy as np
import onnxruntime as ort
from astropy.io import fits
from numpy.typing import NDArray
from scipy.ndimage import gaussian_filter1d

from survey_scorer.spectra.grid import Flux
from survey_scorer.spectra.preprocessing import Preprocessing

Prepare = Callable[[Path], tuple[str, Flux]]
"""Reads a file, and gives its star's name and the model's input."""


def open_model(graph: bytes) -> ort.InferenceSession:
    options = ort.SessionOptions()
    options.intra_op_num_threads = 1
    return ort.InferenceSession(graph, options, ["CPUExecutionProvider"])


def vote(
    paths: Sequence[Path], prepare: Prepare, model: ort.InferenceSession, batch_size: int
) -> list[tuple[str, NDArray[np.float32]]]:
    """Give each file's star and votes. ONNX Runtime runs the whole graph, meta-learner included."""
    place = [output.name for output in model.get_outputs()].index("votes")
    results: list[tuple[str, NDArray[np.float32]]] = []
    for start in range(0, len(paths), batch_size):
        stars, inputs = zip(*map(prepare, paths[start : start + batch_size]), strict=True)
        results += zip(stars, model.run(None, {"flux": np.stack(inputs)})[place], strict=True)
    return results


def tuned_script(preprocessing: Preprocessing) -> Prepare:
    """Make the script of someone who has profiled it, for HARPS alone.

    It relies on the even axis, and does not blur.
    """
    grid = preprocessing.grid
    width = round(preprocessing.continuum_width / grid.step)
    starts = np.arange(0, grid.pixels, width)
    phase = (np.arange(width, dtype=np.float32) + 0.5) / width
    blanked = _blanked(preprocessing)
    counts = np.add.reduceat(~blanked, starts)
    (known,) = np.nonzero(counts >= width / 4)

    def prepare(path: Path) -> tuple[str, Flux]:
        star, first, step, native = _read_with_fitsio(path)
        running = np.cumsum(native, dtype=np.float64)
        # Each edge lies in some pixel, and lacks the share of it that is to its red.
        places = np.clip((grid.edges - first) / step + 0.5, 0, native.size - 1e-6)
        pixels = places.astype(np.intp)
        at_edges = running[pixels] + native[pixels] * (places - pixels - 1)
        flux = np.diff(at_edges).astype(np.float32)

        flux[blanked] = 0
        means = np.add.reduceat(flux, starts)[known] / counts[known]
        levels = np.interp(np.arange(-1, starts.size + 1), known, means).astype(np.float32)
        lines = levels[:-1, None] + np.diff(levels)[:, None] * phase
        flux /= np.maximum(lines.ravel()[width // 2 :][: grid.pixels], 1e-30)
        flux[blanked] = 1
        return star, np.clip(flux, 0, 3, out=flux)

    return prepare


def _read_with_fitsio(path: Path) -> tuple[str, float, float, NDArray[np.floating]]:
    """Give the star, the first wavelength, the step and the flux.

    fitsio takes over a second to parse a HARPS header, so the cards are found as bytes.
    """
    with path.open("rb") as stream:
        header = stream.read(4 * 2880)

    def card(keyword: bytes) -> str:
        found = re.search(keyword.ljust(8) + rb"= *'?([^'/]{1,70})", header)
        assert found, f"{keyword!r} is not among the first cards of {path}"
        return found[1].decode()[:20].strip()

    with fitsio.FITS(str(path)) as hdus:
        if int(card(b"NAXIS")):
            return card(b"OBJECT"), float(card(b"CRVAL1")), float(card(b"CDELT1")), hdus[0].read()
        wavelength, flux = (hdus[1].read_column(name).ravel() for name in ("WAVE", "FLUX"))
    return card(b"OBJECT"), wavelength[0], np.ptp(wavelength[[0, -1]]) / (flux.size - 1), flux


def astropy_script(preprocessing: Preprocessing) -> Prepare:
    """Make the script that most people would write, for HARPS or LAMOST and the starter."""
    grid, blanked = preprocessing.grid, _blanked(preprocessing)

    def prepare(path: Path) -> tuple[str, Flux]:
        star, wavelength, native, power = _read_with_astropy(path)
        widths = np.gradient(wavelength)
        running = np.cumsum(native * widths, dtype=float)
        flux = np.diff(np.interp(grid.edges, wavelength + widths / 2, running))
        fwhm = 5500 * np.sqrt(preprocessing.resolving_power**-2 - power**-2)
        flux = gaussian_filter1d(flux, fwhm / 2.355 / grid.step)
        continuum = gaussian_filter1d(flux, preprocessing.continuum_width / grid.step)
        flux = np.divide(flux, continuum, out=np.ones_like(flux), where=~blanked & (continuum > 0))
        return star, np.clip(flux, 0, 3).astype(np.float32)

    return prepare


def _read_with_astropy(path: Path) -> tuple[str, NDArray, NDArray, float]:
    """Give the star, the wavelengths in air, the flux and the resolving power."""
    with fits.open(path) as hdus:
        header = hdus[0].header
        if header.get("TELESCOP") == "LAMOST":
            (row,) = hdus[1].data
            good = row["IVAR"] > 0
            return header["DESIG"], row["WAVELENGTH"][good] / 1.00028, row["FLUX"][good], 1800
        if header["NAXIS"]:
            flux = hdus[0].data.astype(float)
            wavelength = header["CRVAL1"] + header["CDELT1"] * np.arange(flux.size)
        else:
            wavelength, flux = (hdus[1].data[name][0].astype(float) for name in ("WAVE", "FLUX"))
        return header["OBJECT"], wavelength, flux, 115_000


def _blanked(preprocessing: Preprocessing) -> NDArray[np.bool_]:
    blanked = np.zeros(preprocessing.grid.pixels, dtype=bool)
    for band in preprocessing.blank:
        blanked[preprocessing.grid.between(*band)] = True
    return blanked
