"""Inputs and output on a real S3 server: SeaweedFS, on loopback."""

import contextlib
import json
import shutil
import signal
import subprocess
import uuid
from functools import partial

import fsspec
import pytest

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.cleaning import clean
from survey_scorer.results.lock import LEASES, locked
from survey_scorer.results.output import CANDIDATES, Output
from survey_scorer.results.verification import verify
from survey_scorer.runs import ranking
from survey_scorer.runs.cluster import connect
from survey_scorer.runs.forgetting import forget
from survey_scorer.runs.pipeline import run
from tests.clusters import (
    command,
    finish,
    free_port,
    is_listening,
    kill_group,
    start_command,
    wait_until,
)
from tests.files import write_star
from tests.outputs import VERSION_1, assert_same_tables, read
from tests.runs.test_ranking import assert_same_as_whole, ranked
from tests.skies import Sky

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module")
def s3(tmp_path_factory):
    assert shutil.which("weed"), "run `make integration`, which installs SeaweedFS"
    folder, port = tmp_path_factory.mktemp("weed"), free_port()
    identity = {"name": "test", "actions": ["Admin", "Read", "Write", "List"]}
    identity["credentials"] = [{"accessKey": "dummy", "secretKey": "dummy"}]
    (folder / "s3.json").write_text(json.dumps({"identities": [identity]}))
    ports = [
        f"-{part}.port{kind}={port if (part, kind) == ('s3', '') else free_port()}"
        for part in ("master", "volume", "filer", "s3")
        for kind in ("", ".grpc")
    ]
    options = "-ip=127.0.0.1 -ip.bind=127.0.0.1 -dir=. -s3 -s3.config=s3.json -volume.max=0"
    options += " -master.volumeSizeLimitMB=64 -master.telemetry=false -s3.port.iceberg=0"
    with (folder / "log").open("w") as log, pytest.MonkeyPatch.context() as patch:
        server = subprocess.Popen(
            ["weed", "server", *options.split(), *ports],
            cwd=folder, stdout=log, stderr=log, start_new_session=True,
        )  # fmt: skip
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{port}")
        patch.setenv("AWS_ACCESS_KEY_ID", "dummy")
        patch.setenv("AWS_SECRET_ACCESS_KEY", "dummy")
        try:
            wait_until(lambda: is_listening(port) or server.poll() is not None)
            assert server.poll() is None, (folder / "log").read_text()
            yield fsspec.filesystem("s3", use_listings_cache=False)
        finally:
            kill_group(server)
            fsspec.get_filesystem_class("s3").clear_instance_cache()  # they keep this address


@pytest.fixture(scope="module")
def s3_client(s3):
    """Workers that start with the server's address in their environment."""
    with connect(2) as client:
        yield client


@pytest.fixture
def bucket(s3, archive):
    name = uuid.uuid4().hex
    s3.mkdir(name)
    for path in archive.iterdir():
        s3.pipe_file(f"{name}/in/ADP.2020:{path.name}", path.read_bytes())
    return f"s3://{name}"


@pytest.fixture
def night(bucket, depth_model, s3_client):
    def night(out=f"{bucket}/out", source=f"{bucket}/in", **options):
        return run(source, out, model=depth_model, client=s3_client, **options)

    return night


def test_a_bucket_gives_the_tables_of_a_disk_run_after_run(night, bucket, s3, tmp_path):
    assert night().counts == {"scored": 4}
    assert night().read == 0
    s3.pipe_file(f"{bucket}/in/ADP.2020:1.fits", write_star(tmp_path / "a", 9).read_bytes())
    s3.pipe_file(f"{bucket}/in/empty.fits", b"")
    record = night()
    assert (record.read, record.reasons) == (2, {"rejected": {"empty": 1}})
    night(out=tmp_path / "local")
    assert_same_tables(f"{bucket}/out", tmp_path / "local")
    cleaning = clean(f"{bucket}/out")
    assert (cleaning.arrays_before, cleaning.arrays_after) == (5, 1)
    assert verify(f"{bucket}/out").sound
    for name in "candidates", "verify", "status", "diff":
        status, text = command(name, f"{bucket}/out")
        assert (status, "Unclosed" in text) == (0, False), text


def test_globs_and_manifests_work_in_a_bucket(night, bucket, s3, tmp_path):
    assert night(tmp_path / "a", f"{bucket}/in/*[01].fits").counts == {"scored": 2}
    s3.pipe_file(f"{bucket}/list.csv", b"path,star\nin/ADP.2020:2.fits,Two\n")
    night(tmp_path / "b", f"{bucket}/list.csv")
    assert list(read(tmp_path / "b", CANDIDATES)["star"]) == ["Two"]


def test_a_source_that_is_gone_erases_nothing(night, bucket, s3):
    night()
    s3.rm(f"{bucket}/in", recursive=True)
    assert night().counts == {"scored": 4}


def test_rows_follow_objects_that_move_in_a_bucket(night, bucket, s3):
    night()
    for path in s3.ls(f"{bucket}/in"):
        s3.mv(path, path.replace("/in/", "/new/"))
    record = night(source=f"{bucket}/new")
    assert (record.moved, record.read, record.counts) == (4, 0, {"scored": 4})


def test_a_folder_of_version_1_in_a_bucket_is_migrated_and_its_ledger_rebuilt(
    bucket, s3, s3_client
):
    out = f"{bucket}/out"
    s3.put(str(VERSION_1 / "results"), out, recursive=True)
    assert forget(out, "HD 1002").stars == 2
    s3.rm(f"{out}/ledger", recursive=True)
    assert run(f"{bucket}/in/*3.fits", out, client=s3_client).stars == 3
    assert (forget(out, "HD 1002", undo=True).stars, verify(out).sound) == (4, True)


def test_a_bucket_that_does_not_exist_is_named(night):
    with pytest.raises(SurveyScorerError, match="no_such"):
        night("s3://no_such/out")


def test_a_second_run_is_refused_and_a_dead_runs_lock_clears(night, bucket, depth_model, tmp_path):
    output = Output(f"{bucket}/out")
    arguments = "run", f"{bucket}/in", "--out", output, "--model", depth_model, "--workers", 1
    with locked(output):
        status, text = command(*arguments)
    assert (status, "another run" in text) == (1, True)

    process = start_command(*arguments)
    wait_until(lambda: output.names("ledger"))
    process.send_signal(signal.SIGKILL)
    finish(process)
    assert output.names(LEASES)
    night()
    night(out=tmp_path / "local")
    assert_same_tables(output.location, tmp_path / "local")


def test_of_two_runs_that_both_find_no_lock_the_server_lets_one_win(bucket, monkeypatch):
    output, late = Output(f"{bucket}/out"), Output(f"{bucket}/out")
    monkeypatch.setattr(late, "names", lambda folder: [])
    with (
        locked(output),
        contextlib.ExitStack() as stack,
        pytest.raises(SurveyScorerError, match="another"),
    ):
        stack.enter_context(locked(late))


def test_regions_pass_through_a_bucket(bucket, s3_client, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(ranking, "SPECTRA_PER_REGION", 200)
    sky = Sky(0, tmp_path)
    cluster = partial(contextlib.nullcontext, s3_client)
    tables, _ = ranked(sky, tmp_path, out=f"{bucket}/out", cluster=cluster)
    assert "cluster failed" not in caplog.text
    assert_same_as_whole(sky, tables)
