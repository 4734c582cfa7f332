import pytest

from survey_scorer.stars.exposures import gather_exposures
from survey_scorer.stars.velocities.from_spectra import has_true_velocity, measured_velocities
from tests.targets.surveys import scores_of, spectrum

FRESH = {"rv_error_kms": 0.003, "at_rest": False, "coadded": False, "reduction": "DRS 3"}
MIGRATED = {"rv_error_kms": 0.003}


def gathered(*spectra):
    exposures, _ = gather_exposures(scores_of(spectra).to_pandas())
    return exposures.set_axis(exposures.index + 100)


def test_velocities_are_in_metres_a_second_under_the_exposures_index():
    exposures = gathered(spectrum("HD 1", **FRESH), spectrum("HD 2", rv_kms=-2.5, **FRESH))
    velocities = measured_velocities(exposures)
    assert list(velocities) == ["star", "mjd", "rv_ms", "rv_error_ms", "instrument"]
    assert velocities["star"].equals(exposures["group"])
    assert velocities["mjd"].equals(exposures["mjd"])
    assert velocities["rv_ms"].tolist() == [10_000, -2500]
    assert velocities["rv_error_ms"].tolist() == [3, 3]


@pytest.mark.parametrize(
    ("values", "true", "usable"),
    [
        ({"rv_kms": 0.002}, True, True),
        ({"quality_flags": ["out_of_domain"]}, True, True),
        ({"coadded": True}, True, False),
        ({"mjd": None}, True, False),
        ({"rv_error_kms": None}, True, False),
        ({"snr": 6.0}, True, False),
        ({"rv_kms": None}, False, False),
        ({"barycentric": False}, False, False),
        ({"barycentric": None}, False, False),
        ({"rv_kms": 0.03, "at_rest": True}, False, False),
        ({"quality_flags": ["sun"]}, False, False),
    ],
)
def test_only_a_stars_own_velocity_on_one_known_night_is_used(values, true, usable):
    exposures = gathered(spectrum(**FRESH | values))
    assert has_true_velocity(exposures).to_dict() == {100: true}
    assert len(measured_velocities(exposures)) == usable


def test_no_exposures_give_an_empty_table():
    exposures = gathered(spectrum()).iloc[:0]
    assert has_true_velocity(exposures).empty
    assert measured_velocities(exposures).shape == (0, 5)


def test_each_zero_point_has_its_own_label():
    exposures = gathered(
        spectrum(**FRESH),
        spectrum(**FRESH | {"reduction": "DRS 3 EGGS"}),
        spectrum(**FRESH | {"reduction": "espdr 3"}),
        spectrum(**FRESH | {"reduction": None, "instrument": None}),
        spectrum(**MIGRATED),
        spectrum(**MIGRATED, resolving_power=80_000.0),
    )
    assert measured_velocities(exposures)["instrument"].tolist() == [
        *("HARPS DRS 3", "HARPS DRS 3 EGGS", "HARPS espdr 3"),
        *("unknown", "HARPS", "HARPS EGGS"),
    ]


def test_double_lines_can_show_a_binary_but_no_planet():
    exposures = gathered(spectrum(**FRESH, quality_flags=["double_lined"], line_fwhm_kms=10.0))
    assert 300 < measured_velocities(exposures)["rv_error_ms"].item() < 1000


@pytest.mark.parametrize(
    ("series", "kept"),
    [
        ([0.03, -0.02, 0.01], []),
        ([17.0, 0.03, 17.01], [17.0, 17.01]),
        ([0.02, 0.03, 17.01], [17.01]),
        ([0.98, 1.02, 1.05], [0.98, 1.02, 1.05]),
        ([0.95, 0.98, 1.02], []),
    ],
)
def test_migrated_rows_that_sit_at_zero_are_taken_to_be_at_rest(series, kept):
    exposures = gathered(*(spectrum(rv_kms=rv, **MIGRATED) for rv in series))
    assert exposures["rv_kms"][has_true_velocity(exposures)].tolist() == kept


@pytest.mark.parametrize(
    ("at_rest", "others", "error", "kept"),
    [
        ([0.998, 0.999], [1.001, 1.002], 0.003, []),
        ([-2.0, 3.0], [6.0, -7.0], 5.0, []),
        ([0.03], [1.2, 17.0], 0.003, [1.2, 17.0]),
        ([0.99], [0.98, 1.02], 0.003, [0.98, 1.02]),
    ],
)
def test_a_series_shifted_to_rest_keeps_none_of_its_stragglers(at_rest, others, error, kept):
    usual = FRESH | {"rv_error_kms": error}
    shifted = (spectrum(rv_kms=rv, **usual | {"at_rest": True}) for rv in at_rest)
    exposures = gathered(*shifted, *(spectrum(rv_kms=rv, **usual) for rv in others))
    assert exposures["rv_kms"][has_true_velocity(exposures)].tolist() == kept
