from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from survey_scorer.simulation import Star, observe
from survey_scorer.spectra.exposure import Exposure, Observation
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import StoredSpectrum, measure_again, to_stored
from tests import survey_files

STAR = Star(rv_kms=-12.0, teff=5300)


@pytest.fixture(scope="module")
def exposure():
    return observe(STAR)


def rv_ms(exposure, **changes):
    return 1000 * to_stored(replace(exposure, **changes)).measured.rv_kms


def shift_error_ms(exposure, shift_kms):
    doppler, light = 1 + shift_kms / SPEED_OF_LIGHT_KMS, 1000 * SPEED_OF_LIGHT_KMS
    shifted = rv_ms(exposure, wavelength_air=exposure.wavelength_air * doppler)
    return abs((light + shifted) / doppler - light - rv_ms(exposure))


@pytest.mark.parametrize("shift_kms", [0.02, -0.3, 0.55, 1, -37, 210])
def test_a_shift_is_recovered_to_2_metres_a_second(exposure, shift_kms):
    assert shift_error_ms(exposure, shift_kms) < 2


def test_colour_and_blaze_do_not_move_the_velocity(exposure):
    wavelength = exposure.wavelength_air
    for curve in ((wavelength / 5500) ** 3, 1 + 0.1 * np.cos(2 * np.pi * 612_000 / wavelength)):
        assert rv_ms(exposure, flux=exposure.flux * curve) == pytest.approx(rv_ms(exposure), abs=1)


@pytest.mark.parametrize("berv_kms", [-25, -4, 4, 25])
def test_water_vapour_makes_no_yearly_signal(exposure, berv_kms):
    rng = np.random.default_rng(0)
    lines = np.r_[rng.uniform(5880, 5990, 150), rng.uniform(6450, 6600, 150)]
    places = np.searchsorted(exposure.wavelength_air, lines * (1 + berv_kms / SPEED_OF_LIGHT_KMS))
    flux, around = exposure.flux.copy(), np.arange(-12, 13)
    flux[places[:, None] + around] *= 1 - 0.3 * np.exp(-0.5 * (around / 3) ** 2)
    assert rv_ms(exposure, flux=flux) == pytest.approx(rv_ms(exposure), abs=0.3)


@pytest.mark.parametrize("star", [STAR, Star(rv_kms=30, teff=6300, feh=-0.5, vsini_kms=8)])
def test_noisy_copies_scatter_by_the_stated_error_about_the_clean_velocity(star):
    copies = [to_stored(observe(star, snr=20, seed=seed)).measured for seed in range(25)]
    clean = to_stored(observe(star, snr=5000)).measured
    deviations = np.array([(copy.rv_kms - clean.rv_kms) / copy.rv_error_kms for copy in copies])
    assert 0.65 < deviations.std() < 1.4
    assert abs(deviations.mean()) < 0.6


@pytest.mark.parametrize(
    ("instrument", "error_kms"), [("HARPS", 0.0025), ("FEROS", 0.2), ("MYSPEC", 1), (None, 1)]
)
def test_a_strong_signal_leaves_the_instruments_floor(exposure, instrument, error_kms):
    stored = to_stored(replace(exposure, observation=Observation(instrument=instrument)))
    assert stored.measured.rv_error_kms == pytest.approx(error_kms, rel=0.1)


def test_the_error_allows_for_the_lines_that_a_file_has_lost(exposure):
    blue_half = np.where(exposure.wavelength_air < 4700, exposure.flux, np.nan)
    whole, half = (
        to_stored(replace(exposure, flux=f)).measured for f in (exposure.flux, blue_half)
    )
    assert half.rv_error_kms > 4 * whole.rv_error_kms
    assert half.rv_kms == pytest.approx(whole.rv_kms, abs=3 * half.rv_error_kms)


def test_surveys_and_fast_rotators_can_show_no_planet():
    assert 4 < to_stored(read_exposure(survey_files.lamost())).measured.rv_error_kms < 6
    rotator = to_stored(observe(Star(rv_kms=20, vsini_kms=50))).measured
    assert rotator.rv_error_kms > 0.3
    assert rotator.rv_kms == pytest.approx(20, abs=3 * rotator.rv_error_kms)


@pytest.mark.parametrize("coarse", [False, True])
def test_measuring_again_from_the_store_gives_what_a_fresh_reading_gives(exposure, coarse):
    exposure = read_exposure(survey_files.lamost(rv_kms=40)) if coarse else exposure
    fresh = to_stored(exposure)
    old = replace(fresh.measured, rv_kms=5.0, rv_error_kms=None, at_rest=None)
    again = measure_again(StoredSpectrum(fresh.flux, old, fresh.grid), exposure.observation)
    assert again == replace(fresh.measured, at_rest=None)


def test_rounding_the_store_to_float16_keeps_the_velocity(exposure, monkeypatch):
    rounded = to_stored(exposure)
    monkeypatch.setattr("survey_scorer.spectra.stored.narrow_to_float16", lambda flux: flux)
    exact = to_stored(exposure)
    assert (rounded.flux.dtype, exact.flux.dtype) == (np.float16, np.float32)
    assert rounded.measured.rv_kms == pytest.approx(exact.measured.rv_kms, abs=1e-4)


def test_measuring_again_takes_back_a_velocity_that_it_cannot_find():
    wavelength = np.arange(3780, 6915, 0.03)
    noise = to_stored(
        Exposure(wavelength, np.random.default_rng(0).normal(100, 1, wavelength.size))
    )
    again = measure_again(replace(noise, measured=replace(noise.measured, rv_kms=3)), Observation())
    assert (again.rv_kms, again.rv_error_kms) == (None, None)


def test_real_velocities_follow_the_harps_pipeline_and_a_shift(test_data):
    table = pd.read_csv(test_data / "velocities/pipeline.csv").dropna()
    exposures = [read_exposure(test_data / "velocities/spectra" / name) for name in table["file"]]
    assert (table["pipeline_rv_ms"] - [rv_ms(each) for each in exposures]).std() < 2
    assert max(shift_error_ms(exposures[0], shift) for shift in (0.1, -0.4, 0.7, 1, 45)) < 3
