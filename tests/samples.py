"""Labelled rows with no spectra behind them, for the tests of splits and metrics."""

import numpy as np
import pandas as pd


def labelled_rows(stars=80, *, signal=1.0, most_spectra=6, seed=0):
    """A third are hosts, whose `trait` is `signal` higher; its best AUC is Phi(signal / sqrt 2).

    `probability` is what a model would say that reads the trait well, as a spectrum shows it.
    """
    rng = np.random.default_rng(seed)
    host = np.arange(stars) % 3 == 0
    trait = rng.normal(signal * host)
    feh = 0.1 * trait + rng.normal(0, 0.2, stars)
    group = np.repeat(np.arange(stars), rng.integers(1, most_spectra + 1, stars))
    seen = trait[group] + rng.normal(0, 0.05, len(group))
    columns = {
        "group": group,
        "host": host[group],
        "instrument": np.where(group % 5 == 0, "FEROS", "HARPS"),
        "feh": feh[group],
        "probability": 1 / (1 + np.exp(-seen)),
    }
    # Dropped spectra leave gaps in a real index.
    return pd.DataFrame(columns, index=2 * np.arange(len(group)) + 1)
