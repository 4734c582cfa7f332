"""Each kernel against a plain NumPy twin, and against specutils where it has the same job."""

import warnings

import astropy.units as u
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from specutils import Spectrum
from specutils.fitting import fit_generic_continuum
from specutils.manipulation import FluxConservingResampler

from survey_scorer.spectra import kernels, velocity
from survey_scorer.spectra.grid import PAPER_GRID, Grid
from survey_scorer.spectra.medians import median, positive_median
from survey_scorer.spectra.reading import read_exposure

seeds = st.integers(0, 2**32 - 1)


def noisy(seed, size=700, missing=0.02):
    rng = np.random.default_rng(seed)
    flux = rng.normal(1, 0.3, size).astype(np.float32)
    flux[rng.random(size) < missing] = np.nan
    return rng, flux


@given(seeds, st.floats(4, 30))
def test_line_offset_is_a_newton_step_on_the_correlation_with_a_bell(seed, reach):
    rng, pixels = np.random.default_rng(seed), np.arange(1000)
    places = np.arange(100, 1000, 100) + rng.uniform(-1, 1, 9)
    weights, reaches = rng.uniform(0.5, 1, 9).astype("f4"), np.full(9, reach, "f4")
    u = (pixels - places[:, None]) / reaches[:, None]
    flux = (2 - np.exp(-5 * (u - 0.03) ** 2).sum(axis=0)).astype("f4") * np.float32(7)
    bell = np.maximum(1 - u**2, 0)
    shares = (weights * bell.sum(axis=1) / (bell @ flux))[1:]
    below, at, above = (
        shares @ (np.maximum(1 - (u[1:] - lag) ** 2, 0) ** 4 @ flux) for lag in (-1e-4, 0, 1e-4)
    )
    expected = -0.5e-4 * (above - below) / (above - 2 * at + below)
    flux[100] = np.nan  # which leaves out the first line
    assert kernels.line_offset(flux, places, reaches, weights) == pytest.approx(expected, abs=1e-4)
    assert np.isnan(kernels.line_offset(flux, places + 2000, reaches, weights))


def plain_rebin(wavelength, flux, edges):
    middles = (wavelength[1:] + wavelength[:-1]) / 2
    bounds = np.r_[2 * wavelength[0] - middles[0], middles, 2 * wavelength[-1] - middles[-1]]
    overlap = np.minimum(edges[1:, None], bounds[1:]) - np.maximum(edges[:-1, None], bounds[:-1])
    mean = np.where(overlap > 0, overlap * flux, 0).sum(axis=1) / np.diff(edges)
    return np.where((edges[:-1] >= bounds[0]) & (edges[1:] <= bounds[-1]), mean, np.nan)


def specutils_rebin(wavelength, flux, grid):
    spectrum = Spectrum(spectral_axis=wavelength * u.AA, flux=flux.astype(float) * u.adu)
    return FluxConservingResampler()(spectrum, grid.centres * u.AA).flux.value


def specutils_continuum(wavelength, flux):
    spectrum = Spectrum(spectral_axis=wavelength * u.AA, flux=flux.astype(float) * u.adu)
    with warnings.catch_warnings(action="ignore"):
        return fit_generic_continuum(spectrum)(wavelength * u.AA).value


@given(seeds, st.floats(0.2, 30), st.floats(-100, 900))
def test_rebin_equals_the_mean_over_overlaps(seed, step, offset):
    rng, flux = noisy(seed)
    wavelength = 5000 + np.cumsum(rng.uniform(0.5, 1.5, flux.size))
    edges = 5000 + offset + step * np.arange(200)
    expected = plain_rebin(wavelength, flux, edges)
    np.testing.assert_allclose(kernels.rebin(wavelength, flux, edges), expected, atol=1e-6)


def test_rebin_conserves_flux_and_agrees_with_specutils():
    _, flux = noisy(1, 3000, missing=0)
    wavelength = 5000.005 + 0.01 * np.arange(flux.size)
    grid = Grid(start=5001, step=0.037, pixels=700)
    rebinned = kernels.rebin(wavelength, flux, grid.edges)
    assert rebinned.sum() * 0.037 == pytest.approx(flux[100:2690].sum() * 0.01, rel=1e-6)
    np.testing.assert_allclose(rebinned, specutils_rebin(wavelength, flux, grid), atol=1e-6)


@given(seeds, st.integers(1, 250), st.floats(0, 1), st.sampled_from([0, 0.1, 0.7]), st.booleans())
def test_window_quantiles_equal_numpys(seed, width, quantile, missing, tied):
    _, flux = noisy(seed, missing=missing)
    flux = np.round(flux, 1) if tied else flux
    flux[::97] *= -3000
    expected = []
    for start in range(0, flux.size, width):
        present = np.sort(flux[start : start + width][~np.isnan(flux[start : start + width])])
        enough = 4 * present.size >= width
        expected.append(np.quantile(present, quantile, method="lower") if enough else np.nan)
    np.testing.assert_array_equal(kernels.window_quantiles(flux, width, quantile)[0], expected)


@given(seeds, st.integers(1, 250), st.sampled_from([0, 0.1, 0.7]))
def test_window_means_equal_numpys(seed, width, missing):
    _, flux = noisy(seed, missing=missing)
    windows = (flux[start : start + width] for start in range(0, flux.size, width))
    expected = [np.nanmean(w) if 4 * np.isfinite(w).sum() >= width else np.nan for w in windows]
    np.testing.assert_allclose(kernels.window_means(flux, width), expected, atol=1e-5)


