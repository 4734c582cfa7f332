"""From a stored spectrum to a model's input. Training and scoring both come through here."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra import continuum, kernels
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
    flux: Flux
    """On the model's grid, near 1, and finite everywhere. A pixel with no data is exactly 1."""
    coverage: float
    """The share of the model's pixels, blanked ones aside, that the spectrum has."""


def normalise(spectrum: StoredSpectrum, preprocessing: Preprocessing) -> ModelInput:
    """Raises `UnusableSpectrumError` if the spectrum is too short or too coarse for the model."""
    steps = _paper_steps if preprocessing.steps == "paper" else _default_steps
    normalised = steps(spectrum, preprocessing)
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


def _default_steps(spectrum: StoredSpectrum, preprocessing: Preprocessing) -> ModelInput:
    grid = preprocessing.grid
    fine, margin = _fine_grid(preprocessing)
    doppler = 1 + (spectrum.measured.rv_kms or 0) / SPEED_OF_LIGHT_KMS
    flux = spectrum.despiked
    if preprocessing.bridge:
        flux = bridge_gaps(flux, int(preprocessing.bridge / spectrum.grid.step))
    flux = kernels.rebin(spectrum.grid.centres, flux, fine.edges * doppler)
    sigma = _blur_sigma(fine, spectrum.measured.resolving_power, preprocessing.resolving_power)
    flux = kernels.blur(flux, sigma)[margin:-margin]
    if flux.size > grid.pixels:
        flux = flux.reshape(grid.pixels, -1).mean(axis=1)

    blanked = _blanked(grid, preprocessing.blank)
    flux[blanked] = np.nan
    coverage = np.count_nonzero(~np.isnan(flux)) / np.count_nonzero(~blanked)
    width = preprocessing.continuum_width / grid.step
    if preprocessing.continuum == "gaussian":
        level = continuum.gaussian_continuum(flux, width)
    elif preprocessing.continuum == "percentile":
        level = continuum.percentile_continuum(flux, max(round(width), 1))
    else:
        level = continuum.mean_continuum(flux, max(round(width), 1))
    flux = continuum.divide(flux, level)
    flux[np.isnan(flux)] = 1
    return ModelInput(np.clip(flux, *FLUX_RANGE, out=flux), coverage)


def _paper_steps(spectrum: StoredSpectrum, preprocessing: Preprocessing) -> ModelInput:
    """Section 3.6. Gaps are zeros, as in the archive's files, and enter the fit as such."""
    # Pixels that coincide with the store's must not take in a neighbouring gap by rounding.
    edges = preprocessing.grid.edges
    flux = kernels.rebin(spectrum.grid.centres, np.nan_to_num(spectrum.flux32), edges)
    flux[np.isnan(flux)] = 0
    missing = np.isnan(spectrum.flux) & ~_blanked(spectrum.grid, preprocessing.blank)
    coverage = 1 - missing[spectrum.grid.between(edges[0], edges[-1])].mean()
    cubic = kernels.cubic_continuum(flux)
    flux = np.divide(flux, cubic, out=np.zeros_like(flux), where=cubic > SAFE_CONTINUUM)
    return ModelInput(flux, float(coverage))


@lru_cache
def _fine_grid(preprocessing: Preprocessing) -> tuple[Grid, int]:
    """The grid to blur on, and the pixels by which it passes each end of the model's.

    It divides the model's pixels, to about 8 in a resolution element: exact enough, and cheap.
    """
    grid, fwhm = preprocessing.grid, REFERENCE_WAVELENGTH / preprocessing.resolving_power
    parts = max(min(round(8 * grid.step / fwhm), int(grid.step / STORE_GRID.step)), 1)
    step = grid.step / parts
    margin = int(2.5 * fwhm / step) + 1
    pixels = grid.pixels * parts + 2 * margin
    return Grid(start=grid.start - margin * step, step=step, pixels=pixels), margin


@lru_cache
def _blanked(grid: Grid, bands: tuple[tuple[float, float], ...]) -> NDArray[np.bool_]:
    blanked = np.zeros(grid.pixels, dtype=bool)
    for band in bands:
        blanked[grid.between(*band)] = True
    return blanked


@lru_cache(maxsize=8)
def _blur_sigma(grid: Grid, power: float, wanted_power: float) -> NDArray[np.float64]:
    """In pixels. Gaussian widths add in quadrature."""
    have, wanted = fwhm_angstrom(power, grid.centres), fwhm_angstrom(wanted_power, grid.centres)
    return np.sqrt(np.maximum(wanted**2 - have**2, 0)) / (FWHM_PER_SIGMA * grid.step)
