"""Real `dask scheduler`, `dask worker` and `survey-scorer` processes, on loopback."""

import contextlib
import os
import signal
import socket
import subprocess
import sys
import time

import psutil


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def wait_until(condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def kill_group(process):
    with contextlib.suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def start_command(*arguments, env=(), prefix=()):
    """`survey-scorer ARGUMENTS`, in a process group of its own, with all output in `stdout`."""
    return subprocess.Popen(
        [*prefix, sys.executable, "-m", "survey_scorer", *map(str, arguments)],
        env=os.environ | dict(env),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        start_new_session=True,
        # Under a shell's `&` the tests inherit an ignored SIGINT, and would pass that on.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )


def finish(process, seconds=400):
    """The exit status and the output, which may hold no traceback."""
    try:
        output, _ = process.communicate(timeout=seconds)
    finally:
        kill_group(process)
    assert "Traceback" not in output, output
    return process.returncode, output


def command(*arguments, **options):
    return finish(start_command(*arguments, **options))


class Cluster(contextlib.ExitStack):
    """A scheduler, to which `add_worker` adds workers. Leaving the context kills them all."""

    def __init__(self, folder, *, env=(), protocol="tcp"):
        super().__init__()
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.env, self.workers = folder, os.environ | dict(env), []
        port = free_port()
        self.address = f"{protocol}://127.0.0.1:{port}"
        self.scheduler = self._start(
            "scheduler", "--host", "127.0.0.1", "--port", port, "--protocol", protocol
        )
        wait_until(lambda: is_listening(port))

    def add_worker(self, *options, env=()):
        """Returns once it has joined."""
        joined = self._log().count("Register worker")
        options = ("--host", "127.0.0.1", "--nthreads", 1, "--local-directory", ".", *options)
        self.workers.append(self._start("worker", self.address, *options, env=env))
        wait_until(lambda: self._log().count("Register worker") > joined)
        return self.workers[-1]

    def kill_worker(self, index, number=signal.SIGKILL):
        """Signal the worker's own process. If that dies, its nanny starts another."""
        for child in psutil.Process(self.workers[index].pid).children():
            with contextlib.suppress(psutil.Error):
                if "resource_tracker" not in " ".join(child.cmdline()):
                    child.send_signal(number)

    def _log(self):
        return (self.folder / "scheduler.log").read_text()

    def _start(self, role, *options, env=()):
        options += ("--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        with (self.folder / f"{role}.log").open("a") as log:
            process = subprocess.Popen(
                [sys.executable, "-m", "dask", role, *map(str, options)],
                cwd=self.folder,
                env=self.env | dict(env),
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
        self.callback(kill_group, process)
        return process
