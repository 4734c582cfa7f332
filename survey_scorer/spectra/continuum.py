"""Local levels of the flux: the continuum, and the limits beyond which a pixel is a spike."""

import numpy as np
from numpy.typing import NDArray

from survey_scorer.spectra import kernels
from survey_scorer.spectra.grid import Flux, Grid

CONTINUUM_QUANTILE = 0.9
#: 6 A of the store's grid.
SPIKE_WINDOW = 200
#: In Angstrom. Anything wider is a line in emission, which the domain test must see.
WIDEST_SPIKE = 6.0


def mean_continuum(flux: Flux, width: int) -> Flux:
    """A line through the mean of each `width` pixels.

    It lies below the true continuum, but noise cannot move it. Noise lifts a percentile, and since
    it follows the blaze, that prints a spectrograph's orders on the flux for a model to read.
    """
    return _spread(kernels.window_means(flux, width), width, flux.size)


def percentile_continuum(flux: Flux, width: int) -> Flux:
    """A line through the 90th percentile of each `width` pixels."""
    return _spread(kernels.window_quantiles(flux, width, CONTINUUM_QUANTILE), width, flux.size)


def gaussian_continuum(flux: Flux, sigma: float) -> Flux:
    """The Gaussian-weighted mean: at low resolution no pixel shows the true continuum."""
    return kernels.blur(flux, np.full(flux.size, sigma))


def divide(flux: Flux, continuum: Flux) -> Flux:
    """Flux over continuum, and NaN where the continuum is not above zero."""
    return np.divide(flux, np.where(continuum > 0, continuum, np.float32(np.nan)))


def mask_spikes(flux: Flux, grid: Grid) -> Flux:
    """Bridge with a straight line what stands far above the pixels around it, or far below zero.

    "Far" follows the local scatter, from noise and from lines alike, so that neither is clipped:
    in pure noise the upper limit is over 6 sigma.
    """
    top = kernels.window_quantiles(flux, SPIKE_WINDOW, CONTINUUM_QUANTILE)
    margin = 4 * (top - kernels.window_quantiles(flux, SPIKE_WINDOW, 0.5)) + 0.1 * np.abs(top)
    highest = _spread(top + margin, SPIKE_WINDOW, flux.size)
    lowest = _spread(-margin, SPIKE_WINDOW, flux.size)
    (spikes,) = np.nonzero((flux > highest) | (flux < lowest))
    run = np.cumsum(np.diff(spikes, prepend=-2) > 1)
    spikes = spikes[np.bincount(run)[run] * grid.step <= WIDEST_SPIKE]
    if not spikes.size:
        return flux
    beside = np.setdiff1d(np.clip(np.r_[spikes - 1, spikes + 1], 0, flux.size - 1), spikes)
    masked = flux.copy()
    masked[spikes] = np.interp(spikes, beside, flux[beside])
    return masked


def _spread(levels: NDArray[np.floating], width: int, pixels: int) -> Flux:
    """One level a window to one a pixel, bridging the windows that have none."""
    (known,) = np.nonzero(~np.isnan(levels))
    if 0 < known.size < levels.size:
        levels = np.interp(np.arange(levels.size), known, levels[known])
    return kernels.spread(levels.astype(np.float32), width, pixels)
