"""Testing which voters have learnt something that holds for spectra they were not fitted on."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

#: The test, as the model card states it. Its gap is for the recipe's `false_discovery_rate`.
RULE = (
    "A voter is responsive if it ranks held-out hosts above other stars more than chance would. "
    "The test is a one-sided Mann-Whitney test on each star's mean vote, at a false discovery rate "
    "of {:g} over all bins (Benjamini-Hochberg)."
)


def response_p_values(rows: pd.DataFrame, votes: NDArray[np.floating]) -> NDArray[np.float64]:
    """Give for each bin the least false discovery rate at which its voter is responsive.

    `votes` has the shape (rows, bins). If `rows` has no `host`, they are estimates of [Fe/H], and
    the test is of their rank correlation with `feh`.
    """
    column = "host" if "host" in rows else "feh"
    stars = rows["group"].to_numpy()
    truth = rows[column].astype(float).groupby(stars).mean().dropna()
    means = pd.DataFrame(votes).groupby(stars).mean().loc[truth.index].to_numpy()
    if column == "host":
        host = truth.to_numpy() == 1
        p = stats.mannwhitneyu(means[host], means[~host], alternative="greater").pvalue
    else:
        p = [stats.spearmanr(truth, each, alternative="greater").pvalue for each in means.T]
    return stats.false_discovery_control(np.nan_to_num(p, nan=1.0))
