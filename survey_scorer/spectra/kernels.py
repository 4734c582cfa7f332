"""The numba kernels. Arrays in, arrays out; NaN marks a missing pixel throughout.

Inner loops run over slices from index 0, without branches, which is what lets LLVM vectorise them.
numba checks no index, so the caller must see that the arrays' sizes agree. A kernel uses only the
kernels and constants of its own file, since numba's cache does not notice a change in another.
"""

import numpy as np
from numpy.typing import NDArray

from survey_scorer.spectra.compiling import kernel
from survey_scorer.spectra.grid import Flux, Wavelengths


@kernel
def load_numba() -> None:
    """Do nothing but load numba, which takes a quarter of a second at any kernel's first call."""


@kernel
def rebin(wavelength: Wavelengths, flux: Flux, edges: Wavelengths) -> Flux:
    """Resample, conserving flux: the mean of `flux` between each pair of `edges`.

    An input pixel reaches halfway to its neighbours. An output pixel is NaN if it overlaps a
    missing one or the end of the spectrum. Both axes must rise.
    """
    rebinned = np.full(edges.size - 1, np.nan, dtype=np.float32)
    last = wavelength.size - 1
    bounds = np.empty(last + 2)
    bounds[0] = 1.5 * wavelength[0] - 0.5 * wavelength[1]
    blue, red, inner = wavelength[:-1], wavelength[1:], bounds[1:-1]
    for i in range(last):
        inner[i] = 0.5 * (blue[i] + red[i])
    bounds[-1] = 1.5 * wavelength[last] - 0.5 * wavelength[last - 1]

    first_edge = np.searchsorted(edges, bounds[0])
    last_edge = np.searchsorted(edges, bounds[-1], side="right") - 1
    one = np.uint64(1)  # unsigned indices spare numba its test for negative ones
    pixel = np.uint64(0)
    for output in range(first_edge, last_edge):
        left, right = edges[output], edges[output + 1]
        while bounds[pixel + one] <= left:
            pixel += one
        total, reached = 0.0, left
        while bounds[pixel + one] < right:
            total += flux[pixel] * (bounds[pixel + one] - reached)
            pixel += one
            reached = bounds[pixel]
        rebinned[output] = (total + flux[pixel] * (right - reached)) / (right - left)
    return rebinned


@kernel
def interpolate(wavelength: Wavelengths, flux: Flux, centres: Wavelengths, fallback: Flux) -> Flux:
    """Evaluate the cubic through the four nearest pixels at each of `centres`.

    Both axes must rise. The result is `fallback` where one of the four is missing.
    """
    interpolated = fallback.copy()
    after = 0
    for output in range(centres.size):
        while after < wavelength.size and wavelength[after] < centres[output]:
            after += 1
        if after < 2 or after > wavelength.size - 2:
            continue
        total = 0.0
        for i in range(after - 2, after + 2):  # Lagrange's formula
            above = below = 1.0
            for j in range(after - 2, after + 2):
                if j != i:
                    above *= centres[output] - wavelength[j]
                    below *= wavelength[i] - wavelength[j]
            total += flux[i] * above / below
        if not np.isnan(total):
            interpolated[output] = total
    return interpolated


