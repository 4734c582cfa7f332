"""Telling a spectrum that someone has shifted to rest from a star that hardly moves."""

import numpy as np

from survey_scorer.spectra.even_axis import pixels_within
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS

#: A spectrum that was shifted to rest shows a smaller velocity than this. It is not quite zero,
#: since the shift came from other lines or from a catalogue.
NEAR_REST_KMS = 1.0
#: Separate lines of the gamma band of telluric oxygen, in air.
OXYGEN_LINES = (
    *(6278.878, 6279.101, 6279.896, 6281.178, 6281.956, 6283.795, 6287.749, 6289.398),
    *(6290.221, 6292.162, 6295.178, 6295.960, 6298.457, 6299.228, 6302.000, 6305.810, 6306.565),
)
#: How far from its expected place the oxygen may be found in a file that was not shifted.
OXYGEN_TOLERANCE_KMS = 0.3
#: The least depth that counts as oxygen. It is about 0.15 with HARPS, and half that with FEROS.
_SHALLOWEST_OXYGEN = 0.02


def seems_at_rest(exposure: Exposure, rv_kms: float, rv_error_kms: float) -> bool:
    """Whether a velocity is near zero, and nothing shows that it is the star's own.

    A shift moves the Earth's oxygen lines too, so they must lie where the header's barycentric
    correction puts them. A file without that card is believed only if it names its pipeline.
    """
    observation = exposure.observation
    if abs(rv_kms) > max(NEAR_REST_KMS, rv_error_kms):
        return False
    if not observation.barycentric:
        return True
    if exposure.berv_kms is None:
        return observation.reduction is None and not observation.simulated
    offset = oxygen_offset(exposure, exposure.berv_kms)
    return offset is None or abs(offset) > max(OXYGEN_TOLERANCE_KMS, 3 * rv_error_kms)


def oxygen_offset(exposure: Exposure, expected_kms: float) -> float | None:
    """Measure how far the telluric oxygen lines are from an expected velocity, in km/s.

    The result is None if the spectrum lacks them, or they are not within 3 km/s.
    """
    lags = np.linspace(-8, 8, 65)
    places = np.outer(OXYGEN_LINES, 1 + (expected_kms + lags) / SPEED_OF_LIGHT_KMS)
    band = pixels_within(exposure.axis, places.min(), places.max())
    if band.start == band.stop:
        return None
    # A row for each line, and a column for each lag.
    profiles = np.interp(places, exposure.axis[band], exposure.flux[band], left=0, right=0)
    levels = profiles.mean(axis=1)
    present = np.isfinite(levels) & (levels > 0)
    if 2 * present.sum() < present.size:
        return None
    # The median passes over the few that are blended with a line of the star.
    profile = np.median(profiles[present] / levels[present, None], axis=0)
    depth = min(profile[0], profile[-1]) - profile
    if depth.max() < _SHALLOWEST_OXYGEN or abs(lags[depth.argmax()]) > 3:
        return None
    core = np.maximum(depth - depth.max() / 2, 0)
    return float(np.average(lags, weights=core))
