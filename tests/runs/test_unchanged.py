import os

import pytest

from survey_scorer.archives.listing import walk_sources
from survey_scorer.results.output import CANDIDATES, SCORES, VELOCITIES
from survey_scorer.runs import phases
from tests.outputs import read


def dates(out):
    return [(out / name).stat().st_mtime_ns for name in (SCORES, CANDIDATES, VELOCITIES)]


def test_a_run_leaves_the_tables_alone_unless_they_would_differ(nightly, archive, out, tmp_path):
    (archive / "empty.fits").touch()
    os.utime(archive / "empty.fits", (0, 0))
    stars = tmp_path / "stars.csv"
    stars.write_text("star,vmag\nHD 1000,7.5\n")
    first = nightly(stars=stars)
    published = dates(out)
    idle = nightly()
    assert dates(out) == published
    assert (idle.counts, idle.reasons, idle.stars) == (first.counts, first.reasons, 4)
    assert idle.reasons == {"rejected": {"empty": 1}}

    stars.write_text("star,vmag\nHD 1000,8.5\n")
    nightly()
    assert list(read(out, CANDIDATES)["vmag"].dropna()) == [8.5]

    for name in SCORES, CANDIDATES, VELOCITIES:
        sound = (out / name).read_bytes()
        (out / name).write_bytes(sound[:10] + bytes([sound[10] ^ 1]) + sound[11:])
        nightly()
        assert (out / name).read_bytes() == sound

    nightly(stars="none")
    assert read(out, CANDIDATES)["vmag"].isna().all()


@pytest.mark.parametrize("remembered", [False, True])
def test_a_table_that_is_replaced_during_a_run_counts_from_the_next(
    nightly, out, tmp_path, monkeypatch, remembered
):
    def walk_and_replace(*arguments, **options):
        stars.write_text("star,vmag\nHD 1000,8.25\n")
        return walk_sources(*arguments, **options)

    stars = tmp_path / "stars.csv"
    stars.write_text("star,vmag\nHD 1000,7.5\n")
    if remembered:
        nightly(stars=stars)
    with monkeypatch.context() as patch:
        patch.setattr(phases, "walk_sources", walk_and_replace)
        nightly(stars=None if remembered else stars)
    nightly()
    assert list(read(out, CANDIDATES)["vmag"].dropna()) == [8.25]
