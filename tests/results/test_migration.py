"""What version 0.1.0 stored opens whole. `tests/version_1/README.md` describes the fixtures."""

import json
import shutil
from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zarr
from astropy.io import fits

import survey_scorer
from survey_scorer.archives.listing import locate
from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.catalogue import SCORES_SCHEMA
from survey_scorer.results.opening import read_ledger
from survey_scorer.results.output import CANDIDATES, SCORES, Output
from survey_scorer.simulation import Star, observe, write_fits
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.targets.schema import CANDIDATES_SCHEMA
from tests.bundles import write_depth_bundle
from tests.files import write_star
from tests.kills import survives
from tests.outputs import VERSION_1, by_file, read, snapshot, stars, stored_rows

STARS = {"HD 1007", "My star", "HD 1002"}
LEDGER = "ledger/0000000006.all.parquet"


@pytest.fixture
def out(tmp_path):
    return shutil.copytree(VERSION_1 / "results", tmp_path / "out")


@pytest.fixture
def night(out, client, tmp_path):
    """A run with no options, by default on an empty folder."""
    (tmp_path / "empty").mkdir()
    return lambda sources=tmp_path / "empty", out=out, **options: survey_scorer.run(
        sources, out, client=client, **options
    )


def edit_ledger(out, name, **values):
    """Change one file's row, in the ledger and as far as it goes in the table of scores."""
    for path in out / LEDGER, out / SCORES:
        table = pq.read_table(path)
        rows = [row | values if row["source"].endswith(name) else row for row in table.to_pylist()]
        pq.write_table(pa.Table.from_pylist(rows, table.schema), path)


def assert_same(now, original, *, remeasured):
    """A velocity that is measured again moves by tens of m/s, and the rest by next to nothing."""
    now = now[original.columns]
    if remeasured:
        assert now["rv_kms"].tolist() == pytest.approx(original["rv_kms"], abs=0.03, nan_ok=True)
        now = now.assign(rv_kms=original["rv_kms"])
    tolerance = {"rtol": 1e-4, "atol": 1e-4} if remeasured else {"check_exact": True}
    pd.testing.assert_frame_equal(now, original, **tolerance)


def assert_whole(out, *, remeasured=True):
    """Every row and figure of the fixture is there, but for the file that never was."""
    original = read(VERSION_1 / "results").set_index("source").drop("/data/harps/absent.fits")
    assert_same(read(out).set_index("source").loc[original.index], original, remeasured=remeasured)
    assert all(len(survey_scorer.load_spectra(out, star)) == 1 for star in (*STARS, "HD 2000"))
    assert survey_scorer.verify(out).sound


def test_commands_that_only_read_open_it_whole_and_change_nothing(out, tmp_path):
    assert_whole(out, remeasured=False)
    assert set(survey_scorer.read_scores(out)["cause"].dropna()) == {
        "unreadable",
        "corrupt flux",
        "empty",
        "too little coverage",
    }
    assert list(survey_scorer.read_scores(out)) == SCORES_SCHEMA.names
    assert list(survey_scorer.read_candidates(out)) == CANDIDATES_SCHEMA.names
    assert set(survey_scorer.select_candidates(out, unranked=True)["star"]) == STARS
    assert list(survey_scorer.diff(out)["star"]) == ["HD 1000", "HD 1007"]
    status = survey_scorer.status(out)
    assert (status.files, status.spectra, status.scored, len(status.runs)) == (7, 4, 3, 2)
    assert (status.model, status.tables["planets"]) == ("small-40dc9616cb9d", ["/data/planets.csv"])
    assert len(survey_scorer.explain_star(out, "HD 1007", continuum=True).votes) == 5
    page = survey_scorer.write_report(out, tmp_path / "report.html", top=1)
    assert "Spectrum and votes of HD 1007" in (tmp_path / page).read_text()
    assert snapshot(out) == snapshot(VERSION_1 / "results")


def test_a_run_migrates_it_without_its_files_and_keeps_its_model(night, out):
    record = night(planets=VERSION_1 / "planets.csv")
    assert (record.read, record.rescored, record.remeasured, record.exit_status) == (0, 0, 4, 0)
    assert_whole(out)
    original = read(VERSION_1 / "results", CANDIDATES)
    # These simulated stars do not move, which in a row of version 1 may mean a shift to rest.
    assert_same(read(out, CANDIDATES), original.assign(rv_kms=float("nan")), remeasured=True)
    errors = by_file(out)["rv_error_kms"].dropna()
    assert (len(errors), errors.idxmax()) == (4, "short.fits")  # which lacks most of the lines
    assert errors.drop("short.fits").between(0.002, 0.004).all()
    assert not (out / LEDGER).exists()
    arrays = [array for _, array in zarr.open_group(out / "store.zarr", mode="r").arrays()]
    digests = {digest for array in arrays for digest in array.attrs["flux_digests"]}
    assert digests == {None, *read(out)["flux_digest"].dropna()}
    assert (night().remeasured, night(model="starter").rescored) == (0, 4)


def test_a_velocity_that_cannot_be_measured_again_keeps_its_row_and_a_null_error(night, out):
    shutil.rmtree(out / "store.zarr/b8ba677a7e7347ee")
    record = night()
    assert (record.counts["scored"], record.exit_status, stars(out)) == (3, 0, STARS)
    assert 0 < read(out)["rv_error_kms"].count() < 4


