import numpy as np
import pytest
from scipy.special import logit

from survey_scorer.evaluation.metrics import roc_auc
from survey_scorer.labels.splits import make_splits
from survey_scorer.training.controls import control_votes, stack_controls
from tests.samples import labelled_rows


@pytest.mark.parametrize(
    ("kind", "signal", "expected"), [("star", 4, 1.0), ("star", 0, 0.5), ("paper", 0, 1.0)]
)
def test_the_control_stacks_learn_a_signal_or_under_the_papers_split_the_stars(
    kind, signal, expected
):
    rows, rng = labelled_rows(120, signal=signal, most_spectra=12), np.random.default_rng(0)
    fingerprint = rng.normal(size=(2, 120, 12))[:, rows["group"]]
    flux = 1 + 0.01 * (fingerprint + logit(rows[["probability"]].to_numpy()))
    splits = make_splits(rows, kind)
    votes = [control_votes(one, rows, splits, candidates=1) for one in flux]
    for probability in stack_controls(votes, rows, splits, candidates=2).values():
        held = splits.test | splits.calibration
        auc = roc_auc(rows["host"][held], probability[held], splits.weight[held])
        assert auc == pytest.approx(expected, abs=0.15 if expected == 0.5 else 0.1)
