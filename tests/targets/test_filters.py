import shutil

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
from astropy.table import Table

from survey_scorer.cli.filters import with_filters
from survey_scorer.targets import selection
from survey_scorer.targets.candidates import read_candidates
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.expected_giants import expect_new_giants
from survey_scorer.targets.exports import export_table
from survey_scorer.targets.filters import Filters
from survey_scorer.targets.selection import select_candidates
from tests.outputs import VERSION_1
from tests.targets.lists import amend, observers_list, remember_planets
from tests.targets.surveys import hosts_in, publish, spectrum

MARCH = {"site": "paranal", "first_night": "2027-03-20", "last_night": "2027-03-21"}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return observers_list(tmp_path_factory.mktemp("filters") / "out")


def numbers_of(stars):
    return [int(name.split()[1]) for name in stars["star"]]


def join(out, tmp_path, text, **filters):
    (tmp_path / "own.csv").write_text(text)
    return select_candidates(out, join=tmp_path / "own.csv", **filters)


@pytest.mark.parametrize(
    ("filters", "expected", "undecided"),
    [
        ({"min_p_giant": 0.45}, [1, 2], 0),
        ({"min_score": 0.45}, [], 0),
        ({"max_p_companion": 0.5}, [1, 2, 3, 5, 6, 7], 0),
        ({"max_searched": 0.5}, [2, 3, 4, 5, 6], 0),
        ({"where": ["searched <= 0.5"]}, [4], 0),
        ({"max_vmag": 6}, [1, 2, 7], 0),
        ({"not_known_host": True}, [4, 5, 7], 1),
        ({"not_known_host": True, "keep_undecided": True}, [4, 5, 6, 7], 1),
        ({"not_known_host": True, "min_p_giant": 0.15}, [4, 5], 0),
        ({"not_known_giant": True}, [2, 4, 5, 7], 2),
        ({"not_known_giant": True, "keep_undecided": True, "top": 2}, [2, 3], 2),
        ({"where": ["known_planets = HD 2 b"]}, [2], 0),
        ({"where": ["known_planets = null"]}, [6], 0),
        ({"where": ["familiar_name = TAU CET"]}, [2], 0),
    ],
)
def test_each_filter_keeps_its_stars_and_counts_the_undecided(out, filters, expected, undecided):
    stars = select_candidates(out, **filters)
    assert (numbers_of(stars), stars.attrs["undecided"]) == (expected, undecided)


def test_the_commands_offer_every_filter():
    def command(**filters):
        pass

    assert {"top", *with_filters(command).__signature__.parameters} == set(Filters.model_fields)
    assert [name for name in Filters.model_fields if name not in select_candidates.__doc__] == []


def test_a_star_with_a_known_giant_adds_no_new_one(out):
    stars = select_candidates(out)
    assert stars.attrs["expected_new_giants"] == pytest.approx(0.5 + 0.4 + 0.3 + 0.2 + 0.1 + 0.01)
    assert "leaving out 1 with a known giant" in str(expect_new_giants(stars))
    assert "0.50 from 2 stars" in str(expect_new_giants(stars))


@pytest.mark.parametrize(
    ("filters", "expected"),
    [
        (MARCH, 1),
        ({"max_dec": 0, "not_known_host": True}, 1),
        (MARCH | {"max_vmag": 6}, 0),
        ({}, 0),
    ],
)
def test_the_stars_lost_for_lack_of_a_position_are_counted(out, filters, expected):
    assert select_candidates(out, **filters).attrs["without_position"] == expected


def test_observability_stops_once_the_list_is_full(out, monkeypatch):
    whole = select_candidates(out, **MARCH, where=["best_airmass < 1.2"])
    monkeypatch.setattr(selection, "_STARS_AT_ONCE", 2)
    asked, observability = [], selection.observability

    def counting(stars, *arguments, **options):
        asked.append(len(stars))
        return observability(stars, *arguments, **options)

    monkeypatch.setattr(selection, "observability", counting)
    best = select_candidates(out, **MARCH, where=["best_airmass < 1.2"], top=2)
    assert (numbers_of(whole), asked) == ([3, 4, 5, 7], [2, 2])
    pd.testing.assert_frame_equal(best, whole[:2])


