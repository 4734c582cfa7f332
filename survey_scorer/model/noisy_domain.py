"""The domain test of a model that takes noisy spectra, and spectra with gaps.

A spectrum is fitted, on the pixels that it has, with the principal components of clean training
spectra. The roughness of what is left is its noise. That is measured at the model's resolution, so
it means the same for every spectrograph, which the S/N in a pixel of a file does not.
"""

import math
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from survey_scorer.errors import UsageError
from survey_scorer.model.domain import MARGIN, QUANTILE, Domain, Floats, principal_components
from survey_scorer.model.domain_kernels import (
    component_equations,
    mean_square_excess,
    residuals,
    sorted_medians,
)
from survey_scorer.spectra.medians import SIGMA_PER_MAD

#: The noise is measured in stretches of this many pixels, since it varies with wavelength.
STRETCH = 62
#: The part of a residual that exceeds this many times the local scatter counts as a feature.
NOISE_SIGMAS = 4.0
#: The largest rms of such features. An emission line as high as the continuum exceeds it.
FEATURE_LIMIT = 0.015
#: The fit takes each pixel to be this uncertain, which keeps it steady on a short range.
_PIXEL_ERROR = 0.03


@dataclass(frozen=True)
class NoisyDomain(Domain):
    """A domain that allows for noise and gaps.

    A spectrum's distance away from the components is the rms of the features that stand out from
    its noise.
    """

    FORMAT_VERSION: ClassVar[int] = 2

    def examine(self, flux: ArrayLike) -> tuple[Floats, Floats | None]:
        """Give the `distances` of model inputs, and the noise in a pixel of each."""
        flux = np.ascontiguousarray(flux, dtype=np.float32)
        components = np.ascontiguousarray(self.components)
        if not flux.shape[1:] == self.mean.shape == components.shape[1:]:  # numba checks no index
            raise UsageError(
                f"the bundle's domain has {self.mean.size} pixels, and its input {flux.shape[-1]}"
            )
        gram, projections = component_equations(flux, self.mean, components)
        gram += np.diag((_PIXEL_ERROR / self.spreads) ** 2)
        along = np.linalg.solve(gram, projections[..., None])[..., 0]
        sizes, steps = residuals(flux, self.mean, components, along, STRETCH)

        local_scatter = SIGMA_PER_MAD * _median_of_known(sizes)
        square_away = mean_square_excess(sizes, NOISE_SIGMAS * local_scatter)
        square_along = np.mean((along / self.spreads) ** 2, axis=1)
        distances = np.sqrt(np.column_stack([square_along, square_away]))
        # Noise is taken from the steps between pixels, so that an echelle's blaze, which the
        # voters tolerate, does not count. A step has the noise of two pixels.
        typical_step = _median_of_known(_median_of_known(steps))
        noise = SIGMA_PER_MAD / 2**0.5 * typical_step
        return (distances / self.limits).astype(np.float32), noise


def fit_noisy_domain(clean: Floats, exposures: Floats) -> NoisyDomain:
    """Fit a domain to the `clean` model inputs, and set its limit along them by `exposures`.

    The exposures are of the same kind of star, with all the faults that the model was trained to
    tolerate. Both have shape (spectra, pixels).
    """
    limits = np.array([1, FEATURE_LIMIT], np.float32)
    domain = NoisyDomain(*principal_components(clean), limits)
    parts = np.array_split(exposures, math.ceil(len(exposures) / 256))
    along = np.concatenate([domain.distances(part)[:, 0] for part in parts])
    limit = MARGIN * np.quantile(along, QUANTILE)
    return replace(domain, limits=np.array([limit, FEATURE_LIMIT], np.float32))


def _median_of_known(values: Floats) -> Floats:
    """The upper median along the last axis, leaving out NaNs. It sorts `values` in place."""
    values.sort(axis=-1)
    return sorted_medians(values.reshape(-1, values.shape[-1])).reshape(values.shape[:-1])