@kernel
def window_means(flux: Flux, width: int) -> Flux:
    """The mean of each `width` pixels; NaN if under a quarter are present."""
    means = np.empty(-(-flux.size // width), dtype=np.float32)
    for index in range(means.size):
        window = flux[index * width : (index + 1) * width]
        total = present = np.float32(0)
        for i in range(window.size):
            missing = np.isnan(window[i])
            total += np.float32(0) if missing else window[i]
            present += np.float32(0) if missing else np.float32(1)
        means[index] = total / present if 4 * present >= width else np.nan
    return means


def window_quantiles(flux: Flux, width: int, *quantiles: float) -> list[Flux]:
    """Quantiles (NumPy's `lower`) of each `width` pixels; NaN if under a quarter are present."""
    padded = np.empty(-(-flux.size // width) * width, dtype=np.float32)
    padded[: flux.size], padded[flux.size :] = flux, np.nan
    windows = padded.reshape(-1, width)
    windows.sort()  # NumPy's is vectorised, and puts NaN last
    return [_quantile_of_sorted(windows, float(quantile)) for quantile in quantiles]


@kernel
def _quantile_of_sorted(windows: Flux, quantile: float) -> Flux:
    """The quantile of each row that `window_quantiles` has sorted, without its NaNs."""
    count, width = windows.shape
    quantiles = np.empty(count, dtype=np.float32)
    for index in range(count):
        present = width
        while present and np.isnan(windows[index, present - 1]):
            present -= 1
        enough = 4 * present >= width
        quantiles[index] = windows[index, int(quantile * (present - 1))] if enough else np.nan
    return quantiles


@kernel
def fill_missing(levels: Flux) -> Flux:
    """Interpolate linearly across NaNs, holding the level beyond the first and the last value."""
    filled, previous = levels.copy(), -1
    for index in range(levels.size):
        if np.isnan(levels[index]):
            filled[index] = levels[previous] if previous >= 0 else np.nan
            continue
        before = np.float64(levels[previous if previous >= 0 else index])
        for between in range(previous + 1, index):
            share = (between - previous) / (index - previous)
            filled[between] = before + share * (levels[index] - before)
        previous = index
    return filled


@kernel
def interpolate_levels(levels: Flux, width: int, pixels: int) -> Flux:
    """Give each of `pixels` pixels a level, from the `levels` of windows of `width` pixels.

    It is linear between the windows' centres, and constant beyond the first and the last.
    """
    curve = np.empty(pixels, dtype=np.float32)
    first = width // 2
    curve[:first], curve[first + (levels.size - 1) * width :] = levels[0], levels[-1]
    phase = np.float32(first - (width - 1) / 2)
    for index in range(levels.size - 1):
        segment = curve[first + index * width : first + (index + 1) * width]
        level, slope = levels[index], (levels[index + 1] - levels[index]) / np.float32(width)
        for i in range(segment.size):
            segment[i] = level + slope * (np.float32(np.int32(i)) + phase)
    return curve


@kernel
def to_depth(flux: Flux, continuum: Flux, width: int) -> Flux:
    """Turn the flux, in place, into its depth below the continuum, and give the local means.

    The depth is clipped to between -1 and 1, and is NaN where the continuum is not above zero. A
    mean is that of `width` pixels and of one more with no depth, so it is 0 where all are missing.
    """
    zero, one, nan = np.float32(0), np.float32(1), np.float32(np.nan)
    means = np.empty(flux.size // width, dtype=np.float32)
    for index in range(means.size):
        window, level = flux[index * width : (index + 1) * width], continuum[index * width :]
        total = present = zero
        for i in range(window.size):
            depth = one - window[i] / level[i]
            depth = -one if depth < -one else depth
            depth = one if depth > one else depth
            depth = depth if level[i] > zero else nan
            window[i] = depth
            total += zero if np.isnan(depth) else depth
            present += zero if np.isnan(depth) else one
        means[index] = total / (present + one)
    return means


@kernel
def subtract_or_zero(values: Flux, levels: Flux) -> None:
    """Subtract `levels` from `values` in place, and put 0 where either is missing."""
    for i in range(values.size):
        difference = values[i] - levels[i]
        values[i] = np.float32(0) if np.isnan(difference) else difference


@kernel
def cross_correlate(depth: Flux, lines: NDArray[np.int64], weights: Flux, reach: int) -> Flux:
    """The weighted sum of `depth` at the pixels `lines`, for each lag from -reach to +reach."""
    correlation = np.zeros(2 * reach + 1, dtype=np.float32)
    in_fours = lines.size // 4 * 4  # four lines a pass save most loads and stores of the sum
    for index in range(0, in_fours, 4):
        a, b = depth[lines[index] - reach :], depth[lines[index + 1] - reach :]
        c, d = depth[lines[index + 2] - reach :], depth[lines[index + 3] - reach :]
        of_a, of_b = weights[index], weights[index + 1]
        of_c, of_d = weights[index + 2], weights[index + 3]
        for lag in range(correlation.size):
            correlation[lag] += of_a * a[lag] + of_b * b[lag] + of_c * c[lag] + of_d * d[lag]
    for index in range(in_fours, lines.size):
        around, weight = depth[lines[index] - reach :], weights[index]
        for lag in range(correlation.size):
            correlation[lag] += weight * around[lag]
    return correlation


@kernel
def line_offset(flux: Flux, places: NDArray[np.float64], reaches: Flux, weights: Flux) -> float:
    """Estimate how far to the red of `places` the lines lie, by one step of Newton's method.

    `places` and `reaches` are in pixels, and the result is in units of a line's reach. It is NaN if
    there is no peak.

    Each line is correlated with the bell (1 - u**2)**4, where u is the distance from its place over
    its reach. The bell is evaluated at the pixels, so no flux is interpolated. A line is divided by
    its own mean flux, so that the star's colour and the blaze give it no weight, and is left out if
    a pixel is missing.
    """
    zero, one = np.float32(0), np.float32(1)
    slope = curvature = 0.0
    pixels = (int(2 * reaches.max()) // 16 + 1) * 16  # whole vectors, so no slow remainder
    for line in range(places.size):
        first = int(places[line] - reaches[line]) + 1
        if first < 1 or first + pixels > flux.size:
            continue
        window, step = flux[first : first + pixels], one / reaches[line]
        start = np.float32(first - places[line]) * step
        # `odd` and `even` correlate the flux with the bell's first and second derivatives.
        light = area = odd = even = zero
        for i in range(window.size):
            u = start + step * np.float32(np.int32(i))
            bell = max(one - u * u, zero)
            light += abs(window[i]) * bell  # `abs` bounds what a line of pure noise adds
            area += bell
            odd += window[i] * u * bell * bell * bell
            even += window[i] * bell * bell * (one - np.float32(7) * u * u)
        if light > 0:
            weight = weights[line] * step * area / light
            slope += weight * odd
            curvature += weight * even
    return slope / curvature if curvature < 0 else np.nan


@kernel
def cubic_continuum(flux: Flux) -> Flux:
    """Fit specutils' generic continuum: a least-squares cubic to a 3-pixel running median."""
    padded = np.zeros(flux.size + 2, dtype=np.float32)
    padded[1:-1] = flux
    # Polynomials that are orthogonal over evenly spaced pixels need no system of equations.
    size = float(flux.size)
    x = (np.arange(flux.size) - (size - 1) / 2) / size
    quadratic, cubic = (1 - 1 / size**2) / 12, (3 - 7 / size**2) / 20
    blue, red = padded[:-2], padded[2:]
    median = np.maximum(np.minimum(blue, flux), np.minimum(np.maximum(blue, flux), red))
    continuum = np.zeros(flux.size)
    for basis in (np.ones(flux.size), x, x * x - quadratic, x * (x * x - cubic)):
        continuum += basis * ((basis * median).sum() / (basis * basis).sum())
    return continuum.astype(np.float32)
