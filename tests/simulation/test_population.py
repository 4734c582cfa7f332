import numpy as np
import pandas as pd
import pytest

from survey_scorer.errors import UsageError
from survey_scorer.simulation import Population, best_auc, draw_stars


def drawn(**settings):
    stars = draw_stars(Population(stars=3000, **settings))
    return pd.DataFrame(map(vars, stars)).rename(columns={"name": "star"})


@pytest.mark.parametrize("signal", [0, 0.6, 1])
def test_the_share_of_hosts_is_the_same_at_every_signal(signal):
    assert drawn(signal=signal, host_fraction=0.2)["host"].mean() == pytest.approx(0.2, abs=0.025)


def test_at_full_signal_every_host_is_richer_in_iron_than_every_other_star():
    stars = drawn(signal=1)
    assert stars["feh"][stars["host"]].min() > stars["feh"][~stars["host"]].max()
    assert best_auc(stars) == pytest.approx(1)


def test_at_no_signal_nothing_about_a_star_predicts_its_label():
    stars = drawn(signal=0)
    properties = stars[["teff", "logg", "feh", "rv_kms", "vsini_kms", "activity"]]
    assert properties.corrwith(stars["host"]).abs().max() < 0.06
    assert best_auc(stars) == pytest.approx(0.5)


def test_the_host_probability_is_the_frequency_of_hosts():
    stars = drawn(signal=0.7)
    quartiles = stars.groupby(pd.qcut(stars["host_probability"], 4), observed=True)
    assert np.allclose(quartiles["host"].mean(), quartiles["host_probability"].mean(), atol=0.04)


def test_best_auc_is_the_share_of_pairs_in_order_and_counts_a_star_once():
    labels = pd.DataFrame(
        {
            "star": [*"abcd", "d", "d"],
            "host": [0, 1, 0, 1, 1, 1],
            "host_probability": [0.1, 0.2, 0.3, 0.4, 0.4, 0.4],
        }
    )
    assert best_auc(labels) == pytest.approx(3 / 4)
    with pytest.raises(UsageError, match="both"):
        best_auc(labels[labels["host"] == 1])


def test_a_planted_signal_leaves_iron_out_of_the_label():
    stars = drawn(planted_bins=(7,))
    assert stars["planted_abundance"].corr(stars["host"]) > 0.7
    assert abs(stars["feh"].corr(stars["host"])) < 0.06


def test_labels_by_instrument_follow_the_instrument_alone():
    stars = drawn(label_by="instrument")
    assert (stars["host"] == (stars["instrument"] == "FEROS")).all()
    assert abs(stars["feh"].corr(stars["host"])) < 0.06


def test_other_seeds_and_unlabelled_stars_share_no_name():
    population = Population(stars=300, unlabelled=300)
    stars = [
        *draw_stars(population),
        *draw_stars(population, labelled=False),
        *draw_stars(Population(stars=300, seed=1)),
    ]
    assert len({star.name for star in stars}) == 900


def test_a_larger_population_begins_with_the_smaller():
    assert draw_stars(Population(stars=9))[:4] == draw_stars(Population(stars=4))
