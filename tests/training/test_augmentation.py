import numpy as np
import pytest

from survey_scorer.training.augmentation import Augmentation, augment

WAVELENGTH = 5000 + 0.03 * np.arange(2001)
VELOCITY = (WAVELENGTH / WAVELENGTH[1000] - 1) * 299_792.458
CONTINUUM = 0.99  # exactly 1 would be blank
LINE = np.tile(CONTINUUM - 0.5 * np.exp(-0.5 * (VELOCITY / 4) ** 2), (300, 1)).astype(np.float32)


def changed(flux=LINE, **only):
    settings = Augmentation(**dict.fromkeys(Augmentation.model_fields, 0) | only)
    return augment(flux, WAVELENGTH, settings, np.random.default_rng(0))


def moments(flux):
    """The area, centre and variance of the line, in km/s."""
    depth, velocity = CONTINUUM - flux[:, 960:1041].astype(float), VELOCITY[960:1041]
    area = depth.sum(axis=1)
    centre = depth @ velocity / area
    return area, centre, depth @ velocity**2 / area - centre**2


def test_with_everything_off_nothing_changes():
    np.testing.assert_allclose(changed(), LINE, atol=1e-6)


@pytest.mark.parametrize("only", [{"vsini_kms": 20}, {"shift_kms": 5}, {"blur_pixels": 1}])
def test_broadening_and_shifting_keep_the_equivalent_width(only):
    np.testing.assert_allclose(moments(changed(**only))[0], moments(LINE)[0], rtol=1e-3)


def test_rotation_adds_up_to_the_variance_of_a_uniform_disc():
    added = moments(changed(vsini_kms=20))[2] - 4**2
    assert (added.min(), added.max()) == pytest.approx((0, 20**2 / 4), abs=3)


def test_shifts_reach_the_limit_on_both_sides():
    centre = moments(changed(shift_kms=5))[1]
    assert (centre.min(), centre.max()) == pytest.approx((-5, 5), abs=0.2)


def test_the_blur_both_widens_and_sharpens():
    added = (moments(changed(blur_pixels=0.5))[2] - 4**2) / VELOCITY[1001] ** 2
    assert (added.min(), added.max()) == pytest.approx((-0.25, 0.25), abs=0.02)


def test_veiling_scales_the_depth_of_a_line():
    ratio = (1 - changed(veiling=0.1)[:, 1000]) / (1 - LINE[:, 1000])
    assert (ratio.min(), ratio.max()) == pytest.approx((0.9, 1.1), abs=0.005)


def test_noise_has_the_stated_size_and_ranges_from_white_to_correlated():
    noise = changed(noise=0.02) - LINE
    assert noise.std(axis=1).max() == pytest.approx(0.02, rel=0.1)
    neighbours = (noise[:, 1:] * noise[:, :-1]).mean(axis=1) / noise.var(axis=1)
    assert neighbours.min() < 0.05
    assert neighbours.max() > 0.8


@pytest.mark.parametrize("fault", ["ripple", "joins"])
def test_faults_of_the_response_are_smooth_and_of_the_stated_size(fault):
    response = changed(**{fault: 0.05}) / LINE - 1
    assert np.abs(response).max() == pytest.approx(0.05, rel=0.1)
    assert np.abs(np.diff(response)).max() < 0.002


def test_missing_ends_are_blank_at_either_end():
    blank = changed(missing_ends=0.5) == 1
    assert (blank[:, 0].mean(), blank[:, -1].mean()) == pytest.approx((0.25, 0.25), abs=0.08)


def test_blank_pixels_stay_blank_and_the_input_is_left_alone():
    flux = LINE.copy()
    flux[:, :100] = 1
    before = flux.copy()
    result = augment(flux, WAVELENGTH, Augmentation(joins=0.1), np.random.default_rng(0))
    assert result.dtype == np.float32
    assert (result[:, :100] == 1).all()
    assert (result[:, 100:] != flux[:, 100:]).mean() > 0.99
    np.testing.assert_array_equal(flux, before)
