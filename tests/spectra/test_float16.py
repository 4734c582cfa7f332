"""The conversions against NumPy's, and which spectra are stored as float16."""

from dataclasses import replace

import numpy as np
import pytest

from survey_scorer.simulation import Star, observe
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.float16 import narrow_to_float16, widen_to_float32
from survey_scorer.spectra.stored import StoredSpectrum, measure_again, to_stored
from tests.survey_files import dwarf

EVERY_FLOAT16 = np.arange(2**16, dtype=np.uint16).view(np.float16)


def test_every_float16_is_widened_as_by_numpy():
    np.testing.assert_array_equal(
        widen_to_float32(EVERY_FLOAT16), EVERY_FLOAT16.astype("f4"), strict=True
    )


def test_every_tie_and_its_neighbours_are_rounded_as_by_numpy():
    exact = np.sort(EVERY_FLOAT16[np.isfinite(EVERY_FLOAT16)].astype("f4"))
    ties = (exact[1:] + exact[:-1]) / 2
    values = np.r_[exact, ties, np.nextafter(ties, 1e9), np.nextafter(ties, -1e9), np.nan]
    np.testing.assert_array_equal(
        narrow_to_float16(values.astype("f4")), values.astype("f2"), strict=True
    )


def test_a_fresh_spectrum_is_what_the_store_gives_back():
    exposure = observe(Star())
    exposure.flux[100_000:100_003] *= 50
    fresh = to_stored(exposure)
    loaded = StoredSpectrum(fresh.flux.copy(), fresh.measured, fresh.grid)
    assert (fresh.flux.dtype, fresh.despiked.dtype) == (np.float16, np.float32)
    np.testing.assert_array_equal(loaded.despiked, fresh.despiked, strict=True)
    assert measure_again(loaded, exposure.observation) == fresh.measured


@pytest.mark.parametrize("sign", [1, -1])
def test_a_spike_beyond_the_range_of_float16_keeps_its_value(sign):
    exposure = observe(Star())
    flux = exposure.flux / np.median(exposure.flux)
    flux[100_000:100_006] = sign * np.linspace(1e6, 1.01e6, 6)
    stored = to_stored(replace(exposure, flux=flux))
    assert np.nanmax(sign * stored.flux) == pytest.approx(1e6, rel=0.05)


@pytest.mark.parametrize(("pixel", "power"), [(0.9, 1800), (0.2, 5000), (0.2, None)])
def test_a_spectrum_of_low_resolution_is_not_rounded(pixel, power):
    wavelength = np.arange(3700, 7000, pixel)
    assert to_stored(Exposure(wavelength, dwarf(wavelength), power)).flux.dtype == np.float32


def test_a_coarse_spectrum_on_fine_pixels_is_not_rounded():
    wavelength = np.arange(3800, 6900, 0.03)
    stored = to_stored(Exposure(wavelength, dwarf(wavelength)))
    assert stored.measured.resolving_power < 10_000
    assert stored.flux.dtype == np.float32


def test_a_part_that_is_too_faint_for_float16_keeps_its_lines():
    exposure = observe(Star())
    dimming = np.where(exposure.wavelength_air < 4200, 1e-8, 1)
    dimmed = to_stored(replace(exposure, flux=exposure.flux * dimming))
    expected = to_stored(exposure).measured.ca_hk_index
    assert dimmed.measured.ca_hk_index == pytest.approx(expected, rel=1e-3)
