"""Tables of stars, and what they add to the stars of the headers."""

import numpy as np
import pandas as pd
import pytest
from astropy.table import Table

from survey_scorer.errors import UsageError
from survey_scorer.stars.grouping_with_table import group_with_star_table
from survey_scorer.stars.name_keys import find_by_name
from survey_scorer.stars.planets import match_planets, read_planets
from survey_scorer.stars.star_tables import combine_stars, read_stars

RA, DEC = 26.01701, -15.93748
LAYOUTS = {
    "SIMBAD's TAP": f'main_id,ra,dec,V,ids\n"* tau Cet",{RA},{DEC},3.5,"HD  10700|** X 1|GJ 71"',
    "astroquery": "MAIN_ID,RA,DEC,FLUX_V,TYPED_ID\n* tau Cet,01 44 04.083,-15 56 14.93,3.5,HD10700",
    "SIMBAD's web page": """C.D.S.  -  SIMBAD4 rel 1.8  -  2026.11.24CET17:45:23

Number of objects : 2

# |typed ident|identifier|typ|  coord1 (ICRS,J2000/2000)  |Mag U |Mag V |spec. type|#bib|#not
--|-----------|----------|---|----------------------------|------|------|----------|----|----
1 |HD10700    |* tau Cet |PM*|01 44 04.0831 -15 56 14.927 |     ~| 3.50 |G8V       |1153|   2
2 |HD 1       |HD      1 |*  |No Coord.                   |     ~|     ~|~         |   1|   0
================================================================================
""",
    "Hypatia": f"star_name,Ti,V,f_ra,f_dec,f_vmag,hd\n* tau Cet,0.1,0.2,{RA},{DEC},3.5,10700",
    "SWEET-Cat": "Name,hd,RA,DEC,Vmag\ntau Cet, 10700.0,01 44 04.08,-15 56 14.9,3.5",
    "own": f'My stars\n\nStar;Aliases;RA;Dec;Vmag\ntauCeti;"GJ 71, HD 10700";{RA};{DEC};3,5\n;;;;',
}


def listed(folder, content):
    (folder / "stars.csv").write_text(content)
    return read_stars(folder / "stars.csv")


def completed(table, *rows):
    """Rows of a name and arcsec north of tau Cet, or None for no position."""
    spectra = pd.DataFrame(rows, columns=["star", "north"]).astype({"north": float})
    return group_with_star_table(spectra.assign(ra=RA, dec=DEC + spectra["north"] / 3600), table)


@pytest.fixture
def simbad(tmp_path):
    return listed(
        tmp_path,
        "main_id,ids,ra,dec,V,logRHK\n"
        f"* tau Cet,HD 10700|HIP 8102|WDS J1,{RA},{DEC},3.5,-4.96\n"
        f"HD 10701,HIP 8103|WDS J1,{RA},{DEC + 100 / 3600},99.99,0\n"
        "* 51 Peg,HD 217014|NAME Helvetios,344.36658,20.76883,5.46,\n"
        "NAME Barnard's star,GJ 699|V* V2500 Oph,269.452,4.693,9.5,\n",
    )


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_names_the_position_and_the_magnitude(tmp_path, layout):
    star = listed(tmp_path, LAYOUTS[layout]).iloc[0]
    assert {"tau Cet", "HD 10700"} <= set(star["names"]) <= {"tau Cet", "HD 10700", "GJ 71"}
    assert star[["ra", "dec", "vmag"]].tolist() == pytest.approx([RA, DEC, 3.5], abs=1e-4)


def test_a_votable_may_hold_numbers_as_numbers(tmp_path):
    hip = np.ma.array([8102, 0], mask=[False, True])
    columns = {"MAIN_ID": ["* tau Cet", "HD 1"], "HIP": hip, "RA_d": [RA, 1], "DEC_d": [DEC, 1]}
    Table(columns).write(tmp_path / "stars.vot", format="votable")
    table = read_stars(tmp_path / "stars.vot")
    assert table["names"].tolist() == [["tau Cet", "HIP 8102"], ["HD 1"]]
    assert table["ra"].tolist() == [RA, 1]


