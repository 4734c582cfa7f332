import gzip
import json
import shutil
import threading
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import zarr
from astropy.io import fits
from astropy.table import Table

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.model.bundle import load_bundle
from survey_scorer.results.lock import locked
from survey_scorer.results.output import CANDIDATES, SCORES, Output
from survey_scorer.results.published import read_scores
from survey_scorer.results.record import read_records
from survey_scorer.simulation import write_fits
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS, STORE_GRID, Grid
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import to_stored
from tests.bundles import depth_votes, write_depth_bundle
from tests.files import settle, write_star
from tests.outputs import assert_same_tables, by_file, read


def test_a_side_process_and_a_loaded_bundle_give_the_tables_of_a_cluster(
    nightly, depth_model, out, tmp_path
):
    bundle = load_bundle(depth_model)
    nightly()
    nightly(out=tmp_path / "aside", client=None, model=bundle)
    assert_same_tables(tmp_path / "aside", out)
    again = nightly(out=tmp_path / "aside", client=None, model=None)
    assert (again.model_id, again.rescored) == (bundle.model_id, 0)


def test_a_run_gives_each_file_the_score_of_its_own_spectrum(nightly, archive, out):
    record = nightly()
    assert (record.counts, record.exit_status) == ({"scored": 4}, 0)
    for row in pd.read_parquet(out / SCORES).itertuples():
        exposure = read_exposure(row.source)
        votes = depth_votes(normalise(to_stored(exposure), Preprocessing()).flux[None])[0]
        np.testing.assert_allclose(row.votes, votes, atol=1e-4)
        assert row.score == pytest.approx(votes.mean(), abs=1e-4)
        assert (row.star, row.mjd) == (exposure.observation.star, exposure.observation.mjd)
    assert list(read(out, CANDIDATES)["star"]) == ["HD 1003", "HD 1002", "HD 1001", "HD 1000"]
    arrays = dict(zarr.open_group(out / "store.zarr", mode="r").arrays()).values()
    assert sum(array.shape[0] for array in arrays) == 4
    assert {array.shape[1] for array in arrays} == {STORE_GRID.pixels}


def test_both_tables_describe_their_columns_and_their_origin(nightly, out):
    record = nightly()
    for name in SCORES, CANDIDATES:
        schema = pq.read_schema(out / name)
        assert all(field.metadata[b"description"] for field in schema)
        assert schema.field("ra").metadata[b"unit"] == b"deg"
        origin = json.loads(schema.metadata[b"survey_scorer"])
        assert (origin["model_id"], origin["format_version"]) == (record.model_id, 2)
        assert origin["providers"] == list(record.devices)
        assert "untrained" in origin["caveats"][0]
    assert read_scores(out).attrs["model_id"] == record.model_id
    assert read_records(Output(out), last=5) == [
        record.model_validate_json(record.model_dump_json())
    ]
    assert set(record.worker_seconds) == {"fetch", "read", "measure", "store", "score"}


def test_bad_files_become_rejected_rows_and_stay_so_until_they_change(nightly, archive, out):
    content = (archive / "0.fits").read_bytes()
    bad = {"empty": b"", "cut short": content[:500_000], "not FITS": b"<html>Log in</html>"}
    for cause, text in bad.items():
        (archive / f"{cause}.fits").write_bytes(text)
        settle(archive / f"{cause}.fits")
    record = nightly()
    assert (record.exit_status, record.reasons) == (0, {"rejected": dict.fromkeys(bad, 1)})
    assert by_file(out).loc[[f"{cause}.fits" for cause in bad], "score"].isna().all()
    assert nightly().read == 0

    (archive / "cut short.fits").write_bytes(content)
    assert nightly().read == 1
    assert by_file(out).loc["cut short.fits", "score"] == by_file(out).loc["0.fits", "score"]


def test_a_rerun_does_only_what_is_new_or_changed(nightly, archive, out, tmp_path):
    nightly()
    idle = nightly()
    assert (idle.read, idle.rescored, idle.exit_status) == (0, 0, 0)
    write_star(archive / "1.fits", 7)
    (archive / "deep/new.fits.gz").parent.mkdir()
    (archive / "deep/new.fits.gz").write_bytes(gzip.compress((archive / "2.fits").read_bytes(), 1))
    assert nightly().read == 2
    nightly(out=tmp_path / "fresh")
    assert_same_tables(out, tmp_path / "fresh")


def test_a_new_model_rescores_the_store_without_the_files(nightly, archive, out, tmp_path):
    coarse = Preprocessing(grid=Grid(start=4000, step=0.9, pixels=3000), resolving_power=2200)
    bundle = write_depth_bundle(tmp_path / "other", preprocessing=coarse)
    nightly()
    nightly(out=tmp_path / "fresh", model=tmp_path / "other")
    for path in archive.iterdir():
        path.unlink()
    record = nightly(model=tmp_path / "other")
    assert (record.read, record.rescored) == (0, 4)
    assert set(read(out)["model_id"]) == {bundle.model_id}
    assert_same_tables(out, tmp_path / "fresh")


