"""Faults, on real `dask scheduler` and `dask worker` processes."""

import os
import random
import shutil
import signal
import subprocess
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import dask
import pytest
from distributed import Client

import survey_scorer
from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.cleaning import clean
from survey_scorer.results.output import Output
from survey_scorer.results.record import read_records
from survey_scorer.results.verification import verify
from tests.bundles import write_depth_bundle
from tests.clusters import (
    Cluster,
    command,
    finish,
    free_port,
    kill_group,
    start_command,
    wait_until,
)
from tests.files import write_star
from tests.outputs import VERSION_1, assert_same_tables, by_file
from tests.soak import VICTIMS, Soak

#: Makes a worker note its name in `scored_by` when it scores, and die or hang when it is told to.
PRELOAD = """
import os, time
from survey_scorer.model.scorer import Scorer
from survey_scorer.runs.context import RunContext
from survey_scorer.runs.worker import ContextPlugin
from survey_scorer.spectra import reading

def dask_setup(worker):
    read, judge, setup = reading.read_exposures, Scorer.judge, ContextPlugin.setup

    def set_up_or_die(self, worker):
        if os.path.exists("die once"):
            os.remove("die once")
            os._exit(1)
        setup(self, worker)

    def read_or_die(content):
        if content == b"poison":
            print(file=open("deaths", "a"), flush=True)
            os._exit(1)
        return read(content)

    def judge_and_sign(self, spectra):
        spectra = list(spectra)
        print(worker.name, file=open("scored_by", "a"), flush=True)
        if os.path.exists("die"):
            os._exit(1)
        if any(spectrum.measured.rv_kms > 100 for spectrum in spectra):
            time.sleep(3600)
        return judge(self, spectra)

    reading.read_exposures, Scorer.judge = read_or_die, judge_and_sign
    ContextPlugin.setup = set_up_or_die
    # The CPU stands in for a GPU.
    RunContext._open_scorer = lambda self, bundle, device: Scorer(bundle, "cpu")
"""


@pytest.fixture
def cluster(tmp_path):
    env = {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"}
    with Cluster(tmp_path / "cluster", env=env) as cluster:
        (cluster.folder / "preload.py").write_text(PRELOAD)
        yield cluster


@pytest.fixture
def on_cluster(nightly, cluster):
    return lambda **options: nightly(client=None, scheduler=cluster.address, **options)


@pytest.fixture
def undisturbed(nightly, tmp_path):
    nightly(out=tmp_path / "undisturbed")
    return tmp_path / "undisturbed"


@pytest.mark.integration
def test_tables_are_the_same_after_a_worker_the_client_or_the_scheduler_is_killed(tmp_path):
    rng = random.Random(1)
    with Soak(tmp_path) as soak:
        repeated = [soak.trial(victim, rng)[1] for victim in VICTIMS]
    assert not repeated[0]  # a run outlives its workers


def test_a_file_that_kills_its_worker_is_rejected_after_three_tries(
    on_cluster, cluster, archive, tmp_path
):
    (archive / "1.fits").write_bytes(b"poison")
    cluster.add_worker("--preload", "preload.py")
    record = on_cluster()
    assert (record.counts, record.exit_status) == ({"scored": 3, "rejected": 1}, 0)
    assert by_file(tmp_path / "out").loc["1.fits", "reason"].startswith("kills its worker: 3 died")
    assert on_cluster().read == 0
    assert len((cluster.folder / "deaths").read_text()) == 1 + 3  # once in its batch, then alone


def test_a_run_outlives_a_worker_that_dies_as_it_is_given_the_model(on_cluster, cluster):
    (cluster.folder / "die once").touch()
    cluster.add_worker("--preload", "preload.py")
    assert on_cluster().counts == {"scored": 4}
    assert not (cluster.folder / "die once").exists()


def test_spectra_whose_rescoring_kills_workers_fail_and_are_kept(
    nightly, on_cluster, cluster, archive, out, tmp_path
):
    nightly(archive / "0.fits")
    (archive / "0.fits").unlink()
    write_depth_bundle(tmp_path / "other", gain=3)
    (tmp_path / "empty").mkdir()
    (cluster.folder / "die").touch()
    cluster.add_worker("--preload", "preload.py")
    record = on_cluster(sources=tmp_path / "empty", model=tmp_path / "other")
    assert (record.reasons, record.exit_status) == ({"failed": {"workers died": 1}}, 1)
    clean(out)
    assert nightly(tmp_path / "empty", model=None).counts == {"scored": 1}


@pytest.mark.integration
def test_a_task_that_hangs_fails_its_file_and_the_rest_is_published(
    on_cluster, cluster, archive, out, tmp_path
):
    write_star(archive / "1.fits", 1, rv_kms=200)
    (tmp_path / "run.toml").write_text("task_timeout = 8")
    cluster.add_worker("--preload", "preload.py")
    record = on_cluster(config=tmp_path / "run.toml")
    assert (record.counts, record.exit_status) == ({"scored": 3, "failed": 1}, 1)
    assert by_file(out).loc["1.fits", "cause"] == "timed out"


@pytest.mark.integration
@pytest.mark.parametrize("before_the_run", [False, True])
def test_a_stopped_worker_is_restarted(on_cluster, cluster, tmp_path, before_the_run):
    def stop(done, total):
        if not done and not before_the_run:
            cluster.kill_worker(0, signal.SIGSTOP)

    (tmp_path / "run.toml").write_text("task_timeout = 8\nworker_timeout = 60")
    cluster.add_worker()
    # A nanny answers only once its worker has finished starting, and cannot restart it before.
    with Client(cluster.address, set_as_default=False) as client:
        client.run(os.getpid, nanny=True)
    if before_the_run:
        cluster.kill_worker(0, signal.SIGSTOP)
    assert on_cluster(config=tmp_path / "run.toml", progress=stop).counts == {"scored": 4}


def test_a_pipe_and_a_read_that_never_returns_fail_and_the_rest_is_published(
    nightly, archive, out, tmp_path
):
    released = threading.Event()

    class Stalling(SimpleHTTPRequestHandler):
        def copyfile(self, source, destination):
            released.wait()

    os.mkfifo(archive / "pipe.fits")
    (tmp_path / "run.toml").write_text("task_timeout = 8")
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Stalling, directory=archive)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}/3.fits"
        (tmp_path / "list.csv").write_text(f"path\narchive/pipe.fits\n{url}\narchive/0.fits\n")
        try:
            record = nightly(tmp_path / "list.csv", config=tmp_path / "run.toml")
        finally:
            released.set()
            server.shutdown()
    assert (record.counts["scored"], record.exit_status) == (1, 1)
    assert record.reasons == {"failed": {"timed out": 1, "unreadable": 1}}


