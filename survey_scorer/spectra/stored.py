"""A spectrum as the store holds it: resampled, measured, and the same for every model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra import kernels
from survey_scorer.spectra.continuum import mask_spikes
from survey_scorer.spectra.exposure import Exposure, Observation
from survey_scorer.spectra.float16 import narrowed, widened
from survey_scorer.spectra.grid import STORE_GRID, STORE_GRIDS, Flux, Grid, Wavelengths
from survey_scorer.spectra.measurements import (
    Measurements,
    estimate_resolving_power,
    estimate_snr,
    measure,
    measure_lines,
)
from survey_scorer.spectra.resolution import LOWEST_ECHELLE, REFERENCE_WAVELENGTH
from survey_scorer.spectra.velocity import find_peak

#: Real spikes reach thousands of times the median, but in a few pixels of 10,000.
WILD_FLUX, WILD_SHARE = 300.0, 0.01
LOWEST_SNR = 1.0
#: A straight line this long is a gap. It is far more than a pixel of the coarsest file.
BRIDGE_ANGSTROM = 10.0
#: Averaging over a tenth of a resolution element widens lines by only 0.2%.
PIXELS_PER_ELEMENT = 10
#: Rounding errors average out over many pixels. In a coarser spectrum they move scores by 1e-4.
LOWEST_POWER_FOR_FLOAT16 = 30_000


@dataclass(frozen=True)
class StoredSpectrum:
    flux: NDArray[np.floating]
    """On `grid` in the file's frame, over its median, with its spikes, and NaN in gaps.
    It is float16 or float32, as the store holds it. Calculate with `flux32` or `despiked`."""
    measured: Measurements
    grid: Grid = STORE_GRID

    @property
    def flux32(self) -> Flux:
        """The flux as float32."""
        return widened(self.flux)

    @cached_property
    def despiked(self) -> Flux:
        """The flux as float32, with its spikes bridged."""
        return mask_spikes(self.flux32, self.grid)


def to_stored(exposure: Exposure) -> StoredSpectrum:
    """Resample and measure. Raises `UnusableSpectrumError` if no model could use the result."""
    wavelength = np.ascontiguousarray(exposure.wavelength_air, dtype=np.float64)
    native = kernels.mask_gaps(wavelength, _rescale(exposure))
    grid, flux = _resample(wavelength, native, exposure.resolving_power)
    _mask_bridged_gaps(flux, round(BRIDGE_ANGSTROM / grid.step))

    present = np.count_nonzero(~np.isnan(flux))
    wild = np.count_nonzero(np.abs(flux) > WILD_FLUX)
    if wild > WILD_SHARE * present:
        raise UnusableSpectrumError(
            "corrupt flux",
            f"{wild / present:.0%} of the pixels are beyond {WILD_FLUX:.0f} times the median",
        )
    if not present:
        raise UnusableSpectrumError("no signal", "the flux is constant")
    snr = estimate_snr(wavelength, native)
    if snr < LOWEST_SNR:
        raise UnusableSpectrumError("no signal", f"the S/N is {snr:.1f}")

    power = exposure.resolving_power or estimate_resolving_power(wavelength, None)
    kept = narrowed(flux) if power >= LOWEST_POWER_FOR_FLOAT16 else flux
    flux = widened(kept)  # so that a fresh spectrum gives exactly what a stored one does
    despiked = mask_spikes(flux, grid)
    stored = StoredSpectrum(kept, measure(exposure, grid, flux, despiked, snr), grid)
    vars(stored)["despiked"] = despiked  # fills the cache: it is a tenth of a spectrum's time
    return stored


def measure_again(stored: StoredSpectrum, observation: Observation) -> Measurements:
    """Redo the velocity, its error and the lines' other measurements from the store.

    `snr`, `resolving_power` and `at_rest` need the file, so they stay as they are.
    """
    grid, despiked = stored.grid, stored.despiked
    peak = find_peak(despiked, grid)
    return measure_lines(
        stored.measured, peak, grid, stored.flux32, despiked, observation.instrument
    )


def _resample(wavelength: Wavelengths, flux: Flux, power: float | None) -> tuple[Grid, Flux]:
    """Put a spectrum on the coarsest of the store's grids that loses none of its detail."""
    if power and power >= LOWEST_ECHELLE:
        return STORE_GRID, kernels.rebin(wavelength, flux, STORE_GRID.edges)
    first, last = np.searchsorted(wavelength, (STORE_GRID.start, STORE_GRID.end))
    narrowest = np.diff(wavelength[first:last]).min()
    allowed = max(narrowest, REFERENCE_WAVELENGTH / power / PIXELS_PER_ELEMENT if power else 0)
    grid = next((grid for grid in reversed(STORE_GRIDS) if grid.step <= allowed), STORE_GRID)
    if grid != STORE_GRID:  # no line is black at this resolution, so a zero stands for a bad pixel
        flux = np.where(flux == 0, np.nan, flux)
    resampled = kernels.rebin(wavelength, flux, grid.edges)
    if grid != STORE_GRID and grid.step <= narrowest:
        # Sharing flux between pixels of like size would widen the lines by several per cent.
        resampled = kernels.interpolate(wavelength, flux, grid.centres, resampled)
    return grid, resampled


def _mask_bridged_gaps(flux: Flux, shortest: int) -> None:
    """Someone who interpolates a spectrum onto a grid draws a straight line across each gap."""
    with np.errstate(over="ignore", invalid="ignore"):
        straight = np.abs(flux[:-2] + flux[2:] - 2 * flux[1:-1]) < 1e-5 * np.abs(flux[1:-1])
    changes = np.flatnonzero(np.diff(straight, prepend=False, append=False))
    for start, end in changes.reshape(-1, 2)[changes[1::2] - changes[::2] >= shortest]:
        flux[start : end + 2] = np.nan


def _rescale(exposure: Exposure) -> Flux:
    """Divide by the median, so that any unit of flux fits in float32."""
    wavelength = exposure.wavelength_air
    first, last = np.searchsorted(wavelength, (STORE_GRID.start, STORE_GRID.end))
    if last - first < 2:
        raise UnusableSpectrumError(
            "too little coverage",
            f"{wavelength[0]:.0f}-{wavelength[-1]:.0f} A lies outside "
            f"{STORE_GRID.start:.0f}-{STORE_GRID.end:.0f} A",
        )
    sample = np.abs(exposure.flux[first : last : max((last - first) // 2000, 1)].astype(float))
    sample = sample[(sample > 0) & (sample < np.inf)]
    if not sample.size:
        raise UnusableSpectrumError("no signal", "the flux is all zero or NaN")
    with np.errstate(over="ignore", invalid="ignore"):
        return (exposure.flux / float(np.median(sample))).astype(np.float32, copy=False)
