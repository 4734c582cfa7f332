"""Measure how a worker's time and memory grow from 1,000 to 10,000 full-size spectra.

    python -m benchmarks.scale

It runs real `dask scheduler` and `dask worker` processes. `millions.py` measures the client.
"""

import shutil
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from distributed import Client

from benchmarks.reference import write_reference_bundle
from benchmarks.workload import distinct_archive, harps_files, peak_megabytes
from tests.clusters import Cluster, finish, start_command


def growing(files: Sequence[Path], model: Path, folder: Path) -> None:
    results = []
    for count in 1000, 10_000:
        archive = distinct_archive(files, folder / f"archive-{count}", count)
        with Cluster(folder / f"cluster-{count}") as cluster:
            cluster.add_worker()
            options = "--out", folder / "out", "--model", model, "--scheduler", cluster.address
            started = time.perf_counter()
            status, output = finish(start_command("run", archive, *options), seconds=3600)
            seconds = time.perf_counter() - started
            assert status == 0, output
            with Client(cluster.address) as client:
                results.append((seconds, peak_megabytes(client)))
        shutil.rmtree(folder / "out")
        print(f"{count:,} spectra: {seconds:.1f} s, worker {results[-1][1]:.0f} MB", flush=True)
    time_ratio, memory_ratio = (large / small for small, large in zip(*results, strict=True))
    print(f"Ten times the spectra: {time_ratio:.1f} times the time (target <= 10), ", end="")
    print(f"{memory_ratio:.2f} times the worker's memory (target <= 1.2)")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_reference_bundle(folder / "reference")
        growing(harps_files(folder)["s1d"], folder / "reference", folder)
