import shutil

import numpy as np
import pytest
import zarr

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.cleaning import clean
from survey_scorer.results.store import Store
from survey_scorer.results.verification import verify
from tests.bundles import write_depth_bundle
from tests.files import write_star
from tests.outputs import assert_same_tables


def stored_rows(out):
    return sum(array.shape[0] for _, array in zarr.open_group(out / "store.zarr").arrays())


def test_cleaning_leaves_exactly_what_the_tables_need(nightly, archive, tmp_path):
    out = tmp_path / "out"
    for number in range(4, 8):  # enough for two spectra in an array
        write_star(archive / f"{number}.fits", number)
    write_depth_bundle(tmp_path / "old", gain=3)
    nightly(model=tmp_path / "old")
    write_star(archive / "0.fits", 20)
    model_id = nightly().model_id
    Store(str(out / "store.zarr")).write(np.ones((3, 10), dtype=np.float32))
    (out / "notes.txt").write_text("mine")
    write_depth_bundle(out / "models/mine", gain=5)
    shutil.copytree(out, tmp_path / "before")
    assert stored_rows(out) == 12

    assert clean(out).freed_bytes > 200_000
    assert stored_rows(out) == 8
    assert {path.name for path in (out / "models").iterdir()} == {model_id, "mine"}
    assert (out / "notes.txt").exists()
    assert verify(out).sound
    assert nightly().read == 0
    assert_same_tables(out, tmp_path / "before")


def test_nothing_is_deleted_when_the_ledger_has_lost_rows(nightly, tmp_path):
    nightly()
    shutil.rmtree(tmp_path / "out/ledger")
    with pytest.raises(SurveyScorerError, match="lacks rows"):
        clean(tmp_path / "out")
    assert stored_rows(tmp_path / "out") == 4
