"""Turning a meta-learner's output into the share of hosts among stars that score like it."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.labels.splits import star_shares
from survey_scorer.model.manifest import PlattScaling

#: The slope is kept above zero, so that a model with no skill gets scores near the base rate and
#: never has its order turned round.
_LEAST_SLOPE = 0.01


def fit_calibration(rows: pd.DataFrame, probability: NDArray[np.float64]) -> PlattScaling:
    """Fit Platt's scaling to a model's `probability` for spectra of stars that it has not seen.

    Each star counts once. The labels are moved a little away from 0 and 1, as Platt's are, so that
    a clean separation of a few stars does not make the model certain. The result's `logit_error`
    is the standard error of the fitted logit, averaged over the stars.
    """
    from scipy.optimize import minimize  # slow to import, and `evaluate` does not need it
    from scipy.special import expit, logit

    host = rows["host"].to_numpy(bool)
    weight = star_shares(rows)
    hosts, others = weight[host].sum(), weight[~host].sum()
    softened = np.where(host, (hosts + 1) / (hosts + 2), 1 / (others + 2))
    clipped = PlattScaling()(probability)  # with no slope or intercept, it only keeps off 0 and 1
    design = np.column_stack([logit(clipped), np.ones(len(rows))])

    def loss(line: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        """Give the cross-entropy of a slope and an intercept, and its gradient."""
        logits = design @ line
        value = weight @ (np.logaddexp(0, logits) - softened * logits)
        return value, (weight * (expit(logits) - softened)) @ design

    bounds = [(_LEAST_SLOPE, None), (None, None)]
    line = minimize(loss, [1.0, 0.0], jac=True, method="L-BFGS-B", bounds=bounds).x
    score = expit(design @ line)
    information = design.T * (weight * score * (1 - score)) @ design
    covariance = np.linalg.pinv(information)
    logit_variances = ((design @ covariance) * design).sum(axis=1)
    variance = np.average(logit_variances, weights=weight)
    return PlattScaling(slope=line[0], intercept=line[1], logit_error=np.sqrt(variance))
