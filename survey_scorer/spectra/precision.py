"""From the peak of the cross-correlation to a precise velocity, and that velocity's error."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from survey_scorer.spectra import kernels
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS, STORE_GRID, Flux, Grid, Wavelengths
from survey_scorer.spectra.velocity import Peak, template_lines

#: Bands of water vapour, with a margin. Their lines cross the star's as the Earth goes round.
WATER_BANDS = ((5865.0, 6005.0), (6435.0, 6615.0))
#: Over this range, in Angstrom, the lines' weight rises from nothing to full, as the light of a
#: Sun-like star does.
FAINT_BLUE = (3900.0, 4500.0)
#: Bluer lines lie in the wings of Ca II H and K, which change with the star's activity.
BLUEST = 4000.0
#: The bell of `kernels.line_offset` reaches one FWHM to each side of a line, and at least this far.
#: Blends make the velocity depend on the reach, so a reach that followed narrow lines would pass
#: on the error of their width.
LEAST_REACH_KMS = 11.0
#: The velocity of wider lines is not refined. They are blends, which the peak places well enough.
WIDEST_REFINED_KMS = 60.0
#: Newton's method converges quadratically, so after a step this small no other is needed.
LAST_STEP_KMS = 0.1
MOST_STEPS = 4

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
#: The error of a peak that was not refined is this many km/s, plus this share of the lines' FWHM.
PEAK_ERROR_KMS, PEAK_ERROR_WIDTHS = 0.1, 0.005
#: Each line has its own offset from the Sun's, so losing a share of them moves the velocity by
#: about this many km/s times the root of that share.
LOST_LINES_KMS = 0.025


def precise_velocity(
    flux: Flux, grid: Grid, peak: Peak, *, snr: float, power: float, instrument: str | None
) -> tuple[float, float]:
    """Give the velocity and its standard error, both in km/s.

    `flux` is a stored spectrum on `grid` with its spikes bridged, and `peak` is that of its
    cross-correlation. The error from noise falls with the depth of the lines and the S/N. It grows
    as the root of the lines' width and of a pixel's, which is taken to follow the resolving
    `power`.
    """
    element = SPEED_OF_LIGHT_KMS / power
    noise = NOISE_ERROR * math.sqrt(peak.fwhm_kms * element) / (peak.height * snr)
    unknown_floor = max(UNKNOWN_FLOOR_KMS, UNKNOWN_FLOOR_ELEMENTS * element)
    error = math.hypot(noise, FLOOR_KMS.get(instrument or "", unknown_floor))
    rv_kms = refine_velocity(flux, grid, peak)
    if rv_kms is None:
        return peak.rv_kms, math.hypot(error, PEAK_ERROR_KMS + PEAK_ERROR_WIDTHS * peak.fwhm_kms)
    _, weights = _refining_lines()
    is_lost = np.isnan(flux[_places(rv_kms).astype(int)])
    lost_share = weights[is_lost].sum() / weights.sum()
    return rv_kms, math.hypot(error, LOST_LINES_KMS * math.sqrt(lost_share))


def refine_velocity(flux: Flux, grid: Grid, peak: Peak) -> float | None:
    """Refine a peak's velocity, in km/s, on the stored pixels around each of the Sun's lines.

    The result is None for a coarse spectrum, for broad lines, and unless it converges near the
    peak.
    """
    if grid != STORE_GRID or peak.fwhm_kms > WIDEST_REFINED_KMS:
        return None
    wavelength, weights = _refining_lines()
    reach_kms = max(peak.fwhm_kms, LEAST_REACH_KMS)
    reaches = (wavelength * (reach_kms / SPEED_OF_LIGHT_KMS / grid.step)).astype(np.float32)
    rv_kms = peak.rv_kms
    for _ in range(MOST_STEPS):
        step_kms = reach_kms * kernels.line_offset(flux, _places(rv_kms), reaches, weights)
        rv_kms += step_kms
        if not abs(rv_kms - peak.rv_kms) < peak.fwhm_kms / 4:
            return None
        if abs(step_kms) < LAST_STEP_KMS:
            return rv_kms
    return None


def _places(rv_kms: float) -> NDArray[np.float64]:
    """Where the lines of a star with this velocity lie on the store's finest grid, in pixels."""
    doppler = 1 + rv_kms / SPEED_OF_LIGHT_KMS
    return (_refining_lines()[0] * doppler - STORE_GRID.centres[0]) / STORE_GRID.step


@cache
def _refining_lines() -> tuple[Wavelengths, Flux]:
    """The wavelengths and weights of the lines that are clear of the Earth's atmosphere."""
    wavelength, depth = template_lines(BLUEST, WATER_BANDS)
    return wavelength, (depth * np.interp(wavelength, FAINT_BLUE, (0, 1))).astype(np.float32)
