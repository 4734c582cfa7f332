import numpy as np
import pytest
from scipy.special import logit

from survey_scorer.errors import SurveyScorerError
from survey_scorer.evaluation.assessment import assess
from survey_scorer.evaluation.calibration import fit_calibration
from survey_scorer.evaluation.cross_validation import cross_validate
from survey_scorer.evaluation.metrics import roc_auc
from survey_scorer.labels.splits import make_splits
from tests.samples import labelled_rows


def calibrate(rows):
    return fit_calibration(rows, rows["probability"].to_numpy())


def test_calibration_finds_the_true_odds():
    # For unit Gaussians 2 apart, with one host to two others, the logit is 2 x - 2 - ln 2.
    found = calibrate(labelled_rows(6000, signal=2))
    assert (found.slope, found.intercept) == pytest.approx((2, -2 - np.log(2)), abs=0.15)


def test_the_logit_error_is_how_much_the_fit_varies_between_samples():
    probe = labelled_rows(500)["probability"]
    fits = [calibrate(labelled_rows(120, seed=seed)) for seed in range(60)]
    spread = np.sqrt(np.var([logit(fit(probe)) for fit in fits], axis=0).mean())
    assert np.mean([fit.logit_error for fit in fits]) == pytest.approx(spread, rel=0.25)


def test_calibration_neither_reverses_a_bad_model_nor_makes_a_lucky_one_certain():
    backwards = calibrate(labelled_rows(signal=-2))
    assert backwards(0.1) < backwards(0.9) == pytest.approx(1 / 3, abs=0.03)
    rows = labelled_rows(30)
    lucky = calibrate(rows.assign(probability=rows["host"] * 1.0))
    assert lucky([0, 1]) == pytest.approx([1 / 22, 11 / 12], abs=0.001)


@pytest.mark.parametrize("kind", ["star", "paper"])
def test_the_test_set_has_no_say_in_the_calibration_or_the_threshold(kind):
    rows = labelled_rows()
    splits = make_splits(rows, kind)
    honest = assess(rows, splits, rows["probability"])
    flipped = assess(
        rows, splits, np.where(splits.test, 1 - rows["probability"], rows["probability"])
    )
    assert (flipped.calibration, flipped.threshold) == (honest.calibration, honest.threshold)
    assert flipped.metrics["test"]["roc_auc"] == pytest.approx(
        1 - honest.metrics["test"]["roc_auc"]
    )


def test_name_lookup_passes_the_papers_test_and_not_ours():
    rows = labelled_rows(most_spectra=25, signal=0)
    ours, papers = (
        assess(rows, make_splits(rows, k), rows["probability"]) for k in ("star", "paper")
    )
    for part in ("test", "out_of_fold"):
        assert ours.metrics[part]["controls"]["name_lookup"]["roc_auc"] == pytest.approx(0.5)
    assert papers.metrics["test"]["controls"]["name_lookup"]["roc_auc"] > 0.99
    assert "looking up the name alone" in "".join(papers.summary())
    assert "looking up the name alone" not in "".join(ours.summary())
    assert "better than chance" in "".join(ours.summary())


def test_metallicity_is_compared_on_the_stars_that_have_one():
    rows = labelled_rows(300, most_spectra=1)
    rows["feh"] = rows["feh"].where(rows["group"] % 2 == 0)
    splits = make_splits(rows)
    control = assess(rows, splits, rows["probability"]).metrics["test"]["controls"]["feh"]
    both = rows[splits.test].dropna()
    model, feh = (roc_auc(both["host"], both[name]) for name in ("probability", "feh"))
    assert control["n_stars"] == len(both)
    assert (control["roc_auc"], control["auc_difference"]) == pytest.approx((feh, model - feh))


def test_scores_that_are_nan_are_refused():
    rows = labelled_rows()
    with pytest.raises(SurveyScorerError, match="diverged"):
        assess(rows, make_splits(rows), np.full(len(rows), np.nan))


def test_cross_validation_tests_every_star_in_every_repeat_and_never_on_itself():
    rows, tested = labelled_rows(150), []

    def fit_predict(fit, held):
        assert not set(rows["group"].iloc[fit]) & set(rows["group"].iloc[held])
        tested.extend(held)
        return rows["probability"].iloc[held] + len(tested)  # each fold on a scale of its own

    found = cross_validate(rows, fit_predict, repeats=2)
    assert np.bincount(tested).tolist() == [2] * len(rows)
    single = assess(rows, make_splits(rows), rows["probability"]).metrics["test"]
    assert found["roc_auc"] == pytest.approx(roc_auc(rows["host"], rows["probability"]), abs=0.04)
    assert np.ptp(found["intervals"]["roc_auc"]) < 0.7 * np.ptp(single["intervals"]["roc_auc"])
    assert found["feh_auc_difference"] == pytest.approx(found["roc_auc"] - found["feh_roc_auc"])
