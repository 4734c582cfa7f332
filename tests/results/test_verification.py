import shutil

import pyarrow.parquet as pq
import pytest

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.results.lock import locked
from survey_scorer.results.opening import open_writer
from survey_scorer.results.output import CANDIDATES, SCORES, Output
from survey_scorer.results.verification import verify
from tests.bundles import write_depth_bundle
from tests.outputs import assert_same_tables, read


@pytest.fixture
def out(nightly, tmp_path):
    nightly()
    shutil.copytree(tmp_path / "out", tmp_path / "sound")
    return tmp_path / "out"


def flip_a_bit(chunk):
    content = bytearray(chunk.read_bytes())
    content[len(content) // 3] ^= 1
    chunk.write_bytes(content)


DAMAGE = {
    "a flipped bit": flip_a_bit,
    "a cut chunk": lambda chunk: chunk.write_bytes(chunk.read_bytes()[:1000]),
    "an empty chunk": lambda chunk: chunk.write_bytes(b""),
    "a lost chunk": lambda chunk: chunk.unlink(),
    "a lost array": lambda chunk: shutil.rmtree(chunk.parent),
    "garbled metadata": lambda chunk: chunk.with_name("zarr.json").write_text("{"),
}


def first_chunk(out):
    return min((out / "store.zarr").glob("*/c.*"))


def test_an_undamaged_folder_passes(out):
    result = verify(out, sample=3)
    assert (result.sound, result.spectra, result.rescored) == (True, 4, 3)


@pytest.mark.parametrize("damage", DAMAGE)
def test_damage_to_the_store_is_found_marked_and_redone(nightly, out, tmp_path, damage):
    DAMAGE[damage](first_chunk(out))
    assert len(verify(out).damaged) == 1
    assert nightly().read == 0
    verify(out, mark=True)
    assert nightly().read == 1
    assert verify(out).sound
    assert_same_tables(out, tmp_path / "sound")


def test_a_new_model_never_scores_a_damaged_spectrum(nightly, out, tmp_path):
    flip_a_bit(first_chunk(out))
    write_depth_bundle(tmp_path / "other", gain=3)
    assert nightly(model=tmp_path / "other").reasons == {"failed": {"damaged in the store": 1}}
    assert read(out)["score"].count() == 3
    assert nightly(model=tmp_path / "other").counts == {"scored": 4}


def test_a_store_that_is_away_for_a_while_loses_nothing(nightly, archive, out, tmp_path):
    for path in archive.iterdir():
        path.unlink()
    write_depth_bundle(tmp_path / "other", gain=3)
    array = first_chunk(out).parent
    array.rename(tmp_path / "away")
    for _ in range(2):
        assert nightly(model=tmp_path / "other").counts == {"scored": 3, "failed": 1}
    verify(out, mark=True)
    assert nightly(model=None).counts == {"scored": 3, "rejected": 1}
    (tmp_path / "away").rename(array)
    assert nightly(model=None).counts == {"scored": 4}
    nightly()
    assert_same_tables(out, tmp_path / "sound")


def test_a_store_that_cannot_be_read_is_named_and_ends_the_run(nightly, out, tmp_path):
    chunk = first_chunk(out)
    chunk.unlink()
    chunk.symlink_to(chunk)
    write_depth_bundle(tmp_path / "other", gain=3)
    with pytest.raises(SurveyScorerError, match=r"cannot read .*store\.zarr"):
        nightly(model=tmp_path / "other")
    assert_same_tables(out, tmp_path / "sound")


def test_a_wrong_score_is_found_by_rescoring(nightly, out, tmp_path):
    with locked(Output(out)) as lock, open_writer(Output(out), lock) as ledger:
        ledger.update("scores", "SELECT * REPLACE (0.999 AS score) FROM scores LIMIT 1")
    nightly()
    assert len(verify(out, mark=True).damaged) == 1
    assert nightly().rescored == 1
    assert_same_tables(out, tmp_path / "sound")


def test_tables_that_were_edited_or_belong_to_another_run_are_found(nightly, out, tmp_path):
    pq.write_table(pq.read_table(out / SCORES).slice(1), out / SCORES)
    assert SCORES in verify(out).problems[0]
    write_depth_bundle(tmp_path / "other", gain=3)
    nightly(model=tmp_path / "other")
    shutil.copy(tmp_path / "sound" / CANDIDATES, out)
    assert CANDIDATES in verify(out).problems[0]


def test_a_folder_that_no_run_wrote_is_wrong_usage(tmp_path):
    with pytest.raises(UsageError, match="--out folder"):
        verify(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()
