"""Radial velocity and line width, by cross-correlation with the Sun's lines."""

import math
from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import NDArray

from survey_scorer.spectra import continuum, kernels
from survey_scorer.spectra.compiling import kernel
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS, STORE_GRID, Flux, Grid, Wavelengths
from survey_scorer.spectra.lines import solar_lines
from survey_scorer.spectra.medians import SIGMA_PER_MAD, median
from survey_scorer.spectra.preprocessing import BLANKED_BANDS
from survey_scorer.spectra.resampling import Rebinning

#: A peak is looked for up to this velocity, to each side.
MAX_VELOCITY_KMS = 500.0
#: The correlation goes on to this velocity, so that its noise shows even beside a very broad peak.
REACH_KMS = 1000.0
#: The step between its lags.
STEP_KMS = 2.0
#: The continuum and the mean depth are taken over this many steps.
WINDOW = 512
#: The range of the lines, in Angstrom. Bluer lines are too blended, and cool stars too faint there.
BLUE, RED = 4400.0, 6800.0
#: A peak counts when it stands this many times the scatter above the rest.
MIN_SIGNIFICANCE = 5.0
#: The least height of a companion's peak, as a share of the star's.
MIN_COMPANION = 0.15
#: H beta and H alpha. Each counts as much as this many black lines, since it is that much wider.
BALMER_LINES, BALMER_WEIGHT = (4861.35, 6562.79), 8.0


@dataclass(frozen=True)
class Peak:
    """The highest peak of a spectrum's cross-correlation with the Sun's lines."""

    rv_kms: float
    fwhm_kms: float
    height: float
    """The mean depth of the lines."""
    double: bool
    """Whether there is a second set of lines."""


def find_peak(flux: Flux, grid: Grid = STORE_GRID) -> Peak | None:
    """Find the peak of the cross-correlation of `flux`, or give None if nothing stands out.

    `flux` is a stored spectrum on `grid`, with its spikes bridged. At low resolution, noise can
    hide the metal lines of a warm or metal-poor star. Such a spectrum gets a second try in which
    hydrogen counts too, which is surer but less precise.
    """
    peak = _highest_peak(correlate(flux, grid))
    if peak is None and grid != STORE_GRID:
        return _highest_peak(correlate(flux, grid, hydrogen=True))
    return peak


def _highest_peak(correlation: Flux) -> Peak | None:
    """Measure the peak of a correlation, unless it is weak or lies beyond the range searched."""
    zero_lag = correlation.size // 2
    searched = round(MAX_VELOCITY_KMS / STEP_KMS) + 1
    first, last = zero_lag - searched, zero_lag + searched
    top = first + int(correlation[first : last + 1].argmax())
    correlation -= median(correlation)
    height = float(correlation[top])
    scatter = SIGMA_PER_MAD * median(np.abs(correlation))
    if height < correlation.max() or not height > MIN_SIGNIFICANCE * scatter:
        return None

    # Each flank runs outwards from the top.
    blue, red = correlation[top::-1].copy(), correlation[top:]
    fwhm_steps = _distance_to(blue, height / 2) + _distance_to(red, height / 2)
    # The middle of a chord is steadier than the top of a broad or noisy peak.
    offset = (_distance_to(red, 0.7 * height) - _distance_to(blue, 0.7 * height)) / 2
    log_doppler = (top + offset - zero_lag) * STEP_KMS / SPEED_OF_LIGHT_KMS
    companion = max(_second_peak(blue), _second_peak(red))
    return Peak(
        rv_kms=SPEED_OF_LIGHT_KMS * math.expm1(log_doppler),
        fwhm_kms=fwhm_steps * STEP_KMS,
        height=height,
        double=bool(companion > max(MIN_COMPANION * height, MIN_SIGNIFICANCE * scatter)),
    )


def correlate(flux: Flux, grid: Grid, *, hydrogen: bool = False) -> Flux:
    """Cross-correlate flux on `grid` with the Sun's lines, and H alpha and beta if `hydrogen`.

    The result has a lag at every `STEP_KMS`, with zero velocity in the middle.
    """
    _, lines, weights = _template(hydrogen)
    depth = _rebinning(grid).apply(flux)
    means = kernels.to_depth(depth, continuum.percentile_continuum(depth, WINDOW), WINDOW)
    # Without its local mean, the crowding of lines in the blue would tilt the correlation.
    kernels.subtract_or_zero(depth, kernels.interpolate_levels(means, WINDOW, depth.size))
    return kernels.cross_correlate(depth, lines, weights, round(REACH_KMS / STEP_KMS))


@cache
def _rebinning(grid: Grid) -> Rebinning:
    """The weights that resample a grid of the store onto the template's pixels."""
    edges, _, _ = _template(False)
    return Rebinning.between(grid, edges)


@cache
def _template(hydrogen: bool) -> tuple[Wavelengths, NDArray[np.int64], Flux]:
    """The edges of pixels that are even in velocity, and each line's pixel and weight."""
    step = STEP_KMS / SPEED_OF_LIGHT_KMS
    margin = round(REACH_KMS / STEP_KMS) + 1
    needed = int(np.log(RED / BLUE) / step) + 2 * margin
    pixels = math.ceil(needed / WINDOW) * WINDOW
    edges = BLUE * np.exp(step * (np.arange(pixels + 1) - margin))
    wavelength, depth = template_lines(BLUE)
    if hydrogen:
        wavelength = np.append(wavelength, BALMER_LINES)
        depth = np.append(depth, np.full(len(BALMER_LINES), BALMER_WEIGHT, dtype=np.float32))
    return edges, np.searchsorted(edges, wavelength) - 1, depth / depth.sum()


def template_lines(
    bluest: float, avoided: tuple[tuple[float, float], ...] = ()
) -> tuple[Wavelengths, Flux]:
    """The wavelengths and depths of the Sun's deeper lines, from `bluest` to `RED`.

    Those in the blanked bands and in the `avoided` bands are left out.
    """
    wavelength, depth = solar_lines()
    used = (wavelength > bluest) & (wavelength < RED) & (depth > 0.1)
    for blue, red in (*BLANKED_BANDS, *avoided):
        used &= (wavelength < blue) | (wavelength > red)
    return wavelength[used], depth[used]


@kernel
def _distance_to(flank: Flux, level: float) -> float:
    """How many pixels from its top a flank first falls to `level`."""
    for after in range(1, flank.size):
        if flank[after] <= level:
            return after - (level - flank[after]) / (flank[after - 1] - flank[after])
    return float(flank.size)


@kernel
def _second_peak(flank: Flux) -> float:
    """The height of a second peak on a flank: its greatest climb from its lowest point so far.

    A climb from below zero counts from zero.
    """
    lowest, climb = flank[0], 0.0
    for value in flank:
        lowest = min(lowest, value)
        climb = max(climb, value - max(lowest, 0.0))
    return climb
