import pytest

from survey_scorer.text import counted, spreadsheet_text


@pytest.mark.parametrize("cell", ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =A1", "-1:A2", "-1e5*2"])
def test_a_formula_is_quoted(cell):
    assert spreadsheet_text(cell) == f"'{cell}"


@pytest.mark.parametrize("cell", ["HD 1", "-0.5", "+1e-3", "-15:56:15", "+20 46 07.8", "-", "--"])
def test_a_signed_number_or_angle_stays_as_it_is(cell):
    assert spreadsheet_text(cell) == cell


def test_a_count_agrees_with_its_noun():
    assert counted(1, "star") == "1 star"
    assert counted(1200, "star") == "1,200 stars"
    assert counted(0, "spectrum", "spectra") == "0 spectra"