def test_vanadium_is_no_magnitude(tmp_path):
    assert listed(tmp_path, "star,Ti,V,Cr\nHD 1,0.1,0.2,0.1")["vmag"].isna().all()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("teff,vmag\n5000,3", "needs a column of names"),
        ("star,vmag\n", "lists no star"),
        ("star,vmag\nHD 1,bright", "row 2: `vmag` is 'bright'"),
        ("identifier|coord1 (ICRS,J2000/2000)\nHD 1|01 44 04", "row 2.*write both angles"),
    ],
)
def test_a_table_that_cannot_be_used_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(UsageError, match=message):
        listed(tmp_path, content)


def test_marks_for_no_value_and_the_name_of_a_system_are_left_out(simbad):
    assert simbad.loc[1, ["vmag", "log_rhk"]].isna().all()
    assert simbad["names"][1] == ["HD 10701", "HIP 8103"]


def test_tables_are_combined_by_name_and_by_position_and_the_first_wins(tmp_path):
    contents = [
        f"hip,ra,dec,vmag\n8102,{RA},{DEC},3.49",
        f"hd,ra,dec,vmag\n10700,{RA},{DEC + 3e-4},3.6\n10701,{RA},{DEC + 0.005},9",
        "star,alias,log_rhk\ntau Cet,HD 10700,-4.96",
    ]
    table = combine_stars([listed(tmp_path, content) for content in contents])
    assert table["names"].tolist() == [["HIP 8102", "HD 10700", "tau Cet"], ["HD 10701"]]
    assert table.loc[0, ["dec", "vmag", "log_rhk"]].tolist() == [DEC, 3.49, -4.96]


def test_aliases_join_spectra_that_have_no_position(simbad):
    rows = [("HD 5", None), ("tauCet", None), ("HD10700", None), (None, 4), ("hip8102", None)]
    assert completed(None, *rows).index.tolist() == [0, 1, 2, 3, 4]
    stars = completed(simbad, *rows)
    assert stars.index.tolist() == [0, 1, 1, 1, 1]
    star = stars.table.iloc[1]
    assert star[["star", "familiar_name", "n_spectra"]].tolist() == ["HD 10700", "tau Cet", 4]
    assert star[["ra", "dec", "vmag", "log_rhk"]].tolist() == [RA, DEC, 3.5, -4.96]


def test_aliases_keep_apart_neighbours_that_pointings_would_join(simbad):
    rows = [("HD 10700", 40), ("HIP 8103", 60)]
    assert completed(None, *rows).index.tolist() == [0, 0]
    assert completed(simbad, *rows).table["dec"].tolist() == simbad["dec"][:2].tolist()


def test_a_name_that_the_table_puts_elsewhere_gains_nothing_and_is_no_host(simbad, tmp_path):
    table = completed(simbad, ("HD 217014", 0)).table
    star = table.iloc[0]
    assert (star["names"], star["doubtful"], star["name_conflict"]) == (["HD 217014"], True, True)
    assert star["ra"] == pytest.approx(RA)
    assert np.isnan(star["vmag"])
    planets = f"pl_name,hostname,pl_bmassj,pl_bmassjlim,ra,dec\nb,tau Cet,1,0,{RA},{DEC}"
    (tmp_path / "planets.csv").write_text(planets)
    found = match_planets(table, read_planets(tmp_path / "planets.csv"))
    assert found.loc[0, ["known_host", "name_conflict"]].tolist() == [pd.NA, True]


def test_a_star_takes_aliases_from_one_row_and_its_magnitude_from_another(tmp_path):
    table = listed(tmp_path, f"star,alias,ra,dec,vmag\nHD 10700,tau Cet,,,\n,,{RA},{DEC},3.5")
    star = completed(table, ("HD 10700", 5)).table.iloc[0]
    assert star[["familiar_name", "vmag"]].tolist() == ["tau Cet", 3.5]


@pytest.mark.parametrize(
    ("name", "alone", "with_table"),
    [
        ("HD 217014", pd.NA, "51 Peg"),
        ("51 Peg", pd.NA, pd.NA),
        ("Gl699", pd.NA, "Barnard's star"),
        ("HIP 8103", pd.NA, "HD 10701"),
        ("HD18884_alphaCet", "alf Cet", "alf Cet"),
        ("HD128621", "alf Cen B", "alf Cen B"),
        ("HD 5", pd.NA, pd.NA),
    ],
)
def test_the_familiar_name_is_given_only_if_it_is_better_known(simbad, name, alone, with_table):
    found = [completed(table, (name, None)).table["familiar_name"][0] for table in (None, simbad)]
    assert found == [alone, with_table]


