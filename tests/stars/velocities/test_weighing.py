import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import survey_scorer
from survey_scorer.errors import UsageError
from survey_scorer.evaluation.metrics import roc_auc
from survey_scorer.stars.velocities.evidence import velocity_evidence
from survey_scorer.stars.velocities.nights import nightly_means
from survey_scorer.stars.velocities.updating import update_probabilities
from tests.stars.velocities.orbits import series

PRIOR = pd.Series({"A": 0.1})


def weigh(*tables, **options):
    return survey_scorer.weigh_velocities(pd.concat(tables), PRIOR, **options).loc["A"]


def test_a_star_that_has_been_flat_for_years_sinks_further_than_after_a_week():
    years, week = weigh(series()), weigh(series(nights=7, days=7))
    assert years["p_giant"] < 0.01 < week["p_giant"] < 0.1
    assert years["searched"] > 0.9 > 0.4 > week["searched"]
    assert years["p_companion"] < 0.05
    assert years["n_velocities"] == 30
    assert years["rv_rms_ms"] == pytest.approx(series()["rv_ms"].std())


@pytest.mark.parametrize(
    "orbits",
    [[(56, 4.23)], [(50, 400)], [(30, 1000, 0.3)], [(100, 500, 0.5)], [(50, 400), (30, 40)]],
)
def test_a_giant_rises(orbits):
    result = weigh(series(*orbits))
    assert 0.7 < result["p_giant"] < result["p_giant_high"] < 1
    assert result["p_giant_low"] < result["p_giant"]
    assert result["p_companion"] < 0.3


@pytest.mark.parametrize("orbit", [(20_000, 5), (3000, 300, 0.5), (2000, 30_000)])
@pytest.mark.parametrize("nights", [5, 30])
def test_a_binary_shows_and_does_not_rise(orbit, nights):
    result = weigh(series(orbit, nights=nights))
    assert result["p_companion"] > 0.9
    assert result["p_giant"] < 0.1


def test_a_giant_is_found_upon_the_trend_of_a_distant_companion():
    result = weigh(series((60, 200), (3000, 200_000)))
    assert min(result["p_giant"], result["p_companion"]) > 0.9


def test_a_thousand_nights_of_small_planets_and_a_cycle_sink():
    result = weigh(series((1, 20), (2, 160), (2, 4000), nights=1200, days=7000, jitter_ms=1))
    assert max(result["p_giant"], result["p_companion"]) < 0.02


@pytest.mark.parametrize(("nights", "outliers"), [(10, [4]), (60, [4, 30, 31])])
def test_outlying_nights_are_neither_a_giant_nor_a_companion(nights, outliers):
    table = series(nights=nights)
    table.loc[outliers, "rv_ms"] += 300
    result = weigh(table)
    assert max(result["p_giant"], result["p_companion"]) < 0.1


def test_the_same_scatter_means_less_in_an_active_star():
    table = series(jitter_ms=25, nights=8)
    quiet, active = (weigh(table, jitter_ms=pd.Series({"A": value})) for value in (2.5, 25))
    assert active["p_giant"] < 0.1 < quiet["p_giant"]


def test_each_zero_point_is_free_also_across_the_change_of_fibres():
    table = series(start=55500, instrument="HARPS")
    stepped = table.assign(rv_ms=table["rv_ms"] + 40 * (table["mjd"] > 57170))
    other = series(seed=1, instrument="HIRES")
    moved = other.assign(rv_ms=other["rv_ms"] - 30_000)
    pd.testing.assert_series_equal(weigh(stepped, moved), weigh(table, other))


def test_coarse_velocities_do_not_spoil_precise_ones():
    survey = series(error_ms=5000, nights=60, seed=1, instrument="LAMOST")
    assert weigh(series((50, 400)), survey)["p_giant"] > 0.9
    assert weigh(series(), survey)["rv_rms_ms"] == weigh(series())["rv_rms_ms"]


@pytest.mark.parametrize(("error_ms", "nights"), [(200, 40), (4000, 3)])
def test_coarse_velocities_show_only_companions(error_ms, nights):
    single = weigh(series(error_ms=error_ms, nights=nights))
    binary = weigh(series((60_000, 3), error_ms=error_ms, nights=nights))
    assert single["p_companion"] < 0.25 < 0.6 < binary["p_companion"]
    for result in single, binary:
        assert result[["p_giant", "p_giant_low", "searched"]].tolist() == [0.1, 0.1, 0]


