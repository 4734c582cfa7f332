"""A test of whether a spectrum is like those that a model was trained on.

The training spectra, binned to about 1 A, are described by their leading principal components.
A spectrum is outside the domain if it lies too far along them (a star of the same family, but
more extreme), or if they leave too much of it unexplained (something else altogether).
"""

import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from survey_scorer.errors import UsageError

MAX_FEATURES = 3200
MAX_SPECTRA = 2000
COMPONENTS = 8
FOLDS = 5
#: Each limit is this quantile of the distances of held-out stars, and then this much more.
QUANTILE, MARGIN = 0.98, 1.25

Floats = NDArray[np.float32]


@dataclass(frozen=True)
class Domain:
    FORMAT_VERSION: ClassVar[int] = 1

    mean: Floats
    components: Floats
    """Orthonormal rows."""
    spreads: Floats
    """The training spectra's standard deviation along each component."""
    limits: Floats
    """The largest distances inside the domain: along the components, and away from them."""

    def examine(self, flux: ArrayLike) -> tuple[Floats, Floats | None]:
        """The `distances`, and each spectrum's noise if this kind of domain measures it."""
        return self._measure(_binned(flux)) / self.limits, None

    def distances(self, flux: ArrayLike) -> Floats:
        """Both distances of each spectrum, (spectra, 2), as multiples of their limits."""
        return self.examine(flux)[0]

    def outside(self, flux: ArrayLike) -> NDArray[np.bool_]:
        """Which of the model's inputs, (spectra, pixels), are unlike its training set."""
        return beyond_limits(self.distances(flux))

    def save(self, path: Path) -> None:
        np.savez(path, format_version=self.FORMAT_VERSION, **vars(self))

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        with np.load(io.BytesIO(content), allow_pickle=False) as archive:
            arrays = dict(archive)
        if arrays.pop("format_version") > cls.FORMAT_VERSION:
            raise UsageError("the bundle was made by a later survey-scorer; upgrade to read it")
        return cls(**arrays)

    def _measure(self, features: Floats) -> Floats:
        centred = features - self.mean
        along = centred @ self.components.T
        away = centred - along @ self.components
        return np.sqrt(
            np.column_stack([np.mean((along / self.spreads) ** 2, 1), np.mean(away**2, 1)])
        )


def beyond_limits(distances: Floats) -> NDArray[np.bool_]:
    """Which rows of `Domain.distances` are outside the domain. A NaN is outside."""
    return np.logical_not(distances.max(axis=1) <= 1)


def fit_domain(
    inputs: Any, *, stars: ArrayLike | None = None, rows: ArrayLike | None = None
) -> Domain:
    """Describe these `rows` of a NumPy or Zarr matrix of model inputs; by default all.

    `stars` names the star of each chosen row, so that the limits are set on stars that the
    components have not seen. Of a large set, each star gives an equal share.
    """
    rows = np.arange(inputs.shape[0]) if rows is None else np.asarray(rows)
    names, star = np.unique(rows if stars is None else np.asarray(stars), return_inverse=True)
    if names.size < 3:
        raise UsageError(f"a model's domain cannot be described by {names.size} stars")
    by_star = np.argsort(star, kind="stable")
    visit = np.arange(star.size) - np.searchsorted(star[by_star], star[by_star])
    turns = np.lexsort((np.random.default_rng(0).random(star.size), visit))
    chosen = np.sort(by_star[turns[:MAX_SPECTRA]])
    blocks = np.split(rows[chosen], range(64, chosen.size, 64))
    features = np.concatenate([_binned(inputs[block]) for block in blocks])

    fold = np.unique(star[chosen], return_inverse=True)[1] % FOLDS
    held_out = [_fit(features[fold != k])._measure(features[fold == k]) for k in np.unique(fold)]
    domain = _fit(features)
    # Held-out stars lie further from the components; in a small set, the others further along.
    distances = np.concatenate(held_out), domain._measure(features)
    limits = np.quantile(distances, QUANTILE, axis=1, method="higher").max(axis=0)
    return replace(domain, limits=MARGIN * limits)


def _fit(features: Floats) -> Domain:
    return Domain(*principal_components(features), np.ones(2, np.float32))


def principal_components(features: Floats) -> tuple[Floats, Floats, Floats]:
    """The mean of the rows, their leading components, and their spread along each."""
    from scipy.sparse.linalg import svds  # slow to import, and scoring does not need it

    mean = features.mean(axis=0)
    count = min(COMPONENTS, max(len(features) // 4, 1))
    _, singular, components = svds(features - mean, count, v0=np.cos(range(min(features.shape))))
    spreads = np.maximum(singular / len(features) ** 0.5, 1e-6)
    return mean, components, spreads


def _binned(flux: ArrayLike) -> Floats:
    """Means of neighbouring pixels, in which noise and rotation matter little."""
    flux = np.asarray(flux, dtype=np.float32)
    width = -(-flux.shape[1] // MAX_FEATURES)
    features = flux.shape[1] // width
    pixels = flux[:, : features * width].reshape(len(flux), features, width)
    return pixels @ np.full(width, 1 / width, np.float32)
