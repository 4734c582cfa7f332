import csv
from dataclasses import replace

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter1d

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.simulation import Star, observe
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.flags import is_sunlight, quality_flags
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS, STORE_GRID
from survey_scorer.spectra.measurements import Measurements, estimate_snr, measure_ca_hk
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import to_stored
from tests.survey_files import VACUUM, dwarf

WAVE = np.arange(3780, 6915, 0.01)


def measure(**star):
    return to_stored(observe(Star(**star))).measured


def noise(level, sigma):
    return np.random.default_rng(0).normal(level, sigma, WAVE.size)


@pytest.mark.parametrize("instrument", ["HARPS", "FEROS"])
@pytest.mark.parametrize("rv_kms", [-495, -30.7, 0, 80, 495])
def test_the_velocity_is_recovered_over_the_whole_range(rv_kms, instrument):
    measured = measure(rv_kms=rv_kms, instrument=instrument)
    assert measured.rv_kms == pytest.approx(rv_kms, abs=0.5)
    assert not measured.double_lined


def test_no_velocity_is_claimed_without_lines_or_beyond_the_range():
    assert to_stored(Exposure(WAVE, noise(100, 1))).measured.rv_kms is None
    assert measure(rv_kms=700).rv_kms is None


def test_rotation_widens_the_lines_and_activity_fills_h_and_k():
    quiet = measure(vsini_kms=1, activity=0)
    assert 30 < measure(vsini_kms=25).line_fwhm_kms < 50
    assert quiet.line_fwhm_kms < 10
    assert measure(activity=1).ca_hk_index > 1.3 * quiet.ca_hk_index


def test_a_second_star_makes_the_lines_double():
    primary, companion = observe(Star(rv_kms=10)), observe(Star(rv_kms=-25), seed=1)
    light = np.interp(primary.wavelength_air, companion.wavelength_air, companion.flux)
    light *= 0.4 * np.median(primary.flux) / np.median(light)
    measured = to_stored(replace(primary, flux=primary.flux + light)).measured
    assert measured.double_lined
    assert measured.rv_kms == pytest.approx(10, abs=1)


@pytest.mark.parametrize("snr", [5, 50, 500])
def test_snr_is_signal_over_noise(snr):
    assert to_stored(Exposure(WAVE, noise(snr, 1))).measured.snr == pytest.approx(snr, rel=0.06)


