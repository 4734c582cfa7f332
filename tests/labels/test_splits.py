import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from survey_scorer.errors import UsageError
from survey_scorer.evaluation.assessment import name_lookup
from survey_scorer.evaluation.metrics import roc_auc
from survey_scorer.labels.reading import read_labels
from survey_scorer.labels.sample import make_sample
from survey_scorer.labels.splits import make_splits, star_folds
from tests.samples import labelled_rows


@settings(max_examples=20)
@given(stars=st.integers(21, 90), folds=st.integers(2, 5), seed=st.integers(0, 999))
def test_no_star_is_in_two_parts_and_every_part_has_both_classes(stars, folds, seed):
    rows = labelled_rows(stars, seed=seed)
    splits = make_splits(rows, seed=seed, folds=folds)
    parts = [np.flatnonzero(splits.test), *(held for _, held in splits.folds)]
    assert sorted(np.concatenate(parts)) == list(range(len(rows)))
    assert sum(rows["group"].iloc[part].nunique() for part in parts) == stars
    assert all(rows["host"].iloc[part].nunique() == 2 for part in parts)
    for fit, held in splits.folds:
        assert sorted([*fit, *held]) == np.flatnonzero(~splits.test).tolist()


def test_stars_weigh_equally_however_often_they_were_observed():
    rows = labelled_rows(most_spectra=25)
    totals = pd.Series(make_splits(rows).weight).groupby(rows["group"].to_numpy()).sum()
    np.testing.assert_allclose(totals, len(rows) / 80)


def test_a_quarter_of_each_class_and_instrument_is_for_the_test():
    rows = labelled_rows(240)
    stars = rows.assign(test=make_splits(rows).test).drop_duplicates("group")
    shares = stars.groupby(["host", "instrument"])["test"].mean()
    np.testing.assert_allclose(shares, 0.25, atol=0.02)


@pytest.mark.parametrize("kind", ["star", "paper"])
def test_a_seed_repeats_a_split_and_another_changes_it(kind):
    first, again, other = (make_splits(labelled_rows(), kind, seed=s).part for s in (1, 1, 2))
    assert (first == again).all()
    assert (first != other).any()


def test_rows_with_no_label_can_be_split():
    rows = labelled_rows(40)[["group"]]
    assert rows["group"][make_splits(rows).test].nunique() == 10
    assert [rows["group"].iloc[held].nunique() for _, held in star_folds(rows, 4, 0)] == [10] * 4


def test_one_class_or_too_few_stars_is_refused():
    with pytest.raises(UsageError, match=r"one class only: .* 0 hosts and 80 other stars"):
        make_splits(labelled_rows().assign(host=False))
    with pytest.raises(UsageError, match=r"too few stars: .* 4 hosts .* at least 5"):
        make_splits(labelled_rows(12, most_spectra=25), "paper")


def test_the_papers_split_survives_an_instrument_with_one_spectrum():
    rows = labelled_rows()
    rows.loc[1, "instrument"] = "UVES"
    splits = make_splits(rows, "paper")
    assert rows.groupby(splits.part)["host"].mean().to_numpy() == pytest.approx(1 / 3, abs=0.08)


def test_the_papers_list_splits_as_published_and_names_alone_pass_its_test(test_data):
    rows = make_sample(read_labels(test_data / "paper/Labelled_Dataset.csv")).rows
    splits = make_splits(rows, "paper")
    sizes = pd.Series(splits.part).value_counts().to_dict()
    assert sizes == {"voters": 3046, "meta": 1016, "validation": 475, "test": 880}
    feros = (rows["instrument"] == "FEROS").groupby(splits.part).mean()
    np.testing.assert_allclose(feros.astype(float), 342 / 5417, atol=0.003)
    assert roc_auc(rows["host"][splits.test], name_lookup(rows, splits)[splits.test]) > 0.999
