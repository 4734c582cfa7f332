"""The control stacks of section 4.1.3, with SVMs or random forests in place of the networks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import expit
from scipy.stats import loguniform
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.model_selection import ParameterSampler
from sklearn.svm import SVC

from survey_scorer.evaluation.metrics import Floats, roc_auc
from survey_scorer.labels.splits import Rows, Splits, star_folds_within

FitPredict = Callable[[dict[str, Any], Rows, Rows], Floats]
"""Fits a learner with some settings on the first rows, and gives the second rows' probability."""

#: How many random settings each learner tries.
SETTINGS_TRIED = 4
_TREES = 60
#: The settings to draw from. The paper does not give its ranges, so these are ours. `width` is the
#: width of the SVM's kernel, in units of the mean squared distance between two spectra.
SEARCH_SPACES: dict[str, dict[str, Any]] = {
    "svm": {"C": loguniform(1, 100), "width": loguniform(0.5, 10)},
    "random_forest": {
        "max_depth": [4, 8, None],
        "min_samples_leaf": [1, 3, 8],
        "max_features": ["sqrt", "log2"],
    },
}


def control_votes(
    flux: NDArray[np.floating],
    rows: pd.DataFrame,
    splits: Splits,
    *,
    seed: int = 0,
    candidates: int = SETTINGS_TRIED,
) -> dict[str, Floats]:
    """Give the SVM's and the forest's vote on each row of one bin's `flux`.

    The votes are held out just as the networks' are. Each learner takes the best of `candidates`
    random settings, by ROC AUC over folds of stars.
    """
    training = np.flatnonzero(splits.voters)
    return {
        kind: _learn(kind, np.asarray(flux), training, rows, splits, seed, candidates)
        for kind in SEARCH_SPACES
    }


def stack_controls(
    votes: Sequence[Mapping[str, Floats]],
    rows: pd.DataFrame,
    splits: Splits,
    *,
    seed: int = 0,
    candidates: int = SETTINGS_TRIED,
) -> dict[str, Floats]:
    """Give each stack's probability for every row, from the `control_votes` of its bins."""
    training = np.flatnonzero(splits.meta)
    probabilities = {}
    for kind in SEARCH_SPACES:
        features = np.column_stack([of_bin[kind] for of_bin in votes])
        probabilities[kind] = _learn(kind, features, training, rows, splits, seed, candidates)
    return probabilities


def _learn(
    kind: str,
    features: NDArray[np.floating],
    training: Rows,
    rows: pd.DataFrame,
    splits: Splits,
    seed: int,
    candidates: int,
) -> Floats:
    """Choose one learner's settings on the `training` rows, and give every row's probability."""
    host = rows["host"].to_numpy(bool)
    if kind == "svm":
        fit_predict = _svm(features, host, splits.weight)
    else:
        fit_predict = _forest(features, host, splits.weight, seed)
    folds = splits.folds
    if splits.kind == "paper":  # its one fold would choose the settings on the validation set
        count = min(3, rows["group"].iloc[training].nunique())
        folds = star_folds_within(rows, training, count, seed)
    trials = []
    for settings in ParameterSampler(SEARCH_SPACES[kind], candidates, random_state=seed):
        held_out = np.full(len(rows), 0.5)
        for fit, held in folds:
            if len(set(host[fit])) == 2:
                held_out[held] = fit_predict(settings, fit, held)
        auc = roc_auc(host[training], held_out[training], splits.weight[training])
        trials.append((auc, settings, held_out))
    _, settings, probability = max(trials, key=lambda trial: trial[0])
    # Rows that no fold speaks for get the learner that is fitted on all the training rows.
    rest = np.flatnonzero(splits.part != "out_of_fold")
    probability[rest] = fit_predict(settings, training, rest)
    return probability


def _svm(features: NDArray[np.floating], host: NDArray[np.bool_], weight: Floats) -> FitPredict:
    # One matrix product serves every fold and setting, and is far quicker than libsvm's loops.
    # Subtracting one row changes no distance, and keeps the digits of fluxes that are all near 1.
    squares = euclidean_distances(features - features[0], squared=True)

    def fit_predict(settings: dict[str, Any], fit: Rows, held: Rows) -> Floats:
        among = squares[np.ix_(fit, fit)]
        scale = settings["width"] * (among.mean() or 1.0)
        svm = SVC(C=settings["C"], kernel="precomputed", class_weight="balanced")
        svm.fit(np.exp(-among / scale), host[fit], sample_weight=weight[fit])
        return expit(svm.decision_function(np.exp(-squares[np.ix_(held, fit)] / scale)))

    return fit_predict


def _forest(
    features: NDArray[np.floating], host: NDArray[np.bool_], weight: Floats, seed: int
) -> FitPredict:
    def fit_predict(settings: dict[str, Any], fit: Rows, held: Rows) -> Floats:
        forest = RandomForestClassifier(_TREES, random_state=seed, **settings)
        forest.fit(features[fit], host[fit], sample_weight=weight[fit])
        return forest.predict_proba(features[held])[:, 1]

    return fit_predict
