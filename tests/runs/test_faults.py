"""Faults, on real `dask scheduler` and `dask worker` processes."""

import os
import random
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import dask
import pytest
from distributed import Client

import survey_scorer
from survey_scorer.errors import SurveyScorerError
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
from tests.outputs import assert_same_tables, by_file
from tests.soak import VICTIMS, Soak

#: Makes a worker note its name in `scored_by` when it scores, and die on some files.
PRELOAD = """
import os
from survey_scorer.model.scorer import Scorer
from survey_scorer.runs import tasks

def dask_setup(worker):
    read, judge = tasks.read_spectrum, Scorer.judge

    def read_or_die(content):
        if content == b"poison":
            print(file=open("deaths", "a"), flush=True)
            os._exit(1)
        return read(content)

    def judge_and_sign(self, spectra):
        print(worker.name, file=open("scored_by", "a"), flush=True)
        return judge(self, spectra)

    tasks.read_spectrum, Scorer.judge = read_or_die, judge_and_sign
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


def test_gpu_workers_score_and_their_loss_does_not_hang_the_run(
    on_cluster, cluster, undisturbed, tmp_path
):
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


def test_ctrl_c_ends_the_run_quietly_and_a_rerun_finishes_it(
    nightly, archive, depth_model, tmp_path
):
    for number in range(4, 300):
        os.link(archive / f"{number % 4}.fits", archive / f"{number}.fits")
    process = start_command("run", archive, "--out", tmp_path / "out", "--model", depth_model)
    wait_until(lambda: any((tmp_path / "out/ledger").glob("*.parquet")))
    os.killpg(process.pid, signal.SIGINT)
    assert finish(process)[0] == 130
    assert 0 < nightly().read < 300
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
