"""Simulating other exposures of a MILES star, as a survey or an echelle would give them.

The faults are put into the stored spectrum, before `normalise`. So they reach the networks as a
real file's would, and all the bins of an exposure share them, which the meta-learner must see.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import uniform_filter1d

from survey_scorer.spectra import input_kernels
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS, Wavelengths
from survey_scorer.spectra.resolution import FWHM_PER_SIGMA, REFERENCE_WAVELENGTH
from survey_scorer.spectra.stored import StoredSpectrum

Curve = NDArray[np.float64]

#: The share of the exposures that are an echelle's. The others are a survey's.
ECHELLE_SHARE = 0.35
#: The S/N in an Angstrom at 5500 A is drawn evenly in its logarithm, between these.
SURVEY_SNR, ECHELLE_SNR = (12.0, 250.0), (60.0, 1000.0)
#: A survey states one of these resolving powers, and its lines are wider by one of these factors.
STATED_POWER, MISSTATED = (1450.0, 2200.0), (0.85, 1.2)
#: Where a survey's blue and red arms meet, in Angstrom.
ARMS_MEET = 5800.0
#: Mercury from street lights, and the airglow of oxygen and sodium.
SKY_LINES = (4046.6, 4358.3, 5460.7, 5577.3, 5890.0, 5895.9, 6300.3, 6363.8)
#: Sodium D and two diffuse bands: the wavelength, the sigma and the relative depth of each.
INTERSTELLAR = ((5890.0, 1.5, 1.0), (5895.9, 1.5, 0.8), (5780.5, 1.7, 0.3), (4428.8, 8.0, 0.2))
H_ALPHA = 6562.8
#: The share of exposures that lack one end of the range or both, and the least that they keep.
CUT_SHARE, LEAST_RANGE = 0.25, 1000.0
RANGE = (4000.0, 6800.0)


def remove_shape(spectrum: StoredSpectrum) -> StoredSpectrum:
    """Divide a spectrum by its broad shape, so that its flux is near 1 throughout."""
    return replace(spectrum, flux=(spectrum.flux / _level(spectrum)).astype(np.float32))


def observe_again(spectrum: StoredSpectrum, rng: np.random.Generator) -> StoredSpectrum:
    """Simulate an exposure of the same star with another resolution, response, noise and coverage.

    `spectrum` is from `remove_shape`.
    """
    wavelength, step = spectrum.grid.centres, spectrum.grid.step
    own_power = spectrum.measured.resolving_power
    echelle = rng.random() < ECHELLE_SHARE
    if echelle:
        power = own_power * rng.uniform(0.94, 1)
        fwhm = np.full(wavelength.size, REFERENCE_WAVELENGTH / power * rng.uniform(0.94, 1.08))
        snr = _log_uniform(rng, *ECHELLE_SNR)
    else:
        power = rng.uniform(*STATED_POWER)
        fwhm = _survey_fwhm(wavelength, power, rng)
        snr = _log_uniform(rng, *SURVEY_SNR)
    extra = np.sqrt(np.maximum(fwhm**2 - (REFERENCE_WAVELENGTH / own_power) ** 2, 0))
    flux = input_kernels.blur(spectrum.flux32, extra / (FWHM_PER_SIGMA * step)).astype(np.float64)

    flux += rng.normal(0, 0.01 if echelle else 0.02)  # scattered light, or an error in the sky
    flux *= _echelle_response(wavelength, rng) if echelle else _interstellar(wavelength, rng)
    flux *= 1 + _ripple(wavelength, rng) + rng.normal(0, 0.04) * _line(wavelength, H_ALPHA, 1.5)
    sigma = _noise_shape(wavelength, rng) / (snr * np.sqrt(step))
    flux += sigma * (rng.standard_normal(flux.size) + _spikes(wavelength, rng))
    flux[_gaps(wavelength, rng)] = np.nan

    rv_kms = (spectrum.measured.rv_kms or 0) + rng.normal(0, np.hypot(4, 120 / snr))
    measured = replace(spectrum.measured, resolving_power=power, rv_kms=rv_kms)
    return StoredSpectrum(flux.astype(np.float32), measured, spectrum.grid)


def with_noise(spectrum: StoredSpectrum, snr: float, rng: np.random.Generator) -> StoredSpectrum:
    """Add white noise to a spectrum, at this S/N in an Angstrom."""
    noise = rng.normal(0, 1 / (snr * np.sqrt(spectrum.grid.step)), spectrum.flux.size)
    return replace(spectrum, flux=(spectrum.flux + _level(spectrum) * noise).astype(np.float32))


def cut_to(spectrum: StoredSpectrum, blue: float, red: float) -> StoredSpectrum:
    """Blank a spectrum everywhere but between these wavelengths."""
    flux = np.full_like(spectrum.flux, np.nan)
    kept = spectrum.grid.between(blue, red)
    flux[kept] = spectrum.flux[kept]
    return replace(spectrum, flux=flux)


def _level(spectrum: StoredSpectrum) -> Curve:
    """Give the running mean of the flux over 150 A, leaving out gaps."""
    width, present = round(150 / spectrum.grid.step), ~np.isnan(spectrum.flux)
    total = uniform_filter1d(np.where(present, spectrum.flux, 0).astype(np.float64), width)
    share_present = uniform_filter1d(present.astype(float), width)
    return np.maximum(total, 1e-6) / np.maximum(share_present, 1e-6)


def _survey_fwhm(wavelength: Wavelengths, power: float, rng: np.random.Generator) -> Curve:
    """Draw a survey's line width at each wavelength.

    It lies between constant in wavelength and constant in velocity, and is often wider in the red.
    """
    fwhm = REFERENCE_WAVELENGTH / power * rng.uniform(*MISSTATED)
    tilt = (wavelength / REFERENCE_WAVELENGTH) ** rng.uniform(-0.3, 1)
    return fwhm * tilt * np.where(wavelength > ARMS_MEET, rng.uniform(0.95, 1.35), 1)


def _echelle_response(wavelength: Wavelengths, rng: np.random.Generator) -> Curve:
    """Draw what is left of the blaze, and a kink where each order was joined to the next."""
    order = rng.uniform(2.2e5, 6.5e5) / wavelength + rng.random()
    blaze = 0.2 * rng.random() ** 2 * np.cos(2 * np.pi * order)
    number = np.round(order).astype(int)
    along = (order - number) * wavelength / order / rng.uniform(2, 10)
    size, phase = rng.random((2, number.max() + 1))[:, number]
    kinks = size * np.exp(-0.5 * along**2) * np.sin(1.5 * along + 2 * np.pi * phase)
    return 1 + blaze + 0.1 * rng.random() ** 3 * kinks


def _interstellar(wavelength: Wavelengths, rng: np.random.Generator) -> Curve:
    """Draw interstellar lines, since a survey's dwarfs are 10 to 100 times as far as MILES's."""
    doppler = 1 + rng.normal(0, 35) / SPEED_OF_LIGHT_KMS
    depth = [size * _line(wavelength, at * doppler, sigma) for at, sigma, size in INTERSTELLAR]
    return 1 - 0.15 * rng.random() ** 2 * np.sum(depth, axis=0)


def _ripple(wavelength: Wavelengths, rng: np.random.Generator) -> Curve:
    """Draw errors of the flat field and of the flux calibration, on scales of 5 and 20 A."""
    ripple = np.zeros(wavelength.size)
    for spacing, largest in ((5.0, 0.005), (20.0, 0.015)):
        knots = np.arange(wavelength[0] - spacing * rng.random(), wavelength[-1] + spacing, spacing)
        heights = rng.normal(0, largest * rng.random() ** 2, knots.size)
        ripple += np.interp(wavelength, knots, heights)
    return ripple


def _noise_shape(wavelength: Wavelengths, rng: np.random.Generator) -> Curve:
    """Draw the relative size of the noise, which rises to the blue and where the arms meet."""
    rise = (np.minimum(wavelength, 6200) / REFERENCE_WAVELENGTH) ** -rng.uniform(0, 4)
    return rise * (1 + rng.uniform(0, 1) * _line(wavelength, ARMS_MEET, 70))


def _spikes(wavelength: Wavelengths, rng: np.random.Generator) -> Curve:
    """Draw what is left of sky lines and cosmic rays, in units of the noise."""
    doppler = 1 + rng.normal(0, 50) / SPEED_OF_LIGHT_KMS
    places = [*np.multiply(SKY_LINES, doppler), *rng.uniform(*RANGE, rng.poisson(3))]
    size = 4 * rng.random()
    return np.sum([rng.normal(0, size) * _line(wavelength, at, 1.3) for at in places], axis=0)


def _gaps(wavelength: Wavelengths, rng: np.random.Generator) -> NDArray[np.bool_]:
    """Draw which pixels are missing: some short gaps, and at times one end or both."""
    missing = np.zeros(wavelength.size, dtype=bool)
    for start in rng.uniform(*RANGE, rng.poisson(12 * rng.random() ** 2)):
        missing |= (wavelength > start) & (wavelength < start + _log_uniform(rng, 2, 60))
    if rng.random() < CUT_SHARE:
        length = rng.uniform(LEAST_RANGE, RANGE[1] - RANGE[0])
        blue = RANGE[0] + (RANGE[1] - RANGE[0] - length) * rng.choice([0, 1, rng.random()])
        missing |= (wavelength < blue) | (wavelength > blue + length)
    return missing


def _line(wavelength: Wavelengths, centre: float, sigma: float) -> Curve:
    """Give a Gaussian of unit height."""
    profile = np.zeros(wavelength.size)
    near = slice(*np.searchsorted(wavelength, (centre - 5 * sigma, centre + 5 * sigma)))
    profile[near] = np.exp(-0.5 * ((wavelength[near] - centre) / sigma) ** 2)
    return profile


def _log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