@pytest.mark.parametrize("positions", [[], [0], [1, 6], [2, 3, 5]])
def test_rows_are_found_across_the_groups_of_the_file(out, tmp_path, positions):
    table = pq.read_table(out / "candidates.parquet")
    pq.write_table(table, tmp_path / "candidates.parquet", row_group_size=2)
    rows = CandidatesFile(tmp_path).rows(positions)
    assert rows["star"].to_dict() == read_candidates(out)["star"][positions].to_dict()


def test_a_joined_magnitude_wins_and_the_catalogues_fills_its_gaps(out, tmp_path):
    stars = join(out, tmp_path, "star,Vmag\nHD 1,9\nHD 3,4\nHD 2,\n", max_vmag=6)
    assert dict(zip(numbers_of(stars), stars["vmag"], strict=True)) == {2: 3.5, 3: 4, 7: 6}


def test_a_joined_column_of_another_type_keeps_its_name(out, tmp_path):
    text = "star,searched,known_planets\nHD 1,yes,2\nHD 4,no,0\n"
    stars = join(out, tmp_path, text, where=["searched = no", "known_planets < 1"])
    export_table(stars, tmp_path / "list.vot")
    row = Table.read(tmp_path / "list.vot")["star", "searched", "known_planets"]
    assert [tuple(cells) for cells in row] == [("HD 4", "no", 0)]


def test_a_joined_probability_leaves_the_expected_giants_alone(out, tmp_path):
    stars = join(out, tmp_path, "star,p_giant\nHD 2,0.05\n", top=2)
    assert (stars["p_giant"].tolist(), stars.attrs["expected_new_giants"]) == ([0.9, 0.05], 0.5)


def test_another_runs_list_replaces_nothing(out, tmp_path):
    stars = join(out, tmp_path, "star,rank,p_giant\nHD 1,3,0.2\n", top=1)
    assert stars.loc[0, ["p_giant", "joined_p_giant"]].tolist() == [0.9, 0.2]


def test_a_joined_position_serves_the_site_and_replaces_none(out, tmp_path):
    stars = join(out, tmp_path, "star,ra,dec\nHD 6,12:00:00,-20:00:00\nHD 4,180,-30.001\n", **MARCH)
    assert stars.set_index("star")["dec"][["HD 4", "HD 6"]].tolist() == [-30, -20]
    assert stars.attrs["without_position"] == 0


def test_a_joined_position_or_name_decides_whether_a_star_is_a_host(tmp_path):
    spectra = [spectrum(f"HIP {n}", 1 - n / 10) for n in (1, 2, 3, 4)]
    out = publish(tmp_path / "out", spectra, hosts_in(tmp_path))
    remember_planets(out, tmp_path / "planets.csv")
    text = "star,ra,dec\nHIP 1,200,50\nHIP 2,10,10\nHIP 4 = HD 2,,\n"
    stars = join(out, tmp_path, text)
    assert stars["host_name"].fillna("").tolist() == ["HD 1", "", "", "HD 2"]
    assert stars["known_giant"].tolist() == [True, False, pd.NA, False]
    assert stars["known_planets"][:2].tolist() == ["HD 1 b", ""]
    assert ["may_be_host" in flags for flags in stars["quality_flags"]] == [0, 0, 1, 0]


@pytest.mark.parametrize("suffix", ["parquet", "csv", "ecsv", "fits", "vot"])
def test_exports_carry_the_planets_and_what_the_velocities_say(out, tmp_path, suffix):
    export_table(select_candidates(out), tmp_path / f"list.{suffix}")
    table = Table.read(tmp_path / f"list.{suffix}")
    assert table["known_planets"][0] == "HD 1 b, HD 1 c"
    assert table["known_host"].tolist()[5] is None
    assert (table["p_giant"][0], table["n_velocities"][0], table["vmag"][0]) == (0.9, 12, 5.46)
    assert np.isnan(np.ma.filled(table["searched"], np.nan)[1])


