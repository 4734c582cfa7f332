import pandas as pd
import pytest

from survey_scorer.errors import UsageError
from survey_scorer.stars.grouping import group_stars
from survey_scorer.stars.planets import combine_planets, match_planets, read_planets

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
    assert table["giant"][:4].tolist() == [True, pd.NA, False, pd.NA]
    assert table["known_planets"]["HD 1"] == ["HD 1 b", "HD 1 c"]
    assert hosts(tmp_path, NASA, giant_mass=(2, 25))["giant"][:3].tolist() == [False, pd.NA, True]


def test_exoplanet_eu_gives_aliases_minimum_masses_and_no_limits(tmp_path):
    table = hosts(tmp_path, EU)
    assert table["star"].tolist() == ["GJ 86 A", "109 Psc", "HD 6", "HD 7"]
    assert table["giant"].tolist() == [True, True, pd.NA, False]
    found = match_planets(pd.DataFrame({"star": ["hd013445", "Gl86", "HD10697", "HD 8"]}), table)
    assert found["known_giant"].tolist() == [True, True, True, pd.NA]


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
    assert (row.known_host is pd.NA) == row.doubtful_match
    assert row.doubtful_match or row.known_host == (expected[0] is not pd.NA)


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
            ("GJ328", None, None, True, True),
            ("HD69830", None, None, True, False),
            ("HD128621", 219.875072, -60.8301, False, False),
        ],
        columns=["star", "ra", "dec", "known_host", "known_giant"],
    )
    found = match_planets(stars, read_planets(test_data / "catalogues" / name))
    for column in ("known_host", "known_giant"):
        assert found[column].tolist() == stars[column].tolist()
    assert not found["doubtful_match"].any()


FULL_NASA = "pl_name,hostname,ra,dec,pl_bmassj,pl_bmassjlim,pl_bmassprov,pl_radj,pl_controv_flag"
FULL_EU = "name,star_name,ra,dec,planet_status,mass,mass_error_min,mass_error_max,mass_sini,\
mass_sini_error_min,mass_sini_error_max"


def verdict(table, star="HD 1"):
    (row,) = matched(table, (star, 10, 0, None)).itertuples()
    return [None if value is pd.NA else value for value in (row.known_host, row.known_giant)], row


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("4.3,1,Mass,,0", [True, None]),
        ("0.2,1,Mass,,0", [True, False]),
        ("4.3,1,Mass,0.2,0", [True, False]),
        ("0.15,0,M-R relationship,0.7,0", [True, None]),
        ("0.9,0,M-R relationship,1.2,0", [True, None]),
        ("0.02,0,M-R relationship,0.2,0", [True, False]),
        ("0.02,0,M-R relationship,,0", [True, False]),
        (",,,,0", [True, None]),
        ("1.8,-1,Mass,,0", [True, True]),
        ("1.8,0,Msini,,1", [None, None]),
        ("0.01,0,Msini,,1", [None, False]),
    ],
)
def test_no_giant_is_denied_without_a_measurement_that_rules_it_out(tmp_path, cells, expected):
    assert verdict(hosts(tmp_path, f"{FULL_NASA}\nHD 1 b,HD 1,10,-30,{cells}"))[0] == expected


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ("Confirmed,,13,13,2.3,0.1,0.1", [True, True]),
        ("Confirmed,,13,13,2.3,13,13", [True, True]),
        ("Confirmed,,,,2.3,2.3,0", [True, None]),
        ("Confirmed,9,9,0,2.3,0.1,0.1", [True, True]),
        ("Confirmed,9,9,0,9,,", [True, None]),
        ("Confirmed,25,1,1,2.3,0.1,0.1", [True, False]),
        ("Controversial,2,0.1,0.1,,,", [None, None]),
    ],
)
def test_each_mass_of_exoplanet_eu_is_judged_by_its_own_errors(tmp_path, cells, expected):
    assert verdict(hosts(tmp_path, f"{FULL_EU}\nHD 1 b,HD 1,10,-30,{cells}"))[0] == expected


@pytest.mark.parametrize(("cells", "massive"), [("20,0", True), ("20,1", False), ("12,0", False)])
def test_a_companion_is_massive_only_if_its_mass_is_measured(tmp_path, cells, massive):
    table = hosts(tmp_path, f"{FULL_NASA}\nHD 1 b,HD 1,10,-30,{cells}", giant_mass=(1, 5))
    assert verdict(table)[1].massive_companion == massive


