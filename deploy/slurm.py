"""Run `survey-scorer run` with its workers in Slurm jobs, which end when it does.

Other arguments go to `survey-scorer run`, whose exit status is this script's. The partition,
account, time limit and network interface come from `jobqueue.slurm` in Dask's configuration.

Example: python deploy/slurm.py --jobs 8 --gpus 1 --config pipelines/backfill.toml
"""

import argparse
import asyncio
import contextlib
import logging
import signal
import subprocess
import sys
from typing import Any

import dask
from dask_jobqueue.slurm import SLURMJob
from distributed import Scheduler, Security

#: Dask's HTTP server asks for no certificate, and cannot be turned off.
LOOPBACK = "127.0.0.1:0"
POLL_SECONDS = 30

Jobs = dict[str, dict[str, Any]]


def describe_jobs(jobs: int, cores: int, gpus: int, gpu_queue: str | None) -> Jobs:
    """The options of each job, by name. Jobs inherit DASK_CONFIG, and with it the certificate."""
    arguments = ["--protocol", "tls", "--no-dashboard", "--dashboard-address", LOOPBACK]
    arguments += dask.config.get("jobqueue.slurm.worker-extra-args")
    cpu: dict[str, Any] = {
        "cores": cores,
        "processes": cores,
        "memory": f"{cores}GiB",
        "job_mem": f"{cores + 1}G",  # so that a nanny stops one worker before Slurm stops them all
        "worker_extra_args": arguments,
    }
    gpu: dict[str, Any] = {
        "cores": 4,
        "processes": 1,
        "memory": "8GiB",
        "queue": gpu_queue,
        "job_extra_directives": [
            *dask.config.get("jobqueue.slurm.job-extra-directives"),
            "--gres=gpu:1",  # Slurm then sets CUDA_VISIBLE_DEVICES
        ],
        "worker_extra_args": [*arguments, "--resources", "GPU=1"],
    }
    return {f"cpu-{n}": cpu for n in range(jobs)} | {f"gpu-{n}": gpu for n in range(gpus)}


def have_ended(job_ids: set[str]) -> bool:
    queue = subprocess.run(["squeue", "--me", "-ho", "%A"], capture_output=True, text=True)
    return queue.returncode == 0 and job_ids.isdisjoint(queue.stdout.split())


async def run_on(jobs: Jobs, arguments: list[str]) -> int:
    """Submits the jobs one by one, because `SLURMCluster` allows only one kind."""
    scheduler = Scheduler(
        protocol="tls",
        interface=dask.config.get("jobqueue.slurm.interface"),
        port=0,
        dashboard=False,
        dashboard_address=LOOPBACK,
    )
    async with scheduler, contextlib.AsyncExitStack() as submitted:
        job_ids = set()
        for name, options in jobs.items():
            job = await submitted.enter_async_context(SLURMJob(scheduler.address, name, **options))
            job_ids.add(job.job_id)
        command = [sys.executable, "-m", "survey_scorer", "run", "--scheduler", scheduler.address]
        run = await asyncio.create_subprocess_exec(*command, *arguments)
        while True:
            with contextlib.suppress(TimeoutError):
                return await asyncio.wait_for(run.wait(), POLL_SECONDS)
            if await asyncio.to_thread(have_ended, job_ids):  # the run would take them for queued
                run.terminate()
                await run.wait()
                raise RuntimeError("every job has ended; see slurm-*.out. Run again to carry on.")


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter, allow_abbrev=False
    )
    parser.add_argument("--jobs", type=int, default=4, help="jobs of CPU workers (4)")
    parser.add_argument("--cores", type=int, default=16, help="workers in each of those (16)")
    parser.add_argument("--gpus", type=int, default=0, help="jobs of one GPU worker (0)")
    parser.add_argument("--gpu-queue", help="the partition of those, if it is another")
    options, arguments = parser.parse_known_args()
    if min(options.jobs, options.gpus) < 0 or min(options.cores, options.jobs + options.gpus) < 1:
        parser.error("ask for at least one job, of at least one core")
    if not Security().tls_ca_file:  # type: ignore[attr-defined]  # a slot, set by name
        parser.error("no certificate: set DASK_CONFIG to a folder made by deploy/certificates.sh")
    logging.getLogger("distributed").setLevel(logging.CRITICAL)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # that of dask-jobqueue exits with 0
    try:
        return asyncio.run(run_on(describe_jobs(**vars(options)), arguments))
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        return 130


if __name__ == "__main__":
    sys.exit(main())
