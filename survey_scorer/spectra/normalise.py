"""From a stored spectrum to a model's input. Training and scoring both use this code."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra import continuum, input_kernels, kernels
from survey_scorer.spectra.bridging import bridge_gaps
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS, STORE_GRID, Flux, Grid
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.spectra.resolution import FWHM_PER_SIGMA, REFERENCE_WAVELENGTH, fwhm_angstrom
from survey_scorer.spectra.stored import StoredSpectrum

#: The least resolving power that is scored, as a share of the model's.
MIN_RESOLUTION = 0.8
#: The paper's cubic is safely above zero at this share of the median flux.
SAFE_CONTINUUM = 0.05
#: Noise in a faint continuum can put normalised flux anywhere; it is clipped to this range.
FLUX_RANGE = (0.0, 3.0)


@dataclass(frozen=True)
class ModelInput:
    """A spectrum as a model takes it."""

    flux: Flux
    """The normalised flux on the model's grid. It is finite, and exactly 1 where there are no data
    (0 after the paper's steps)."""
    coverage: float
    """The share of the model's pixels, blanked ones aside, that the spectrum has."""


def normalise(
    spectrum: StoredSpectrum, preprocessing: Preprocessing, *, out: Flux | None = None
) -> ModelInput:
    """Make a model's input, in `out` if that is given.

    Raises `UnusableSpectrumError` if the spectrum is too short or too coarse for the model.
    """
    flux = np.empty(preprocessing.grid.pixels, dtype=np.float32) if out is None else out
    steps = _paper_steps if preprocessing.steps == "paper" else _default_steps
    normalised = ModelInput(flux, coverage=steps(spectrum, preprocessing, flux))
    if normalised.coverage < preprocessing.min_coverage:
        grid = preprocessing.grid
        raise UnusableSpectrumError(
            "too little coverage",
            f"{np.floor(100 * normalised.coverage):.0f}% of the model's range, "
            f"{grid.start:.0f}-{grid.end:.0f} A; it needs {preprocessing.min_coverage:.0%}",
        )
    power = spectrum.measured.resolving_power
    if power < MIN_RESOLUTION * preprocessing.resolving_power:
        raise UnusableSpectrumError(
            "resolution too low",
            f"resolving power {power:,.0f}; the model's is {preprocessing.resolving_power:,.0f}",
        )
    return normalised


def _default_steps(spectrum: StoredSpectrum, preprocessing: Preprocessing, out: Flux) -> float:
    """Fill `out` by shifting to rest, blurring, blanking and dividing by the continuum.

    Returns the coverage.
    """
    grid, stored = preprocessing.grid, spectrum.grid
    fine, margin = _fine_grid(preprocessing)
    flux = spectrum.despiked
    if preprocessing.bridge:
        flux = bridge_gaps(flux, int(preprocessing.bridge / stored.step))
    doppler = 1 + (spectrum.measured.rv_kms or 0) / SPEED_OF_LIGHT_KMS
    # Where the fine grid begins and how wide its pixels are, in stored pixels of the moving star.
    first = (fine.start * doppler - stored.start) / stored.step
    width = fine.step * doppler / stored.step
    flux = input_kernels.rebin_even(flux, first, width, fine.pixels)
    weights = _blur_weights(fine, spectrum.measured.resolving_power, preprocessing.resolving_power)
    flux = input_kernels.convolve(flux, weights)[margin:-margin]
    if flux.size > grid.pixels:
        flux = input_kernels.average_parts(flux, flux.size // grid.pixels)

    bands, unblanked = _blank_bands(preprocessing)
    for band in bands:
        flux[band] = np.nan
    input_kernels.flatten(flux, _continuum(flux, preprocessing), *FLUX_RANGE, out)
    return input_kernels.count_present(flux) / unblanked


def _continuum(flux: Flux, preprocessing: Preprocessing) -> Flux:
    """Estimate the continuum of flux on the model's grid, in the way that it asks for."""
    width = preprocessing.continuum_width / preprocessing.grid.step
    if preprocessing.continuum == "gaussian":  # for low resolution, where lines fill every pixel
        return input_kernels.convolve(flux, _continuum_weights(width))
    if preprocessing.continuum == "percentile":
        return continuum.percentile_continuum(flux, max(round(width), 1))
    return continuum.mean_continuum(flux, max(round(width), 1))


def _paper_steps(spectrum: StoredSpectrum, preprocessing: Preprocessing, out: Flux) -> float:
    """Fill `out` as in the paper's section 3.6: resample, and divide by a fitted cubic.

    Gaps are zeros, as in the archive's files, and enter the fit as such. Returns the coverage.
    """
    edges, stored = preprocessing.grid.edges, spectrum.flux32
    # Gaps become zeros first, or rounding could spread a NaN to the pixel beside it.
    flux = kernels.rebin(spectrum.grid.centres, np.nan_to_num(stored), edges)
    flux[np.isnan(flux)] = 0
    cubic = kernels.cubic_continuum(flux)
    out[:] = 0
    np.divide(flux, cubic, out=out, where=cubic > SAFE_CONTINUUM)
    missing = np.isnan(stored) & ~_blanked(spectrum.grid, preprocessing.blank)
    return float(1 - missing[spectrum.grid.between(edges[0], edges[-1])].mean())


@lru_cache
def _fine_grid(preprocessing: Preprocessing) -> tuple[Grid, int]:
    """The grid to blur on, and the pixels by which it passes each end of the model's.

    It divides the model's pixels, to about 8 in a resolution element: exact enough, and cheap.
    """
    grid, fwhm = preprocessing.grid, REFERENCE_WAVELENGTH / preprocessing.resolving_power
    wanted_parts = round(8 * grid.step / fwhm)
    most_parts = int(grid.step / STORE_GRID.step)  # any more would be finer than the store
    parts = max(min(wanted_parts, most_parts), 1)
    step = grid.step / parts
    margin = int(2.5 * fwhm / step) + 1
    pixels = grid.pixels * parts + 2 * margin
    return Grid(start=grid.start - margin * step, step=step, pixels=pixels), margin


@lru_cache
def _blanked(grid: Grid, bands: tuple[tuple[float, float], ...]) -> NDArray[np.bool_]:
    """Which pixels of a grid overlap any of some bands of wavelength."""
    blanked = np.zeros(grid.pixels, dtype=bool)
    for band in bands:
        blanked[grid.between(*band)] = True
    return blanked


@lru_cache
def _blank_bands(preprocessing: Preprocessing) -> tuple[list[slice], int]:
    """The model's pixels that are blanked, and the number of those that are not."""
    grid, bands = preprocessing.grid, preprocessing.blank
    return [grid.between(*band) for band in bands], int(np.count_nonzero(~_blanked(grid, bands)))


@lru_cache(maxsize=32)
def _blur_weights(grid: Grid, power: float, wanted_power: float) -> NDArray[np.float32]:
    """The weights of the Gaussians that lower the resolving `power` to `wanted_power`.

    Widths add in quadrature. There is a row for each block of the grid, as `convolve` takes them.
    """
    middles = grid.centres[input_kernels.block_middles(grid.pixels)]
    have, wanted = fwhm_angstrom(power, middles), fwhm_angstrom(wanted_power, middles)
    fwhm = np.sqrt(np.maximum(wanted**2 - have**2, 0))
    return input_kernels.gaussian_weights(fwhm / (FWHM_PER_SIGMA * grid.step))


@lru_cache
def _continuum_weights(sigma: float) -> NDArray[np.float32]:
    return input_kernels.gaussian_weights(np.array([sigma]))
