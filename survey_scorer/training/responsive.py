"""Which voters have learnt something that holds for spectra they were not fitted on."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import stats

RULE = (
    "A voter is responsive if, on validation data and with one mean vote for each star, it ranks "
    "hosts above the others by a one-sided Mann-Whitney test, at a false discovery rate of {:g} "
    "over all bins (Benjamini-Hochberg)."
)


def response_p_values(rows: pd.DataFrame, said: NDArray[np.floating]) -> NDArray[np.float64]:
    """For each column of `said` (rows, bins), the least false discovery rate that accepts it.

    Without a `host` column, `said` is [Fe/H] and the test is of its rank correlation.
    """
    column = "host" if "host" in rows else "feh"
    stars = rows["group"].to_numpy()
    truth = rows[column].astype(float).groupby(stars).mean().dropna()
    means = pd.DataFrame(said).groupby(stars).mean().loc[truth.index].to_numpy()
    if column == "host":
        host = truth.to_numpy() == 1
        p = stats.mannwhitneyu(means[host], means[~host], alternative="greater").pvalue
    else:
        p = [stats.spearmanr(truth, each, alternative="greater").pvalue for each in means.T]
    return stats.false_discovery_control(np.nan_to_num(p, nan=1.0))
