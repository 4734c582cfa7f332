import shutil

from survey_scorer.results import packing
from survey_scorer.results.cleaning import clean
from survey_scorer.results.verification import verify
from tests.bundles import write_depth_bundle
from tests.files import write_star
from tests.outputs import assert_same_tables, snapshot, stored_rows


def test_cleaning_leaves_exactly_what_the_tables_need(nightly, archive, out, tmp_path):
    for number in range(4, 8):  # enough for two spectra in an array
        write_star(archive / f"{number}.fits", number)
    write_depth_bundle(tmp_path / "old", gain=3)
    nightly(model=tmp_path / "old")
    orphan = shutil.copytree(min((out / "store.zarr").glob("*/")), out / "store.zarr" / ("f" * 16))
    write_star(archive / "0.fits", 20)
    model_id = nightly().model_id
    (out / "notes.txt").write_text("mine")
    write_depth_bundle(out / "models/mine", gain=5)
    shutil.copytree(out, tmp_path / "before")
    assert stored_rows(out) == 11

    assert clean(out).freed_bytes > 200_000
    assert (stored_rows(out), orphan.exists()) == (8, False)
    assert {path.name for path in (out / "models").iterdir()} == {model_id, "mine"}
    assert (out / "notes.txt").exists()
    assert verify(out).sound
    assert nightly().read == 0
    assert_same_tables(out, tmp_path / "before")


def test_the_small_arrays_of_small_runs_are_merged_once(nightly, archive, out, monkeypatch):
    monkeypatch.setattr(packing, "ARRAY_BYTES", 650_000)  # three spectra
    for number in range(4, 7):
        write_star(archive / f"{number}.fits", number)
    nightly()
    cleaning = clean(out)
    assert (cleaning.arrays_before, cleaning.arrays_after, verify(out).sound) == (7, 3, True)
    store = snapshot(out / "store.zarr")
    clean(out)
    assert snapshot(out / "store.zarr") == store


def test_a_damaged_array_is_left_to_be_restored(nightly, out):
    nightly()
    chunk = min((out / "store.zarr").glob("*/c.*"))
    content = chunk.read_bytes()
    chunk.write_bytes(content[:1000])
    assert clean(out).arrays_after == 2
    chunk.write_bytes(content)
    assert verify(out).sound
