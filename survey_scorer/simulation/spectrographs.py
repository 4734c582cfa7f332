"""What HARPS and FEROS do to starlight: resolution, response, blaze, noise and gaps."""

from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from survey_scorer.simulation.photosphere import WAVELENGTH, broadened_spectrum
from survey_scorer.simulation.population import Instrument, Star
from survey_scorer.spectra.exposure import Exposure, Observation
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS, Flux, Wavelengths
from survey_scorer.spectra.resolution import FWHM_PER_SIGMA


@dataclass(frozen=True)
class Spectrograph:
    """An echelle spectrograph, with the range from `blue` to `red` in Angstrom."""

    resolving_power: float
    blue: float
    red: float
    step: float
    """The width of a pixel of the merged spectrum, in Angstrom."""
    pixel_kms: float
    """The width of a pixel of the detector, where the noise arises."""
    grating: float
    """An order's number times its central wavelength."""
    gaps: tuple[tuple[float, float], ...]
    """Ranges that the pipeline fills with zeros."""

    @property
    def sigma_kms(self) -> float:
        """The sigma of the profile on the detector. Resampling widens it to `resolving_power`."""
        delivered = SPEED_OF_LIGHT_KMS / self.resolving_power / FWHM_PER_SIGMA
        return (delivered**2 - self.pixel_kms**2 / 6) ** 0.5


SPECTROGRAPHS: dict[Instrument, Spectrograph] = {
    "HARPS": Spectrograph(115_000, 3781.7, 6912.9, 0.01, 0.82, 612_000, ((5304.3, 5337.3),)),
    "FEROS": Spectrograph(
        48_000, 3527.41, 9216.6, 0.03, 2.7, 226_000, ((0, 3562), (8534, 8541), (8862, 8876))
    ),
}

#: Bands of oxygen: the head, the width in Angstrom and the depth of the strongest line.
_TELLURIC_BANDS = ((6276.5, 36.0, 0.25), (6867.5, 60.0, 0.9), (7594.0, 90.0, 0.98))

_starlight = lru_cache(maxsize=2)(broadened_spectrum)


def observe(
    star: Star, *, snr: float = 150.0, seed: int | np.random.Generator = 0, mjd: float = 58_000.0
) -> Exposure:
    """Simulate one exposure of a star with its `instrument`.

    Parameters
    ----------
    star
        The star.
    snr
        The S/N per 0.03 A of continuum, at 5500 A.
    seed
        The seed of the noise and of the observing conditions, or a generator to draw them from.
    mjd
        The date, which sets the phase of the star's orbits.

    Returns
    -------
    Exposure
        The spectrum in the barycentric frame, with zeros in the spectrograph's gaps.
    """
    rng = np.random.default_rng(seed)
    spectrograph = SPECTROGRAPHS[star.instrument]
    detector, throughput, blaze = _detector(spectrograph)
    barycentric = 1 + rng.uniform(-25, 25) / SPEED_OF_LIGHT_KMS
    rest = detector * (barycentric / (1 + star.velocity_kms(mjd) / SPEED_OF_LIGHT_KMS))
    lines = np.interp(rest, WAVELENGTH, _starlight(star, spectrograph.sigma_kms))

    # The star's colour in Wien's limit, and the night's extinction and guiding.
    tilt = 1.4388e8 / 5500 * (1 / star.teff - 1 / 5772) + rng.normal(0.2, 0.3)
    signal = lines * throughput * np.exp(tilt * (1 - 5500 / detector))
    photons = snr**2 * spectrograph.pixel_kms / SPEED_OF_LIGHT_KMS * 5500 / 0.03
    variance = (np.maximum(signal, 0) + 25 / photons) / (photons * blaze)  # 5 electrons a read
    signal += np.sqrt(variance) * rng.standard_normal(detector.size, np.float32)
    signal *= 1 + rng.normal(0, 0.04) * (blaze - 1)  # the blaze is never removed exactly

    wavelength = _merged_axis(spectrograph, barycentric)
    flux = np.interp(wavelength, detector * barycentric, signal).astype(np.float32)
    flux *= photons if star.instrument == "HARPS" else 10 ** rng.uniform(-2, 0)
    for gap in spectrograph.gaps:
        flux[slice(*np.searchsorted(wavelength, np.multiply(gap, barycentric)))] = 0
    observation = Observation(
        star=star.name,
        ra=(star.ra + rng.normal(0, 3 / 3600)) % 360,
        dec=max(star.dec + rng.normal(0, 3 / 3600), -90),
        mjd=mjd,
        instrument=star.instrument,
        barycentric=True,
        simulated=True,
        coadded=False,
    )
    return Exposure(
        wavelength_air=wavelength,
        flux=flux,
        resolving_power=spectrograph.resolving_power,
        observation=observation,
    )


def _merged_axis(spectrograph: Spectrograph, barycentric: float) -> Wavelengths:
    """The pixels of the pipeline's merged spectrum, moved by the Doppler factor `barycentric`."""
    blue, red = spectrograph.blue * barycentric, spectrograph.red * barycentric
    pixels = int((red - blue) / spectrograph.step)
    # The axis moves by whole pixels. A fraction would skew FEROS's lines in the store, by 10 m/s.
    moved = spectrograph.step * round((blue - spectrograph.blue) / spectrograph.step)
    return round(spectrograph.blue + moved, 2) + spectrograph.step * np.arange(pixels)


@cache
def _detector(spectrograph: Spectrograph) -> tuple[Wavelengths, Flux, Flux]:
    """The detector's wavelengths, the light that reaches them, and the blaze about its mean."""
    step = spectrograph.pixel_kms / SPEED_OF_LIGHT_KMS
    wavelength = np.exp(np.arange(np.log(spectrograph.blue - 1), np.log(spectrograph.red), step))
    throughput = np.exp(-0.5 * (np.log(wavelength / 6000) / 0.22) ** 2)
    throughput /= np.interp(5500, wavelength, throughput)
    sigma = np.hypot(spectrograph.sigma_kms, 0.6) / SPEED_OF_LIGHT_KMS
    for head, width, depth in _TELLURIC_BANDS:
        band = slice(*np.searchsorted(wavelength, [head - 1, head + width + 1]))
        for along in np.linspace(0, 1, 24):
            offset = wavelength[band] / (head + width * along**1.5) - 1
            throughput[band] *= 1 - depth * (1 - along) * np.exp(-0.5 * (offset / sigma) ** 2)
    blaze = 1 + 0.3 * np.cos(2 * np.pi * spectrograph.grating / wavelength)
    return wavelength, throughput.astype(np.float32), blaze.astype(np.float32)
