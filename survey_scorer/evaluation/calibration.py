"""Turning a meta-learner's output into the share of hosts among stars that score like it."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.labels.splits import star_weights
from survey_scorer.model.manifest import PlattScaling

#: A model with no skill gets scores near the base rate, and never has its order turned round.
_LEAST_SLOPE = 0.01


def fit_calibration(rows: pd.DataFrame, probability: NDArray[np.float64]) -> PlattScaling:
    """Platt's scaling, on outputs for stars that the model was not fitted on.

    Each star counts once. The labels are softened by the numbers of stars, as Platt's are, so
    that a clean separation of a few stars does not give scores of 0 and 1. `logit_error` is the
    standard error of the fitted logit, averaged over the stars.
    """
    from scipy.optimize import minimize  # slow to import, and `evaluate` does not need it
    from scipy.special import expit, logit

    host = rows["host"].to_numpy(bool)
    weight = star_weights(rows) * rows["group"].nunique() / len(rows)
    hosts, others = weight[host].sum(), weight[~host].sum()
    target = np.where(host, (hosts + 1) / (hosts + 2), 1 / (others + 2))
    design = np.column_stack([logit(PlattScaling()(probability)), np.ones(len(rows))])

    def loss(line: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        logits = design @ line
        value = weight @ (np.logaddexp(0, logits) - target * logits)
        return value, (weight * (expit(logits) - target)) @ design

    bounds = [(_LEAST_SLOPE, None), (None, None)]
    line = minimize(loss, [1.0, 0.0], jac=True, method="L-BFGS-B", bounds=bounds).x
    score = expit(design @ line)
    covariance = np.linalg.pinv(design.T * (weight * score * (1 - score)) @ design)
    variance = np.average(((design @ covariance) * design).sum(axis=1), weights=weight)
    return PlattScaling(slope=line[0], intercept=line[1], logit_error=np.sqrt(variance))
