"""The kernels of a model's input, and `normalise` as a whole, against plain twins."""

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from survey_scorer.model.bundle import load_bundle
from survey_scorer.spectra import input_kernels
from survey_scorer.spectra.bridging import bridge_gaps
from survey_scorer.spectra.continuum import mean_continuum
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS, STORE_GRIDS
from survey_scorer.spectra.measurements import Measurements
from survey_scorer.spectra.normalise import _fine_grid, normalise
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.spectra.resolution import FWHM_PER_SIGMA, fwhm_angstrom
from survey_scorer.spectra.stored import StoredSpectrum


def holed(pixels):
    flux = np.random.default_rng(0).uniform(0.5, 1.5, pixels).astype(np.float32)
    flux[[0, 700, 703]] = flux[1000:1400] = np.nan
    return flux


def plain_rebin(flux, edges):
    """Differences of the running sum, with `edges` in pixels."""

    def between_edges(values):
        running = np.r_[0, np.cumsum(values, dtype=float)]
        return np.diff(np.interp(edges, np.arange(running.size), running, np.nan, np.nan))

    means = between_edges(np.nan_to_num(flux)) / np.diff(edges)
    return np.where(between_edges(np.isnan(flux)) > 0, np.nan, means)


def plain_blur(flux, sigma):
    values, weight = (
        gaussian_filter1d(each.astype(float), sigma, mode="constant")
        for each in (np.nan_to_num(flux), ~np.isnan(flux))
    )
    return np.where(weight > 0.5, values / np.maximum(weight, 0.5), np.nan)


@pytest.mark.parametrize("width", [0.3, 0.8, 0.9962, 0.9983, 1, 1.00001, 1.0039, 1.01, 2.86, 20.03])
@pytest.mark.parametrize("first", [-7.31, 0.00037, 2.4993, 3.5011, 40.9987])
def test_rebinning_agrees_with_the_running_sum(first, width):
    flux, count = holed(3000), int(3100 / width)
    expected = plain_rebin(flux, first + width * np.arange(count + 1))
    rebinned = input_kernels.rebin_even(flux, first, width, count)
    np.testing.assert_allclose(rebinned, expected, atol=2e-6)


def test_pixels_that_coincide_take_in_no_neighbouring_gap():
    flux = holed(3000)
    np.testing.assert_allclose(input_kernels.rebin_even(flux, 0.0, 1.0, 3000), flux, atol=1e-6)


@pytest.mark.parametrize("first", [np.nan, -1e30, 1e30])
def test_pixels_that_lie_nowhere_near_the_spectrum_are_missing(first):
    assert np.isnan(input_kernels.rebin_even(holed(3000), first, 1.0, 300)).all()


@pytest.mark.parametrize("pixels", [1500, 3000])
@pytest.mark.parametrize("sigma", [0.4, 1.7, 4.4, 500.0])
def test_convolving_agrees_with_scipy(sigma, pixels):
    flux = holed(pixels)
    blurred = input_kernels.convolve(flux, input_kernels.gaussian_weights(np.array([sigma])))
    np.testing.assert_allclose(blurred, plain_blur(flux, sigma), atol=1e-5)


def test_blur_follows_a_changing_width():
    flux = np.zeros(4096, dtype=np.float32)
    flux[[640, 3456]] = 1
    sigma = np.linspace(1, 5, flux.size)
    peaks = input_kernels.blur(flux, sigma)[[640, 3456]]
    np.testing.assert_allclose(peaks, 1 / (np.sqrt(2 * np.pi) * sigma[[640, 3456]]), rtol=1e-3)


def test_a_gaussian_of_no_width_changes_nothing():
    flux, weights = holed(3000), input_kernels.gaussian_weights(np.zeros(1))
    np.testing.assert_array_equal(input_kernels.convolve(flux, weights), flux)


def test_flattening_clips_and_puts_one_only_where_nothing_is_known():
    flux = np.array([1, 9, -1, np.nan, 2, 2, 2, 2], np.float32)
    continuum = np.array([2, 2, 2, 2, 0, -1, np.nan, 2], np.float32)
    input_kernels.flatten(flux, continuum, 0.0, 3.0, flux)
    assert list(flux) == [0.5, 3, 0, 1, 1, 1, 1, 1 - 2**-24]


def plain_normalise(spectrum, preprocessing):
    grid, stored, measured = preprocessing.grid, spectrum.grid, spectrum.measured
    fine, margin = _fine_grid(preprocessing)
    flux = bridge_gaps(spectrum.despiked, int(preprocessing.bridge / stored.step))
    edges = fine.edges * (1 + measured.rv_kms / SPEED_OF_LIGHT_KMS)
    sharp = plain_rebin(flux, (edges - stored.start) / stored.step)
    have = fwhm_angstrom(measured.resolving_power, fine.centres)
    wanted = fwhm_angstrom(preprocessing.resolving_power, fine.centres)
    sigma = np.sqrt(wanted**2 - have**2) / FWHM_PER_SIGMA / fine.step
    padded, blocks = np.pad(sharp, 50, constant_values=np.nan), []
    for start in range(0, fine.pixels, 256):
        widths = sigma[start : start + 256]
        around = padded[start : start + widths.size + 100]
        blocks.append(plain_blur(around, widths[widths.size // 2])[50:-50])
    flux = np.concatenate(blocks)[margin:-margin].reshape(grid.pixels, -1).mean(axis=1)
    for band in preprocessing.blank:
        flux[grid.between(*band)] = np.nan
    width = preprocessing.continuum_width / grid.step
    if preprocessing.continuum == "gaussian":
        continuum = plain_blur(flux, width)
    else:
        continuum = mean_continuum(flux.astype(np.float32), round(width))
    return np.clip(np.nan_to_num(flux / continuum, nan=1), 0, 3)


@pytest.mark.parametrize("rv_kms", [-480.3, 0.7, 91.2])
@pytest.mark.parametrize(
    ("model", "grid", "power"),
    [
        ("paper's grid", 0, 115_000),
        ("starter", 0, 115_000),
        ("starter", 1, 4000),
        ("starter", 2, 1800),
    ],
)
def test_the_models_input_is_what_plain_steps_give(model, grid, power, rv_kms):
    preprocessing = load_bundle().manifest.preprocessing if model == "starter" else Preprocessing()
    grid = STORE_GRIDS[grid]
    spectrum = StoredSpectrum(holed(grid.pixels), Measurements(50, power, rv_kms), grid)
    expected = plain_normalise(spectrum, preprocessing)
    np.testing.assert_allclose(normalise(spectrum, preprocessing).flux, expected, atol=1e-5)
