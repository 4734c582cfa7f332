"""A test of whether a spectrum is like those that a model was trained on.

The training spectra, binned to about 1 A, are described by their leading principal components.
A spectrum is outside the domain if it lies too far along them (a star of the same family, but
more extreme), or if they leave too much of it unexplained (something else altogether).
"""

import io
import math
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from survey_scorer.errors import UsageError

#: A spectrum is binned to at most this many values.
MAX_FEATURES = 3200
MAX_FITTED_SPECTRA = 2000
COMPONENTS = 8
FOLDS = 5
#: Each limit is this quantile of the distances of held-out stars, times this margin.
QUANTILE, MARGIN = 0.98, 1.25

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Domain:
    """The principal components of a model's training spectra, and how far from them to trust it."""

    FORMAT_VERSION: ClassVar[int] = 1

    mean: Floats
    """The mean training spectrum."""
    components: Floats
    """The principal components, as orthonormal rows."""
    spreads: Floats
    """The training spectra's standard deviation along each component."""
    limits: Floats
    """The largest distances inside the domain: along the components, and away from them."""

    def examine(self, flux: ArrayLike) -> tuple[Floats, Floats | None]:
        """Give the `distances` of model inputs, and their noise if this kind of domain has it."""
        return self._measure(_binned(flux)) / self.limits, None

    def distances(self, flux: ArrayLike) -> Floats:
        """How far model inputs lie along the components, and away from them.

        `flux` has shape (spectra, pixels). The result has shape (spectra, 2), and is in multiples
        of the limits.
        """
        return self.examine(flux)[0]

    def save(self, path: Path) -> None:
        """Write the domain as an `.npz` file."""
        np.savez(path, format_version=self.FORMAT_VERSION, **vars(self))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        """Read the content of a file that `save` wrote."""
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            arrays = dict(archive)
        if arrays.pop("format_version") > cls.FORMAT_VERSION:
            raise UsageError("the bundle was made by a later survey-scorer; upgrade to read it")
        return cls(**arrays)

    def _measure(self, features: Floats) -> Floats:
        """The rms distances of binned spectra, along the components and away from them."""
        centred = features - self.mean
        along = centred @ self.components.T
        away = centred - along @ self.components
        square_along = np.mean((along / self.spreads) ** 2, axis=1)
        square_away = np.mean(away**2, axis=1)
        return np.sqrt(np.column_stack([square_along, square_away]))


def beyond_limits(distances: Floats) -> NDArray[np.bool_]:
    """Which rows of `Domain.distances` are outside the domain. A NaN is outside."""
    return np.logical_not(distances.max(axis=1) <= 1)


def fit_domain(
    inputs: Any, *, stars: ArrayLike | None = None, rows: ArrayLike | None = None
) -> Domain:
    """Fit a domain to some `rows` of a NumPy or Zarr matrix of model inputs, by default all.

    `stars` names the star of each of those rows, so that the limits are set on stars that the
    components have not seen.
    """
    rows = np.arange(inputs.shape[0]) if rows is None else np.asarray(rows)
    names, star = np.unique(rows if stars is None else np.asarray(stars), return_inverse=True)
    if names.size < 3:
        raise UsageError(f"a model's domain cannot be described by {names.size} stars")
    chosen = _even_sample(star)
    blocks = np.split(rows[chosen], range(64, chosen.size, 64))  # few whole spectra at a time
    features = np.concatenate([_binned(inputs[block]) for block in blocks])

    domain = _fit(features)
    # Held-out stars lie further from the components. In a small set, the stars that were fitted
    # lie further along them. So each limit is the larger of the two.
    distances = _held_out_distances(features, star[chosen]), domain._measure(features)
    limits = np.quantile(distances, QUANTILE, axis=1, method="higher").max(axis=0)
    return replace(domain, limits=MARGIN * limits)


def _even_sample(star: NDArray[np.intp]) -> NDArray[np.intp]:
    """Choose up to `MAX_FITTED_SPECTRA` spectra, given each one's star, evenly among the stars.

    Every star's first spectrum is taken before any star's second, and so on.
    """
    by_star = np.argsort(star, kind="stable")
    first_of_star = np.searchsorted(star[by_star], star[by_star])
    visit = np.arange(star.size) - first_of_star
    tie_break = np.random.default_rng(0).random(star.size)
    order = by_star[np.lexsort((tie_break, visit))]
    return np.sort(order[:MAX_FITTED_SPECTRA])


def _held_out_distances(features: Floats, star: NDArray[np.intp]) -> Floats:
    """The distances of each spectrum from components that were fitted without its star."""
    _, star_number = np.unique(star, return_inverse=True)
    folds = star_number % FOLDS
    distances = []
    for fold in np.unique(folds):
        domain = _fit(features[folds != fold])
        distances.append(domain._measure(features[folds == fold]))
    return np.concatenate(distances)


def _fit(features: Floats) -> Domain:
    """Fit a domain whose limits are not yet set."""
    return Domain(*principal_components(features), np.ones(2, np.float32))


def principal_components(features: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean of the rows, their leading components, and their spread along each."""
    from scipy.sparse.linalg import svds  # slow to import, and scoring does not need it

    mean = features.mean(axis=0)
    count = min(COMPONENTS, max(len(features) // 4, 1))
    start = np.cos(range(min(features.shape)))  # any fixed vector, so that the result repeats
    _, singular, components = svds(features - mean, count, v0=start)
    spreads = np.maximum(singular / len(features) ** 0.5, 1e-6)
    return mean, components, spreads


def _binned(flux: ArrayLike) -> Floats:
    """Average neighbouring pixels, so that noise and rotation matter little."""
    flux = np.asarray(flux, dtype=np.float32)
    width = math.ceil(flux.shape[1] / MAX_FEATURES)
    features = flux.shape[1] // width
    pixels = flux[:, : features * width].reshape(len(flux), features, width)
    return pixels @ np.full(width, 1 / width, np.float32)