def test_the_first_run_after_an_upgrade_says_what_it_changed(night, out, tmp_path):
    write_depth_bundle(tmp_path / "fussy", preprocessing=Preprocessing(resolving_power=200_000))
    ranked = read(out, CANDIDATES)["rank"].count()
    assert night(model=tmp_path / "fussy").lost_rank == {"resolution too low": ranked}
    assert set(survey_scorer.diff(out)["star"]) == STARS


def test_a_kill_at_any_moment_of_the_migration_loses_nothing(night, tmp_path):
    for writes in range(100):
        out = shutil.copytree(VERSION_1 / "results", tmp_path / str(writes))
        finished = survives(lambda out=out: survey_scorer.clean(out), writes)
        assert survey_scorer.verify(out, sample=0).spectra == 4
        assert night(out=out).exit_status == 0
        assert (stars(out), survey_scorer.verify(out, sample=0).sound) == (STARS, True)
        if finished:
            break
    assert (8 < writes < 99, stored_rows(out)) == (True, 4)


@pytest.mark.parametrize("loss", ["deleted", "garbled"])
def test_a_lost_ledger_of_version_1_is_rebuilt(night, out, loss):
    (out / LEDGER).unlink() if loss == "deleted" else (out / LEDGER).write_text("garbled")
    with pytest.raises(SurveyScorerError, match="incomplete"):
        survey_scorer.clean(out)
    assert night().rebuilt
    survey_scorer.clean(out)
    assert_whole(out)


def test_cleaning_does_not_enlarge_its_compressed_store(out):
    before = Output(out).size("store.zarr")
    survey_scorer.clean(out)
    assert Output(out).size("store.zarr") < before
    assert stored_rows(out) == 4  # the replaced spectrum is gone
    arrays = snapshot(out / "store.zarr")
    survey_scorer.clean(out)
    assert snapshot(out / "store.zarr") == arrays


def test_later_parts_and_cursors_of_version_1_are_kept(night, out):
    table = pq.read_table(out / LEDGER)
    late = [table.to_pylist()[0] | {"source": "/data/late.fits", "added": date(2020, 1, 1)}]
    pq.write_table(pa.Table.from_pylist(late, table.schema), out / "ledger/0000000007.parquet")
    (out / "ledger/cursors.json").write_text(json.dumps({"cursors": {"query": "2026"}}))
    assert night().counts["scored"] == 4
    with read_ledger(Output(out)) as ledger:
        assert ledger.head.cursors == {"query": "2026"}


def test_a_spectrum_that_version_1_dropped_when_workers_died_is_found_again(night, out):
    unscored = dict.fromkeys(["score", "votes", "feh", "provider", "batch", "batch_row"])
    edit_ledger(out, "0.fits", status="rejected", reason="kills its worker: 3 died", **unscored)
    assert (night().rescored, stars(out)) == (1, STARS)


def test_its_rows_follow_a_plain_move_with_no_read(night, out, tmp_path):
    moved = write_star(tmp_path / "new/2.fits", 2)
    edit_ledger(out, "2.fits", fingerprint=locate(str(moved)).fingerprint)
    record = night(moved)
    assert (record.moved, record.read, by_file(out).loc["2.fits", "source"]) == (1, 0, str(moved))


@pytest.mark.parametrize(("number", "moved"), [(2, 1), (11, 0)])
def test_its_rows_follow_a_file_whose_flux_is_now_stored_otherwise(
    night, out, tmp_path, number, moved
):
    path = write_star(tmp_path / "new/2.fits", number)
    fits.setval(path, "MJD-OBS", value=58002.0)
    edit_ledger(out, "2.fits", flux_digest="0" * 16)
    assert night(path).moved == moved


def test_what_a_model_rejected_is_read_again_by_a_later_reader(night, out, tmp_path):
    path = write_star(tmp_path / "short.fits", 5)
    edit_ledger(out, "short.fits", source=str(path), fingerprint=locate(str(path)).fingerprint)
    assert (night().read, night().read, stars(out)) == (1, 0, STARS | {"HD 1005"})


def test_a_name_that_hid_the_headers_follows_its_file_and_can_be_blanked(night, out, tmp_path):
    # The flux is that of the fixture only up to this processor's rounding, so it is stored anew.
    path = write_star(tmp_path / "1.fits", 1)
    night(path, out=tmp_path / "fresh")
    digest = read(tmp_path / "fresh")["flux_digest"][0]
    edit_ledger(out, "1.fits", flux_digest=digest)
    assert (night(path).moved, stars(out)) == (1, STARS)

    out = shutil.copytree(VERSION_1 / "results", tmp_path / "again")
    edit_ledger(out, "1.fits", source=str(path), fingerprint=locate(str(path)).fingerprint)
    (tmp_path / "list.csv").write_text("path,star\n1.fits,\n")
    night(tmp_path / "list.csv", out=out)
    assert stars(out) == STARS - {"My star"} | {"HD 1001"}


def test_a_bundle_of_version_1_gives_the_score_that_it_gave(tmp_path):
    write_fits(observe(Star(name="HD 1002", feh=-0.2), seed=2), tmp_path / "2.fits", "s1d")
    row = survey_scorer.score(
        survey_scorer.read_spectrum(tmp_path / "2.fits"), model=VERSION_1 / "bundle"
    )
    original = by_file(VERSION_1 / "results").loc["2.fits"]
    assert row["model_id"][0] == original["model_id"]
    assert row["score"][0] == pytest.approx(original["score"], rel=1e-3)
