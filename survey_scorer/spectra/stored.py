"""A spectrum as the store holds it: resampled, measured, and the same for every model."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra import kernels, masking
from survey_scorer.spectra.continuum import bridge_spikes
from survey_scorer.spectra.even_axis import Axis, EvenAxis, as_even, pixels_within
from survey_scorer.spectra.exposure import Exposure, Observation
from survey_scorer.spectra.float16 import SMALLEST_NORMAL, narrow_to_float16, widen_to_float32
from survey_scorer.spectra.grid import STORE_GRID, STORE_GRIDS, Flux, Grid
from survey_scorer.spectra.measurements import (
    Measurements,
    add_line_measurements,
    estimate_resolving_power,
    estimate_snr,
    measure_exposure,
)
from survey_scorer.spectra.medians import positive_median
from survey_scorer.spectra.resampling import rebin_to_grid
from survey_scorer.spectra.resolution import LOWEST_ECHELLE, REFERENCE_WAVELENGTH
from survey_scorer.spectra.velocity import find_peak

#: A file is corrupt if more than this share of its pixels are this many times the median. Real
#: spikes reach thousands of times the median, but only in a few pixels of 10,000.
EXTREME_FLUX, EXTREME_SHARE = 300.0, 0.01
LOWEST_SNR = 1.0
#: A straight line this long is a gap. It is far more than a pixel of the coarsest file.
STRAIGHT_LINE_ANGSTROM = 10.0
#: A stored resolution element needs no more pixels than this, which widen its lines by only 0.2%.
PIXELS_PER_ELEMENT = 10
#: A spectrum of a lower resolving power is stored as float32. It has too few pixels for float16's
#: rounding errors to average out, and they would move its score by 1e-4.
LOWEST_POWER_FOR_FLOAT16 = 30_000
#: A spectrum is also stored as float32 if more than this share of its pixels are too faint for
#: float16 to give them all its digits. Noise about zero leaves fewer that faint.
FAINT_SHARE = 0.01


@dataclass(frozen=True)
class StoredSpectrum:
    """A spectrum on one of the store's grids, with what was measured from it."""

    flux: NDArray[np.floating]
    """The flux on `grid`, divided by its median, in the file's frame. It keeps its spikes, and is
    NaN in gaps. It may be float16, so calculate with `flux32` or `despiked`."""
    measured: Measurements
    grid: Grid = STORE_GRID

    @property
    def flux32(self) -> Flux:
        """The flux as float32."""
        return widen_to_float32(self.flux)

    @cached_property
    def despiked(self) -> Flux:
        """The flux as float32, with its spikes bridged."""
        return bridge_spikes(self.flux32, self.grid)


def to_stored(exposure: Exposure) -> StoredSpectrum:
    """Resample an exposure onto a grid of the store, and measure it.

    Raises `UnusableSpectrumError` if no model could use the result.
    """
    wavelength = exposure.axis
    if not isinstance(wavelength, EvenAxis):
        wavelength = np.ascontiguousarray(wavelength, dtype=np.float64)
        wavelength = as_even(wavelength) or wavelength
    native = _rescale(wavelength, exposure.flux)
    masking.mask_filled(native)
    if not isinstance(wavelength, EvenAxis):
        masking.mask_jumps(wavelength, native)
    grid, flux = _resample(wavelength, native, exposure.resolving_power)
    flux = masking.without_straight_lines(flux, round(STRAIGHT_LINE_ANGSTROM / grid.step))

    _check_flux(flux)
    snr = estimate_snr(wavelength, native)
    if snr < LOWEST_SNR:
        raise UnusableSpectrumError("no signal", f"the S/N is {snr:.1f}")

    power = exposure.resolving_power or estimate_resolving_power(wavelength, None)
    if power >= LOWEST_POWER_FOR_FLOAT16 and not _is_partly_faint(flux):
        stored = _measured(exposure, grid, narrow_to_float16(flux), snr)
        # The lines may show that a finely sampled spectrum is a coarse one.
        if stored.measured.resolving_power >= LOWEST_POWER_FOR_FLOAT16:
            return stored
    return _measured(exposure, grid, flux, snr)


