import pyarrow.compute as pc
import pytest

from survey_scorer.spectra.flags import MAY_BE_SUNLIGHT, is_sunlight


@pytest.mark.parametrize(
    "name", ["Uranus", "NEPTUNE_2", "Io", "4 Vesta", "(433) Eros", "C/2020 F3", "67P/Churyumov"]
)
def test_a_body_of_the_solar_system_is_sunlight(name):
    assert is_sunlight(name)
    assert pc.match_substring_regex(name, MAY_BE_SUNLIGHT, ignore_case=True).as_py()


@pytest.mark.parametrize("name", ["IO Aqr", "HD 1 neptune", "EROS 12", "Electra", "51 Peg", "P 12"])
def test_a_star_with_a_like_name_is_not_sunlight(name):
    assert not is_sunlight(name)