def test_without_usable_velocities_the_prior_stands_exactly():
    lone = pd.concat([series(nights=1), series(nights=1, seed=1, instrument="Y")])
    prior = pd.Series({"B": 0.3, "A": 0.123})
    for nights in nightly_means(lone), nightly_means(lone[:0]):
        result = update_probabilities(velocity_evidence(nights), prior, prior / 2, prior * 2)
        np.testing.assert_array_equal(result.iloc[:, :3], np.outer(prior, [1, 0.5, 2]))
        assert result["searched"].tolist() == [0, 0]
        assert result["n_velocities"].tolist() == [0, len(nights)]
        assert result[["p_companion", "rv_rms_ms"]].isna().all(axis=None)


def test_the_interval_has_the_doubt_of_the_prior_and_of_the_evidence():
    evidence = velocity_evidence(series(nights=6))
    exact = update_probabilities(evidence, PRIOR).loc["A"]
    vague = update_probabilities(evidence, PRIOR, PRIOR / 2, PRIOR * 2).loc["A"]
    assert vague["p_giant_low"] < exact["p_giant_low"] < exact["p_giant"] == vague["p_giant"]
    assert exact["p_giant"] < exact["p_giant_high"] < vague["p_giant_high"]


@pytest.mark.parametrize("certain", [0.0, 1.0])
def test_a_certain_prior_stays(certain):
    result = update_probabilities(velocity_evidence(series((50, 400))), pd.Series({"A": certain}))
    assert result.iloc[0, :3].tolist() == [certain] * 3


def test_a_stars_evidence_depends_only_on_its_own_rows():
    tables = [
        pd.concat([series((40, 90), star=3), series(star=3, seed=1, instrument="B")]),
        series(star=1, error_ms=3000, nights=3, instrument="C"),
        series(star=2, nights=1),
        series(star=0, seed=2),
    ]
    together = velocity_evidence(pd.concat(tables).sample(frac=1, random_state=0))
    alone = pd.concat([velocity_evidence(table) for table in tables])
    pd.testing.assert_frame_equal(together.loc[alone.index], alone, check_exact=True)


def test_names_match_however_they_are_spelt_and_columns_have_their_usual_names():
    table = series((50, 400))
    theirs = pd.DataFrame(
        {
            "Target": pd.Categorical(["hd010700", "HD-10700"] * 15),
            "BJD": table["mjd"] + 2400000.5,
            "RV (km/s)": table["rv_ms"] / 1000,
            "e_RV (km/s)": 0.0015,
        }
    )
    prior = pd.Series([0.2, 0.1, 0.1], ["HD 1", "HD 10700", "HD10700"])
    for velocities in theirs, theirs.set_index("Target"):
        result = survey_scorer.weigh_velocities(velocities, prior)
        assert result.index.equals(prior.index)
        assert result["p_giant"].tolist() == pytest.approx([0.2, *[weigh(table)["p_giant"]] * 2])


@pytest.mark.parametrize("labels", [[5, 50], ["a", "b"], ["star_1", "star 1"], ["HD 1 B", "HD 1"]])
def test_any_labels_serve_and_similar_ones_stay_apart(labels):
    result = survey_scorer.weigh_velocities(series(star=labels[0]), pd.Series(0.1, labels))
    assert result["n_velocities"].tolist() == [30, 0]


def test_stars_that_match_nothing_are_reported(caplog):
    assert weigh(series(star="HD 5"))["p_giant"] == 0.1
    assert "such as HD 5" in caplog.text


def test_an_unclear_unit_and_a_prior_in_per_cent_are_refused():
    with pytest.raises(UsageError, match="unit of `rv` is unclear"):
        weigh(series().rename(columns={"rv_ms": "rv"}))
    with pytest.raises(UsageError, match="from 0 to 1"):
        survey_scorer.weigh_velocities(series(), PRIOR * 100)


def test_ten_nights_at_keck_rank_hosts_far_better_than_metals_do(test_data):
    nights = pd.read_csv(test_data / "velocities/keck_nightly.csv").groupby("star").head(10)
    stars = pd.read_csv(test_data / "catalogues/searched_stars.csv", index_col="star")
    stars = stars.query("survey == 'Keck' and searched_blind == True")
    stars = stars[nights["star"].value_counts().reindex(stars.index) == 10]
    prior = expit(-2.05 + 3.7 * stars["feh"])
    p_giant = survey_scorer.weigh_velocities(nights, prior)["p_giant"]
    assert roc_auc(stars["host"], p_giant) > roc_auc(stars["host"], prior) + 0.1


@pytest.mark.parametrize("jitter_ms", [5, pd.Series({"HD 1": -99}), pd.Series({"HD 1": "high"})])
def test_a_jitter_that_is_not_one_is_refused(jitter_ms):
    velocities = pd.DataFrame({"star": "HD 1", "mjd": [55000], "rv_ms": 0, "rv_error_ms": 1})
    with pytest.raises(UsageError, match="jitter"):
        survey_scorer.weigh_velocities(velocities, pd.Series({"HD 1": 0.1}), jitter_ms=jitter_ms)
