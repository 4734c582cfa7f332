import numpy as np
import pytest

from survey_scorer.spectra.bridging import BLOCK, bridge_gaps


@pytest.mark.parametrize("start", [1, BLOCK - 2, BLOCK - 1, BLOCK, 2 * BLOCK - 3, 3 * BLOCK + 1])
def test_a_gap_is_bridged_wherever_it_lies_among_the_blocks(start):
    line = np.linspace(1, 2, 3 * BLOCK + 5, dtype=np.float32)
    holed = line.copy()
    holed[start : start + 3] = np.nan
    np.testing.assert_allclose(bridge_gaps(holed, 3), line, atol=1e-6)
    np.testing.assert_array_equal(bridge_gaps(holed, 2), holed)
