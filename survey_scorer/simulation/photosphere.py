"""A star's normalised spectrum at rest. It has the right trends, but is no physical synthesis.

Lines sit where the Sun's do, with about the Sun's depths. Their excitation, ionisation and element
are invented, and are the same for every seed.
"""

from collections.abc import Iterable
from functools import cache, lru_cache

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import fft, special

from survey_scorer.simulation.population import Star
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS, Flux
from survey_scorer.spectra.lines import solar_lines
from survey_scorer.spectra.preprocessing import Preprocessing

STEP_KMS = 1.0
#: The wavelengths of every spectrum. They cover more than FEROS does, and are even in velocity so
#: that broadening is one convolution.
WAVELENGTH = 3480 * np.exp(np.arange(fft.next_fast_len(295_000)) * STEP_KMS / SPEED_OF_LIGHT_KMS)
_CYCLES_PER_KMS = fft.rfftfreq(WAVELENGTH.size, STEP_KMS).astype(np.float32)

_DOPPLER_KMS = 1.5  # sigma of thermal motion and microturbulence
_DAMPING_KMS = 0.15
_MACROTURBULENCE_KMS = 1.6
_DEEPEST = 0.95
_LINES_PER_PLANTED_BIN = 12

#: Lines with broad wings: centre, and the distance in Angstrom at which the Sun's optical
#: depth is 1.
_CALCIUM = ((3933.66, 6.0), (3968.47, 4.8))
_BALMER = ((4101.73, 0.75), (4340.46, 0.75), (4861.32, 0.75), (6562.80, 0.8))
_METALS = (
    *((3820.43, 0.6), (3832.30, 0.6), (3838.29, 0.7), (4045.81, 0.4), (4226.73, 0.45)),
    *((4383.54, 0.35), (5167.32, 0.25), (5172.68, 0.35), (5183.60, 0.45)),
    *((5889.95, 0.22), (5895.92, 0.16)),
)


def broadened_spectrum(star: Star, sigma_kms: float) -> Flux:
    """A star's flux on `WAVELENGTH`, seen through a Gaussian instrumental profile."""
    return fft.irfft(_transform(star) * _gaussian(sigma_kms), WAVELENGTH.size)


def planted_lines(bins: Iterable[int]) -> pd.DataFrame:
    """List the lines of the invented element, which lie in the widest spaces of some `bins`.

    The bins are those of the paper's grid. The table has `wavelength_air`, `species` and `bin`.
    """
    paper = Preprocessing()
    solar = np.sort(_lines()["wavelength_air"].to_numpy())
    middles, room = (solar[1:] + solar[:-1]) / 2, np.diff(solar)
    wings = [(centre - 5 * width, centre + 5 * width) for centre, width in _CALCIUM + _BALMER]
    for blue, red in (*paper.blank, *wings):
        room[(solar[1:] > blue) & (solar[:-1] < red)] = 0
    rows = []
    for index in sorted(set(bins)):
        blue, red = paper.bin_range(index)
        inside = (middles > blue + 3) & (middles < red - 3) & (room > 0)
        widest = np.argsort(room[inside])[-_LINES_PER_PLANTED_BIN:]
        rows += [(round(at, 3), "planted", index) for at in np.sort(middles[inside][widest])]
    return pd.DataFrame(rows, columns=["wavelength_air", "species", "bin"])


@lru_cache(maxsize=2)  # a star's exposures are made one after another
def _transform(star: Star) -> NDArray[np.complex64]:
    """The Fourier transform of the flux that leaves the star."""
    cooling = 5040 / star.teff - 5040 / 5772  # the reciprocal temperature, less the Sun's
    flux = 1 - _DEEPEST * (1 - np.exp(-_narrow_lines(star, cooling)))
    _add_broad_lines(flux, star, cooling)
    phase = np.maximum(2 * np.pi * star.vsini_kms * _CYCLES_PER_KMS, 1e-6)
    rotation = 2 * special.j1(phase) / phase  # a disc without limb darkening
    return fft.rfft(flux) * rotation * _gaussian(_MACROTURBULENCE_KMS)


