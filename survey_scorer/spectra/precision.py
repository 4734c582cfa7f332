"""From the peak of the cross-correlation to a precise velocity, and that velocity's error."""

import math
from functools import cache

import numpy as np

from survey_scorer.spectra import kernels
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS, STORE_GRID, Flux, Grid, Wavelengths
from survey_scorer.spectra.velocity import Peak, mask_lines

#: Bands of water vapour, with a margin. Their lines cross the star's as the Earth goes round.
WATER_BANDS = ((5865.0, 6005.0), (6435.0, 6615.0))
#: Lines gain weight over this range, in Angstrom, as the light of a Sun-like star does.
FAINT_BLUE = (3900.0, 4500.0)
#: Bluer lines lie in the wings of Ca II H and K, which change with the star's activity.
BLUEST = 4000.0
#: The bell reaches one FWHM to each side of a line, and at least this far. The velocity depends on
#: the reach through blends, so a reach that followed narrow lines would carry their width's error.
LEAST_REACH_KMS = 11.0
#: Wider lines are blends, and the peak itself places them well enough.
WIDEST_REFINED_KMS = 60.0
#: Newton's method converges as the square, so after a step this small none is needed.
LAST_STEP_KMS, MOST_STEPS = 0.1, 4

#: The error from noise, in km/s, for lines of depth, width, resolution element and S/N all 1.
#: It was set by the scatter of noisy copies, which `benchmarks.precision` measures.
NOISE_ERROR = 0.014
#: What the instrument and its pipeline add to the error, in km/s, however strong the signal is.
FLOOR_KMS = {
    "HARPS": 0.0025,
    "HARPN": 0.0025,
    "ESPRESSO": 0.0025,
    "FEROS": 0.2,
    "DESI": 2.0,
    "LAMOST": 4.0,
    "SDSS": 4.0,
    "BOSS": 4.0,
}
#: The floor of any other instrument: in km/s, or in resolution elements if that is more.
UNKNOWN_FLOOR_KMS, UNKNOWN_FLOOR_ELEMENTS = 1.0, 0.1
#: The error of a peak that was not refined, in the lines' FWHM.
PEAK_ERROR = 0.005


def refine_velocity(flux: Flux, grid: Grid, peak: Peak) -> float | None:
    """The velocity in km/s, from the store's own pixels around each of the Sun's lines.

    It is None for a coarse spectrum, for broad lines, and if it does not settle near the peak.
    """
    if grid != STORE_GRID or peak.fwhm_kms > WIDEST_REFINED_KMS:
        return None
    wavelength, weights = _dry_lines()
    reach = max(peak.fwhm_kms, LEAST_REACH_KMS) / SPEED_OF_LIGHT_KMS
    reaches = (wavelength * (reach / grid.step)).astype(np.float32)
    rv_kms = peak.rv_kms
    for _ in range(MOST_STEPS):
        doppler = 1 + rv_kms / SPEED_OF_LIGHT_KMS
        places = wavelength * (doppler / grid.step) - grid.centres[0] / grid.step
        step_kms = kernels.line_offset(flux, places, reaches, weights) * reach * SPEED_OF_LIGHT_KMS
        rv_kms += step_kms
        if not abs(rv_kms - peak.rv_kms) < peak.fwhm_kms / 4:
            return None
        if abs(step_kms) < LAST_STEP_KMS:
            return rv_kms
    return None


def velocity_error(
    peak: Peak, *, snr: float, resolving_power: float, instrument: str | None, refined: bool
) -> float:
    """The standard error in km/s: noise and the instrument's floor, added in quadrature.

    The noise falls with the depth of the lines and the S/N. It grows as the root of the lines'
    width, and of the width of a pixel, which is taken to follow the resolution element.
    """
    element = SPEED_OF_LIGHT_KMS / resolving_power
    noise = NOISE_ERROR * math.sqrt(peak.fwhm_kms * element) / (peak.height * snr)
    unknown = max(UNKNOWN_FLOOR_KMS, UNKNOWN_FLOOR_ELEMENTS * element)
    floor = FLOOR_KMS.get(instrument or "", unknown)
    return math.hypot(noise, floor, 0 if refined else PEAK_ERROR * peak.fwhm_kms)


@cache
def _dry_lines() -> tuple[Wavelengths, Flux]:
    """The lines that are clear of the Earth's atmosphere, and their weights."""
    wavelength, depth = mask_lines(BLUEST, WATER_BANDS)
    return wavelength, (depth * np.interp(wavelength, FAINT_BLUE, (0, 1))).astype(np.float32)