@pytest.mark.parametrize(
    ("condition", "expected"),
    [
        ("star = tau Ceti", [2]),
        ("familiar_name = 51 Pegasi", [1]),
        ("known_planets = HD 1 c", [1]),
        ("known_planets != HD 1 c", [2, 3, 4, 5, 7]),
    ],
)
def test_a_star_is_found_by_what_the_list_prints(out, condition, expected):
    assert numbers_of(select_candidates(out, where=[condition])) == expected


def test_a_joined_table_gives_positions_and_magnitudes_under_the_usual_headings(out, tmp_path):
    table = "star,RA (h),Decl.,V\nHD 6,12.0,-20,1\nHD 3,,,6.5\nHD 5,,,6.5"
    stars = join(out, tmp_path, table, max_vmag=7, where=["v < 7"], **MARCH)
    assert numbers_of(stars) == [3, 6]
    assert stars[["ra", "vmag"]].to_numpy().tolist() == [[220, 6.5], [180, 7]]
    assert numbers_of(join(out, tmp_path, "star,Ti,V\nHD 3,0.1,0.2", max_vmag=1)) == []


def test_a_limit_on_magnitudes_that_no_star_has_says_where_to_get_them(out, tmp_path, caplog):
    select_candidates(out, max_vmag=1)
    assert "No star has a V magnitude" not in caplog.text
    bare = publish(tmp_path / "bare", [spectrum("HD 1", 0.2)])
    assert numbers_of(join(bare, tmp_path, "star,vmag\nHD 1,5", max_vmag=9)) == [1]
    assert "No star has a V magnitude" not in caplog.text
    assert select_candidates(bare, max_vmag=9).empty
    assert "No star has a V magnitude" in caplog.text


def test_the_expected_number_says_how_many_stars_count_as_never_searched(out):
    expectation = expect_new_giants(select_candidates(out))
    assert "no velocities for 4 of the 6" in str(expectation)
    assert expect_new_giants(select_candidates(out).assign(n_velocities=1)).without_velocities == 6


@pytest.mark.parametrize(
    ("count", "words"),
    [(1, "for that star, so the sum is too high if others have searched it"), (2, "any of them")],
)
def test_a_list_with_no_velocities_at_all_is_not_counted_against_itself(out, count, words):
    stars = select_candidates(out, not_known_giant=True, top=count).assign(n_velocities=0)
    assert words in str(expect_new_giants(stars))


def test_a_star_that_version_1_flagged_may_be_host_is_undecided(tmp_path):
    out = shutil.copytree(VERSION_1 / "results", tmp_path / "out")
    amend(out, quality_flags=[[], [], ["may_be_host"]])
    stars = select_candidates(out, not_known_host=True)
    assert (stars["star"].tolist(), stars.attrs["undecided"]) == (["HD 1007"], 1)
    assert select_candidates(out)["known_giant"].tolist() == [False, True, pd.NA]
    assert read_candidates(out)["known_host"].tolist() == [False, True, False]

    amend(out, quality_flags=[["may_be_host"]] * 3)
    assert CandidatesFile(out).was_matched_to_planets()
    assert select_candidates(out, not_known_host=True).attrs["undecided"] == 3


def test_a_joined_name_that_no_host_has_leaves_a_doubt_as_it_is(tmp_path):
    out = observers_list(tmp_path / "out")
    amend(out, known_host=[None] * 7, known_giant=[None] * 7, known_planets=[None] * 7)
    (tmp_path / "planets.csv").write_text(
        "pl_name,hostname,pl_bmassj,pl_bmassjlim,ra,dec\nWASP-1 b,WASP-1,1,0,180,-30.005\n"
        "WASP-2 b,WASP-2,1,0,170,-40.005"
    )
    remember_planets(out, tmp_path / "planets.csv")
    stars = join(out, tmp_path, "star,ra,dec\nHIP 4,180,-30\nWASP-2,170,-40").set_index("star")
    assert stars["known_host"][["HD 4", "HD 7"]].tolist() == [pd.NA, True]
