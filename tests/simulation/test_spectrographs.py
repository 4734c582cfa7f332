import numpy as np
import pytest

from survey_scorer.simulation import Star, observe, planted_lines
from survey_scorer.spectra.grid import PAPER_GRID
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import to_stored

TRUE_CONTINUUM = Preprocessing(continuum="percentile")  # a local mean would hide the absorption


def normalised(**star):
    return normalise(to_stored(observe(Star(**star), snr=5000)), TRUE_CONTINUUM).flux


def absorption(flux, blue, red):
    return 1 - flux[PAPER_GRID.between(blue, red)].mean()


@pytest.mark.parametrize("instrument", ["HARPS", "FEROS"])
def test_the_measured_velocity_is_the_stars(instrument):
    exposure = observe(Star(rv_kms=-63.0, teff=5200, instrument=instrument))
    assert to_stored(exposure).measured.rv_kms == pytest.approx(-63, abs=0.2)


def test_metal_lines_deepen_with_iron_and_fade_with_temperature():
    poor, sun, rich, hot = (
        absorption(normalised(**star), 5000, 5150)
        for star in ({"feh": -0.3}, {}, {"feh": 0.3}, {"teff": 6300})
    )
    assert max(poor, hot) < 0.9 * sun < 0.8 * rich


def test_gravity_widens_the_wings_of_magnesium():
    giant, dwarf = (absorption(normalised(logg=logg), 5183.9, 5184.1) for logg in (3.5, 4.6))
    assert dwarf > giant + 0.05


def test_rotation_broadens_lines_and_activity_fills_in_calcium():
    quiet, young = (
        to_stored(observe(star)).measured for star in (Star(), Star(vsini_kms=20, activity=0.5))
    )
    assert young.line_fwhm_kms == pytest.approx(np.sqrt(3) * 20, rel=0.15)  # an ellipse's FWHM
    assert young.ca_hk_index > 2 * quiet.ca_hk_index


@pytest.mark.parametrize(("instrument", "pixels"), [("HARPS", 300), ("FEROS", 100)])
def test_both_instruments_have_the_stated_noise_per_angstrom(instrument, pixels):
    star = Star(instrument=instrument)
    noisy, clean = (observe(star, snr=snr) for snr in (100, 1e6))
    near = (noisy.wavelength_air > 5350) & (noisy.wavelength_air < 5750)
    ratio = (noisy.flux[near] / clean.flux[near])[: 130 * pixels].reshape(130, pixels).mean(axis=1)
    assert ratio.std() / ratio.mean() == pytest.approx(1 / 100 / np.sqrt(100), rel=0.25)


def test_each_file_has_the_resolving_power_that_it_states():
    red = PAPER_GRID.between(5400, 6200)
    harps, feros = (normalised(instrument=name)[red] for name in ("HARPS", "FEROS"))
    # A small blur adds half its variance times the second difference.
    curvature = np.diff(harps, 2)
    variance_pixels = 2 * (feros - harps)[1:-1] @ curvature / (curvature @ curvature)
    assert abs(variance_pixels) < 0.1  # of the 2.9 that the profile has


def test_harps_has_its_gap():
    exposure = observe(Star())
    gap = exposure.wavelength_air[exposure.flux == 0]
    assert (gap.min(), gap.max()) == pytest.approx((5304.3, 5337.3), abs=0.6)


def test_the_planted_element_changes_the_listed_lines_and_nothing_else():
    poor, rich = (normalised(planted_bins=(7, 12), planted_abundance=x) for x in (-0.3, 0.3))
    lines = planted_lines([7, 12])
    distance = np.abs(PAPER_GRID.centres[:, None] - lines["wavelength_air"].to_numpy())
    assert ((poor - rich)[distance.argmin(axis=0)] > 0.1).all()
    assert np.abs(poor - rich)[distance.min(axis=1) > 0.5].max() < 0.02
    assert (distance.argmin(axis=0) // 4174 == lines["bin"]).all()


def test_every_bin_has_room_for_planted_lines():
    assert planted_lines(range(25))["bin"].value_counts().tolist() == [12] * 25


def test_the_simulated_sun_resembles_the_real_one(test_data):
    sun = to_stored(read_exposure(test_data / "spectra/sun/sun_harps_rv.fits"))
    real, simulated = normalise(sun, TRUE_CONTINUUM).flux, normalised()
    assert np.corrcoef(real, simulated)[0, 1] > 0.9
    assert absorption(simulated, 4400, 6800) == pytest.approx(absorption(real, 4400, 6800), rel=0.2)
