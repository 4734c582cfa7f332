import numpy as np
import pandas as pd
import pytest

from survey_scorer.stars.velocities.nights import COLUMNS, nightly_means, without_repeats


def rows(mjd, rv_ms=0.0, rv_error_ms=2.0, instrument="X", star=7):
    return pd.DataFrame(
        dict(zip(COLUMNS, (star, mjd, rv_ms, rv_error_ms, instrument), strict=True))
    )


def test_a_night_may_cross_midnight_and_its_error_does_not_average_down():
    nights = nightly_means(rows([55000.9, 55001.0, 55001.1, 55001.9], [1, 2, 3, 9]))
    np.testing.assert_allclose(nights[COLUMNS[:4]], [[7, 55001, 2, 2], [7, 55001.9, 9, 2]])


def test_velocities_from_around_the_clock_are_cut_into_days():
    assert len(nightly_means(rows(55000 + np.arange(50) / 10))) == 5


def test_one_outlying_exposure_is_dropped_and_two_that_disagree_widen_the_error():
    nights = nightly_means(rows([1.0, 1.1, 1.2, 5.0, 5.1], [1, 3, 900, 0, 100]))
    np.testing.assert_allclose(nights[["rv_ms", "rv_error_ms"]], [[2, 2], [50, 50]])


def test_a_copy_counts_once_even_under_another_reduction():
    longer = rows([55000.1, 55000.1, 55000.2, 55009.0], [0, 0, 4, 1], instrument="HARPS03 (3.5)")
    shorter = rows([55000.1, 55020.0], 500, instrument="HARPS03 (3.3.6)")
    assert nightly_means(pd.concat([shorter, longer]))["rv_ms"].tolist() == [2, 1, 500]


@pytest.mark.parametrize(
    ("label", "before", "after", "zero_points"),
    [
        ("HARPS", "2015-05-18", "2015-06-03", 2),
        ("harps_drs 3.5", "2010-01-01", "2016-01-01", 2),
        ("HARPS", "2004-01-01", "2015-05-01", 1),
        ("HARPS-N", "2014-01-01", "2016-01-01", 1),
        ("HARPN", "2014-01-01", "2016-01-01", 1),
        ("Keck", "2004-07-25", "2004-08-20", 2),
        ("ESPRESSO", "2019-06-01", "2019-07-01", 2),
        ("CORALIE", "2014-10-01", "2014-12-01", 2),
    ],
)
def test_a_known_change_of_the_instrument_starts_a_zero_point(label, before, after, zero_points):
    mjd = (pd.to_datetime([before, after]) - pd.Timestamp("1858-11-17")).days
    assert nightly_means(rows(mjd, instrument=label))["instrument"].nunique() == zero_points


def test_nights_depend_neither_on_order_nor_on_other_stars_and_can_be_read_again():
    rng = np.random.default_rng(0)
    mjd = 57100 + rng.integers(0, 30, 300) * 5 + rng.random(300) / 3
    labels = rng.choice(["HARPS", "HARPS 3.8", "FEROS"], 300)
    table = rows(mjd, rng.normal(0, 5, 300), 2.0, labels, rng.integers(0, 4, 300))
    together = nightly_means(table.sample(frac=1, random_state=0))
    alone = nightly_means(table[table["star"] == 2])
    pd.testing.assert_frame_equal(together[together["star"] == 2].reset_index(drop=True), alone)
    pd.testing.assert_frame_equal(nightly_means(alone), alone)


def test_an_exposure_in_a_table_and_in_our_spectra_counts_once():
    table = rows([55000.11, 55010.11], 1, instrument="HARPS RVBank HD1")
    ours = [
        rows([55000.10, 55020.0], [2, 3], instrument="HARPS 3.5"),
        rows([55010.10], 4, instrument="FEROS"),
        rows([55010.10], 5, instrument="HARPS 3.5", star=8),
    ]
    assert without_repeats(table, pd.concat(ours))["rv_ms"].tolist() == [1, 1, 3, 4, 5]


def test_without_an_instrument_only_the_same_exposure_is_a_repeat():
    unnamed = rows([55000.11, 55010.3], 1, instrument="unknown")
    named = rows([55000.1, 55010.1], [2, 3], instrument="HARPS")
    assert without_repeats(unnamed, named)["rv_ms"].tolist() == [1, 1, 3]
    assert without_repeats(named, unnamed)["rv_ms"].tolist() == [2, 3, 1]


def test_two_sources_never_share_a_zero_point():
    first, second, third = (rows([mjd], instrument="HARPS") for mjd in (55000, 55010, 55020))
    joined = without_repeats(without_repeats(first, second), third)
    assert joined["instrument"].tolist() == ["HARPS", "HARPS #2", "HARPS #3"]
    nested = without_repeats(first, without_repeats(second, third))
    assert nested["instrument"].nunique() == 3


def test_no_rows_give_no_nights():
    assert nightly_means(without_repeats(rows([]), rows([]))).empty
