"""The numba kernels of `NoisyDomain`. A pixel of a model's input is missing if it is exactly 1.

Each spectrum is worked on alone, so that its result cannot depend on the others in its batch.
"""

import numpy as np

from survey_scorer.model.domain import Floats
from survey_scorer.spectra.compiling import inlined, kernel


@kernel
def component_equations(flux: Floats, mean: Floats, components: Floats) -> tuple[Floats, Floats]:
    """The normal equations that fit the components to the known pixels of each spectrum.

    The matrices have shape (spectra, components, components), and the right-hand sides (spectra,
    components).
    """
    count = len(components)
    gram = np.empty((len(flux), count, count), dtype=np.float32)
    projections = np.empty((len(flux), count), dtype=np.float32)
    masked = np.empty_like(mean)
    for row in range(len(flux)):
        spectrum = flux[row]
        centred = spectrum - mean
        for first in range(count):
            component = components[first]
            for i in range(masked.size):
                masked[i] = component[i] * np.float32(spectrum[i] != 1)  # 0 in a missing pixel
            projections[row, first] = _dot(masked, centred)
            for second in range(first + 1):
                gram[row, first, second] = _dot(masked, components[second])
                gram[row, second, first] = gram[row, first, second]
    return gram, projections


@inlined
def _dot(first: Floats, second: Floats) -> np.float32:
    total = np.float32(0)
    for i in range(first.size):
        total += first[i] * second[i]
    return total


@kernel
def residuals(
    flux: Floats, mean: Floats, components: Floats, along: Floats, stretch: int
) -> tuple[Floats, Floats]:
    """The size of the fit's residual in each pixel, and of its step to the next pixel.

    `along` has each spectrum's amount of each component. Both results have shape (spectra,
    stretches, `stretch`), and are NaN where a pixel is missing.
    """
    stretches = -(-mean.size // stretch)
    sizes = np.empty((len(flux), stretches * stretch), dtype=np.float32)
    steps = np.empty_like(sizes)
    residual = np.full(stretches * stretch + 1, np.nan, dtype=np.float32)
    following = residual[1:]
    for row in range(len(flux)):
        spectrum, size, step = flux[row], sizes[row], steps[row]
        for i in range(mean.size):
            centred = spectrum[i] - mean[i]
            residual[i] = centred if spectrum[i] != 1 else np.float32(np.nan)
        for index in range(len(components)):
            component, amount = components[index], along[row, index]
            for i in range(mean.size):
                residual[i] -= amount * component[i]
        for i in range(size.size):
            size[i], step[i] = abs(residual[i]), abs(following[i] - residual[i])
    shape = len(flux), stretches, stretch
    return sizes.reshape(shape), steps.reshape(shape)


@kernel
def sorted_medians(rows: Floats) -> Floats:
    """The upper median of each row without its NaNs, given sorted rows, in which NaNs are last."""
    medians = np.empty(len(rows), dtype=np.float32)
    for index in range(len(rows)):
        known = rows.shape[1]
        while known and np.isnan(rows[index, known - 1]):
            known -= 1
        medians[index] = rows[index, known // 2]
    return medians


@kernel
def mean_square_excess(sizes: Floats, limits: Floats) -> Floats:
    """For each spectrum, the mean square of the amounts by which its `sizes` exceed `limits`.

    There is one limit for each stretch. A size within it counts as 0, and a NaN is left out.
    """
    zero = np.float32(0)
    means = np.empty(len(sizes), dtype=np.float32)
    for row in range(len(sizes)):
        total = known = zero
        for index in range(sizes.shape[1]):
            stretch, limit = sizes[row, index], limits[row, index]
            for i in range(stretch.size):
                excess = stretch[i] - limit if stretch[i] > limit else zero
                total += excess * excess
                known += np.float32(not np.isnan(stretch[i]))
        means[row] = total / max(known, np.float32(1))
    return means
