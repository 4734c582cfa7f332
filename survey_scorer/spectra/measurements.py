"""What is measured from a spectrum itself, whichever model scores it later."""

from dataclasses import dataclass, replace
from typing import Annotated

import numpy as np

from survey_scorer.columns import Column
from survey_scorer.spectra.compiling import exact_kernel, kernel
from survey_scorer.spectra.even_axis import Axis, pixels_within
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.frame import seems_at_rest
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS, STORE_GRID, Flux, Grid, Wavelengths
from survey_scorer.spectra.medians import SIGMA_PER_MAD, median
from survey_scorer.spectra.precision import precise_velocity
from survey_scorer.spectra.resolution import REFERENCE_WAVELENGTH, RESOLVING_POWER
from survey_scorer.spectra.velocity import Peak, find_peak

SIXTH_DIFFERENCE = np.array([1, -6, 15, -20, 15, -6, 1], dtype=np.float32)
#: The factor by which that difference multiplies noise.
NOISE_GAIN = np.linalg.norm(SIXTH_DIFFERENCE)
#: The air wavelengths of Ca II K and H.
CA_K, CA_H = 3933.664, 3968.470
#: Below this resolving power, the instrument fills in the cores of H and K.
LOWEST_POWER_FOR_CA_HK = 20_000
#: Lines wider than this are not those of a slowly rotating star, seen sharply.
WIDEST_SHARP_LINES_KMS = 30.0


@dataclass(frozen=True)
class Measurements:
    """What is measured from one spectrum: its S/N, resolution, velocity and lines.

    All but the S/N and the resolving power need lines, and are None if none were recognised.
    """

    snr: Annotated[float, Column("Signal to noise in a pixel of the file, measured", "stat.snr")]
    resolving_power: Annotated[float, Column("At 5500 A, stated or estimated", "spect.resolution")]
    rv_kms: Annotated[
        float | None,
        Column("Radial velocity, relative to the Sun's spectrum", "spect.dopplerVeloc.opt", "km/s"),
    ] = None
    line_fwhm_kms: Annotated[
        float | None,
        Column(
            "Width of the cross-correlation peak, with the instrument's", "spect.line.width", "km/s"
        ),
    ] = None
    ca_hk_index: Annotated[
        float | None,
        Column("Ca II H and K cores over reference bands, uncalibrated", "spect.index"),
    ] = None
    double_lined: bool = False
    rv_error_kms: Annotated[
        float | None,
        Column(
            "Standard error of rv_kms, from noise and the instrument",
            "stat.error;spect.dopplerVeloc.opt",
            "km/s",
        ),
    ] = None
    at_rest: Annotated[
        bool | None,
        Column("Whether the file seems to have been shifted to rest", "meta.code;pos.frame"),
    ] = None


def measure_exposure(
    exposure: Exposure, grid: Grid, flux: Flux, despiked: Flux, snr: float
) -> Measurements:
    """Measure an exposure whose S/N is known.

    `flux` is the exposure's flux on `grid`, and `despiked` is the same with its spikes bridged.
    """
    peak = find_peak(despiked, grid)
    power = exposure.resolving_power or estimate_resolving_power(exposure.axis, peak)
    instrument = exposure.observation.instrument
    measured = add_line_measurements(
        Measurements(snr, power), peak, grid, flux, despiked, instrument
    )
    if measured.rv_kms is None or measured.rv_error_kms is None:
        return measured
    return replace(
        measured, at_rest=seems_at_rest(exposure, measured.rv_kms, measured.rv_error_kms)
    )


def add_line_measurements(
    known: Measurements,
    peak: Peak | None,
    grid: Grid,
    flux: Flux,
    despiked: Flux,
    instrument: str | None,
) -> Measurements:
    """Add the velocity, and all else that the lines give, to a `known` S/N and resolving power.

    It needs only the stored flux, with and without spikes, and the `peak` of its cross-correlation.
    """
    snr, power = known.snr, known.resolving_power
    if peak is None:
        return Measurements(snr=snr, resolving_power=power)
    rv_kms, rv_error_kms = precise_velocity(
        despiked, grid, peak, snr=snr, power=power, instrument=instrument
    )
    return Measurements(
        snr=snr,
        resolving_power=power,
        rv_kms=rv_kms,
        line_fwhm_kms=peak.fwhm_kms,
        # Emission in H and K is what the index measures, so it sees the flux with its spikes.
        ca_hk_index=measure_ca_hk(flux, rv_kms) if power >= LOWEST_POWER_FOR_CA_HK else None,
        double_lined=peak.double,
        rv_error_kms=rv_error_kms,
        at_rest=known.at_rest,
    )


