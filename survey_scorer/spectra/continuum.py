"""Local levels of the flux: the continuum, and the limits beyond which a pixel is a spike."""

import numpy as np
from numpy.typing import NDArray

from survey_scorer.spectra import kernels, masking
from survey_scorer.spectra.grid import Flux, Grid

CONTINUUM_QUANTILE = 0.9
#: Spikes are judged against windows of this many pixels, which is 6 A of the store's finest grid.
SPIKE_WINDOW = 200
#: The widest spike, in Angstrom. Anything wider is an emission line, which the domain test must see
#: in order to flag it.
WIDEST_SPIKE = 6.0


def mean_continuum(flux: Flux, width: int) -> Flux:
    """Estimate the continuum as a line through the mean of each `width` pixels.

    It lies below the true continuum, but noise cannot move it. Noise does lift a percentile, and
    since noise follows the blaze, a percentile imprints a spectrograph's orders for a model to
    read.
    """
    return _levels_at_pixels(kernels.window_means(flux, width), width, flux.size)


def percentile_continuum(flux: Flux, width: int) -> Flux:
    """Estimate the continuum as a line through the 90th percentile of each `width` pixels."""
    (levels,) = kernels.window_quantiles(flux, width, CONTINUUM_QUANTILE)
    return _levels_at_pixels(levels, width, flux.size)


def divide(flux: Flux, continuum: Flux) -> Flux:
    """Divide flux by its continuum, giving NaN where the continuum is not above zero."""
    return np.divide(flux, np.where(continuum > 0, continuum, np.float32(np.nan)))


def bridge_spikes(flux: Flux, grid: Grid) -> Flux:
    """Bridge with a straight line what stands far above the pixels around it, or far below zero.

    "Far" follows the local scatter, from noise and from lines alike, so that neither is clipped:
    in pure noise the upper limit is over 6 sigma.
    """
    top, middle = kernels.window_quantiles(flux, SPIKE_WINDOW, CONTINUUM_QUANTILE, 0.5)
    margin = 4 * (top - middle) + 0.1 * np.abs(top)
    highest = _levels_at_pixels(top + margin, SPIKE_WINDOW, flux.size)
    lowest = _levels_at_pixels(-margin, SPIKE_WINDOW, flux.size)
    return masking.bridge_outliers(flux, lowest, highest, int(WIDEST_SPIKE / grid.step))


def _levels_at_pixels(levels: NDArray[np.floating], width: int, pixels: int) -> Flux:
    """Interpolate from a level for each window to one for each pixel, across windows of NaN."""
    return kernels.interpolate_levels(
        kernels.fill_missing(levels.astype(np.float32)), width, pixels
    )