def test_a_disputed_planet_is_flagged_and_not_listed(tmp_path):
    rows = "HD 1 b,HD 1,10,-30,0.02,0,Msini,,0\nHD 1 c,HD 1,10,-30,2,0,Msini,,1"
    known, row = verdict(hosts(tmp_path, f"{FULL_NASA}\n{rows}"))
    assert (known, row.known_planets, row.disputed_planet) == ([True, None], "HD 1 b", True)


def test_only_the_default_row_of_a_planet_counts(tmp_path):
    content = "pl_name,hostname,default_flag,pl_bmassj,pl_bmassjlim\n"
    content += "HD 1 b,HD 1,0,0.4,0\nHD 1 b,HD 1,1,0.2,0\nHD 2 b,HD 2,0,0.4,0\nHD 2 b,HD 2,0,,\n"
    table = hosts(tmp_path, content)
    assert table["giant"].tolist() == [False, True]
    assert table["known_planets"].tolist() == [["HD 1 b"], ["HD 2 b"]]


@pytest.fixture
def two_tables(tmp_path):
    (tmp_path / "nasa.csv").write_text(
        "pl_name,hostname,ra,dec,pl_bmassj,pl_bmassjlim,pl_orbper,sy_dist,sy_vmag\n"
        "HD 1 b,HD 1,10,-30,4.3,1,645,15,5.1\n"
        "HD 1 c,HD 1,10,-30,0.03,0,9.6,15,5.1\n"
        "HD 2 b,HD 2,20,-30,8.6,1,5.7,39,\n"
        "GJ 3 b,GJ 3,30,-30,0.02,0,12,3,\n"
        "HD 4 b,HD 4,40,-30,1,0,100,,\n"
    )
    (tmp_path / "eu.csv").write_text(
        "name,star_name,ra,dec,planet_status,mass_sini,orbital_period,star_alternate_names\n"
        "mu Ara c,mu Ara,10.0003,-30,Confirmed,1.7,643,HIP 1\n"
        "mu Ara d,mu Ara,10.0003,-30,Confirmed,0.5,310,HIP 1\n"
        "HD 2 Ab,HD 2 A,200,30,Confirmed,0.04,,\n"
        "Ross 3 b,Ross 3,30,-30.015,Confirmed,0.02,12.1,\n"
        "HIP 5 b,HIP 5,40,-30.007,Confirmed,0.1,7,\n"
    )
    return [tmp_path / "nasa.csv", tmp_path / "eu.csv"]


@pytest.mark.parametrize("order", [1, -1])
def test_two_tables_give_each_host_and_each_planet_once(two_tables, order):
    table = read_planets(two_tables[::order])
    assert table[["star", "giant", "known_planets"]].to_numpy().tolist() == [
        ["HD 1", True, ["HD 1 b", "HD 1 c", "HD 1 d"]],
        ["HD 2", False, ["HD 2 b"]],
        ["GJ 3", False, ["GJ 3 b"]],
        ["HD 4", True, ["HD 4 b"]],
        ["HIP 5", False, ["HIP 5 b"]],
    ]
    assert table["ra"][1] == 20
    apart = combine_planets([read_planets(path) for path in two_tables[::order]])
    pd.testing.assert_frame_equal(apart, table, check_like=True)


def test_a_host_lends_its_aliases_its_name_and_its_magnitude(two_tables):
    (row,) = matched(read_planets(two_tables), ("hip1", None, None, None)).itertuples()
    assert (row.known_giant, row.host_name, row.familiar_name) == (True, "HD 1", "mu Ara")
    assert row.vmag == 5.1


def test_a_fast_star_is_found_at_the_position_of_either_table(two_tables):
    for north in 0, -54:
        assert matched(read_planets(two_tables), ("HD 9", 30, north, None))["known_host"].item()


def test_a_table_that_is_given_twice_counts_once(two_tables):
    twice = read_planets([*two_tables, *two_tables])
    assert twice["known_planets"].tolist() == read_planets(two_tables)["known_planets"].tolist()


def test_a_star_with_no_position_is_undecided_and_one_elsewhere_has_no_planets(tmp_path):
    found = matched(hosts(tmp_path, NASA), ("HD 120136", None, None, None), ("HD 9", 99, 0, None))
    assert found["known_host"].tolist() == found["known_giant"].tolist() == [pd.NA, False]
    assert found["known_planets"].tolist() == [pd.NA, ""]
    assert found["may_be_host"].tolist() == [True, False]


