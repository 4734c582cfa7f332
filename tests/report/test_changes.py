from survey_scorer.report.changes import compare_candidates
from survey_scorer.targets.candidates import to_frame
from tests.targets.surveys import candidates_of, hosts_in, spectrum


def changes(before, after, hosts=(None, None)):
    previous, stars = map(to_frame, map(candidates_of, (before, after), hosts))
    return dict(zip(stars["star"], compare_candidates(stars, previous)["change"], strict=True))


def test_a_star_moves_only_if_its_own_score_or_standing_does():
    sun = {"quality_flags": ["sun"]}
    before = [*(spectrum(f"HD {n}") for n in (1, 2, 3, 4)), spectrum("HD 5", **sun)]
    after = [spectrum("HD 1"), spectrum("HD 2", 0.6), spectrum("HD 3", 0.4)]
    after += [spectrum("HD 4", **sun), spectrum("HD 5"), spectrum("HD 6", 0.9)]
    assert changes(before, after) == {
        "HD 1": "", "HD 2": "up", "HD 3": "down",
        "HD 4": "no longer ranked", "HD 5": "now ranked", "HD 6": "new",
    }  # fmt: skip


def test_a_star_that_gains_a_better_name_is_not_new():
    here = {"ra": 10.0, "dec": 4.0}
    before = [spectrum(None, **here)]
    assert changes(before, [*before, spectrum("HD 1", **here)]) == {"HD 1": ""}


def test_a_new_planet_is_news_but_a_first_table_of_planets_is_not(tmp_path):
    hosts, spectra = hosts_in(tmp_path), [spectrum("HD 1")]
    assert changes(spectra, spectra, (hosts[1:], hosts)) == {"HD 1": "now a known host"}
    assert changes(spectra, spectra, (None, hosts)) == {"HD 1": ""}


def test_every_star_is_new_after_an_empty_catalogue():
    assert changes([], [spectrum("HD 1")]) == {"HD 1": "new"}
    assert changes([spectrum("HD 1")], []) == {}
