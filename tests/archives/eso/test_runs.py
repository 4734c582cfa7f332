"""Whole runs against the stand-in. The shared cluster's workers have no ESO variable set to it."""

import io
import os
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pandas as pd
import pytest
from astropy.io import fits
from distributed import Client

from survey_scorer.archives.eso import connection
from survey_scorer.archives.eso.selection import ProductQuery
from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.runs import pipeline
from survey_scorer.runs.settings import RunSettings
from tests.archives.eso.stand_in import TOKEN, Reply, dp_id, source
from tests.files import image_bytes, write_star

HARPS = "eso:instrument=HARPS"
PIPELINES = Path(__file__).parents[3] / "pipelines"
UNRELEASED = "2999-01-01T00:00:00.000Z"


@pytest.fixture(scope="module")
def stars(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stars")
    return [write_star(folder / f"{number}.fits", number).read_bytes() for number in range(6)]


@pytest.fixture
def run(hasty_client, depth_model, tmp_path):
    def run(sources=HARPS, **options):
        out = tmp_path / "out"
        record = pipeline.run(sources, out, model=depth_model, client=hasty_client, **options)
        return record, pd.read_parquet(out / "scores.parquet").set_index("source")

    return run


def header_from(header, pixel):
    """The cards of an image that has been cut to begin at this pixel."""
    cards = {name: value for name, value in header.items() if not name.startswith("NAXIS")}
    return cards | {"CRVAL1": header["CRVAL1"] + pixel * header["CDELT1"]}


def now():
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def test_a_backfill_is_followed_by_runs_that_fetch_only_what_is_new(eso, stars, run, tmp_path):
    eso.add(0, stars[0]), eso.add(1, stars[1])
    eso.add(2, stars[2], obs_release_date=UNRELEASED)
    eso.add(3, stars[3], is_solar=1)
    record, scores = run(None, config=PIPELINES / "eso-harps.toml")
    assert (record.exit_status, dict(scores["star"])) == (
        0,
        {source(0): "HD 1000", source(1): "HD 1001"},
    )
    assert not list(tmp_path.rglob("*.fits"))

    record, _ = run()
    assert (record.exit_status, record.read, len(eso.downloads)) == (0, 0, 2)

    eso.add(2, stars[2], obs_release_date=now())
    eso.add(4, stars[4], publication_date=now())
    record, _ = run()
    assert (record.counts, len(eso.downloads)) == ({"scored": 4}, 4)


def test_a_download_scores_as_the_same_file_on_a_disk_does(eso, stars, run, tmp_path):
    eso.add(1, stars[1])
    (tmp_path / "run.toml").write_text('keep_fits = "kept"')
    run(config=tmp_path / "run.toml")
    _, scores = run(str(tmp_path / "kept"))
    assert set(scores.index) == {source(1), f"{tmp_path}/kept/{dp_id(1)}.fits"}
    assert scores["score"].iloc[0] == scores["score"].iloc[1]


def test_deferred_and_failed_files_are_retried_after_the_cursor_has_passed_them(eso, stars, run):
    for number in range(4):
        eso.add(number, stars[number])
    eso.always = {
        dp_id(1): Reply(401),
        dp_id(2): Reply(body=stars[2], cut=99_999),
        dp_id(3): Reply(body=b"<html>Log in</html>"),
    }
    record, scores = run()
    assert list(scores.sort_index()["status"]) == ["scored", "deferred", "failed", "failed"]
    assert record.reasons["failed"] == {"cut short": 1, "not the file": 1}
    assert record.exit_status == 1

    eso.always.clear()
    record, _ = run()
    assert (record.counts, record.exit_status) == ({"scored": 4}, 0)


def test_a_product_that_vanishes_stops_being_asked_for(eso, stars, run):
    eso.add(0, stars[0]), eso.add(1, stars[1])
    eso.always[dp_id(1)] = Reply(503)
    run()
    eso.always.clear(), eso.withdraw(1)
    record, _ = run()
    assert (record.reasons, record.exit_status) == ({"rejected": {"not at ESO": 1}}, 0)
    assert run()[0].read == 0


def test_a_reprocessed_exposure_counts_once(eso, stars, run, tmp_path):
    eso.add(1, stars[1])
    run()
    eso.add(7, stars[1], publication_date=now())
    _, scores = run()
    assert scores["status"][source(7)] == "scored"
    assert scores["reason"][source(1)] == f"superseded: by {source(7)}"
    assert list(pd.read_parquet(tmp_path / "out/candidates.parquet")["n_spectra"]) == [1]
    assert run(f"{HARPS}&snr=1")[0].read == 0


def test_two_arms_of_one_exposure_do_not_replace_each_other(eso, stars, run):
    flux, header = fits.getdata(io.BytesIO(stars[1]), header=True)
    header["INSTRUME"] = "UVES"
    eso.add(1, image_bytes(flux[100_000:], header_from(header, 100_000)))
    eso.add(2, image_bytes(flux[:90_000], header_from(header, 0)))
    _, scores = run()
    assert scores["mjd"].nunique() == 1
    assert scores["flux_digest"].notna().all()
    assert "superseded" not in set(scores["cause"])


def test_eso_being_down_on_the_first_run_is_no_usage_error(eso, run):
    eso.always["tap_obs"] = Reply(503)
    with pytest.raises(SurveyScorerError, match=r"query service .* failed \(HTTP 503") as error:
        run()
    assert not isinstance(error.value, UsageError)


def test_eso_being_down_later_leaves_the_catalogue_and_exits_1(eso, stars, run):
    eso.add(0, stars[0])
    run()
    eso.always["tap_obs"] = Reply(503)
    record, scores = run()
    assert (record.exit_status, list(scores["status"])) == (1, ["scored"])


def test_a_portal_that_is_down_ends_the_run_early_and_loses_no_file(eso, stars, run):
    for number in range(2000):
        eso.add(number)
    eso.always["file"] = Reply(503)
    record, _ = run()
    assert (record.counts, record.exit_status) == ({"failed": 2000}, 1)
    assert len(eso.downloads) <= 2 * (3 * connection.TRIES + 9)
    assert record.reasons["failed"]["downloads stopped"] > 1950


@pytest.mark.parametrize(("setting", "most"), [("", 4), ("downloads = 2", 2)])
def test_downloads_are_limited_across_the_cluster(eso, stars, depth_model, tmp_path, setting, most):
    eso.crowd = most
    for number, content in enumerate(stars):
        eso.add(number, content)
    (tmp_path / "run.toml").write_text(f'sources = ["{HARPS}"]\nout = "out"\n{setting}')
    with Client(
        n_workers=2, threads_per_worker=3, processes=False, protocol="tcp://", host="127.0.0.1",
        dashboard_address="127.0.0.1:0", set_as_default=False,
    ) as client:  # fmt: skip
        record = pipeline.run(config=tmp_path / "run.toml", model=depth_model, client=client)
    assert (eso.most_downloads, record.counts) == (most, {"scored": 6})


def test_workers_without_the_clients_token_say_so(eso, stars, run, monkeypatch):
    eso.add(0, stars[0]), eso.add(1, stars[1], obs_release_date=UNRELEASED)
    monkeypatch.setenv("ESO_TOKEN", TOKEN)
    record, _ = run(f"{HARPS}&proprietary=yes")
    assert record.counts == {"scored": 1, "failed": 1}
    assert record.reasons == {"failed": {"no token on the worker": 1}}


def test_the_command_uses_a_token_and_leaves_no_trace_of_it(eso, stars, depth_model, tmp_path):
    eso.add(1, stars[1], obs_release_date=UNRELEASED)
    eso.add(2)
    eso.always[dp_id(2)] = Reply(403, TOKEN.encode())
    command = [sys.executable, "-m", "survey_scorer", "run", f"{HARPS}&proprietary=yes"]
    command += ["--out", tmp_path / "out", "--model", depth_model, "--workers", "1"]
    done = subprocess.run(command, env=os.environ | {"ESO_TOKEN": TOKEN}, capture_output=True)
    scores = pd.read_parquet(tmp_path / "out/scores.parquet")
    assert (done.returncode, sorted(scores["status"])) == (1, ["failed", "scored"])
    traces = [done.stdout, done.stderr, scores.to_csv().encode()]
    traces += [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(TOKEN.encode() in trace for trace in traces)


@pytest.mark.parametrize("path", sorted(PIPELINES.glob("eso-*.toml")), ids=lambda path: path.name)
def test_the_shipped_configurations_are_valid(path):
    [query] = RunSettings.load(path).sources
    parsed = ProductQuery.from_source(query)
    assert "HARPS" in parsed.instrument or parsed.list == "paper-unlabelled"