def test_a_table_with_no_positions_rules_out_only_stars_of_its_own_catalogue(tmp_path):
    table = hosts(tmp_path, "pl_name,hostname,pl_bmassj,pl_bmassjlim\nHD 1 b,HD 1,1,0\n")
    found = matched(table, ("HD 9", 10, 0, None), ("HIP 9", 20, 0, None))
    assert found["known_host"].tolist() == [False, pd.NA]


@pytest.mark.parametrize(
    ("star", "conflict"),
    [
        (("HD 4628", 10, 2, None), True),
        (("HD 4628", 10, 25, None), True),
        (("HD 2", 10, 0, None), True),
        (("HD 4628", 10, 50, None), False),
        (("HD 9", 10, 20, None), False),  # as the two stars of a wide pair are numbered
        (("HD 1 B", 10, 0, None), False),
        (("16 Cyg A", 70, 0, None), False),
    ],
)
def test_one_stars_name_at_anothers_position_decides_nothing(tmp_path, star, conflict):
    (row,) = matched(hosts(tmp_path, NASA), star).itertuples()
    assert row.name_conflict == conflict
    assert row.known_host is pd.NA if conflict else not row.known_host


def test_a_primary_does_not_own_its_companions_planet(tmp_path):
    table = hosts(tmp_path, NASA)
    primary, companion = ("HD 186408", 70, 39, None), ("HD 186427", 70, 3, None)
    assert matched(table, primary)["known_host"].tolist() == [pd.NA]
    assert matched(table, primary, companion)["known_host"].tolist() == [False, True]


def test_a_planet_survey_names_the_host_even_if_that_is_a_companion(tmp_path):
    table = hosts(tmp_path, f"{FULL_NASA}\nHAT-P-1 b,HAT-P-1 B,10,-30,0.5,0")
    assert verdict(table, "HAT-P-1")[0] == [True, True]
    assert verdict(table, "HAT-P-1 A")[0] == [False, False]


def test_a_name_with_no_position_does_not_contest_the_star_at_the_hosts_position(tmp_path):
    found = matched(hosts(tmp_path, NASA), ("tau Boo", None, None, None), ("HD 7", 60, 9, None))
    assert found["known_giant"].tolist() == [True, True]


@pytest.mark.parametrize(
    ("ra", "north", "expected"),
    [(60, 1, True), (60, 6, pd.NA), (60, 12, False), (50, 100, pd.NA)],
)
def test_a_surveys_star_is_matched_within_a_few_arcsec_and_the_hosts_motion(
    tmp_path, ra, north, expected
):
    star = pd.DataFrame({"star": ["DESI 1"], "ra": ra, "dec": north / 3600 - 30})
    found = match_planets(star.assign(pointing_arcsec=2), hosts(tmp_path, NASA))
    assert found["known_host"].tolist() == [expected]


def test_the_real_exports_decide_together_what_nasas_leaves_open(test_data):
    files = ["nasa_pscomppars_2026-04-22.csv", "exoplanet_eu_catalog.csv"]
    nasa, eu = (read_planets(test_data / "catalogues" / name) for name in files)
    stars = pd.DataFrame({"star": ["HD 160691", "HD 10180", "HD 40307", "HD 217014"]})
    assert match_planets(stars, nasa)["known_giant"].isna().all()
    found = match_planets(stars, combine_planets([nasa, eu]))
    assert found["known_giant"].tolist() == [True, False, False, True]
    assert found["known_planets"].str.split(", ").map(len)[[0, 3]].tolist() == [4, 1]


@pytest.mark.parametrize(
    ("written", "listed"),
    [
        (["HD 1 c", "9 Her b"], ["9 Her b", "9 Her c"]),
        (["9 Her Ae", "9 Her c", "9 Her d"], ["9 Her c", "9 Her d", "9 Her e"]),
        (["9 Her Ab", "9 Her Ac"], ["9 Her A b", "9 Her A c"]),
        (["HD 1 b", "9 Her c", "9 Her d"], ["9 Her b", "9 Her c", "9 Her d"]),
        (["9 Her A c", "9 Her c"], ["9 Her A c", "9 Her c"]),
        (["TOI-1.01", "Dagon", "9 Her b"], ["9 Her b", "Dagon", "TOI-1.01"]),
    ],
)
def test_the_planets_of_one_star_read_as_one_family(tmp_path, written, listed):
    rows = "".join(f"{name},9 Her,1,0\n" for name in written)
    table = hosts(tmp_path, f"pl_name,hostname,pl_bmassj,pl_bmassjlim\n{rows}")
    assert table["known_planets"].tolist() == [listed]
