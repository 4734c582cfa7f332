"""Getting a Dask client: of an existing scheduler, or of a cluster on this machine's loopback.

Dask is slow to import and a small run has no use for it, so each function imports what it needs.
"""

import contextlib
import ctypes
import logging
import os
import platform
import signal
import sys
from collections.abc import Iterator
from importlib.machinery import ModuleSpec
from multiprocessing import resource_tracker
from typing import TYPE_CHECKING, Any

from survey_scorer.errors import SurveyScorerError, UsageError

if TYPE_CHECKING:
    from distributed import Client, LocalCluster

#: The Dask resource that marks a worker as having a GPU to itself.
GPU = "GPU"
THREADS_PER_GPU = 4
#: The memory that one worker needs.
BYTES_PER_WORKER = 2**30

#: The numbers of two parameters of glibc's `mallopt`.
M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3

LOCAL_CONFIG = {
    # Our queue singles out what kills a worker; Dask's own retries would only kill more of them.
    "distributed.scheduler.allowed-failures": 0,
    "distributed.worker.profile.enabled": False,
    "distributed.admin.system-monitor.gil.enabled": False,
    "distributed.diagnostics.nvml": False,
    "distributed.logging.distributed": "critical",
}


def default_workers() -> int:
    """Count one worker for each core that affinity and cgroups allow, as far as memory lasts."""
    from dask.system import CPU_COUNT
    from distributed.system import MEMORY_LIMIT

    return max(min(CPU_COUNT, MEMORY_LIMIT // BYTES_PER_WORKER), 1)


@contextlib.contextmanager
def connect(
    workers: int | None = None,
    scheduler: str | None = None,
    *,
    gpus: int = 0,
    client: "Client | None" = None,
) -> Iterator["Client"]:
    """Connect to `scheduler`, or start single-threaded `workers` and one more for each GPU.

    A caller's own `client` is used in place of either, and is left open.
    """
    import dask
    from distributed import Client
    from distributed.utils import silence_logging_cmgr

    if client:
        yield client
        return
    if scheduler:
        # When its scheduler dies, Dask logs tracebacks of what we report in a sentence.
        with silence_logging_cmgr(logging.CRITICAL), _remote_client(scheduler) as client:
            yield client
        return
    with (
        dask.config.set(LOCAL_CONFIG),
        main_script_hidden(),
        _local_cluster(workers or default_workers(), gpus) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def keep_freed_memory() -> None:
    """Make glibc keep freed arrays in this process, for reuse. Call this on a worker.

    Dask has glibc hand each back to the kernel, and faulting the pages in again for the next
    spectrum takes longer than the arithmetic.
    """
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(M_MMAP_THRESHOLD, 32 * 2**20)
        mallopt(M_TRIM_THRESHOLD, 256 * 2**20)


def _remote_client(scheduler: str) -> "Client":
    """Connect to a running scheduler, or raise an error that says what to try."""
    from distributed import Client, Security

    class RemoteClient(Client):
        def start(self, **kwargs: Any) -> None:
            try:
                super().start(**kwargs)
            except BaseException:
                self.status = "closed"  # or its finaliser waits a minute, then prints a traceback
                raise

    tls = "set DASK_CONFIG to a folder with its certificate, as deploy/certificates.sh makes one"
    if scheduler.startswith("tls://") and not Security().get_tls_config_for_role("client")["cert"]:
        raise UsageError(f"--scheduler {scheduler} needs a certificate: {tls}")
    try:
        return RemoteClient(scheduler, set_as_default=False)
    except (ValueError, TypeError) as error:
        raise UsageError(f"--scheduler {scheduler}: {error}") from error
    except (OSError, RuntimeError) as error:
        cause = error.__cause__ or error
        refused = isinstance(cause.__cause__ or cause, ConnectionRefusedError)
        hint = "" if refused else f". If it uses TLS, give a tls:// address and {tls}"
        raise SurveyScorerError(f"cannot reach the scheduler {scheduler}: {cause}{hint}") from error


def _gpu_worker_specs(gpus: int, options: dict[str, Any]) -> dict[str, dict[str, Any]]:
    """Describe a worker for each GPU, which sees that GPU alone.

    It has several threads, so that some load and normalise while one has its batch on the GPU.
    """
    from distributed import Nanny

    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    devices = visible.split(",")[:gpus] if visible else map(str, range(gpus))
    shared = options | {"nthreads": THREADS_PER_GPU, "resources": {GPU: 1}}
    return {
        f"gpu-{device}": {
            "cls": Nanny,
            "options": shared | {"env": {"CUDA_VISIBLE_DEVICES": device}},
        }
        for device in devices
    }


def _local_cluster(workers: int, gpus: int) -> "LocalCluster":
    from distributed import LocalCluster

    try:
        with interrupts_held():
            cluster = LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                security=True,  # a key for this run alone, or any user here could run code as us
                dashboard_address=None,
                scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
                memory_limit=0,  # a paused worker would wait for ever: it holds nothing to spill
                silence_logs=logging.CRITICAL,
            )
    except (OSError, RuntimeError) as error:
        cause = error.__cause__ or error
        raise SurveyScorerError(f"cannot start {workers} workers: {cause}. Try fewer.") from error
    if gpus:
        cluster.worker_spec.update(_gpu_worker_specs(gpus, cluster.new_spec["options"]))
        cluster.scale(workers + gpus)
        cluster.wait_for_workers(workers + gpus)
    return cluster


@contextlib.contextmanager
def interrupts_held() -> Iterator[None]:
    """Hide Ctrl-C from the processes that start in this context, so the client alone handles it."""
    if sys.platform == "win32":
        yield
        return
    resource_tracker.ensure_running()  # it lifts the mask of the thread that starts it
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


@contextlib.contextmanager
def main_script_hidden() -> Iterator[None]:
    """Keep new processes from running the caller's script, which then needs no `__main__` guard."""
    main = sys.modules["__main__"]
    spec, main.__spec__ = getattr(main, "__spec__", None), ModuleSpec("__main__", None)
    try:
        yield
    finally:
        main.__spec__ = spec
