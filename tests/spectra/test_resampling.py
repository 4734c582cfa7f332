"""Even axes against their arrays, and the short ways of resampling against the general one."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from survey_scorer.simulation import Star, observe
from survey_scorer.spectra import kernels
from survey_scorer.spectra.even_axis import EvenAxis, as_even, even_axis
from survey_scorer.spectra.grid import STORE_GRIDS, Grid
from survey_scorer.spectra.resampling import Rebinning, rebin_to_grid
from survey_scorer.spectra.stored import to_stored

seeds = st.integers(0, 2**32 - 1)


def noisy(seed, size):
    rng = np.random.default_rng(seed)
    return rng, np.where(rng.random(size) < 0.02, np.nan, rng.normal(1, 0.3, size)).astype("f4")


@given(st.floats(0.001, 3), st.floats(-50, 50), st.integers(-5, 305))
def test_an_even_axis_is_indexed_and_searched_as_its_array(step, reference, pixel):
    axis = EvenAxis(5000.0, step, 300, reference)
    array = (np.arange(300) - reference) * step + 5000
    assert (axis[0], axis[-1], axis[7:pixel].tolist()) == (*array[[0, -1]], array[7:pixel].tolist())
    on_a_pixel = (pixel - reference) * step + 5000
    for wavelength in on_a_pixel, np.nextafter(on_a_pixel, 1e9), on_a_pixel + step / 2:
        assert axis.searchsorted(wavelength) == array.searchsorted(wavelength)


@pytest.mark.parametrize("change", [1e-5, np.nan, -np.inf])
@pytest.mark.parametrize("pixel", [0, 517, -1])
def test_one_pixel_out_of_line_makes_an_axis_uneven(pixel, change):
    wavelength = 5000 + 0.01 * np.arange(1000) + np.resize([0, 1e-8], 1000)
    np.testing.assert_array_equal(as_even(wavelength)[:], wavelength)
    wavelength[pixel] += change
    assert as_even(wavelength) is None


@pytest.mark.parametrize(("start", "step"), [(5000, -1), (-5, 1), (5000, 1e-14), (5000, 1e308)])
def test_an_axis_that_does_not_rise_from_above_zero_is_not_even(start, step):
    assert even_axis(start, step, 1000) is None


@given(seeds, st.sampled_from([1, 2, 3, 7, 0.4, 3.001]), st.integers(-900, 1100))
def test_an_even_axis_is_resampled_as_any_other(seed, parts, offset):
    rng, flux = noisy(seed, 1000)
    axis = EvenAxis(5000.0, 0.01, flux.size)
    grid = Grid(
        start=4999.995 + 0.01 * (offset + rng.uniform(0.01, 0.99)), step=0.01 * parts, pixels=200
    )
    expected = kernels.rebin(axis[:], flux, grid.edges)
    np.testing.assert_allclose(rebin_to_grid(axis, flux, grid), expected, atol=1e-6)


@pytest.mark.parametrize("parts", [1, 3])
@pytest.mark.parametrize("rounding", [-1e-10, 0, 1e-10])
def test_edges_that_coincide_take_in_no_neighbouring_gap(parts, rounding):
    _, flux = noisy(0, 200 * parts)
    grid = Grid(start=4999.995 + rounding, step=0.01 * parts, pixels=200)
    rebinned = rebin_to_grid(EvenAxis(5000.0, 0.01, flux.size), flux, grid)
    np.testing.assert_allclose(rebinned, flux.reshape(200, parts).mean(axis=1), atol=1e-6)


@pytest.mark.parametrize("grid", [*STORE_GRIDS, Grid(start=3000, step=2, pixels=2000)])
def test_a_rebinning_that_is_worked_out_once_equals_the_general_one(grid):
    _, flux = noisy(0, grid.pixels)
    edges = np.geomspace(4400.01, 6800.01, 65_000)
    expected = kernels.rebin(grid.centres, flux, edges)
    np.testing.assert_allclose(Rebinning.between(grid, edges).apply(flux), expected, atol=1e-6)
    with pytest.raises(ValueError, match="not inside"):
        Rebinning.between(grid, edges + 1000)


def test_an_exposure_gives_the_same_with_an_even_axis_as_with_its_array():
    listed = observe(Star())
    start = listed.wavelength_air[0]
    described = replace(listed, wavelength_air=EvenAxis(start, 0.01, listed.flux.size))
    np.testing.assert_allclose(described.wavelength_air, listed.wavelength_air, rtol=1e-12)
    np.testing.assert_allclose(to_stored(described).flux, to_stored(listed).flux, rtol=1e-3)


@pytest.mark.parametrize("parts", [1, 3, 6])
def test_whole_pixels_are_rounded_as_by_numpy_so_that_every_processor_gives_one_digest(parts):
    flux = np.random.default_rng(0).normal(1, 0.3, 500 * parts + 1).astype("f4")
    total = np.float32(0.625) * flux[:-1:parts] + np.float32(0.375) * flux[parts::parts]
    for part in range(1, parts):
        total += flux[part:-1:parts]
    grid = Grid(start=4999.875 + 0.375 / 4, step=parts / 4, pixels=500)
    rebinned = rebin_to_grid(EvenAxis(5000.0, 0.25, flux.size), flux, grid)
    np.testing.assert_array_equal(rebinned, total * np.float32(1 / parts))
