import shutil
import tempfile

import pyarrow as pa
import pytest

from survey_scorer.errors import UsageError
from survey_scorer.report.changes import count_lost_ranks, diff, differences
from survey_scorer.results.output import Output
from survey_scorer.results.published import FORMAT_VERSION, with_provenance
from survey_scorer.targets.candidates_file import CandidatesFile
from tests.files import write_star
from tests.targets.surveys import candidates_of, hosts_in, scores_of, spectrum


def as_file(table):
    with tempfile.TemporaryDirectory() as folder:
        Output(folder).write_table("a", with_provenance(table, {"format_version": FORMAT_VERSION}))
        return CandidatesFile(folder, "a")


def compared(before, after, hosts=(None, None)):
    previous, stars = map(as_file, map(candidates_of, (before, after), hosts))
    return differences(stars, previous, [scores_of(after)])


def kinds(table):
    return dict(zip(table["star"], table["change"], strict=True))


def changes(*catalogues):
    return kinds(compared(*catalogues))


def test_a_star_moves_only_if_its_own_score_or_standing_does():
    sun = {"quality_flags": ["sun"]}
    before = [*(spectrum(f"HD {n}") for n in (1, 2, 3, 4)), spectrum("HD 5", **sun)]
    after = [spectrum("HD 1"), spectrum("HD 2", 0.6), spectrum("HD 3", 0.4)]
    after += [spectrum("HD 4", **sun), spectrum("HD 5"), spectrum("HD 6", 0.9)]
    assert changes(before, after) == {
        "HD 2": "up", "HD 3": "down",
        "HD 4": "no longer ranked", "HD 5": "now ranked", "HD 6": "new",
    }  # fmt: skip


def test_a_star_that_gains_a_better_name_is_not_new():
    here = {"ra": 10.0, "dec": 4.0}
    before = [spectrum(None, **here)]
    assert changes(before, [*before, spectrum("HD 1", **here)]) == {}


def test_a_new_star_beside_an_old_one_is_new():
    before = [spectrum("DESI 1", ra=10.0, dec=4.0, pointing_arcsec=2.0)]
    after = [*before, spectrum("TIC 1", ra=10.0, dec=4.005, pointing_arcsec=2.0)]
    assert changes(before, after) == {"TIC 1": "new"}


def test_a_new_planet_is_news_but_a_first_table_of_planets_is_not(tmp_path):
    hosts, spectra = hosts_in(tmp_path), [spectrum("HD 1"), spectrum("HD 2")]
    assert changes(spectra, spectra, (hosts[1:], hosts)) == {"HD 1": "now a known host"}
    assert changes(spectra, spectra, (hosts, hosts[1:])) == {"HD 1": "no longer a known host"}
    assert changes(spectra, spectra, (None, hosts)) == {}


def test_every_star_is_new_after_an_empty_catalogue():
    assert changes([], [spectrum("HD 1")]) == {"HD 1": "new"}
    assert changes([spectrum("HD 1")], []) == {"HD 1": "gone"}


def test_each_lost_rank_has_its_reason():
    before = [spectrum(f"HD {n}") for n in range(1, 5)] + [spectrum("HD 5", quality_flags=["sun"])]
    after = [row | {"quality_flags": ["out_of_domain"]} for row in before[:2]]
    after += [row | {"status": "rejected", "cause": "no score"} for row in before[2::2]]
    after += [before[3] | {"star": "HD 9"}]
    assert count_lost_ranks(compared(before, after)) == {
        "flagged out_of_domain": 2,
        "no score": 1,
        "its file is now another star's": 1,
    }


def test_diff_compares_with_the_last_catalogue_that_differed_or_with_another(
    nightly, archive, out, tmp_path
):
    nightly()
    assert (len(diff(out)), diff(out).attrs["previous_model_id"]) == (4, None)
    first = shutil.copytree(out, tmp_path / "first")
    write_star(archive / "4.fits", 4)
    nightly()
    write_star(archive / "0.fits", 5)
    nightly()
    nightly(archive.rename(tmp_path / "moved"))
    assert kinds(diff(out)) == {"HD 1000": "gone", "HD 1005": "new"}
    for other in first, first / "candidates.parquet":
        assert kinds(diff(out, other)) == {"HD 1000": "gone", "HD 1005": "new", "HD 1004": "new"}
    assert diff(out, out).empty
    with pytest.raises(UsageError, match="not a whole candidates"):
        diff(out, first / "scores.parquet")


def test_a_star_moves_when_its_velocities_change_its_probability():
    spectra = [spectrum("HD 1", 0.3), spectrum("HD 2", 0.2)]
    before = candidates_of(spectra)
    after = before.drop_columns("p_giant").append_column("p_giant", pa.array([0.01, 0.2]))
    moved = differences(as_file(after), as_file(before), [scores_of(spectra)])
    assert kinds(moved) == {"HD 1": "down"}
    assert moved.loc[0, ["previous_p_giant", "p_giant"]].tolist() == pytest.approx([0.3, 0.01])
