import numpy as np
import pandas as pd
import pytest

from survey_scorer.stars.velocities.jitter import expected_jitter_ms

SUN = {
    "ca_hk_index": 0.15,
    "line_fwhm_kms": 7.7,
    "resolving_power": 115_000,
    "teff": 5772,
    "logg": 4.44,
}


def test_the_sun_has_a_few_metres_a_second_by_its_index_or_its_published_activity():
    assert 2 < expected_jitter_ms(**SUN) < 4
    assert expected_jitter_ms(**SUN) == pytest.approx(expected_jitter_ms(log_rhk=-4.91), rel=0.15)


@pytest.mark.parametrize(
    "change",
    [
        {"ca_hk_index": 0.35},
        {"log_rhk": -4.4},
        {"line_fwhm_kms": 25},
        {"teff": 6500},
        {"logg": 2.5},
    ],
)
def test_active_fast_hot_and_evolved_stars_get_more(change):
    assert expected_jitter_ms(**SUN | change) > 2.5 * expected_jitter_ms(**SUN)


def test_the_instruments_width_is_not_rotation():
    feros = SUN | {"line_fwhm_kms": 9.6, "resolving_power": 48_000}
    lamost = SUN | {"line_fwhm_kms": 250, "resolving_power": 1800}
    for star in feros, lamost:
        assert expected_jitter_ms(**star) == expected_jitter_ms(**SUN)


def test_a_dwarf_of_unknown_activity_has_no_expected_jitter():
    teff = pd.Series([5700, None, -9999, 6600], dtype="Float64")
    assert np.isnan(expected_jitter_ms(teff=teff)).tolist() == [True, True, True, False]
