import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm
from sklearn import metrics as reference

from survey_scorer.evaluation.metrics import ScoreTally, auc_interval, measure_skill
from survey_scorer.labels.splits import star_weights
from tests.samples import labelled_rows


@pytest.mark.parametrize("decimals", [1, 9], ids=["ties", "no ties"])
def test_every_measure_agrees_with_scikit_learn(decimals):
    rows = labelled_rows()
    host, score, weight = rows["host"], rows["probability"].round(decimals), star_weights(rows)
    found = measure_skill(rows, score, weight, threshold=0.6)
    for name, function, values in [
        ("roc_auc", reference.roc_auc_score, score),
        ("average_precision", reference.average_precision_score, score),
        ("brier", reference.brier_score_loss, score),
        ("accuracy", reference.accuracy_score, score >= 0.6),
        ("precision", reference.precision_score, score >= 0.6),
        ("recall", reference.recall_score, score >= 0.6),
        ("f1", reference.f1_score, score >= 0.6),
    ]:
        assert found[name] == pytest.approx(function(host, values, sample_weight=weight))
        assert found["intervals"][name][0] < found[name] < found["intervals"][name][1]
    cells = ("true_negative", "false_positive", "false_negative", "true_positive")
    expected = reference.confusion_matrix(host, score >= 0.6).ravel().tolist()
    assert [found["confusion_spectra"][cell] for cell in cells] == expected
    assert sum(found["confusion_stars"].values()) == pytest.approx(80, abs=0.02)


def test_the_yield_is_the_share_of_hosts_in_the_top_tenth_and_ties_share_their_places():
    host, ones = np.arange(40) % 4 == 0, np.ones(40)
    assert ScoreTally(host, -np.arange(40), ones).ranking_measures()["top_tenth_yield"] == 0.25
    assert ScoreTally(host, host, ones).ranking_measures()["top_tenth_yield"] == 1
    assert ScoreTally(host, ones, ones).ranking_measures()["top_tenth_yield"] == 0.25


def test_precision_equals_recall_at_the_break_even_threshold():
    rows = labelled_rows(most_spectra=1)
    tally = ScoreTally(rows["host"], rows["probability"], np.ones(len(rows)))
    found = tally.threshold_measures(tally.break_even())
    assert 0 < found["precision"] == found["recall"] < 1


def test_more_spectra_of_the_same_stars_do_not_narrow_an_interval():
    once = labelled_rows(most_spectra=1)
    often = pd.concat([once] * 25)
    assert auc_interval(often, often["probability"]) == pytest.approx(
        auc_interval(once, once["probability"]), abs=0.01
    )


def test_the_interval_holds_the_true_auc_about_as_often_as_it_says():
    truth, held = norm.cdf(1 / np.sqrt(2)), 0
    for seed in range(200):
        rows = labelled_rows(90, most_spectra=2, seed=seed)
        _, low, high = auc_interval(rows, rows["probability"], seed=seed)
        held += low <= truth <= high
    assert 180 <= held <= 198


def test_a_difference_is_paired_on_the_same_stars():
    rows = labelled_rows()
    blurred = rows["probability"] + np.random.default_rng(0).normal(0, 0.02, len(rows))
    found = measure_skill(rows, blurred, star_weights(rows), compared_with=rows["probability"])[
        "intervals"
    ]
    assert np.ptp(found["auc_difference"]) < np.ptp(found["roc_auc"]) / 5


def test_a_measure_that_is_undefined_is_null():
    rows = labelled_rows()
    assert (
        measure_skill(rows, rows["probability"], star_weights(rows), threshold=2)["precision"]
        is None
    )
