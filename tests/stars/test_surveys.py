"""The names and positions of the fibre surveys."""

import pandas as pd
import pytest

from survey_scorer.stars.grouping import group_stars
from survey_scorer.stars.matching import match_stars
from survey_scorer.stars.names import star_keys

FIRST, SECOND = "LAMOST J032000.00-300000.0", "LAMOST J032000.00-295959.8"


def grouped(*rows):
    """Rows of name, arcsec north of a fixed point, year, and error of the position."""
    table = pd.DataFrame(rows, columns=["star", "north", "year", "pointing_arcsec"])
    mjd = 51544.5 + 365.25 * (table["year"] - 2000)
    return group_stars(table.assign(ra=50.0, dec=table["north"] / 3600 - 30, mjd=mjd))


@pytest.mark.parametrize(
    ("name", "key"),
    [
        (FIRST, FIRST),
        ("sdss_j004000.10+020000.5", "SDSS J004000.10+020000.5"),
        ("DESI 39627866878511337", "DESI 39627866878511337"),
    ],
)
def test_a_surveys_name_keeps_every_digit_and_its_sign(name, key):
    assert star_keys(name) == (key,)


@pytest.mark.parametrize(
    "names",
    [(FIRST, SECOND), (FIRST, "DESI 1"), ("DESI 1", "DESI 2"), (FIRST, None), (None, None)],
    ids=str,
)
@pytest.mark.parametrize("year", [2012, 2022])
def test_survey_stars_are_one_at_1_arcsec_and_two_at_10_however_many_years_pass(names, year):
    for arcsec, index in (1, [0, 0]), (10, [0, 1]):
        stars = grouped((names[0], 0, 2012, 2), (names[1], arcsec, year, 2))
        assert stars.index.tolist() == index
        assert not stars.table["doubtful"].any()


def test_a_telescopes_pointing_joins_the_nearer_survey_star_and_does_not_bridge_two():
    stars = grouped((FIRST, 0, 2012, 2), (SECOND, 10, 2012, 2), ("HD 1", 13, 2012, None))
    assert stars.index.tolist() == [0, 1, 1]
    assert stars.table["star"].tolist() == [FIRST, "HD 1"]


@pytest.mark.parametrize("names", [(FIRST, SECOND), ("DESI 1", "DESI 2")], ids=str)
@pytest.mark.parametrize(("arcsec", "match"), [(1, 0), (10, -1)])
def test_a_survey_star_is_not_matched_to_its_neighbour_in_that_survey(names, arcsec, match):
    listed = pd.DataFrame({"star": [names[1]], "ra": 50.0, "dec": arcsec / 3600 - 30})
    assert match_stars(grouped((names[0], 0, 2012, 2)).table, listed)["match"].item() == match


def test_two_close_positions_of_a_survey_star_are_no_motion_that_could_reach_a_nameless_one():
    stars = grouped((FIRST, 0, 2012, 2), (FIRST, 1, 2012.2, 2), (None, 25, 2022, 2))
    assert stars.index.tolist() == [0, 0, 1]
