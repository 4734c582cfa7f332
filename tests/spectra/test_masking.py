"""The kernels that find gaps and spikes, each against a plain twin."""

import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from survey_scorer.spectra import masking

seeds = st.integers(0, 2**32 - 1)
SIZE = 5 * masking.BLOCK + 77


def noisy(seed):
    rng = np.random.default_rng(seed)
    flux = rng.normal(1, 0.1, SIZE).astype(np.float32)
    flux[rng.integers(0, SIZE, 5)] = np.nan
    return rng, flux


def starts(rng):
    """Both ends, the border of two blocks, and anywhere."""
    return (
        0,
        masking.BLOCK - rng.integers(12),
        *rng.integers(0, SIZE, 2),
        SIZE - rng.integers(1, 15),
    )


def runs(marks):
    return np.flatnonzero(np.diff(marks, prepend=False, append=False)).reshape(-1, 2)


@given(seeds)
def test_infinities_and_runs_of_one_value_are_masked(seed):
    rng, flux = noisy(seed)
    for start in starts(rng):
        flux[start : start + rng.integers(5, 15)] = rng.integers(3)
    flux[[rng.integers(SIZE), -rng.integers(1, 7)]] = -np.inf, np.inf
    expected = []
    for value, run in itertools.groupby(flux):
        length = len(list(run))
        expected += [value if np.isfinite(value) and length < 10 else np.nan] * length
    masking.mask_filled(flux)
    np.testing.assert_array_equal(flux, expected)


@given(seeds)
def test_the_pixels_beside_a_jump_are_masked(seed):
    rng, flux = noisy(seed)
    steps = np.where(rng.random(SIZE - 1) < 0.01, 40.0, 1.0)
    expected = flux.copy()
    expected[1:-1][steps[1:] != steps[:-1]] = np.nan
    masking.mask_jumps(np.r_[0, np.cumsum(steps)], flux)
    np.testing.assert_array_equal(flux, expected)


@given(seeds, st.integers(3, 20))
def test_straight_lines_are_masked(seed, shortest):
    rng, flux = noisy(seed)
    for start in starts(rng):
        line = flux[start : start + shortest + rng.integers(5)]
        line[:] = np.linspace(*rng.uniform(1, 2, 2), line.size)
    straight = np.abs(flux[:-2] + flux[2:] - 2.0 * flux[1:-1]) < 1e-5 * np.abs(flux[1:-1])
    expected = flux.copy()
    for start, end in runs(straight):
        if end - start >= shortest:
            expected[start : end + 2] = np.nan
    np.testing.assert_array_equal(masking.without_straight_lines(flux, shortest), expected)


def test_pixels_are_counted():
    flux = np.array([1, np.nan, -4, 3, 5, np.inf] * 50, dtype=np.float32)
    assert masking.count_present_and_beyond(flux, 3.0) == (250, 150)


@given(seeds, st.integers(1, 12))
def test_narrow_runs_of_outliers_are_bridged(seed, widest):
    rng, flux = noisy(seed)
    for start in starts(rng):
        flux[start : start + rng.integers(1, 15)] = rng.choice([-5, 5])
    lowest, highest = (np.linspace(*ends, SIZE, dtype="f4") for ends in ((0, -1), (2, 3)))
    outside, original, expected = (flux < lowest) | (flux > highest), flux.copy(), flux.copy()
    for start, end in runs(outside):
        if end - start <= widest:
            expected[start:end] = np.interp(
                range(start, end), *np.nonzero(~outside), flux[~outside]
            )
    bridged = masking.bridge_outliers(flux, lowest, highest, widest)
    np.testing.assert_allclose(bridged, expected, atol=1e-6)
    np.testing.assert_array_equal(flux, original)
