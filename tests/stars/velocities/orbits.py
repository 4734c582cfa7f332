"""Simulated series of velocities, for the tests and the benchmark."""

import numpy as np
import pandas as pd
from scipy.optimize import newton


def keplerian(mjd, k_ms, period_days, eccentricity=0.0, phase=0.3, omega=1.0):
    """The velocity of a star in orbit. `phase` is in cycles, and `omega` in radians."""
    mean = 2 * np.pi * ((mjd / period_days + phase) % 1)
    anomaly = newton(
        lambda e: e - eccentricity * np.sin(e) - mean,
        np.full_like(mean, np.pi),
        lambda e: 1 - eccentricity * np.cos(e),
    )
    true = 2 * np.arctan(np.sqrt((1 + eccentricity) / (1 - eccentricity)) * np.tan(anomaly / 2))
    return k_ms * (np.cos(true + omega) + eccentricity * np.cos(omega))


def series(
    *orbits, nights=30, days=3000, error_ms=1.5, jitter_ms=2.5, start=53500, seed=0, **labels
):
    """One star's nights. Each orbit is the arguments of `keplerian` that follow `mjd`."""
    rng = np.random.default_rng(seed)
    mjd = start + np.sort(rng.choice(days, nights, replace=False)) + rng.uniform(0, 0.3, nights)
    rv_ms = rng.normal(0, np.hypot(error_ms, jitter_ms), nights)
    rv_ms += sum(keplerian(mjd, *orbit) for orbit in orbits)
    columns = {"star": "A", "mjd": mjd, "rv_ms": rv_ms, "rv_error_ms": error_ms, "instrument": "X"}
    return pd.DataFrame(columns | labels)
