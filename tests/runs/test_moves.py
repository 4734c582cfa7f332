import gzip
import os
import shutil

import pytest

from survey_scorer import forget
from survey_scorer.results.verification import verify
from tests.files import settle, write_star
from tests.outputs import by_file, read, stars, stored_rows


def move(archive, new):
    archive.rename(new)


def move_and_leave_a_link(archive, new):
    move(archive, new)
    archive.symlink_to(new)


def rename_each(archive, new):
    move(archive, new)
    for path in list(new.iterdir()):
        path.rename(new / f"renamed {path.name}")


def copy_with_new_dates(archive, new):
    shutil.copytree(archive, new, copy_function=shutil.copy)
    shutil.rmtree(archive)


def pack(archive, new):
    new.mkdir()
    for path in archive.iterdir():
        (new / f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes(), 1))
        settle(new / f"{path.name}.gz")
    shutil.rmtree(archive)


@pytest.mark.parametrize(
    ("change", "reads"),
    [(move, 0), (move_and_leave_a_link, 0), (rename_each, 0), (copy_with_new_dates, 6), (pack, 6)],
)
def test_rows_follow_their_files_and_the_store_does_not_grow(
    nightly, archive, out, tmp_path, change, reads
):
    shutil.copy2(archive / "0.fits", archive / "copy.fits")
    (archive / "page.fits").write_text("<html>")
    settle(archive / "page.fits")
    (tmp_path / "list.csv").write_text("path,star\narchive/1.fits,My star\n")
    nightly([archive, tmp_path / "list.csv"])
    forget(out, "HD 1002")
    before = read(out)
    change(archive, tmp_path / "new")
    record = nightly(tmp_path / "new")
    assert (record.moved, record.read, record.rescored, record.exit_status) == (6, reads, 0, 0)
    after = read(out)
    assert after.drop(columns="source").equals(before.drop(columns="source"))
    assert all(map(os.path.exists, after["source"]))
    assert (stored_rows(out), verify(out).sound) == (4, True)
    idle = nightly(tmp_path / "new")
    assert (idle.moved, idle.read) == (0, 0)


def test_another_file_with_the_same_name_size_and_date_is_not_taken_for_a_moved_one(
    nightly, archive, out, tmp_path
):
    first = write_star(tmp_path / "a/spectrum.fits", 1)
    second = write_star(tmp_path / "b/spectrum.fits", 2)
    size = max(first.stat().st_size, second.stat().st_size)
    for path in first, second:
        os.truncate(path, size)
        os.utime(path, (1e9, 1e9))
    nightly(first)
    first.unlink()
    assert (nightly(second).moved, stars(out)) == (0, {"HD 1001", "HD 1002"})


def test_a_copy_has_a_row_of_its_own_and_shares_the_stored_spectrum(
    nightly, archive, out, tmp_path
):
    nightly()
    record = nightly(shutil.copytree(archive, tmp_path / "copy"))
    assert (record.moved, record.counts, stored_rows(out)) == (0, {"scored": 8}, 4)


def test_a_deleted_file_keeps_its_row_beside_a_copy_that_was_always_there(nightly, archive, out):
    shutil.copy2(archive / "0.fits", archive / "copy.fits")
    nightly()
    (archive / "0.fits").unlink()
    assert nightly().moved == 0
    assert {"0.fits", "copy.fits"} <= set(by_file(out).index)


def test_a_copy_is_not_forgotten_with_the_deleted_file_that_it_was_made_from(nightly, archive, out):
    nightly()
    shutil.copy(archive / "0.fits", archive / "good.fits")
    nightly()
    forget(out, archive / "0.fits")
    (archive / "0.fits").unlink()
    nightly()
    assert "HD 1000" in stars(out)


def test_a_star_that_is_forgotten_half_way_through_a_move_keeps_one_row(
    nightly, archive, out, tmp_path
):
    def interrupt(done, total):
        if done == total:
            raise KeyboardInterrupt

    nightly()
    pack(archive, tmp_path / "new")
    with pytest.raises(KeyboardInterrupt):
        nightly(tmp_path / "new", progress=interrupt)
    forget(out, "HD 1000")
    assert nightly(tmp_path / "new").counts == {"scored": 3, "rejected": 1}


def test_files_that_swap_names_keep_their_spectra(nightly, archive, out):
    nightly()
    (archive / "0.fits").rename(archive / "held")
    (archive / "1.fits").rename(archive / "0.fits")
    (archive / "held").rename(archive / "1.fits")
    nightly()
    assert (list(read(out)["star"][:2]), stored_rows(out)) == (["HD 1001", "HD 1000"], 4)