@pytest.mark.parametrize("snr", [5, 5000])
def test_snr_is_that_of_version_1_to_the_last_bit(snr):
    """`runs.moves` follows a file that was read by that version by its S/N."""
    flux = noise(1, 1 / snr).astype("f4")
    flux[::1001] = np.nan
    weights = np.array([1, -6, 15, -20, 15, -6, 1], dtype="f4")
    around = np.lib.stride_tricks.sliding_window_view(flux, 13)[:: flux.size // 4000, ::2]
    sizes = np.abs((around * weights).sum(axis=1))
    sigma = 1.4826 * float(np.nanmedian(sizes) / np.linalg.norm(weights))
    assert estimate_snr(WAVE, flux) == float(np.median(around[sizes >= 0, 3])) / sigma


def test_the_hk_index_is_a_ratio_of_weighted_means_and_needs_most_of_each_band():
    flux = np.random.default_rng(0).uniform(0.5, 1.5, STORE_GRID.pixels).astype("f4")
    rest = STORE_GRID.centres / (1 + 50 / SPEED_OF_LIGHT_KMS)
    triangles = (np.maximum(1 - np.abs(rest - line) / 1.09, 0) for line in (3933.664, 3968.470))
    cores = sum(np.average(flux, weights=triangle) for triangle in triangles)
    reference = sum(flux[np.abs(rest - band) < 10.015].mean() for band in (3901.07, 4001.07))
    assert measure_ca_hk(flux, 50.0) == pytest.approx(cores / reference, rel=1e-4)
    flux[STORE_GRID.between(4000, 4005)] = np.nan
    assert measure_ca_hk(flux, 50.0) is None


def test_the_hk_index_is_one_for_a_flat_spectrum_there():
    exposure = observe(Star())
    flat = np.where(exposure.wavelength_air < 4100, np.median(exposure.flux), exposure.flux)
    flat = flat * np.random.default_rng(1).normal(1, 0.001, flat.size)
    assert to_stored(replace(exposure, flux=flat)).measured.ca_hk_index == pytest.approx(
        1, abs=0.01
    )


@pytest.mark.parametrize("scale", [1e-300, 1e-14, 1e6, 1e300])
def test_the_scale_of_the_flux_makes_no_difference(scale):
    exposure = observe(Star())
    scaled = to_stored(replace(exposure, flux=exposure.flux.astype(float) * scale))
    np.testing.assert_allclose(scaled.flux, to_stored(exposure).flux, rtol=1e-3, atol=1e-6)


@pytest.mark.parametrize("fill", [0, 1, 2, np.nan, "no rows", "a line"])
def test_a_gap_is_missing_however_the_file_fills_it(fill):
    flux, gap = noise(100, 1), (WAVE > 5000) & (WAVE < 5030)
    flux[gap] = np.interp(WAVE[gap], WAVE[~gap], flux[~gap]) if isinstance(fill, str) else fill
    exposure = Exposure(WAVE[~gap], flux[~gap]) if fill == "no rows" else Exposure(WAVE, flux)
    stored = to_stored(exposure).flux
    assert np.isnan(stored[STORE_GRID.between(5000.05, 5029.95)]).all()
    assert np.nanmin(stored) > 0.9
    assert not np.isnan(stored[STORE_GRID.between(4000, 4999.9)]).any()


@pytest.mark.parametrize(
    ("wavelength", "flux", "cause"),
    [
        (WAVE, np.zeros(WAVE.size), "no signal"),
        (WAVE, np.full(WAVE.size, np.nan), "no signal"),
        (WAVE, np.full(WAVE.size, 7.0), "no signal"),
        (WAVE, noise(0, 1), "no signal"),
        (WAVE, noise(-100, 1), "no signal"),
        (WAVE, np.where(WAVE > 6500, noise(0, 1e18), noise(100, 1)), "corrupt flux"),
        (WAVE + 5000, noise(100, 1), "too little coverage"),
    ],
)
def test_flux_that_no_model_could_use_is_refused(wavelength, flux, cause):
    with pytest.raises(UnusableSpectrumError, match=f"^{cause}: "):
        to_stored(Exposure(wavelength, flux))


def test_an_unstated_resolution_is_no_better_than_the_sampling_or_the_lines():
    sharp = replace(observe(Star()), resolving_power=None)
    assert to_stored(sharp).measured.resolving_power == 115_000
    coarse = Exposure(sharp.wavelength_air[::30].copy(), sharp.flux[::30])
    assert to_stored(coarse).measured.resolving_power == pytest.approx(5500 / 0.9)
    blurred = replace(sharp, flux=gaussian_filter1d(sharp.flux, 5500 / 5000 / 2.355 / 0.01))
    assert to_stored(blurred).measured.resolving_power == pytest.approx(5000, rel=0.25)


def test_flags_name_each_doubt():
    good = Measurements(snr=100, resolving_power=1e5, rv_kms=0.0)
    assert quality_flags(good, model_power=48_000, coverage=1, out_of_domain=False) == []
    bad = replace(good, snr=10, rv_kms=None, double_lined=True)
    expected = ["out_of_domain", "low_snr", "no_velocity", "double_lined", "partial_coverage"]
    assert quality_flags(bad, model_power=48_000, coverage=0.85, out_of_domain=True) == expected


@pytest.mark.parametrize(
    ("width", "own_power", "model_power", "flagged"),
    [
        (8, 115_000, 2200, False),
        (165, 2200, 2200, False),
        (214, 2200, 2200, True),
        (153, 115_000, 2200, True),
        (30, 115_000, 48_000, False),
        (80, 115_000, 48_000, True),
    ],
)
def test_lines_wider_than_the_model_expects_are_flagged(width, own_power, model_power, flagged):
    measured = Measurements(snr=100, resolving_power=own_power, rv_kms=0.0, line_fwhm_kms=width)
    flags = quality_flags(measured, model_power=model_power, coverage=1, out_of_domain=False)
    assert flags == ["broad_lines"] * flagged


def test_sunlight_is_told_by_the_name_of_the_target_or_else_of_the_file():
    sunlight = ["Ganymede", "vesta20110929", "(4) Vesta", "MOON", "SKY,SKY", "Sun", "Io", "solar"]
    stars = ["HD 10700 sky", "IO Aqr", "SkyMapper J0313", "solar twin 18 Sco", "Sunflower", "HD1"]
    assert [name for name in sunlight + stars if is_sunlight(name, "/sun/sun.fits")] == sunlight
    assert is_sunlight(None, "/data/HARPS.Archive_Sun-4.fits")
    assert not is_sunlight(None, "/sun/HD1_sky_subtracted.fits")


def test_velocities_of_real_fgk_stars_are_within_2_kms_of_the_manifest(test_data):
    with (test_data / "spectra/MANIFEST.csv").open(encoding="utf-8") as stream:
        rows = [row for row in csv.DictReader(stream) if row["shift_kms_vs_sun"]]
    rows = [row for row in rows if row["star_class_model_labelled"][0] in "FGK"]
    assert len(rows) >= 14
    for row in rows:
        measured = to_stored(read_exposure(test_data / "spectra" / row["path"])).measured
        assert measured.rv_kms == pytest.approx(float(row["shift_kms_vs_sun"]), abs=2), row["path"]
        assert not measured.double_lined
        assert SPEED_OF_LIGHT_KMS / 115_000 < measured.line_fwhm_kms < 20


@pytest.mark.parametrize(
    ("pixel", "power", "step"),
    [
        (0.9, 2200, 0.75),
        (0.8, None, 0.75),
        (0.25, 5000, 0.21),
        (0.05, 2000, 0.21),
        (0.2, 5000, 0.03),
    ],
)
def test_a_spectrum_is_stored_near_its_own_resolution_with_its_lines_no_wider(pixel, power, step):
    wavelength = np.arange(3700, 7000, pixel)
    centres, sigma = np.arange(4000.3, 6800, 40), 5500 / (power or 2000) / 2.355
    depth = 0.5 * np.exp(-0.5 * (((wavelength - centres[0] + 20) % 40 - 20) / sigma) ** 2)
    ripple = 1e-4 * (-1) ** np.arange(wavelength.size)  # so that the continuum is not a gap
    ripple *= np.random.default_rng(0).uniform(0.5, 1, wavelength.size)
    stored = to_stored(Exposure(wavelength, 1 - depth + ripple, power))
    assert stored.grid.step == step
    offset = (stored.grid.centres - centres[0] + 20) % 40 - 20
    near = np.abs(offset) < 5 * sigma
    variance = np.average(offset[near] ** 2, weights=1 - stored.flux[near])
    assert np.sqrt(variance) == pytest.approx(sigma, rel=0.012)


def test_a_zero_in_a_coarse_spectrum_is_a_gap():
    flux = dwarf()
    flux[2000] = 0
    stored = to_stored(Exposure(VACUUM, flux, 1800))
    gap = stored.grid.centres[np.isnan(stored.flux)]
    assert gap.size
    assert np.abs(gap - VACUUM[2000]).max() < 1.5


def test_a_coarse_spectrum_with_only_hydrogen_has_a_velocity_and_noise_has_none():
    noise = np.random.default_rng(0).normal(1, 0.03, VACUUM.size)
    rest = VACUUM / (1 + 200 / 299_792)
    depth = sum(0.5 / (1 + ((rest - line) / 2.5) ** 2) for line in (4861.35, 6562.79))
    assert to_stored(Exposure(VACUUM, noise - depth, 1800)).measured.rv_kms == pytest.approx(
        200, abs=25
    )
    assert to_stored(Exposure(VACUUM, noise, 1800)).measured.rv_kms is None