def _check_flux(flux: Flux) -> None:
    """Reject resampled flux that is corrupt, or of which the masks have left nothing."""
    present, extreme = masking.count_present_and_beyond(flux, EXTREME_FLUX)
    if extreme > EXTREME_SHARE * present:
        raise UnusableSpectrumError(
            "corrupt flux",
            f"{extreme / present:.0%} of the pixels are beyond {EXTREME_FLUX:.0f} times the median",
        )
    if not present:
        raise UnusableSpectrumError("no signal", "the flux is constant")


def _is_partly_faint(flux: Flux) -> bool:
    """Whether more than a few pixels are so near zero that float16 would give them fewer digits."""
    present, bright = masking.count_present_and_beyond(flux, SMALLEST_NORMAL)
    return present - bright > FAINT_SHARE * present


def _measured(exposure: Exposure, grid: Grid, kept: NDArray, snr: float) -> StoredSpectrum:
    """Measure the flux as it will be `kept`, so that a fresh spectrum equals a stored one."""
    flux = widen_to_float32(kept)
    despiked = bridge_spikes(flux, grid)
    stored = StoredSpectrum(kept, measure_exposure(exposure, grid, flux, despiked, snr), grid)
    vars(stored)["despiked"] = despiked  # filling the cache saves a tenth of a spectrum's time
    return stored


def measure_again(stored: StoredSpectrum, observation: Observation) -> Measurements:
    """Redo the velocity, its error and the lines' other measurements from the store.

    `snr`, `resolving_power` and `at_rest` need the file, so they stay as they are.
    """
    grid, despiked = stored.grid, stored.despiked
    peak = find_peak(despiked, grid)
    return add_line_measurements(
        stored.measured, peak, grid, stored.flux32, despiked, observation.instrument
    )


def _resample(axis: Axis, flux: Flux, power: float | None) -> tuple[Grid, Flux]:
    """Put a spectrum on the coarsest of the store's grids that loses none of its detail."""
    if power and power >= LOWEST_ECHELLE:
        return STORE_GRID, rebin_to_grid(axis, flux, STORE_GRID)
    inside = axis[pixels_within(axis, STORE_GRID.start, STORE_GRID.end)]
    narrowest = (inside[1:] - inside[:-1]).min()
    widest_step = narrowest
    if power:
        widest_step = max(narrowest, REFERENCE_WAVELENGTH / power / PIXELS_PER_ELEMENT)
    grid = next((grid for grid in reversed(STORE_GRIDS) if grid.step <= widest_step), STORE_GRID)
    if grid is STORE_GRID:
        return grid, rebin_to_grid(axis, flux, grid)
    # No line is black at this resolution, so a zero stands for a bad pixel.
    flux = np.where(flux == 0, np.nan, flux)
    resampled = rebin_to_grid(axis, flux, grid)
    if grid.step <= narrowest:
        # Sharing flux between pixels of like size would widen the lines by several per cent.
        resampled = kernels.interpolate(axis[:], flux, grid.centres, resampled)
    return grid, resampled


def _rescale(axis: Axis, flux: NDArray) -> Flux:
    """Copy the flux and divide it by its median, so that any unit of flux fits in float32."""
    inside = flux[pixels_within(axis, STORE_GRID.start, STORE_GRID.end)]
    if inside.size < 2:
        raise UnusableSpectrumError(
            "too little coverage",
            f"{axis[0]:.0f}-{axis[-1]:.0f} A lies outside "
            f"{STORE_GRID.start:.0f}-{STORE_GRID.end:.0f} A",
        )
    sample = inside[:: max(inside.size // 2000, 1)].astype(float)
    level = positive_median(np.abs(sample))
    if level is None:
        raise UnusableSpectrumError("no signal", "the flux is all zero or NaN")
    with np.errstate(over="ignore", invalid="ignore"):
        return (flux / level).astype(np.float32, copy=False)