def estimate_snr(wavelength: Axis, flux: Flux) -> float:
    """Estimate the S/N in a pixel: the median flux over the median noise, in the store's range.

    It samples about 4,000 pixels. Like DER_SNR (Stoehr et al. 2008) it takes differences of every
    other pixel, since neighbours are correlated. It takes the sixth difference and not the second,
    which mistakes lines for noise.
    """
    flux = flux[pixels_within(wavelength, STORE_GRID.start, STORE_GRID.end)]
    noise, signal = _sixth_differences(flux, max(flux.size // 4000, 1))
    if not noise.size:
        return 0.0
    sigma = SIGMA_PER_MAD * float(median(noise) / NOISE_GAIN)
    # Noise below float32's rounding cannot be measured.
    return median(signal) / max(sigma, 1e-7)


# This must round exactly: a moved file that 0.1.0 read is recognised by six digits of its S/N.
@exact_kernel
def _sixth_differences(flux: Flux, stride: int) -> tuple[Flux, Flux]:
    """Sample the size of the sixth difference, and the flux, at every `stride` pixels.

    A sample that takes in a missing pixel is left out.
    """
    noise = np.empty(flux.size // stride + 1, dtype=np.float32)
    signal, count = np.empty_like(noise), 0
    for first in range(0, flux.size - 12, stride):
        difference = np.float32(0)
        for term in range(7):
            difference += SIXTH_DIFFERENCE[term] * flux[np.uint64(first + 2 * term)]
        if not np.isnan(difference):
            noise[count], signal[count] = abs(difference), flux[first + 6]
            count += 1
    return noise[:count], signal[:count]


def estimate_resolving_power(wavelength: Axis, peak: Peak | None) -> float:
    """Estimate the resolving power at 5500 A of a file that states none.

    It allows three pixels to a resolution element, up to the power of HARPS. A finely sampled
    spectrum with broad lines may be of a fast rotator, but it may as well have been interpolated
    from a coarse one, so it is taken to be no sharper than the lines of its `peak`.
    """
    # The width of a pixel is the median of the 50 that are nearest to 5500 A.
    middle = int(wavelength.searchsorted(REFERENCE_WAVELENGTH))
    middle = min(max(middle, 25), wavelength.size - 25)
    pixel = median(np.diff(wavelength[middle - 25 : middle + 25]))
    power = min(REFERENCE_WAVELENGTH / (3 * pixel), RESOLVING_POWER["HARPS"])
    if peak and peak.fwhm_kms > max(WIDEST_SHARP_LINES_KMS, 1.5 * SPEED_OF_LIGHT_KMS / power):
        return SPEED_OF_LIGHT_KMS / peak.fwhm_kms
    return power


def measure_ca_hk(flux: Flux, rv_kms: float) -> float | None:
    """Measure the mean flux in the cores of Ca II H and K, over that in two reference bands.

    `flux` is on the store's finest grid. The bands are Mount Wilson's: triangles of 1.09 A FWHM,
    and 20 A at 3901 and 4001 A. The result is None if too much of a band is missing.
    """
    doppler = 1 + rv_kms / SPEED_OF_LIGHT_KMS

    def band(centre: float, half_width: float, *, triangle: bool) -> float:
        pixels = STORE_GRID.between(
            (centre - half_width) * doppler, (centre + half_width) * doppler
        )
        return _band_mean(
            flux[pixels],
            STORE_GRID.centres[pixels],
            centre * doppler,
            half_width * doppler,
            triangle,
        )

    cores = band(CA_K, 1.09, triangle=True) + band(CA_H, 1.09, triangle=True)
    reference = band(3901.07, 10, triangle=False) + band(4001.07, 10, triangle=False)
    return cores / reference if cores > 0 and reference > 0 else None


@kernel
def _band_mean(
    flux: Flux, wavelength: Wavelengths, centre: float, half_width: float, triangle: bool
) -> float:
    """The mean flux, with triangular or equal weights. NaN if under 80% of it is present."""
    total = weights = present = 0.0
    for i in range(flux.size):
        weight = max(1 - abs(wavelength[i] - centre) / half_width, 0.0) if triangle else 1.0
        if not np.isnan(flux[i]):
            total += weight * flux[i]
            weights += weight
            present += 1
    return total / weights if present / flux.size >= 0.8 else np.nan