def test_what_one_model_rejects_another_may_score(nightly, archive, out, tmp_path):
    exposure = replace(read_exposure(archive / "0.fits"), resolving_power=5000)
    write_fits(exposure, archive / "0.fits")
    assert nightly().reasons == {"rejected": {"resolution too low": 1}}
    assert nightly().rescored == 0
    write_depth_bundle(tmp_path / "other", preprocessing=Preprocessing(resolving_power=5000))
    assert nightly(model=tmp_path / "other").counts == {"scored": 4}


@pytest.mark.parametrize("model_changes", [False, True])
def test_an_interrupted_run_publishes_nothing_and_resumes(nightly, out, tmp_path, model_changes):
    def interrupt(done, total):
        if done:
            raise KeyboardInterrupt

    if model_changes:
        write_depth_bundle(tmp_path / "old", gain=3)
        nightly(model=tmp_path / "old")
    before = model_changes and (out / SCORES).read_bytes()
    with pytest.raises(KeyboardInterrupt):
        nightly(progress=interrupt)
    assert ((out / SCORES).exists() and (out / SCORES).read_bytes()) == before
    record = nightly()
    assert 0 < record.read + record.rescored < 4
    nightly(out=tmp_path / "fresh")
    assert_same_tables(out, tmp_path / "fresh")


def test_a_source_that_is_unreachable_erases_nothing(nightly, archive, out, tmp_path):
    manifest = tmp_path / "list.csv"
    manifest.write_text("path,star\n" + "".join(f"archive/{i}.fits,Star {i}\n" for i in range(4)))
    nightly(manifest)
    assert list(read(out)["star"]) == [f"Star {i}" for i in range(4)]
    shutil.copytree(out, tmp_path / "before")
    archive.rename(tmp_path / "unmounted")
    for source in manifest, archive:
        record = nightly(source)
        assert (len(record.problems), record.exit_status) == (1, 1)
        assert_same_tables(out, tmp_path / "before")


def test_files_that_vanish_or_change_mid_run_are_deferred(nightly, archive, out, tmp_path):
    def disturb(done, total):
        if not done:
            (archive / "0.fits").unlink()
            write_star(archive / "1.fits", 8)

    record = nightly(progress=disturb)
    assert record.reasons == {"deferred": {"vanished": 1, "still being copied": 1}}
    assert record.exit_status == 0
    nightly()
    nightly(out=tmp_path / "fresh")
    assert_same_tables(out, tmp_path / "fresh")


def test_a_file_that_is_being_copied_in_is_deferred_not_rejected(nightly, archive, out):
    content, finished = (archive / "0.fits").read_bytes(), threading.Event()

    def copy_slowly(stream):
        while not finished.wait(0.3):
            stream.write(content[stream.tell() : stream.tell() + 100])

    with (archive / "0.fits").open("wb", buffering=0) as stream:
        stream.write(content[:300_000])
        copier = threading.Thread(target=copy_slowly, args=[stream])
        copier.start()
        try:
            assert nightly().reasons == {"deferred": {"still being copied": 1}}
        finally:
            finished.set()
            copier.join()
        stream.write(content[stream.tell() :])
    assert nightly().counts == {"scored": 4}


def test_a_failed_file_fails_the_run_and_is_retried(nightly, archive, tmp_path):
    (tmp_path / "list.csv").write_text("path\narchive/0.fits\narchive/late.fits\n")
    record = nightly(tmp_path / "list.csv")
    assert (record.counts, record.exit_status) == ({"scored": 1, "failed": 1}, 1)
    write_star(archive / "late.fits", 5)
    assert nightly(archive / "0.fits").counts == {"scored": 2}


def test_a_catalogue_without_a_score_is_a_failure(nightly, tmp_path, out):
    (tmp_path / "empty").mkdir()
    assert nightly(tmp_path / "empty").exit_status == 1
    assert read(out).empty


def test_a_first_run_on_a_source_that_is_not_there_is_wrong_usage(nightly, tmp_path, out):
    with pytest.raises(UsageError, match="no-such"):
        nightly(tmp_path / "no-such")
    assert not (out / SCORES).exists()


def test_a_second_run_on_the_same_output_is_refused(nightly, out):
    with locked(Output(out)), pytest.raises(SurveyScorerError, match="another run"):
        nightly()
    assert nightly().exit_status == 0


def test_tables_that_cannot_be_made_again_are_not_overwritten(nightly, archive, out):
    nightly()
    shutil.rmtree(out / "store.zarr")
    with pytest.raises(UsageError, match="would overwrite"):
        nightly(archive / "0.fits")
    assert len(read(out)) == 4


def test_a_store_of_a_later_version_is_refused(nightly, out):
    nightly()
    zarr.open_group(out / "store.zarr").attrs["format_version"] = 3
    with pytest.raises(UsageError, match="another format"):
        nightly()


