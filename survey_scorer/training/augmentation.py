"""Varying training spectra at random, so that networks learn neither a star nor an instrument.

The changes are those that rotation and a spectrograph make, and chemistry does not. They are made
to normalised flux, one bin at a time, and are cheap enough to make anew in every epoch.
"""

from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from pydantic import Field, NonNegativeFloat
from scipy import fft, ndimage, special

from survey_scorer.settings import Settings
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS, Flux, Wavelengths

_RIPPLE_PERIODS = (8.0, 120.0)  # Angstrom: from fringes to the length of an echelle order
_ORDER_LENGTH = 50.0  # Angstrom
_JOIN_WIDTHS = (2.0, 10.0)  # Angstrom
_NOISE_POOL = 2**20  # values


class Augmentation(Settings):
    """The largest size of each change. Every spectrum draws its own size, up to that.

    A size of 0 turns a change off. The defaults suit the paper's grid.
    """

    noise: NonNegativeFloat = 0.01
    """The standard deviation in a pixel of added noise, a random mix of white and correlated."""
    vsini_kms: NonNegativeFloat = 4.0
    """The rotational broadening that is added."""
    ripple: NonNegativeFloat = 0.005
    """The amplitude of a wave in the response, which the continuum fit failed to remove."""
    joins: NonNegativeFloat = 0.0
    """The amplitude of the kinks that are left where an echelle's orders were merged."""
    shift_kms: NonNegativeFloat = 0.3
    """The error in the radial velocity, in either direction."""
    blur_pixels: float = Field(default=0.4, ge=0, le=1)
    """The sigma of a Gaussian that is added to the line profile or taken out of it."""
    veiling: float = Field(default=0.0, ge=0, lt=1)
    """The share of scattered light left in or taken out, which scales every line's depth."""
    missing_ends: float = Field(default=0.0, ge=0, le=1)
    """The chance that a stretch at one end of the bin is blank."""


def augment(
    flux: Flux, wavelength_air: Wavelengths, settings: Augmentation, rng: np.random.Generator
) -> Flux:
    """Give a randomly changed copy of `flux`, of shape (spectra, pixels).

    Blank pixels, which are exactly 1, stay blank.
    """
    count, pixels = flux.shape
    step = float(wavelength_air[1] - wavelength_air[0])
    pixel_kms = step / float(wavelength_air[pixels // 2]) * SPEED_OF_LIGHT_KMS

    def draw(low: float, high: float) -> Flux:
        """Draw one value for each spectrum, as a column."""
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
        end = slice(cut) if rng.random() < 0.5 else slice(cut, None)
        changed[row, end] = 1
    changed[flux == 1] = 1
    return changed


def _convolve(flux: Flux, *, rotation: Flux, variance: Flux, shift: Flux) -> Flux:
    """Broaden, blur and shift each spectrum, by a short kernel of its own.

    `rotation` (v sin i), `variance` and `shift` are columns, in units of pixels. The kernel is made
    as the product of the three Fourier transforms.
    """
    reach = 4 + int(np.ceil(rotation.max(initial=0) + np.abs(shift).max(initial=0)))
    angle = 2 * np.pi * fft.rfftfreq(2 * reach + 1)
    phase = np.maximum(rotation * angle, 1e-9)
    rotating_disc = 2 * special.j1(phase) / phase
    whole = np.round(shift)
    fraction = shift - whole
    # Three pixels with that mean and variance. Unlike a Gaussian's inverse, they can sharpen
    # without raising the noise much.
    blur = 1 - 1j * fraction * np.sin(angle) - (variance + fraction**2) * (1 - np.cos(angle))
    transfer = rotating_disc * blur * np.exp(-1j * angle * (whole + reach))
    kernels = fft.irfft(transfer, 2 * reach + 1)
    padded = np.pad(flux.astype(np.float32), [(0, 0), (reach, reach)], mode="edge")
    windows = sliding_window_view(padded, flux.shape[1], axis=1)
    return np.einsum("nk,nkp->np", kernels[:, ::-1].astype(np.float32), windows)


@cache
def _noise_pools() -> tuple[Flux, Flux]:
    """Give long runs of white and of correlated noise, each of unit variance.

    Taking a stretch of one costs less than drawing new noise.
    """
    white = np.random.default_rng(0).standard_normal(_NOISE_POOL, np.float32)
    correlated = ndimage.gaussian_filter1d(white, 1.5)
    return white, correlated / correlated.std()