@given(seeds, st.sampled_from([0, 0.3, 0.9, 1]))
def test_fill_missing_equals_linear_interpolation(seed, missing):
    _, levels = noisy(seed, 30, missing)
    (known,) = np.nonzero(~np.isnan(levels))
    expected = np.interp(np.arange(30), known, levels[known]) if known.size else levels
    np.testing.assert_allclose(kernels.fill_missing(levels), expected, atol=1e-6)


@given(seeds, st.floats(-0.5, 2))
def test_a_flank_is_measured_as_by_numpy(seed, level):
    flank = noisy(seed, 50, missing=0)[1] + np.linspace(1, -1, 50, dtype="f4")
    flank[0] = 4
    climb = (flank - np.maximum(np.minimum.accumulate(flank), 0)).max()
    assert velocity._second_peak(flank) == pytest.approx(climb, abs=1e-6)
    distance = velocity._distance_to(flank, level)
    assert (flank[: int(np.ceil(distance))] > level).all()
    assert distance == 50 or np.interp(distance, np.arange(50), flank) == pytest.approx(
        level, abs=1e-5
    )


@given(seeds, st.integers(1, 100), st.integers(1, 700))
def test_interpolate_levels_equals_linear_interpolation(seed, width, pixels):
    _, levels = noisy(seed, -(-pixels // width), missing=0)
    centres = width * np.arange(levels.size) + (width - 1) / 2
    expected = np.interp(np.arange(pixels), centres, levels)
    np.testing.assert_allclose(
        kernels.interpolate_levels(levels, width, pixels), expected, atol=1e-5
    )


@given(seeds, st.sampled_from([7, 100]))
def test_depth_and_its_local_means_equal_their_twins(seed, width):
    rng, flux = noisy(seed)
    flux[:100] = np.nan
    continuum = rng.uniform(-0.1, 1.5, flux.size).astype("f4")
    depth = np.clip(1 - flux / np.where(continuum > 0, continuum, np.nan), -1, 1)
    windows = depth.reshape(-1, width)
    means = np.nansum(windows, axis=1) / (np.isfinite(windows).sum(axis=1) + 1)
    np.testing.assert_allclose(kernels.to_depth(flux, continuum, width), means, atol=1e-6)
    kernels.subtract_or_zero(flux, continuum)
    np.testing.assert_allclose(flux, np.nan_to_num(depth - continuum), atol=1e-6)


@given(seeds, st.integers(1, 40))
def test_medians_equal_numpys(seed, size):
    _, flux = noisy(seed, size, missing=0)
    assert median(flux) == np.median(flux)
    positive = np.abs(flux).astype(float)
    assert positive_median(np.r_[np.inf, np.nan, 0, positive, -1]) == np.median(positive)
    assert positive_median(-positive) is None


@given(seeds)
def test_cross_correlate_equals_a_dense_correlation(seed):
    rng, depth = noisy(seed, missing=0)
    lines, weights = rng.integers(20, 680, 30), rng.random(30, dtype=np.float32)
    expected = np.correlate(depth, np.bincount(lines - 20, weights, depth.size - 40))
    np.testing.assert_allclose(kernels.cross_correlate(depth, lines, weights, 20), expected, 1e-5)


def test_cubic_continuum_equals_a_polynomial_fit_and_specutils():
    _, flux = noisy(2, 5000, missing=0)
    flux *= np.linspace(1, 3, flux.size, dtype=np.float32) ** 3
    flux[::50] = 400
    wavelength = np.linspace(4000, 6000, flux.size)
    median = np.median(np.lib.stride_tricks.sliding_window_view(np.pad(flux, 1), 3), axis=1)
    expected = np.polynomial.Polynomial.fit(wavelength, median, 3)(wavelength)
    np.testing.assert_allclose(kernels.cubic_continuum(flux), expected, rtol=1e-5)
    np.testing.assert_allclose(expected, specutils_continuum(wavelength, flux), rtol=2e-3)


@pytest.mark.parametrize(
    "name",
    [
        "harps_s1d/HARPS.2007-08-29T00:02:50.897_s1d_A.fits",
        "feros_adp/ADP.2016-09-20T08:08:13.172.fits",
    ],
)
def test_real_files_resample_and_fit_as_in_specutils(test_data, name):
    exposure = read_exposure(test_data / "spectra" / name)
    wavelength, flux = exposure.wavelength_air, exposure.flux
    ours = kernels.rebin(wavelength, flux, PAPER_GRID.edges)
    median = np.nanmedian(ours)
    theirs = specutils_rebin(wavelength, flux, PAPER_GRID)
    np.testing.assert_allclose(ours, theirs, rtol=1e-7, atol=1e-5 * median)
    continuum = specutils_continuum(PAPER_GRID.centres, ours)
    np.testing.assert_allclose(kernels.cubic_continuum(ours), continuum, 0, 2e-3 * median)


def test_interpolation_is_exact_for_a_cubic_and_falls_back_beside_a_gap_or_an_end():
    wavelength = np.cumsum(np.random.default_rng(0).uniform(0.5, 1.5, 40))
    cubic = np.polynomial.Polynomial([1, 0.1, -0.02, 0.001])
    flux = cubic(wavelength).astype(np.float32)
    flux[20] = np.nan
    centres = np.linspace(0, 45, 200)
    found = kernels.interpolate(wavelength, flux, centres, np.full(200, -1, np.float32))
    inside = (centres > wavelength[1]) & (centres <= wavelength[-2])
    inside &= (centres <= wavelength[18]) | (centres > wavelength[22])
    np.testing.assert_allclose(found, np.where(inside, cubic(centres), -1), rtol=1e-5)