def test_a_name_is_corrected_or_blanked_in_a_manifest_with_no_read(nightly, out, tmp_path):
    def names(cell):
        (tmp_path / "list.csv").write_text(f"path,star\narchive/0.fits,{cell}\narchive/1.fits,\n")
        record = nightly(tmp_path / "list.csv")
        row = read(out).iloc[0]
        return record.read + record.rescored, row["star"], list(row["quality_flags"])

    assert names("Vesta") == (2, "Vesta", ["sun"])
    assert names("HD 5") == (0, "HD 5", [])
    nightly()  # a folder says nothing of names
    assert read(out)["star"][0] == "HD 5"
    assert names("") == (0, "HD 1000", [])


def test_the_record_counts_the_stars_that_a_new_model_leaves_without_a_rank(
    nightly, archive, tmp_path
):
    write_fits(replace(read_exposure(archive / "0.fits"), resolving_power=5000), archive / "0.fits")
    write_depth_bundle(tmp_path / "coarse", preprocessing=Preprocessing(resolving_power=5000))
    assert nightly(model=tmp_path / "coarse").lost_rank == {}
    assert nightly().lost_rank == {"resolution too low": 1}
    assert nightly().lost_rank == {}


def test_stray_files_among_the_records_are_ignored(nightly, out):
    nightly()
    for name in "notes.json", "zz.json", "29990101T000000.000000Z.json", "todo.txt":
        (out / "runs" / name).write_text("{}")
    nightly()
    assert [record.read for record in read_records(Output(out), last=2)] == [4, 0]


def test_a_source_inside_the_output_is_read(nightly, archive, tmp_path):
    assert nightly(archive, tmp_path).counts == {"scored": 4}


@pytest.mark.parametrize("name", ["list.csv", "list.csv.gz", "list.fits"])
def test_a_scored_file_of_a_manifest_may_be_deleted(nightly, archive, tmp_path, name):
    table = pd.DataFrame({"path": ["archive/0.fits", "archive/1.fits"]})
    if name.endswith("fits"):
        Table.from_pandas(table).write(tmp_path / name)
    else:
        table.to_csv(tmp_path / name, index=False)
    nightly(tmp_path / name)
    (archive / "0.fits").unlink()
    record = nightly(tmp_path / name)
    assert (record.counts, record.exit_status) == ({"scored": 2}, 0)


def test_odd_characters_in_paths_make_no_difference(nightly, archive, tmp_path):
    odd = archive.rename(tmp_path / "星 [a]::b*")
    record = nightly(odd, odd / "out [1]::x")
    assert record.counts == {"scored": 4}
    assert nightly(odd, odd / "out [1]::x").read == 0


@pytest.mark.parametrize("name", ["hd189733", "feros"])
def test_flux_scale_and_velocity_move_a_real_score_by_under_0_01(
    nightly, test_data, tmp_path, name
):
    files = {
        "hd189733": "harps_s1d/HARPS.2006-09-08T02:12:38.604_s1d_A.fits",
        "feros": "feros_adp/ADP.2016-09-20T08:08:13.172.fits",
    }
    real = read_exposure(test_data / "spectra" / files[name])
    shifted = replace(real, wavelength_air=real.wavelength_air * (1 + 80 / SPEED_OF_LIGHT_KMS))
    (tmp_path / "real").mkdir()
    for number, exposure in enumerate([real, replace(real, flux=real.flux * 1e6), shifted]):
        write_fits(exposure, tmp_path / f"real/{number}.fits")
    for options in {}, {"model": "starter"}:
        nightly(tmp_path / "real", **options)
        scores = read(tmp_path / "out")
        assert np.ptp(scores["score"]) < 0.01
        assert scores["rv_kms"][2] - scores["rv_kms"][0] == pytest.approx(80, abs=0.1)


def test_the_real_files_are_scored_or_rejected_for_their_own_fault(nightly, test_data, out):
    record = nightly(test_data / "spectra")
    causes = {"too little coverage": 6, "unmerged orders": 1, "corrupt flux": 1}
    assert (record.counts["scored"], record.reasons) == (16, {"rejected": causes})
    scores = by_file(out)
    assert (
        scores.loc[scores["reason"].str.startswith("corrupt", na=False), "star"].item() == "Gl273"
    )
    assert "sun" in scores.loc["sun_harps_rv.fits", "quality_flags"]


def test_a_manifest_gives_the_position_that_a_header_lacks(nightly, archive, out, tmp_path):
    with fits.open(archive / "0.fits", mode="update") as file:
        del file[0].header["RA"], file[0].header["DEC"]
    settle(archive / "0.fits")
    manifest = tmp_path / "list.csv"

    def positions(text):
        manifest.write_text(text)
        record = nightly(manifest)
        return record.read, read(out, CANDIDATES).sort_values("star")["dec"].round(1).tolist()

    placed = "path,RA,Dec\narchive/0.fits,01:00:00,-12:30:00\narchive/1.fits,15,40\n"
    assert positions(placed) == (2, [-12.5, -30])
    assert positions("path\narchive/0.fits\n") == (0, [-12.5, -30])
    assert positions("path,ra,dec\narchive/0.fits,15,20\n") == (0, [20, -30])
    assert pd.isna(positions("path,ra,dec\narchive/0.fits,,\n")[1][0])
