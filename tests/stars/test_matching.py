import numpy as np
import pandas as pd
from astropy.coordinates import SkyCoord

from survey_scorer.stars.matching import match_stars


def test_the_match_by_position_is_astropys_nearest_within_the_radius():
    rng = np.random.default_rng(0)
    stars, others = (
        pd.DataFrame({"ra": rng.uniform(-0.1, 0.1, n) % 360, "dec": rng.uniform(40, 40.2, n)})
        for n in (3000, 400)
    )
    here, there = (SkyCoord(table["ra"], table["dec"], unit="deg") for table in (stars, others))
    nearest, separation, _ = here.match_to_catalog_sky(there)
    within = separation.arcsec <= np.hypot(2, 2) + 0.2 * 16
    found = match_stars(stars.assign(pointing_arcsec=2), others)
    assert within.sum() > 100
    assert found["match"].tolist() == np.where(within, nearest, -1).tolist()
    np.testing.assert_allclose(found["separation_arcsec"][within], separation.arcsec[within], 1e-6)


def test_of_two_entries_with_a_stars_name_the_one_at_its_position_is_taken():
    others = pd.DataFrame({"star": ["HD 1", "HD 1"], "ra": [200, 10], "dec": 5})
    found = match_stars(pd.DataFrame({"star": ["hd1"], "ra": 10, "dec": 5}, index=[7]), others)
    assert found.loc[7, ["match", "doubtful", "conflict"]].tolist() == [1, False, False]


def test_either_table_may_be_empty():
    stars = pd.DataFrame({"star": ["HD 1"], "ra": 10, "dec": 5})
    assert match_stars(stars, stars[:0])["match"].tolist() == [-1]
    assert match_stars(stars[:0], stars).empty
