"""Spectra that were summed or shifted to rest, and the names of reductions."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from survey_scorer.simulation import Star, observe
from survey_scorer.spectra.frame import OXYGEN_LINES
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import to_stored
from tests import survey_files as files
from tests.files import image_bytes
from tests.spectra.test_observation import observed

BERV_KMS = -12.0
PIPELINE = {"INSTRUME": "HARPS", "HIERARCH ESO DRS VERSION": "HARPS_3.8"}
NIGHT = {"MJD-OBS": 55000.1, "MJD-END": 55000.2}


def at_rest(file):
    return to_stored(read_exposure(file)).measured.at_rest


def harps_file(rv_kms, cards, *, shift_kms=0.0):
    """An s1d with the Earth's oxygen. A shift moves the flux, and leaves no trace in the header."""
    exposure = observe(Star(rv_kms=rv_kms))
    wavelength, flux = exposure.wavelength_air, exposure.flux
    for line in np.multiply(OXYGEN_LINES, 1 + BERV_KMS / SPEED_OF_LIGHT_KMS):
        near = slice(*np.searchsorted(wavelength, (line - 0.2, line + 0.2)))
        flux[near] *= 1 - 0.15 * np.exp(-0.5 * ((wavelength[near] - line) / 0.03) ** 2)
    flux = np.interp(wavelength, wavelength * (1 + shift_kms / SPEED_OF_LIGHT_KMS), flux)
    return image_bytes(flux, {"CRVAL1": wavelength[0], "CDELT1": 0.01} | cards)


@pytest.mark.parametrize(
    ("rv_kms", "shift_kms", "expected"),
    [(0.02, 0, False), (17, 0, False), (17, -17, True), (-2.2, 2.3, True), (0.8, -0.8, True)],
)
def test_oxygen_tells_a_shifted_spectrum_from_a_star_that_stands_still(rv_kms, shift_kms, expected):
    cards = PIPELINE | {"HIERARCH ESO DRS BERV": BERV_KMS}
    assert at_rest(harps_file(rv_kms, cards, shift_kms=shift_kms)) is expected


@pytest.mark.parametrize(
    ("cards", "expected"),
    [
        (PIPELINE, False),
        ({"INSTRUME": "HARPS", "SIMULATD": True}, False),
        ({"INSTRUME": "HARPS"}, True),
        ({"SPECSYS": "BARYCENT"}, True),
        (PIPELINE | {"DOPCOR01": "17 all"}, True),
    ],
)
def test_without_a_barycentric_correction_only_a_pipeline_vouches_for_zero(cards, expected):
    assert at_rest(harps_file(0, cards)) is expected


def test_a_file_without_the_oxygen_band_cannot_show_that_it_was_not_shifted():
    exposure = read_exposure(harps_file(0, PIPELINE | {"HIERARCH ESO DRS BERV": BERV_KMS}))
    blue = exposure.wavelength_air < 6200
    cut = replace(exposure, wavelength_air=exposure.wavelength_air[blue], flux=exposure.flux[blue])
    masked = replace(exposure, flux=np.where(blue, exposure.flux, np.nan))
    assert [to_stored(each).measured.at_rest for each in (cut, masked)] == [True, True]


def test_a_surveys_star_may_stand_still_and_a_library_is_at_rest():
    assert at_rest(files.lamost(rv_kms=0)) is False
    assert at_rest(files.mwm_star(rv_kms=0)) is True
    library = (Path(__file__).parents[2] / "examples").glob("HD_1*.fits")
    assert set(map(at_rest, library)) == {True}


def test_a_real_shifted_file_is_caught_without_the_cards_that_iraf_left(test_data):
    exposure = read_exposure(test_data / "spectra/harps_s1d_reprocessed/estrela1.fits")
    silent = replace(exposure.observation, barycentric=True, coadded=False)
    assert to_stored(replace(exposure, observation=silent)).measured.at_rest


@pytest.mark.parametrize(
    ("cards", "coadded"),
    [
        ({}, None),
        (NIGHT, False),
        (NIGHT | {"NCOMBINE": 3, "PROV2": "second.fits"}, False),
        (NIGHT | {"NCOMBINE": 3}, True),
        ({"MJD-OBS": 55000.1, "NCOMBINE": 19}, True),
        (NIGHT | {"M_EPOCH": True}, True),
        (NIGHT | {"MJD-END": 55001.1}, True),
    ],
)
def test_a_sum_is_one_epoch_only_if_its_header_shows_one_night(cards, coadded):
    assert observed(cards).coadded is coadded


@pytest.mark.parametrize(
    ("write", "coadded"),
    [
        (lambda: files.lamost({"LMJMLIST": "79200840-79200870-0"}), False),
        (lambda: files.lamost({"LMJMLIST": "79200840-79202280"}), True),
        (lambda: files.lamost({"DATE-END": "2009-06-20T14:00:00"}), True),
        (lambda: files.sdss_spspec({"MJDLIST": "55000"}), False),
        (lambda: files.sdss_spspec({"MJDLIST": "54999 55000"}), True),
        (lambda: files.desi(fibermap={"COADD_NUMNIGHT": [1], "COADD_NUMEXP": [4]}), False),
        (lambda: files.desi(fibermap={"COADD_NUMNIGHT": [2]}), True),
        (lambda: files.desi(fibermap={"MJD": [55000.25]}), False),
        (files.desi, True),
        (files.mwm_star, True),
    ],
)
def test_a_surveys_stack_of_one_night_is_one_epoch(write, coadded):
    assert read_exposure(write()).observation.coadded is coadded


@pytest.mark.parametrize(
    ("cards", "reduction"),
    [
        ({}, None),
        ({"HIERARCH ESO DRS VERSION": "HARPS 3.0", "HIERARCH ESO INS MODE": "HARPS"}, "DRS 3"),
        ({"PROCSOFT": "HARPS_3.8"}, "DRS 3"),
        ({"PROCSOFT": "HARPS_3.8", "HIERARCH ESO INS MODE": "EGGS"}, "DRS 3 EGGS"),
        ({"HIERARCH ESO PRO REC1 PIPE ID": "espdr/3.0.1"}, "espdr 3"),
    ],
)
def test_a_reduction_is_named_as_far_as_it_sets_the_zero_point(cards, reduction):
    assert observed({"INSTRUME": "HARPS"} | cards).reduction == reduction
