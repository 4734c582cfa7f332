import pandas as pd
import pytest

from survey_scorer.errors import UsageError
from survey_scorer.stars.grouping import group_stars
from survey_scorer.stars.planets import match_planets, read_planets

NASA = """# An export's comments
pl_name,hostname,pl_bmassj,pl_bmassjlim,pl_radj,ra,dec,sy_dist
HD 1 b,HD 1,0.02,0,,10,-30,40
HD 1 c,HD 1,1.5,0,,10,-30,40
HD 2 b,HD 2,8.6,1,,20,-30,40
HD 3 b,HD 3,20,0,,30,-30,40
HD 4 b,HD 4,2,1,1.2,40,-30,40
GJ 5 b,GJ 5,1,0,,50,-30,3
tau Boo b,tau Boo,4,0,,60,-30,100
16 Cyg B b,16 Cyg B,2,0,,70,-30,21
"""
EU = """name,planet_status,mass,mass_error_min,mass_error_max,mass_sini,radius,alternate_names,\
star_name,ra,dec,star_alternate_names
GJ 86 Ab,Confirmed,,0.1,0.1,4.27,,,GJ 86 A,32.6,-50.8,"HIP 10138, HD 13445"
109 Psc b,Confirmed,5.7,0.3,1.0,6.4,,HD 10697 b,109 Psc,26.2,20.1,
HD 6 b,Confirmed,1.2,1.2,0,,,,HD 6,1,1,
HD 7 b,Confirmed,0.9,,,,0.2,,HD 7,2,2,
HD 8 b,Retracted,1,,,,,,HD 8,3,3,
Drifter,Confirmed,5,,,,,,,4,4,
"""


def hosts(folder, content, **options):
    (folder / "planets.csv").write_text(content)
    return read_planets(folder / "planets.csv", **options)


def matched(table, *rows):
    stars = pd.DataFrame(rows, columns=["star", "ra", "north", "mjd"])
    stars["dec"] = -30 + stars.pop("north").astype(float) / 3600
    return match_planets(group_stars(stars).table, table)


def test_a_giant_is_a_detected_mass_within_the_range(tmp_path):
    table = hosts(tmp_path, NASA).set_index("star")
    assert table["giant"][:4].tolist() == [True, False, False, pd.NA]
    assert table["n_planets"]["HD 1"] == 2
    assert hosts(tmp_path, NASA, giant_mass=(2, 25))["giant"][:3].tolist() == [False, False, True]


def test_exoplanet_eu_gives_aliases_minimum_masses_and_no_limits(tmp_path):
    table = hosts(tmp_path, EU)
    assert table["star"].tolist() == ["GJ 86 A", "109 Psc", "HD 6", "HD 7"]
    assert table["giant"].tolist() == [True, True, False, False]
    found = match_planets(pd.DataFrame({"star": ["hd013445", "Gl86", "HD10697", "HD 8"]}), table)
    assert found["known_giant"].tolist() == [True, True, True, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (NASA.replace("pl_bmassjlim", "other"), "upper limits would pass as giants"),
        (NASA.replace("pl_bmassj,", "other,"), "has no planet masses"),
        ("star,vmag\nHD 1,5\n", "needs a column `planet` or `pl_name` or `name`"),
        (NASA[: NASA.index("HD 1 b")], "lists no confirmed planet"),
    ],
)
def test_a_table_that_cannot_tell_giants_is_refused(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        hosts(tmp_path, content)


@pytest.mark.parametrize(
    ("star", "expected"),
    [
        (("HD 1", 10, 5, 60000), ("HD 1", False)),
        (("HD 1", 15, 0, 60000), ("HD 1", True)),  # the name fits and the position does not
        (("HD 120136", 60, 12, 60000), ("tau Boo", False)),
        (("HD 9", 60, 100, 60000), (pd.NA, False)),  # too far for a star at 100 pc to move
        (("HD 9", 50, 100, 60000), ("GJ 5", True)),  # but not for one at 3 pc
        (("HD 9", 10, 3, 60000), (pd.NA, False)),  # another HD number is another star
        (("16 Cyg A", 70, 10, 60000), (pd.NA, False)),
        (("HD 186408", 70, 25, 60000), ("16 Cyg B", True)),
        (("16 Cyg", None, None, None), ("16 Cyg B", True)),
        ((None, 20, 10, None), ("HD 2", False)),
    ],
)
def test_a_match_allows_for_motion_and_says_when_it_is_doubtful(tmp_path, star, expected):
    (row,) = matched(hosts(tmp_path, NASA), star).itertuples()
    assert (str(row.host_name), row.doubtful_match) == (str(expected[0]), expected[1])
    assert row.known_host == (expected[0] is not pd.NA)


def test_of_two_stars_on_one_host_the_farther_is_doubtful(tmp_path):
    found = matched(hosts(tmp_path, NASA), ("HD 11", 60, 20, 55000), ("HD 12", 60, 2, 55000))
    assert found["doubtful_match"].tolist() == [True, False]


@pytest.mark.parametrize("name", ["nasa_pscomppars_2026-04-22.csv", "exoplanet_eu_catalog.csv"])
def test_the_real_exports_know_the_famous_hosts(test_data, name):
    stars = pd.DataFrame(
        [
            ("HD189733", 300.176335, 22.70558, True, True),
            ("HD17051", 40.642028, -50.80102, True, True),  # listed as HR 810 and as iota Hor
            ("Gl581", 229.863516, -7.72219, True, False),
            ("HD10180", None, None, True, False),  # NASA's 8.6 Jupiters are an upper limit
            ("HD40307", None, None, True, False),
            ("HD128621", 219.875072, -60.8301, False, False),
        ],
        columns=["star", "ra", "dec", "known_host", "known_giant"],
    )
    found = match_planets(stars, read_planets(test_data / "catalogues" / name))
    for column in ("known_host", "known_giant"):
        assert found[column].tolist() == stars[column].tolist()
    assert not found["doubtful_match"].any()
