import numpy as np
import pandas as pd
import pytest

from survey_scorer.errors import UsageError
from survey_scorer.spectra.lines import solar_lines
from survey_scorer.targets.linelists import (
    STRONG_LINES,
    built_in_lines,
    derive_strong_lines,
    identify,
    read_lines,
    well_known_lines,
)


def lines_of(tmp_path, text, medium=None):
    (tmp_path / "lines.csv").write_text(text)
    return read_lines(tmp_path / "lines.csv", medium)


@pytest.mark.parametrize(
    ("text", "medium"),
    [
        ("species,wavelength_air\nNa I,5889.95\n", None),
        ("Species,Wavelength (vacuum)\nNa I,5891.583\n", None),
        ("label,wave\nNa I,5891.583\nFe I,15000\n", "vacuum"),
    ],
)
def test_a_list_in_air_or_vacuum_names_the_same_line(tmp_path, text, medium):
    assert identify(lines_of(tmp_path, text, medium), 5889.96, 0.05) == "Na I 5889.95"


@pytest.mark.parametrize(
    ("text", "medium", "message"),
    [
        ("species,wavelength\nNa I,5889.95\n", None, "--medium"),
        ("species,wavelength_air\nNa I,5889.95\n", "vacuum", "in air, not in vacuum"),
        ("species,wavelength_air\nNa I,588.995\n", None, "in Angstrom"),
        ("species,loggf\nNa I,0.1\n", None, "needs a column `wavelength_air`"),
    ],
)
def test_a_list_that_could_be_misread_is_refused(tmp_path, text, medium, message):
    with pytest.raises(UsageError, match=message):
        lines_of(tmp_path, text, medium)


def test_a_blend_is_named_after_its_deepest_line(tmp_path):
    lines = lines_of(tmp_path, "species,wavelength_air,depth\nTi I,5000,0.1\nFe I,5000.05,0.7\n")
    assert identify(lines, 5000, 0.06) == "Fe I 5000.05"
    assert identify(lines, 5001, 0.06) == ""


def test_the_narrow_well_known_lines_are_in_the_sun():
    lines = well_known_lines().query("reach <= 0.5 and species != 'Li I'")
    solar, _ = solar_lines()
    assert [at for at in lines["wavelength_air"] if abs(solar - at).min() > 0.03] == []


def test_the_well_known_lines_are_where_vald_has_them(test_data):
    vald = read_lines(test_data / "catalogues/linelist_vald_G2_vacuum.csv", "vacuum")
    lines = well_known_lines().query("species in ['Fe I', 'Ca I', 'Mg I', 'Mg b', 'Na D']")
    named = [identify(vald, at, 0.03)[:2] for at in lines["wavelength_air"]]
    assert named == [species[:2] for species in lines["species"]]


def test_a_blend_gives_its_strongest_lines_and_an_empty_place_no_name():
    lines = built_in_lines()
    assert identify(lines, 5206.0, 2.1) == "Cr I 5204.52 + Cr I 5206.02"
    assert identify(lines, 4647.95, 2.1).count(" + ") == 2
    assert identify(lines, 6173.34, 0.03) == "Fe I 6173.33"
    assert identify(lines, 6700.0, 2.1) == ""


def test_the_strong_lines_are_in_air_where_the_sun_has_them():
    strong = pd.read_csv(STRONG_LINES, comment="#").query("4500 < wavelength_air < 6800")
    solar, _ = solar_lines()
    miss = np.abs(strong["wavelength_air"].to_numpy()[:, None] - solar).min(axis=1)
    assert np.mean(miss < 0.04) > 0.85


def test_the_table_of_strong_lines_is_what_its_command_builds(test_data):
    built = derive_strong_lines(test_data / "catalogues/linelist_vald_G2_vacuum.csv")
    assert STRONG_LINES.read_text().endswith(built.to_csv(index=False))
