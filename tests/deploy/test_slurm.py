"""deploy/slurm.py on a real Slurm of one node, on loopback, whose GPU is a stand-in."""

import contextlib
import getpass
import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
import pytest

from survey_scorer.results.published import read_scores
from tests.clusters import finish, free_port, kill_group, wait_until

pytestmark = pytest.mark.integration

SLURM_CONF = """
ClusterName=test
SlurmctldHost=localhost(127.0.0.1)
SlurmctldPort={controller_port}
SlurmdPort={node_port}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser={user}
SlurmdUser={user}
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SlurmdParameters=config_overrides
GresTypes=gpu
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8 RealMemory=16000 Gres=gpu:1
PartitionName=main Nodes=localhost Default=YES
PartitionName=gpus Nodes=localhost
"""


def ask(*arguments):
    return subprocess.run(arguments, capture_output=True, text=True).stdout.strip()


def listening_hosts(processes):
    hosts = set()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            hosts |= {c.laddr.ip for c in process.net_connections() if c.status == "LISTEN"}
    return hosts


@pytest.fixture(scope="module")
def slurm():
    """The daemons' processes."""
    assert shutil.which("slurmctld"), "run `make integration`, which installs Slurm"
    if not socket.gethostbyname(socket.gethostname()).startswith("127."):
        pytest.skip("Slurm listens on the address of this host's name, which is not loopback")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        folder.chmod(0o755)  # munged insists, and pytest's folders are private
        ports = {"controller_port": free_port(), "node_port": free_port()}
        settings = SLURM_CONF.format(folder=folder, user=getpass.getuser(), **ports)
        (folder / "slurm.conf").write_text(settings)
        (folder / "gres.conf").write_text("Name=gpu File=/dev/null\n")
        (folder / "spool").mkdir()
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.setenv("SLURM_CONF", str(folder / "slurm.conf"))

        def start(*arguments):
            process = subprocess.Popen(arguments, start_new_session=True)
            stack.callback(kill_group, process)
            return psutil.Process(process.pid)

        subprocess.run(["mungekey", f"--keyfile={folder}/munge.key-file"], check=True)
        files = ("socket", "key-file", "pid-file", "seed-file")
        start("munged", "--foreground", *(f"--{name}={folder}/munge.{name}" for name in files))
        wait_until((folder / "munge.socket").exists, 30)
        daemons = [start("slurmctld", "-D"), start("slurmd", "-D", "-N", "localhost")]
        wait_until(lambda: ask("sinfo", "-h", "-p", "main", "-o", "%T") == "idle", 60)
        yield daemons
        ask("scancel", "--me")
        wait_until(lambda: not ask("squeue", "-h"))


@pytest.fixture
def submit(slurm, root, certify, archive, depth_model, tmp_path, request):
    def submit(*options, **env):
        env = os.environ | {"DASK_JOBQUEUE__SLURM__INTERFACE": "lo"} | certify() | env
        run = archive, "--out", tmp_path / "out", "--model", depth_model
        script = subprocess.Popen(
            [sys.executable, root / "deploy/slurm.py", *run, *options], cwd=tmp_path, env=env,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, start_new_session=True,
        )  # fmt: skip
        request.addfinalizer(lambda: kill_group(script))
        return script

    return submit


@pytest.mark.parametrize(
    ("options", "job", "workers"),
    [
        (["--jobs=1", "--cores=2"], "main 2 N/A", 2),
        (["--jobs=0", "--gpus=1", "--gpu-queue=gpus"], "gpus 4 gres:gpu:1", 1),
    ],
    ids=["cpu", "gpu"],
)
def test_jobs_score_over_tls_and_end_with_the_run(options, job, workers, slurm, submit, tmp_path):
    script, jobs, hosts = submit(*options), set(), set()

    def has_ended():
        jobs.update(ask("squeue", "-h", "-o", "%P %C %b").splitlines())
        ours = [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(tmp_path)]
        hosts.update(listening_hosts([*slurm, *ours]))
        time.sleep(0.5)
        return script.poll() is not None

    wait_until(has_ended)
    status, output = finish(script)
    assert status == 0, output
    assert list(read_scores(tmp_path / "out")["status"]) == ["scored"] * 4
    assert jobs == {job}
    assert hosts == {"127.0.0.1"}
    wait_until(lambda: not ask("squeue", "-h"))
    log = next(tmp_path.glob("slurm-*.out")).read_text()
    assert log.count("Start Nanny at: 'tls://") == workers


def test_without_a_certificate_no_job_is_submitted(submit, tmp_path):
    status, output = finish(submit(DASK_CONFIG=str(tmp_path)))
    assert (status, ask("squeue", "-h")) == (2, "")
    assert "no certificate" in output


def test_a_job_that_slurm_refuses_stops_the_run_with_its_reason(submit):
    status, output = finish(submit("--jobs=1", "--cores=1", "--gpus=1", "--gpu-queue=absent"))
    assert status == 1
    assert "invalid partition" in output
    wait_until(lambda: not ask("squeue", "-h"), 45)


def test_the_run_does_not_wait_for_jobs_that_have_ended(submit):
    script = submit("--jobs=1", "--cores=1", DASK_JOBQUEUE__SLURM__PYTHON="/bin/false")
    status, output = finish(script, 120)
    assert status == 1
    assert "every job has ended" in output


def test_ctrl_c_cancels_jobs_that_are_still_queued(submit, tmp_path):
    script = submit("--cores=1", DASK_JOBQUEUE__SLURM__JOB_EXTRA_DIRECTIVES="['--hold']")
    wait_until((tmp_path / "out").exists)
    assert len(ask("squeue", "-h").splitlines()) == 4
    os.killpg(script.pid, signal.SIGINT)
    status, output = finish(script, 120)
    assert status == 130, output
    assert not ask("squeue", "-h")
