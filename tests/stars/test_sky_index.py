import numpy as np
import pytest

from survey_scorer.stars import sky_index
from survey_scorer.stars.sky_index import SkyIndex


@pytest.mark.parametrize("points", [0, 3, 60])
def test_measuring_every_pair_finds_what_scipys_tree_finds(points, monkeypatch):
    rng = np.random.default_rng(0)
    position, wanted = rng.uniform(0, 100, (points, 3)), rng.uniform(0, 100, (20, 3))
    position[::7] = np.nan
    distance, near = SkyIndex(position).nearest(wanted, 4, 30)
    around = SkyIndex(position).within(wanted[0], 50)
    monkeypatch.setattr(sky_index, "_FEW_PAIRS", -1)
    expected = SkyIndex(position).nearest(wanted, 4, 30)
    np.testing.assert_allclose(distance, expected[0])
    np.testing.assert_array_equal(near, expected[1])
    assert set(around) == set(SkyIndex(position).within(wanted[0], 50))