def test_gpu_workers_score_and_their_loss_does_not_hang_the_run(
    on_cluster, cluster, undisturbed, tmp_path, monkeypatch
):
    monkeypatch.setattr("survey_scorer.model.session.SMALLEST_GRAPH_FOR_GPU", 0)
    cluster.add_worker("--preload", "preload.py", "--name", "cpu")
    gpu = cluster.add_worker("--preload", "preload.py", "--name", "gpu", "--resources", "GPU=1")
    assert "load" in on_cluster().worker_seconds
    assert set((cluster.folder / "scored_by").read_text().split()) == {"gpu"}
    assert_same_tables(tmp_path / "out", undisturbed)

    on_cluster(out=tmp_path / "again", progress=lambda done, total: kill_group(gpu))
    assert_same_tables(tmp_path / "again", undisturbed)


def test_workers_are_sent_the_bundle(on_cluster, cluster, depth_model, undisturbed, tmp_path):
    model = shutil.copytree(depth_model, tmp_path / "model")
    cluster.add_worker()
    on_cluster(model=model, progress=lambda done, total: shutil.rmtree(model, ignore_errors=True))
    assert_same_tables(tmp_path / "out", undisturbed)
    with Client(cluster.address, set_as_default=False) as client:
        plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert not any("survey-scorer" in name for names in plugins.values() for name in names)


def test_a_worker_with_another_version_is_refused(on_cluster, cluster, tmp_path):
    metadata = tmp_path / "site/survey_scorer-0.0.1.dist-info/METADATA"
    metadata.parent.mkdir(parents=True)
    metadata.write_text("Metadata-Version: 2.1\nName: survey-scorer\nVersion: 0.0.1\n")
    cluster.add_worker(env={"PYTHONPATH": str(tmp_path / "site")})
    with pytest.raises(SurveyScorerError, match=r"has survey-scorer 0\.0\.1 and the client"):
        on_cluster()


def test_a_cluster_without_workers_or_without_a_scheduler_ends_the_run(
    on_cluster, nightly, tmp_path
):
    (tmp_path / "run.toml").write_text("worker_timeout = 0.1")
    with pytest.raises(SurveyScorerError, match="no worker"):
        on_cluster(config=tmp_path / "run.toml")
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}),
        pytest.raises(SurveyScorerError, match="cannot reach the scheduler"),
    ):
        nightly(client=None, scheduler=f"tcp://127.0.0.1:{free_port()}")


