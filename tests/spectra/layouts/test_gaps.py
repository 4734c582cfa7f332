import numpy as np
import pytest

from survey_scorer.spectra.layouts.gaps import mask_bad_pixels


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64"])
@pytest.mark.parametrize(
    ("value", "is_gap"), [(-1, True), (-9999, True), (10**17, True), (-2, False), (0, False)]
)
def test_only_placeholders_and_far_values_become_gaps(dtype, value, is_gap):
    flux = np.random.default_rng(0).normal(1000, 10, 1001).astype(dtype)
    flux[[7, -1]] = value
    gaps = np.isnan(mask_bad_pixels(flux, [], {}.get))
    assert np.flatnonzero(gaps).tolist() == ([7, 1000] if is_gap else [])
