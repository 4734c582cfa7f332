"""Other exposures of the same star: what rotation and an instrument change, and chemistry does not.

It works on normalised flux, one bin at a time, and is cheap enough to call for every batch.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, NonNegativeFloat
from scipy import fft, ndimage, special

from survey_scorer.settings import Settings
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS, Flux, Wavelengths

_RIPPLE_PERIODS = (8.0, 120.0)  # Angstrom: from fringes to the length of an echelle order
_ORDER_LENGTH, _JOIN_WIDTHS = 50.0, (2.0, 10.0)
_NOISE_POOL = 2**20


class Augmentation(Settings):
    """The largest size of each change; every spectrum draws its own. 0 turns one off.

    The defaults suit the paper's grid.
    """

    noise: NonNegativeFloat = 0.01
    """Standard deviation per pixel, of a random mix of white and correlated noise."""
    vsini_kms: NonNegativeFloat = 4.0
    """Further rotation."""
    ripple: NonNegativeFloat = 0.005
    """Amplitude of the response that the continuum failed to remove."""
    joins: NonNegativeFloat = 0.0
    """Amplitude of the kinks that are left where an echelle's orders were merged."""
    shift_kms: NonNegativeFloat = 0.3
    """Error in the velocity, either way."""
    blur_pixels: float = Field(default=0.4, ge=0, le=1)
    """Sigma of a Gaussian that is added to the line profile or taken out of it."""
    veiling: float = Field(default=0.0, ge=0, lt=1)
    """Share of scattered light left in or taken out, which scales every line's depth."""
    missing_ends: float = Field(default=0.0, ge=0, le=1)
    """The chance that a stretch at one end is blank."""


def augment(
    flux: Flux, wavelength_air: Wavelengths, settings: Augmentation, rng: np.random.Generator
) -> Flux:
    """A changed copy of `flux` (spectra, pixels). Blank pixels, which are exactly 1, stay so."""
    count, pixels = flux.shape
    step = float(wavelength_air[1] - wavelength_air[0])
    pixel_kms = step / float(wavelength_air[pixels // 2]) * SPEED_OF_LIGHT_KMS

    def draw(low: float, high: float) -> Flux:
        return rng.uniform(low, high, (count, 1)).astype(np.float32)

    changed = _convolve(
        flux,
        rotation=draw(0, settings.vsini_kms / pixel_kms),
        variance=draw(-1, 1) * settings.blur_pixels**2,
        shift=draw(-1, 1) * (settings.shift_kms / pixel_kms),
    )
    if settings.veiling:
        changed += (1 - changed) * draw(-settings.veiling, settings.veiling)
    if settings.ripple:
        period = np.exp(draw(*np.log(_RIPPLE_PERIODS))) / step
        turns = np.arange(pixels, dtype=np.float32) / period + draw(0, 1)
        changed *= 1 + draw(0, settings.ripple) * np.sin(2 * np.pi * turns)
    if settings.joins:
        offsets = np.arange(pixels, dtype=np.float32) * step
        amplitude = draw(0, 1) ** 2 * settings.joins  # most exposures have hardly any
        for _ in range(max(round(pixels * step / _ORDER_LENGTH), 1)):
            along = (offsets - draw(0, pixels * step)) / draw(*_JOIN_WIDTHS)
            envelope = np.exp(-0.5 * np.minimum(along**2, 50))
            changed *= 1 + amplitude * envelope * np.sin(1.5 * along + draw(0, 2 * np.pi))
    if settings.noise:
        sigma, colour = draw(0, settings.noise), draw(0, np.pi / 2)
        for pool, share in zip(_noise_pools(), (np.cos(colour), np.sin(colour)), strict=True):
            stretches = sliding_window_view(pool, pixels)
            changed += stretches[rng.integers(len(stretches), size=count)] * (sigma * share)
    for row in np.flatnonzero(rng.random(count) < settings.missing_ends):
        cut = rng.integers(pixels)
        changed[row, slice(cut) if rng.random() < 0.5 else slice(cut, None)] = 1
    changed[flux == 1] = 1
    return changed


def _convolve(flux: Flux, *, rotation: Flux, variance: Flux, shift: Flux) -> Flux:
    """Give each row its own short kernel. The arguments are columns, in pixels."""
    reach = 4 + int(np.ceil(rotation.max(initial=0) + np.abs(shift).max(initial=0)))
    angle = 2 * np.pi * fft.rfftfreq(2 * reach + 1)
    phase = np.maximum(rotation * angle, 1e-9)
    whole = np.round(shift)
    part = shift - whole
    # The three-pixel kernel with that mean and variance, which is tame even when it sharpens.
    nudge = 1 - 1j * part * np.sin(angle) - (variance + part**2) * (1 - np.cos(angle))
    transfer = 2 * special.j1(phase) / phase * nudge * np.exp(-1j * angle * (whole + reach))
    kernels = fft.irfft(transfer, 2 * reach + 1)
    padded = np.pad(flux.astype(np.float32), [(0, 0), (reach, reach)], mode="edge")
    windows = sliding_window_view(padded, flux.shape[1], axis=1)
    return np.einsum("nk,nkp->np", kernels[:, ::-1].astype(np.float32), windows)


@cache
def _noise_pools() -> tuple[Flux, Flux]:
    """White and correlated noise of unit variance. A stretch of it costs less than a new draw."""
    white = np.random.default_rng(0).standard_normal(_NOISE_POOL, np.float32)
    correlated = ndimage.gaussian_filter1d(white, 1.5)
    return white, correlated / correlated.std()