def test_a_name_finds_its_star_through_any_alias_unless_two_stars_have_it(simbad):
    rows = [("HD10700", None), ("GJ 1", None), ("GJ 2", None), (None, 9000)]
    stars = completed(simbad, *rows).table
    stars["host_names"] = [None, ["HD 7", "HD 8"], ["HD 8", "GJ 1"], np.nan]
    written = ["tau_ceti", "hip008102", "Gl1", "HD 7", "HD 8", stars["star"][3], "HD 9", None]
    assert find_by_name(pd.Series(written), stars).tolist() == [0, 0, 1, 1, -1, 3, -1, -1]
    assert find_by_name(pd.Series([], dtype=str), stars).tolist() == []


def test_no_spectra_give_no_stars(simbad):
    assert completed(simbad).table.empty


def test_the_real_hypatia_catalog_gives_magnitudes_and_not_vanadium(test_data):
    star = completed(read_stars(test_data / "catalogues/hypatia_2023.csv"), ("HD 10700", 9)).table
    assert (star["names"][0], star["vmag"][0]) == (["HD 10700", "HIP 8102"], 3.49)


@pytest.mark.parametrize(
    "content",
    [
        f"Target;RA [h];Dec [deg];Vmag\nHD 10700;{RA / 15};{DEC};3.5",
        "Star,R.A.,Decl.,V\nHD 10700,01h44m04.08s,-15d56m14.9s,3.5",
        "Star ID,RA_hms,Dec_dms,V mag\nHD 10700,01:44:04.08,-15:56:14.9,3.5",
        f"HIP,RAICRS,DEICRS,Vmag\n8102,{RA},{DEC},3.5",
        f"star,ra_error,RA (J2000) [deg],Dec (J2000) [deg],V\nHD 10700,1,{RA},{DEC},3.5",
        f"star,ra_h,ra,dec,V\nHD 10700,1,{RA},{DEC},3.5",
    ],
)
def test_a_position_is_found_under_the_headings_that_people_type(tmp_path, content):
    star = listed(tmp_path, content).iloc[0]
    assert [star["ra"], star["dec"], star["vmag"]] == pytest.approx([RA, DEC, 3.5], abs=1e-4)


@pytest.mark.parametrize(
    "content",
    [
        "star,RA\nHD 1,26.0",
        "star,ra_h,ra_m,dec_d,dec_m\nHD 1,1,44,-15,56",
        "star,RAh,DEd\nHD 1,1,2",
    ],
)
def test_positions_that_cannot_be_read_are_not_passed_over_in_silence(tmp_path, caplog, content):
    assert listed(tmp_path, content)["ra"].isna().all()
    assert "its positions were not read" in caplog.text


@pytest.mark.parametrize(
    ("star", "neighbour_arcsec", "is_host"),
    [("HIP 1", 20, True), ("HIP 2", 20, pd.NA), ("HIP 2", 100, True)],
)
def test_a_star_does_not_own_the_planet_of_a_listed_neighbour(
    tmp_path, star, neighbour_arcsec, is_host
):
    """The host is 20 arcsec south of HIP 2, which is within the error of a pointing."""
    north = DEC + 20 / 3600
    rows = f"HIP 1,{RA},{north - neighbour_arcsec / 3600}\nHIP 2,{RA},{north}"
    (tmp_path / "planets.csv").write_text(
        f"pl_name,hostname,pl_bmassj,pl_bmassjlim,ra,dec\nHD 9 b,HD 9,1,0,{RA},{DEC}"
    )
    spectra = pd.DataFrame({"star": [star], "ra": np.nan, "dec": np.nan})
    stars = group_with_star_table(spectra, listed(tmp_path, f"star,ra,dec\n{rows}")).table
    found = match_planets(stars, read_planets(tmp_path / "planets.csv"))
    assert found["known_host"].tolist() == [is_host]


@pytest.mark.parametrize("filler", ["#N/A", "#REF!", "n.a.", "N/A", "?"])
def test_a_filler_among_the_aliases_does_not_join_two_stars(tmp_path, filler):
    table = listed(tmp_path, f"star,alias\nHD 1,{filler}\nHIP 7,{filler}")
    assert table["names"].tolist() == [["HD 1"], ["HIP 7"]]
