"""Local levels of the flux: the continuum, and the limits beyond which a pixel is a spike."""

import numpy as np
from numpy.typing import NDArray

from survey_scorer.spectra import kernels, masking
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
    (levels,) = kernels.window_quantiles(flux, width, CONTINUUM_QUANTILE)
    return _spread(levels, width, flux.size)


def divide(flux: Flux, continuum: Flux) -> Flux:
    """Flux over continuum, and NaN where the continuum is not above zero."""
    return np.divide(flux, np.where(continuum > 0, continuum, np.float32(np.nan)))


def mask_spikes(flux: Flux, grid: Grid) -> Flux:
    """Bridge with a straight line what stands far above the pixels around it, or far below zero.

    "Far" follows the local scatter, from noise and from lines alike, so that neither is clipped:
    in pure noise the upper limit is over 6 sigma.
    """
    top, middle = kernels.window_quantiles(flux, SPIKE_WINDOW, CONTINUUM_QUANTILE, 0.5)
    margin = 4 * (top - middle) + 0.1 * np.abs(top)
    highest = _spread(top + margin, SPIKE_WINDOW, flux.size)
    lowest = _spread(-margin, SPIKE_WINDOW, flux.size)
    return masking.bridge_outliers(flux, lowest, highest, int(WIDEST_SPIKE / grid.step))


def _spread(levels: NDArray[np.floating], width: int, pixels: int) -> Flux:
    """One level a window to one a pixel, bridging the windows that have none."""
    return kernels.spread(kernels.fill_missing(levels.astype(np.float32)), width, pixels)