def _add_broad_lines(flux: Flux, star: Star, cooling: float) -> None:
    """Add the lines with broad wings to `flux`, and the emission in the cores of Ca II H and K."""
    metals = 10 ** (star.feh + star.alpha_fe + 5 * cooling + 0.3 * (star.logg - 4.44))
    for family, strength, power in (
        (_CALCIUM, 10 ** (star.feh + star.alpha_fe + 2 * cooling), 2.0),
        (_METALS, metals, 2.0),
        (_BALMER, 10 ** (-2.5 * cooling), 1.2),
    ):
        for centre, width in family:
            near = slice(*np.searchsorted(WAVELENGTH, [centre - 60, centre + 60]))
            offset = np.abs(WAVELENGTH[near] - centre)
            depth = strength * (width / (offset + 0.01)) ** power * (1 - (offset / 60) ** 2)
            flux[near] *= 0.08 + 0.92 / (1 + depth)
            if family is _CALCIUM:
                flux[near] += star.activity * np.exp(-0.5 * (offset / 0.25) ** 2)


def _narrow_lines(star: Star, cooling: float) -> Flux:
    """The optical depth of the narrow lines, on `WAVELENGTH`.

    Neutral lines grow as the star cools, and ionised ones as its gravity falls.
    """
    lines = _lines()
    centre = lines["wavelength_air"].to_numpy()
    response = np.where(
        lines["ionised"],
        -1.0 * cooling - 0.4 * (star.logg - 4.44),
        (6.5 - lines["excitation_ev"].to_numpy()) * cooling,
    )
    abundance = star.feh + star.alpha_fe * lines["alpha"].to_numpy()
    strength = lines["strength"].to_numpy() * 10 ** (abundance + response)
    if star.planted_bins:
        planted = planted_lines(star.planted_bins)["wavelength_air"].to_numpy()
        centre = np.append(centre, planted)
        strength = np.append(strength, np.full(planted.size, 10**star.planted_abundance))
    # Each line is shared between its two nearest pixels, which keeps its centroid.
    share, pixel = np.modf(np.log(centre / WAVELENGTH[0]) * SPEED_OF_LIGHT_KMS / STEP_KMS)
    spikes = np.zeros(WAVELENGTH.size, np.float32)
    np.add.at(spikes, pixel.astype(int), strength * (1 - share))
    np.add.at(spikes, pixel.astype(int) + 1, strength * share)
    voigt = _gaussian(_DOPPLER_KMS) * np.exp(-2 * np.pi * _DAMPING_KMS * _CYCLES_PER_KMS)
    area = _DOPPLER_KMS * (2 * np.pi) ** 0.5 / STEP_KMS
    return fft.irfft(fft.rfft(spikes) * voigt, WAVELENGTH.size) * area


@cache
def _lines() -> pd.DataFrame:
    """The Sun's lines, each with a strength and an invented excitation, ionisation and element."""
    wavelength, depth = solar_lines()
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "wavelength_air": wavelength,
            # The central optical depth that gives about the solar depth once broadened.
            "strength": 1.6 * depth / (1 - np.minimum(depth, 0.9)) ** 1.5,
            "excitation_ev": np.clip(5 - 4 * depth + rng.normal(0, 1, depth.size), 0, 6),
            "ionised": rng.random(depth.size) < 0.12,
            "alpha": rng.random(depth.size) < 0.25,
        }
    )


@cache
def _gaussian(sigma_kms: float) -> Flux:
    """The Fourier transform of a Gaussian profile."""
    # The floor keeps float32 clear of denormal numbers, which are slow.
    return np.exp(np.maximum(-2 * (np.pi * sigma_kms * _CYCLES_PER_KMS) ** 2, -30))
