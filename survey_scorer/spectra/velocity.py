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

MAX_VELOCITY_KMS = 500.0
#: Lags beyond the search show what no match looks like, even beside a very broad peak.
REACH_KMS = 1000.0
STEP_KMS = 2.0
#: The continuum and the mean depth are taken over this many steps.
WINDOW = 512
#: Bluer lines are too blended, and cool stars too faint there.
BLUE, RED = 4400.0, 6800.0
#: A peak counts when it stands this many times the scatter above the rest.
MIN_SIGNIFICANCE = 5.0
#: The least height of a companion's peak, as a share of the star's.
MIN_COMPANION = 0.15
#: H beta and H alpha. Each weighs as much as this many black lines, since it is that much wider.
BALMER_LINES, BALMER_WEIGHT = (4861.35, 6562.79), 8.0


@dataclass(frozen=True)
class Peak:
    rv_kms: float
    fwhm_kms: float
    height: float
    """The mean depth of the lines."""
    double: bool
    """Whether there is a second set of lines."""


def find_peak(flux: Flux, grid: Grid = STORE_GRID) -> Peak | None:
    """Correlate a stored spectrum, with its spikes masked. None if nothing stands out.

    At low resolution, noise can hide the metal lines of a warm or metal-poor star. Such a spectrum
    gets a second try in which hydrogen counts too, which is surer but less precise.
    """
    peak = _highest_peak(correlate(flux, grid))
    if peak is None and grid != STORE_GRID:
        return _highest_peak(correlate(flux, grid, hydrogen=True))
    return peak


def _highest_peak(correlation: Flux) -> Peak | None:
    reach = correlation.size // 2
    search = round(MAX_VELOCITY_KMS / STEP_KMS) + 1
    top = reach - search + int(correlation[reach - search : reach + search + 1].argmax())
    correlation -= median(correlation)
    height = float(correlation[top])
    scatter = SIGMA_PER_MAD * median(np.abs(correlation))
    if height < correlation.max() or not height > MIN_SIGNIFICANCE * scatter:
        return None

    blue, red = correlation[top::-1].copy(), correlation[top:]
    half_widths = _distance_to(blue, height / 2), _distance_to(red, height / 2)
    # The middle of a chord is steadier than the top of a broad or noisy peak.
    offset = (_distance_to(red, 0.7 * height) - _distance_to(blue, 0.7 * height)) / 2
    companion = max(_second_peak(blue), _second_peak(red))
    return Peak(
        rv_kms=SPEED_OF_LIGHT_KMS
        * math.expm1((top + offset - reach) * STEP_KMS / SPEED_OF_LIGHT_KMS),
        fwhm_kms=sum(half_widths) * STEP_KMS,
        height=height,
        double=bool(companion > max(MIN_COMPANION * height, MIN_SIGNIFICANCE * scatter)),
    )


def correlate(flux: Flux, grid: Grid, *, hydrogen: bool = False) -> Flux:
    """The cross-correlation function, in steps of `STEP_KMS` about zero velocity."""
    _, lines, weights = _template(hydrogen)
    depth = _rebinning(grid).apply(flux)
    means = kernels.to_depth(depth, continuum.percentile_continuum(depth, WINDOW), WINDOW)
    # Without its local mean, the crowding of lines in the blue would tilt the correlation.
    kernels.subtract_or_zero(depth, kernels.spread(means, WINDOW, depth.size))
    return kernels.cross_correlate(depth, lines, weights, round(REACH_KMS / STEP_KMS))


@cache
def _rebinning(grid: Grid) -> Rebinning:
    return Rebinning.between(grid, _template(False)[0])


@cache
def _template(hydrogen: bool) -> tuple[Wavelengths, NDArray[np.int64], Flux]:
    """Edges evenly spaced in velocity, the pixel of each line among them, and its weight."""
    step = STEP_KMS / SPEED_OF_LIGHT_KMS
    margin = round(REACH_KMS / STEP_KMS) + 1
    pixels = -(-(int(np.log(RED / BLUE) / step) + 2 * margin) // WINDOW) * WINDOW
    edges = BLUE * np.exp(step * (np.arange(pixels + 1) - margin))
    wavelength, depth = mask_lines(BLUE)
    if hydrogen:
        wavelength = np.append(wavelength, BALMER_LINES)
        depth = np.append(depth, np.full(len(BALMER_LINES), BALMER_WEIGHT, dtype=np.float32))
    return edges, np.searchsorted(edges, wavelength) - 1, depth / depth.sum()


def mask_lines(
    bluest: float, avoided: tuple[tuple[float, float], ...] = ()
) -> tuple[Wavelengths, Flux]:
    """The wavelengths and depths of the Sun's lines that are used, outside the `avoided` bands."""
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
    """The most that a flank climbs again, above both its lowest point so far and zero."""
    lowest, climb = flank[0], 0.0
    for value in flank:
        lowest = min(lowest, value)
        climb = max(climb, value - max(lowest, 0.0))
    return climb
