"""Deriving the labels that the starter is trained on from the published parameters of MILES.

The published values were gathered from many papers, and scatter by 0.13 dex in [Fe/H]. A voter sees
too little of a spectrum to tell that noise from chemistry. So each value is replaced by a smooth
function of the whole spectrum, fitted to the published values of all the stars. [Fe/H] is then
moved to the scale of the searched stars, on which the law of occurrence is measured.
"""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.spatial.distance import cdist
from sklearn.linear_model import HuberRegressor

from survey_scorer.spectra.grid import Flux
from training.starter.miles import DWARF_TEFF

PARAMETERS = ["teff", "logg", "feh"]
SOLAR_TEFF = 5772.0
#: Beyond this range of temperature a voter need only see that a star is too cool or too hot.
TEFF_RANGE = (3500.0, 8000.0)
#: Outside this one, published metallicities say little about the lines.
FEH_TEFF_RANGE = (3900.0, 7500.0)

#: The Gaussian kernel falls by this many e-folds over the median distance between two spectra.
DECAY = 0.2
#: The variance of a published value, as a share of the kernel's.
RIDGE = 0.006
#: A published value that is this many times the usual distance from the fit has half its weight.
OUTLIER = 3.0


@dataclass(frozen=True)
class Scale:
    """What is added to a [Fe/H] of MILES to put it on the scale of the reference catalogues."""

    offset: float
    """What is added at the Sun's temperature, in dex."""
    per_1000_k: float
    """How much more is added for each 1000 K above it."""

    def __call__(self, teff: pd.Series) -> pd.Series:
        return self.offset + self.per_1000_k * (teff.clip(*DWARF_TEFF) - SOLAR_TEFF) / 1000


def derive_labels(stars: pd.DataFrame, flux: Flux) -> tuple[pd.DataFrame, Scale]:
    """Give each star's labels, and the shift in [Fe/H] that they include.

    `stars` is from `assign_roles`, and `flux` has their spectra as the model sees them.
    The examples have no part in any other star's label.
    """
    has_feh = stars["teff"].between(*FEH_TEFF_RANGE)
    labels = stars[PARAMETERS].astype(float)
    labels = labels.assign(teff=labels["teff"].clip(*TEFF_RANGE), feh=labels["feh"].where(has_feh))
    smoothed = (has_feh & ~stars["example"]).to_numpy()
    labels.loc[smoothed] = smooth_labels(flux[smoothed], labels[smoothed])

    known = labels[stars["sets_scale"]]
    difference = stars["reference_feh"][known.index] - known["feh"]
    line = HuberRegressor().fit((known[["teff"]] - SOLAR_TEFF) / 1000, difference)
    scale = Scale(float(line.intercept_), float(line.coef_[0]))
    return labels.assign(feh=labels["feh"] + scale(labels["teff"])), scale


def smooth_labels(flux: Flux, published: pd.DataFrame) -> pd.DataFrame:
    """Replace each column by its kernel ridge regression on `flux`, of shape (stars, pixels).

    A NaN stays NaN.
    """
    depth = 1 - flux.astype(np.float64)
    # The pattern of the lines is taken apart from their strength, so that a metal-poor star's
    # weak lines count as much as a cool star's.
    strength = depth.std(axis=1, keepdims=True)
    features = np.hstack([depth / strength, 20 * np.log(strength)])
    distance = cdist(features, features, "sqeuclidean")
    kernel = 1 + np.exp(-DECAY * distance / np.median(distance))
    smoothed = published.copy()
    for name, values in published.items():
        known = values.notna().to_numpy()
        smoothed.loc[known, name] = _fit(kernel[np.ix_(known, known)], values[known].to_numpy())
    return smoothed


def _fit(kernel: NDArray[np.float64], values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Give the fitted values, with less weight on those that the other stars contradict."""
    mean, variance = values.mean(), np.ones(len(values))
    for _ in range(3):
        inverse = np.linalg.inv(kernel + np.diag(RIDGE * variance))
        coefficients = inverse @ (values - mean)
        left_out = coefficients / inverse.diagonal()  # each star's residual if fitted without it
        variance = 1 + (left_out / (OUTLIER * np.median(np.abs(left_out)))) ** 2
    return mean + kernel @ coefficients
