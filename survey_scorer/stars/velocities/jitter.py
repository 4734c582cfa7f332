"""Estimates a star's jitter: the scatter that its own surface adds to its velocities."""

import numpy as np
from numpy.typing import ArrayLike

from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS
from survey_scorer.spectra.measurements import LOWEST_POWER_FOR_CA_HK
from survey_scorer.stars.velocities.populations import TYPICAL_JITTER_MS, Floats

#: The values taken where a star's own are not known: an old dwarf, a little cooler than the Sun.
_TYPICAL_TEFF, _TYPICAL_LOGG, _TYPICAL_LOG_RHK = 5500.0, 4.4, -4.85
#: `line_fwhm_kms` of a dwarf that hardly rotates, without the instrument's width, and what each
#: km/s of v sin i adds to it in quadrature.
_SHARPEST_KMS, _FWHM_PER_VSINI = 7.3, 1.35


def expected_jitter_ms(
    *,
    ca_hk_index: ArrayLike = np.nan,
    line_fwhm_kms: ArrayLike = np.nan,
    resolving_power: ArrayLike = np.nan,
    teff: ArrayLike = np.nan,
    logg: ArrayLike = np.nan,
    log_rhk: ArrayLike = np.nan,
) -> Floats:
    """The median jitter of stars with these properties, in m/s.

    It is NaN for an ordinary dwarf of unknown activity, which then gets a wider prior.
    Each argument is a number or has a value for each star, and any value may be missing.

    Parameters
    ----------
    ca_hk_index, line_fwhm_kms, teff, logg
        The values of those columns of `candidates.parquet`.
    resolving_power
        That of the spectra that gave `line_fwhm_kms`, which is used only from 20,000 up.
    log_rhk
        A published log R'HK, which takes the place of `ca_hk_index`.
    """
    index, fwhm, power, teff, logg, log_rhk = np.broadcast_arrays(
        _within(ca_hk_index, 0, np.inf),
        _within(line_fwhm_kms, 0, np.inf),
        _within(resolving_power, LOWEST_POWER_FOR_CA_HK, np.inf),
        _within(teff, 2000, 50_000),
        _within(logg, -1, 6),
        _within(log_rhk, -6.5, -3),
    )
    teff, logg = np.nan_to_num(teff, nan=_TYPICAL_TEFF), np.nan_to_num(logg, nan=_TYPICAL_LOGG)
    log_rhk = np.where(np.isnan(log_rhk), _log_rhk(index, teff), log_rhk)
    activity_known = ~np.isnan(log_rhk)
    log_rhk = np.minimum(np.nan_to_num(log_rhk, nan=_TYPICAL_LOG_RHK), -3.8)

    spots = 12 * 10 ** (1.5 * (log_rhk + 4.45))
    broadening = fwhm**2 - (SPEED_OF_LIGHT_KMS / power) ** 2 - _SHARPEST_KMS**2
    rotation = 0.7 * (np.sqrt(np.maximum(broadening, 0)) / _FWHM_PER_VSINI) ** 1.3
    convection = 2 * 10 ** (0.5 * (_TYPICAL_LOGG - logg) + np.clip(teff - 5900, 0, 1200) / 900)
    # Spots show both in the calcium lines and through rotation, so they are counted once.
    jitter = np.hypot(np.fmax(spots, rotation), convection)
    return np.where(activity_known | (jitter > 1.3 * TYPICAL_JITTER_MS), jitter, np.nan)


def _within(values: ArrayLike, lowest: float, highest: float) -> Floats:
    """The values as floats, with NaN in place of any that is out of range."""
    floats = np.asarray(values, dtype=float)
    return np.where((floats >= lowest) & (floats < highest), floats, np.nan)


def _log_rhk(ca_hk_index: Floats, teff: Floats) -> Floats:
    """Convert our index to log R'HK as Mount Wilson's S is, with B-V from the temperature."""
    colour = np.clip((3.908 - np.log10(teff)) / 0.234, 0.44, 1.4)
    # This puts the Sun's index of 0.15 at its S of 0.17.
    mount_wilson = 1.15 * ca_hk_index
    bolometric = 10 ** np.polyval([1.13, -3.91, 2.84, -0.47], colour)
    photosphere = 10 ** np.polyval([-2.893, 1.918, 0, -4.898], colour)
    return np.log10(np.maximum(1.34e-4 * bolometric * mount_wilson - photosphere, 1e-6))
