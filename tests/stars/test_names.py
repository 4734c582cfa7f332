import pandas as pd
import pytest
from astropy.coordinates import SkyCoord, get_constellation
from hypothesis import given
from hypothesis import strategies as st

from survey_scorer.stars.name_comparison import are_different_stars
from survey_scorer.stars.name_keys import written_keys
from survey_scorer.stars.names import designation_in_file, identity, star_key, star_keys

SPELLINGS = {
    "HD 75732": ["HD 075732", "hd75732", "HD-75732", "HD_75732_std_rv", "HD75732std", "HD 75732 b"],
    "HD 41004 A": ["HD41004A", "HD 41004 Ab", "hd41004a"],
    "HD 41004 B": ["HD41004B", "hd41004b", "HD 41004 Bb"],
    "HD 10700": ["HD\xa010700", "HD\N{EN DASH}10700", "HD 10700 A0V", "tauCeti_HD10700"],
    "GJ 81.1 B": ["Gl81.1B", "Gliese 81.1 B", "GJ-81.1-B"],
    "alf Cen B": ["alphaCenB", "ALPHA-CEN-B", "\N{GREEK SMALL LETTER ALPHA} Centauri B"],
    "tau1 Gru": ["tau01 Gru", "tau1Gruis", "τ¹ Gru", "* tau01 Gru"],
    "mu Ara": ["muAra", "µ Arae", "mu. Ara", "MU-ARA"],
    "47 UMa": ["47uma", "47 Ursae Majoris"],
    "EX Lup": ["EX-Lup", "EXLUP", "exlup", "V* EX Lupi"],
    "V391 Peg": ["V0391 Peg"],
    "BD+06 2932": ["BD+062932", "BD+6 2932", "bd +06-2932"],
    "BD-06 2932": ["BD-06-2932"],
    "WASP-18": ["wasp18", "WASP-18b", "wasp 18 b"],
    "XO-2 S": ["XO-2S", "XO 2 S"],
}


@pytest.mark.parametrize("key", SPELLINGS)
def test_every_spelling_of_a_star_gives_its_key(key):
    assert {star_key(name) for name in [key, *SPELLINGS[key]]} == {key}


def test_a_decorated_name_gives_each_designation_in_it():
    assert star_keys("HD18884_alphaCet_std_rv") == ("HD 18884", "alf Cet")
    assert star_keys("Procyon = HD 61421") == ("HD 61421", "PROCYON")


@pytest.mark.parametrize("name", [None, float("nan"), "", " ", "?", "No name", "OBJECT,SKY"])
def test_a_placeholder_is_no_name(name):
    assert star_key(name) is None


def test_free_text_ignores_case_and_punctuation():
    assert star_key("Barnard's star") == star_key("BARNARD")
    assert star_key("sim-0012_std") == star_key("SIM 12")
    assert star_key("Spica") == star_key("SPICA") != star_key("S Pic A")


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("HD 41004 A", "HD 41004 B"),
        ("HD 41004", "HD 41004 B"),
        ("Sirius", "Sirius B"),
        ("HD 128620", "alpha Cen B"),
        ("GJ 81.1", "GJ 811"),
        ("L 98-59", "L 9-859"),
        ("eta Cha 5", "eta Cha 6"),
        ("16 Cyg A", "HIP 96901 B"),
    ],
)
def test_names_can_say_that_two_stars_differ(one, other):
    assert are_different_stars(star_keys(one), star_keys(other))


def test_names_from_two_catalogues_may_be_one_star():
    assert not are_different_stars(["HD 10700"], ["tau Cet", "GJ 71"])
    assert identity("HD 11964 A") == identity("HD 11964")


def test_a_cluster_member_is_not_the_star_it_is_named_after():
    assert star_key("eta Cha 5") != star_key("eta Cha")


def test_every_constellation_that_astropy_knows_is_recognised():
    grid = [(ra, dec) for ra in range(0, 360, 3) for dec in range(-87, 90, 3)]
    constellations = set(get_constellation(SkyCoord(grid, unit="deg"), short_name=True))
    assert len(constellations) == 88
    assert {star_key(f"beta{c.upper()}") for c in constellations} == {
        f"bet {c}" for c in constellations
    }


@given(
    prefix=st.sampled_from(["HD", "HIP", "HR", "GJ"]),
    number=st.integers(1, 999_999),
    gap=st.sampled_from(["", " ", "-", "_", "  "]),
    zeros=st.integers(0, 3),
    letter=st.sampled_from(["", "A", "B", "C"]),
    case=st.sampled_from([str.upper, str.lower]),
)
def test_a_catalogue_number_survives_any_typing(prefix, number, gap, zeros, letter, case):
    typed = case(f"{prefix}{gap}{'0' * zeros}{number}{gap}{letter}")
    assert star_key(typed) == f"{prefix} {number} {letter}".strip()


@given(st.text(max_size=30))
def test_any_text_is_the_same_star_as_itself(text):
    assert not are_different_stars(star_keys(text)[:1], star_keys(f" {text} ")[:1])


@pytest.mark.parametrize(
    "stem",
    "gaps_as_nan error_before_flux BEFORE other super Scar no_vel my_cam sigma_per_pixel "  # noqa: SIM905
    "alpha_and_beta run_1_and_more spec_12oct copy_of_pic".split(),
)
def test_ordinary_words_in_a_files_name_are_no_star(stem):
    assert designation_in_file(f"/data/{stem}.fits") is None


@pytest.mark.parametrize(
    ("stem", "key"),
    [
        ("tau_cet", "tau Cet"),
        ("harps_taucet_s1d", "tau Cet"),
        ("HD10700_2020", "HD 10700"),
        ("gaps_51peg", "51 Peg"),
        ("ups_and", "ups And"),
        ("night2_upsAnd_red", "ups And"),
        ("alphacenb_s1d", "alf Cen B"),
        ("beta_pic_red", "bet Pic"),
        ("au_mic", "AU Mic"),
        ("feros_EXLup", "EX Lup"),
        ("V391_peg", "V391 Peg"),
    ],
)
def test_a_star_in_a_files_name_is_recognised(stem, key):
    assert designation_in_file(f"/data/{stem}.fits.gz") == key


@pytest.mark.parametrize("pair", [("GJ 83.1", "GJ 9066"), ("Gaia DR2 12", "Gaia DR3 13")])
def test_one_star_may_have_a_number_in_each_part_of_a_catalogue(pair):
    assert not are_different_stars(*map(star_keys, pair))


@pytest.mark.parametrize(
    "name",
    [
        *(
            "HD 10700",
            "HD 010700",
            "GJ 86",
            "GJ 86.1",
            "HD 0",
            "Gl 86",
            "HD 1 A",
            "HD 1\n",
            "HD \u0661",
        ),
        *("DESI 39627866878511337", "LAMOST J032000.00-300000.0", "SDSS J004000.1+020000"),
        *("HD 2 = tau Cet", "my star", "unknown", None),
    ],
)
def test_names_that_skip_the_parser_get_the_keys_that_it_gives(name):
    keys = written_keys(pd.Series(["HR 1", name, "HR 2"]))
    assert keys["row"].is_monotonic_increasing
    assert tuple(keys["key"][keys["row"] == 1]) == star_keys(name)
