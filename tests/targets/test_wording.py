import pytest
from astropy.coordinates import Angle

from survey_scorer.targets.wording import (
    describe_velocities,
    format_interval,
    known_planets,
    sexagesimal,
)

WEIGHED = {"score": 0.2, "n_velocities": 12, "rv_rms_ms": 3.0, "searched": 0.85, "p_companion": 0.0}


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"p_giant": 0.9}, "12 nights (3.0 m/s rms) raise its probability of a giant from 0.200"),
        ({"p_giant": 0.01}, "lower its probability of a giant from 0.200 to 0.010"),
        ({"p_giant": 0.2001}, "leave its probability of a giant at 0.200"),
        ({"p_giant": 0.1, "p_companion": 0.9}, "brown dwarf orbits it with a probability of 0.90"),
        ({"p_giant": 0.2, "searched": None, "p_companion": None}, "no usable velocities"),
        ({"p_giant": 0.2, "n_velocities": 1, "searched": 0.0}, "from only one night"),
    ],
)
def test_the_verdict_says_what_the_velocities_did(changes, words):
    assert words in describe_velocities(WEIGHED | changes)


@pytest.mark.parametrize(
    ("planets", "is_host", "words"),
    [
        ("55 Cnc c, 55 Cnc b, 55 Cnc B b", True, "55 Cnc b, c, 55 Cnc B b"),
        ("TOI-1.01, TOI-1.02", True, "TOI-1.01, TOI-1.02"),
        (None, True, "yes (as 55 Cnc)"),
        ("", False, "none"),
        (None, None, "undecided"),
    ],
)
def test_planets_of_one_host_are_listed_by_their_letters(planets, is_host, words):
    star = {"known_planets": planets, "known_host": is_host, "host_name": "55 Cnc"}
    assert known_planets(star) == words


@pytest.mark.parametrize("degrees", [0.0, 14.99999, 26.017, -0.5, -15.9375, 89.99999])
def test_angles_are_written_as_astropy_writes_them(degrees):
    style = {"sep": ":", "pad": True}
    dec = Angle(degrees, "deg").to_string(precision=0, alwayssign=True, **style)
    ra = Angle(degrees % 360, "deg").to_string("hourangle", precision=1, **style)
    assert (sexagesimal("ra", degrees % 360), sexagesimal("dec", degrees)) == (ra, dec)


@pytest.mark.parametrize(
    ("low", "high", "words"),
    [(0.1, 0.25, "0.100-0.250"), (0.9998, 1.0, "over 0.999"), (0.0, 1e-4, "under 0.001")],
)
def test_an_interval_does_not_claim_certainty(low, high, words):
    assert format_interval({"p_giant_low": low, "p_giant_high": high}, "p_giant", "-") == words
