import pytest

from survey_scorer.errors import UsageError
from survey_scorer.targets.candidates import to_frame
from survey_scorer.targets.explanation import find_candidate
from tests.targets.surveys import candidates_of, spectrum

STARS = to_frame(
    candidates_of(
        [
            *(spectrum(name, ra=26.0, dec=-15.9) for name in ("HD10700", "tauCeti")),
            *map(spectrum, ("alphaCenA", "alphaCenB", "=1+1")),
            spectrum(None, source="/data/night_3.fits"),
        ]
    )
)


@pytest.mark.parametrize(
    ("typed", "star"),
    [
        ("hd 010700", "HD 10700"),
        ("tau Cet", "HD 10700"),
        ("Alpha Centauri B", "alf Cen B"),
        ("=1+1", "=1+1"),
        ("NIGHT 3", "night_3"),
    ],
)
def test_a_star_is_found_under_any_of_its_names(typed, star):
    assert find_candidate(STARS, typed)["star"] == star


def test_an_unknown_star_gets_a_suggestion():
    with pytest.raises(UsageError, match="did you mean 'HD 10700'"):
        find_candidate(STARS, "HD 1070")
