"""A ledger that has lost something is rebuilt, and nothing is deleted on its word."""

import shutil
from pathlib import Path

import pytest

from survey_scorer import forget, status
from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.cleaning import clean
from survey_scorer.results.verification import verify
from tests.files import settle, write_star
from tests.kills import survives
from tests.outputs import assert_same_tables, snapshot, stars, stored_rows


def part(out, table):
    return min((out / "ledger" / table).iterdir())


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


LOSSES = {
    "the folder": lambda out: shutil.rmtree(out / "ledger"),
    "the head": lambda out: (out / "ledger/head.json").unlink(),
    "a garbled head": lambda out: (out / "ledger/head.json").write_text("{"),
    "a part of files": lambda out: part(out, "files").unlink(),
    "a bit of spectra": lambda out: flip_a_bit(part(out, "spectra")),
    "a cut part of scores": lambda out: part(out, "scores").write_bytes(b"PAR1"),
}


@pytest.fixture
def before(nightly, archive, out, tmp_path):
    """A copy of a folder with a rejected file, a forgotten star and two deleted files."""
    (archive / "page.fits").write_text("<html>")
    settle(archive / "page.fits")
    nightly()
    forget(out, "HD 1003")
    for name in "0.fits", "1.fits":
        (archive / name).unlink()
    return shutil.copytree(out, tmp_path / "before")


@pytest.mark.parametrize("loss", LOSSES)
def test_a_run_rebuilds_the_ledger_and_other_commands_refuse(nightly, out, before, loss):
    LOSSES[loss](out)
    damaged = snapshot(out)
    for command in clean, status, lambda out: forget(out, "HD 1000"):
        with pytest.raises(SurveyScorerError, match="is incomplete"):
            command(out)
    assert (verify(out).sound, snapshot(out)) == (False, damaged)

    record = nightly()
    assert (bool(record.rebuilt), record.exit_status) == (True, 1)
    assert_same_tables(out, before)
    clean(out)
    assert (stored_rows(out), verify(out).sound, nightly().exit_status) == (4, True, 0)


def test_a_kill_at_any_moment_of_the_rebuilding_loses_nothing(nightly, archive, before, tmp_path):
    for path in archive.iterdir():
        path.unlink()
    part(before, "files").unlink()
    for writes in range(0, 100, 2):
        out = shutil.copytree(before, tmp_path / str(writes))
        finished = survives(lambda out=out: nightly(out=out), writes)
        nightly(out=out)
        assert stars(out) == {"HD 1000", "HD 1001", "HD 1002"}
        if finished:
            break
    assert 4 < writes < 98


def test_a_ledger_from_a_backup_is_not_believed(nightly, out, before):
    clean(out)  # which moves every spectrum, and leaves the tables as they are
    shutil.rmtree(out / "ledger")
    shutil.copytree(before / "ledger", out / "ledger")
    with pytest.raises(SurveyScorerError, match="older than the store"):
        clean(out)
    nightly()
    assert_same_tables(out, before)
    assert verify(out).sound


def test_a_ledger_and_tables_from_a_backup_are_not_believed(nightly, archive, out, before):
    write_star(archive / "4.fits", 4)
    nightly()
    shutil.rmtree(out / "ledger")
    shutil.copytree(before / "ledger", out / "ledger")
    shutil.copy(before / "scores.parquet", out)
    with pytest.raises(SurveyScorerError, match="older than the store"):
        clean(out)


@pytest.mark.parametrize("first", [clean, lambda out: verify(out, mark=True), lambda out: None])
def test_the_spectra_in_a_store_from_a_backup_are_found_again(nightly, out, before, first):
    clean(out)
    shutil.rmtree(out / "store.zarr")
    shutil.copytree(before / "store.zarr", out / "store.zarr")
    first(out)
    assert nightly().exit_status == 0
    clean(out)
    assert (stored_rows(out), verify(out).sound) == (4, True)
    assert_same_tables(out, before)


def test_a_file_that_a_manifest_renamed_stays_forgotten_and_follows_a_move(
    nightly, archive, out, tmp_path
):
    (tmp_path / "list.csv").write_text("path,star\narchive/0.fits,Mine\narchive/1.fits,Yours\n")
    nightly(tmp_path / "list.csv")
    forget(out, "Mine")
    shutil.rmtree(out / "ledger")
    (archive / "1.fits").rename(archive / "moved.fits")
    (tmp_path / "list.csv").write_text("path,star\narchive/0.fits,Mine\narchive/moved.fits,Yours\n")
    assert nightly(tmp_path / "list.csv").counts == {"scored": 1, "rejected": 1}
    assert stars(out) == {"Yours"}


def test_arrays_that_the_tables_do_not_account_for_are_kept(nightly, archive, out, before):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    write_star(archive / "4.fits", 4)
    with pytest.raises(KeyboardInterrupt):
        nightly(progress=interrupt)
    (archive / "4.fits").unlink()
    shutil.rmtree(out / "ledger")
    nightly()
    clean(out)
    assert stored_rows(out) == 5


@pytest.mark.parametrize("harm", [Path.unlink, lambda path: path.write_text("garbled")])
def test_a_run_refuses_if_the_table_is_lost_too(nightly, out, before, harm):
    LOSSES["the folder"](out)
    harm(out / "scores.parquet")
    with pytest.raises(SurveyScorerError, match="cannot be rebuilt"):
        nightly()
    assert snapshot(out / "store.zarr") == snapshot(before / "store.zarr")


def test_damaged_tables_are_written_afresh_from_an_undamaged_ledger(nightly, out, before):
    tables = "scores.parquet", "candidates.parquet", "runs/previous_candidates.parquet"
    for name in *tables, "store.zarr/zarr.json":
        (out / name).write_text("garbled")
    assert nightly().exit_status == 0
    assert_same_tables(out, before)
    assert forget(out, "HD 1003", undo=True).stars == 4
