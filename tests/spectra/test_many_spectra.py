"""Files of many spectra, through a run and the other commands."""

import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import zarr

import survey_scorer
from survey_scorer.archives import disk
from survey_scorer.archives.fetching import Fetcher
from survey_scorer.archives.listing import locate
from survey_scorer.errors import FetchError, UsageError
from survey_scorer.labels.reading import read_labels
from survey_scorer.labels.sample import make_sample
from survey_scorer.labels.unlabelled import choose_unlabelled, list_unlabelled
from survey_scorer.runs import file_reading, plan, tasks
from survey_scorer.runs.inputs import prepare_inputs
from survey_scorer.spectra.grid import Grid
from survey_scorer.spectra.layouts import fibres
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import to_stored
from tests import survey_files as files
from tests.bundles import write_depth_bundle
from tests.files import settle

COARSE = Preprocessing(
    grid=Grid(start=4000, step=1, pixels=2500),
    resolving_power=1500,
    continuum="gaussian",
    continuum_width=50,
)
#: A sky fibre, four stars and a quasar.
FIBERMAP = {"OBJTYPE": ["SKY"] + ["TGT"] * 5, "DESI_TARGET": [0] + [2**61] * 4 + [4]}
NAMES = [f"DESI {39_627_000_000_000_001 + row}" for row in range(6)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("coarse")
    write_depth_bundle(folder, preprocessing=COARSE)
    return folder


@pytest.fixture
def coadd(tmp_path):
    path = tmp_path / "survey/coadd.fits"
    path.parent.mkdir()
    path.write_bytes(files.desi(6, fibermap=FIBERMAP, rv_kms=40))
    return settle(path)


@pytest.fixture
def in_pieces(monkeypatch, client_here, nightly, model):
    """Runs with limits so low that a small file is fetched, stored and scored in pieces."""
    monkeypatch.setattr(file_reading, "MAX_BYTES", 10_000)
    monkeypatch.setattr(file_reading, "SPECTRA_IN_A_STEP", 1)
    monkeypatch.setattr(fibres, "ROWS_AT_A_TIME", 2)
    monkeypatch.setattr(tasks, "PIECE_SPECTRA", 2)
    return lambda sources, **options: nightly(
        sources, **{"client": client_here, "model": model} | options
    )


def test_a_file_in_pieces_gives_a_star_for_each_target_as_score_does(in_pieces, coadd, out, model):
    in_pieces(coadd)
    scores = survey_scorer.read_scores(out)
    assert scores["member"].tolist() == [1, 2, 3, 4, 5]
    arrays = zarr.open_group(out / "store.zarr", mode="r").array_values()
    assert sorted(array.shape[0] for array in arrays) == [1, 2, 2]
    alone = survey_scorer.score(survey_scorer.read_spectra(coadd), model=model)
    np.testing.assert_allclose(scores["score"], alone["score"], rtol=1e-6)
    flags = [list(flags) for flags in scores["quality_flags"]]
    assert flags == alone["quality_flags"].tolist() == [[]] * 4 + [["unranked_class"]]
    stars = survey_scorer.read_candidates(out).set_index("star").loc[NAMES[1:]]
    assert stars["rank"].notna().tolist() == [True] * 4 + [False]
    assert stars["best_member"].tolist() == [1, 2, 3, 4, 5]
    (loaded,) = survey_scorer.load_spectra(out, NAMES[3])
    np.testing.assert_array_equal(loaded.flux.value, to_stored(read_exposure(coadd, 3)).flux)


def test_a_file_that_fails_half_way_keeps_its_earlier_spectra(in_pieces, coadd, out, monkeypatch):
    in_pieces(coadd)
    before = survey_scorer.read_scores(out)
    coadd.write_bytes(files.desi(6, fibermap=FIBERMAP, first_seed=10))
    fetch, measure, measured = disk._OpenFile.fetch, tasks._measure, []

    def fetch_until_some_are_stored(*arguments):
        if len(measured) >= 3:
            raise OSError("the disk has gone")
        return fetch(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(disk._OpenFile, "fetch", fetch_until_some_are_stored)
        patch.setattr(tasks, "_measure", lambda item: measured.append(item) or measure(item))
        in_pieces(settle(coadd))
    after = survey_scorer.read_scores(out)
    assert len(measured) == 3
    pd.testing.assert_frame_equal(after[["member", "score"]], before[["member", "score"]])
    assert set(after["reason"]) == {"unreadable: the disk has gone"}
    in_pieces(coadd)
    assert set(survey_scorer.read_scores(out)["flux_digest"]).isdisjoint(before["flux_digest"])


def test_a_manifest_names_a_lone_star_and_a_star_at_rest_has_no_velocity(
    nightly, coadd, out, model
):
    (coadd.parent / "mwmStar.fits").write_bytes(files.mwm_star())
    (coadd.parent / "list.csv").write_text("path,star\ncoadd.fits,HD 1\nmwmStar.fits,DESI 7\n")
    nightly(coadd.parent / "list.csv", model=model)
    velocity = survey_scorer.read_candidates(out).set_index("star")["rv_kms"]
    assert sorted(velocity.index) == [*NAMES[1:], "DESI 7"]
    assert velocity[NAMES[1]] == pytest.approx(40, abs=8)
    assert pd.isna(velocity["DESI 7"])


def test_a_large_file_on_a_server_that_sends_no_ranges_is_not_misread(coadd):
    pytest.importorskip("aiohttp")
    handler = partial(SimpleHTTPRequestHandler, directory=coadd.parent)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            file = locate(f"http://127.0.0.1:{server.server_port}/{coadd.name}")
            with pytest.raises(FetchError, match="download it first"):
                Fetcher().read(file, read_exposure, limit=10_000)
        finally:
            server.shutdown()


def test_large_files_share_no_batch():
    sizes = [10, 10, 300 * 10**6, 500 * 10**6, 10, 10, 10, 10]
    rows = pa.table({"fingerprint": [f"{size}:0" for size in sizes]})
    assert [len(batch) for batch in plan._batches_of(rows, 3)] == [3, 1, 3, 1]


def test_read_spectrum_needs_to_be_told_which(coadd):
    assert survey_scorer.read_spectrum(coadd, member=2).meta["star"] == NAMES[2]
    with pytest.raises(UsageError, match="several spectra; choose one, as with member=1"):
        survey_scorer.read_spectrum(coadd)
    with pytest.raises(UsageError, match="no member 0"):
        survey_scorer.read_spectrum(coadd, member=0)


def test_labels_of_a_survey_have_members_that_training_follows(coadd, tmp_path, client):
    planets, table = tmp_path / "planets.csv", tmp_path / "labels.csv"
    heading = "pl_name,hostname,ra,dec,pl_bmassj,pl_bmassjlim"
    planets.write_text(f"{heading}\nb,{NAMES[2]},10,{20 + 2 / 360},1,0\n")
    labelling = survey_scorer.make_labels(coadd.parent, planets, client=client)
    assert labelling.sample.dropped["reason"].tolist() == ["not a normal star: quasar"]
    labelling.write(table)
    labels = read_labels(table)
    assert dict(zip(labels["member"], labels["host"], strict=True)) == {1: 0, 2: 1, 3: 0, 4: 0}

    labels = labels[::-1].reset_index(drop=True)
    sources, matrix = labels["source"].tolist(), tmp_path / "inputs.zarr"
    inputs = prepare_inputs(sources, COARSE, matrix, client, members=labels["member"])
    assert make_sample(labels, inputs).rows["star"].tolist() == NAMES[4:0:-1]
    expected = normalise(to_stored(read_exposure(coadd, 4)), COARSE).flux
    np.testing.assert_array_equal(zarr.open_array(matrix)[0], expected)

    (tmp_path / "others.fits").write_bytes(files.desi(30, first_seed=100))
    listed = list_unlabelled(str(settle(tmp_path / "others.fits")), None)
    found = prepare_inputs(listed["source"].tolist(), COARSE, matrix, client, expand=True)
    chosen = choose_unlabelled(matrix, listed, found, make_sample(labels, inputs), seed=0)
    assert sorted([*chosen.fit, *chosen.validation]) == [0, *range(5, 30)]


def test_evaluate_follows_members_and_drops_a_label_that_names_none(coadd, client, model):
    table = coadd.parent / "labels.csv"
    rows = ["1,yes", "2,yes", "3,no", "4,no", ",yes", "0,no"]
    table.write_text("\n".join(["path,member,host", *(f"coadd.fits,{row}" for row in rows)]))
    sample = survey_scorer.evaluate(model, table, client=client).sample
    assert sample.rows["star"].tolist() == NAMES[1:5]
    causes = sample.dropped["reason"].str.partition(":")[0]
    assert causes.tolist() == ["several spectra", "no such member"]
    table.write_text("path,member,host\ncoadd.fits,1.5,yes\n")
    with pytest.raises(UsageError, match=r"row 2: `member` is '1\.5'"):
        read_labels(table)