@pytest.mark.parametrize(
    ("number", "recorded"), [(signal.SIGINT, "interrupted"), (signal.SIGTERM, "stopped by SIGTERM")]
)
def test_a_signal_ends_the_run_with_a_record_and_a_rerun_finishes_it(
    nightly, archive, depth_model, tmp_path, number, recorded
):
    for copy in range(4, 600):
        os.link(archive / f"{copy % 4}.fits", archive / f"{copy}.fits")
    process = start_command("run", archive, "--out", tmp_path / "out", "--model", depth_model)
    wait_until(lambda: any((tmp_path / "out/ledger/files").glob("*.parquet")))
    os.killpg(process.pid, number)
    status, output = finish(process)
    assert status == 128 + number
    assert ("Stopped by SIGTERM" in output) == (number == signal.SIGTERM)
    assert read_records(Output(tmp_path / "out"), last=1)[0].error == recorded
    assert 0 < nightly().read < 600
    nightly(out=tmp_path / "undisturbed")
    assert_same_tables(tmp_path / "out", tmp_path / "undisturbed")


@pytest.fixture
def small_disk(tmp_path):
    folder = tmp_path / "disk"
    folder.mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=4m", "tmpfs", folder]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("a small file system cannot be mounted")
    yield folder
    subprocess.run(["umount", "--lazy", folder], check=True)


def fill(folder, spare):
    (folder / "filler").write_bytes(bytes(max(shutil.disk_usage(folder).free - spare, 0)))


@pytest.mark.parametrize("spare", [0, 200_000, 500_000])
def test_a_full_disk_is_named_and_loses_nothing(nightly, archive, small_disk, tmp_path, spare):
    out = small_disk / "out"
    nightly(out=out)
    before = shutil.copytree(out, tmp_path / "before")
    for number in range(4, 7):
        write_star(archive / f"{number}.fits", number)
    fill(small_disk, spare)
    with pytest.raises(SurveyScorerError, match="No space left"):
        nightly(out=out)
    assert_same_tables(out, before)

    (small_disk / "filler").unlink()
    nightly(out=out)
    nightly(out=before)
    assert_same_tables(out, before)


@pytest.mark.parametrize("version", [1, 2])
def test_clean_frees_space_on_a_full_disk(nightly, archive, small_disk, version):
    out = small_disk / "out"
    if version == 1:
        shutil.copytree(VERSION_1 / "results", out)
        left_by_a_kill = out / "store.zarr" / ("f" * 16)
        shutil.copytree(out / "store.zarr/b8ba677a7e7347ee", left_by_a_kill)
    else:
        nightly(out=out)
        write_star(archive / "0.fits", 7)
        nightly(out=out)
    fill(small_disk, 0)
    assert clean(out).freed_bytes > 200_000
    assert shutil.disk_usage(small_disk).free > 200_000
    assert verify(out).sound


@pytest.mark.integration
def test_eight_cold_workers_with_a_read_only_install_and_home_and_128_files(
    nightly, archive, depth_model, tmp_path
):
    for number in range(4, 16):
        write_star(archive / f"{number}.fits", number)
    frozen = tmp_path / "frozen"
    ignore = shutil.ignore_patterns("__pycache__")
    shutil.copytree(Path(survey_scorer.__file__).parent, frozen / "survey_scorer", ignore=ignore)
    # A read-only mount, since permissions do not bind root.
    script = (
        f"mount --bind {frozen} {frozen} && mount -o remount,ro,bind {frozen} && "
        f'cd {frozen} && ulimit -n 128 && exec "$@"'
    )
    prefix = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    where = [*prefix, sys.executable, "-c", "import survey_scorer; print(survey_scorer.__file__)"]
    assert subprocess.check_output(where, text=True).startswith(str(frozen))
    status, output = command(
        "run", archive, "--out", tmp_path / "out", "--model", depth_model, "--workers", 8,
        prefix=prefix, env={"HOME": str(frozen), "XDG_CACHE_HOME": str(frozen)},
    )  # fmt: skip
    assert status == 0, output
    nightly(out=tmp_path / "undisturbed")
    assert_same_tables(tmp_path / "out", tmp_path / "undisturbed")


@pytest.mark.integration
def test_eight_cold_workers_fill_one_numba_cache(nightly, archive, depth_model, tmp_path):
    for number in range(4, 16):
        write_star(archive / f"{number}.fits", number)
    nightly(out=tmp_path / "undisturbed")
    for out, workers in ("cold", 8), ("warm", 1):
        status, output = command(
            "run", archive, "--out", tmp_path / out, "--model", depth_model, "--workers", workers,
            env={"NUMBA_CACHE_DIR": str(tmp_path / "cache")},
        )  # fmt: skip
        assert status == 0, output
        assert_same_tables(tmp_path / out, tmp_path / "undisturbed")
