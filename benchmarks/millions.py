"""Measure the client's time and memory on a survey of millions, from listing to publishing.

    python -m benchmarks.millions [--spectra 1000000 10000000] [--folder FOLDER]

The scheduler and two workers are real processes. The workers answer with the made-up rows of
`stand_in.py`, but they rank the stars in earnest. The archive is as many empty files as there are
spectra. Ten million need 30 GB of disk.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from distributed import Client

from benchmarks.workload import peak_megabytes, peak_of
from tests.clusters import Cluster, command

FOLDER_FILES = 1000
ADDED = 10_000
#: The size of a LAMOST file, which decides how many go into a batch.
FILE_BYTES = 60_000
NIGHTS = ("--site", "lapalma", "--from", "2027-03-01", "--to", "2027-03-07")
FILTERS = ("--top", 30, "--min-snr", 50, "--max-p-companion", 0.5, *NIGHTS)


def grow_archive(archive: Path, count: int) -> None:
    """Add files until there are `count`. Those of a folder are links to one blank file."""
    for first in range(0, count, FOLDER_FILES):
        folder = archive / f"{first // FOLDER_FILES:05d}"
        if folder.exists():
            continue
        folder.mkdir(parents=True)
        names = [
            f"{folder}/spec-55859-F5902_sp01-{first + n:08d}.fits.gz" for n in range(FOLDER_FILES)
        ]
        with Path(names[0]).open("wb") as stream:
            stream.truncate(FILE_BYTES)
        for name in names[1:]:
            os.link(names[0], name)


def timed_run(name: str, archive: Path, out: Path, cluster: Cluster) -> float:
    """Do a run, print its figures, and give its seconds."""
    started = time.perf_counter()
    arguments = ["-m", "benchmarks.timed_run", str(archive), str(out), cluster.address]
    printed = subprocess.run(
        [sys.executable, *arguments], check=True, stdout=subprocess.PIPE
    ).stdout
    seconds, figures = time.perf_counter() - started, json.loads(printed)
    phases = ", ".join(f"{phase} {took:.0f}" for phase, took in figures["seconds"].items())
    print(
        f"{name}: {figures['counts']}, {figures['stars']:,} stars\n"
        f"  {seconds:.0f} s, {seconds - figures['seconds']['list']:.0f} beyond listing ({phases})\n"
        f"  client: {figures['client_mb']:.0f} MB (target 4,000), and while workers run "
        f"{figures['client_ms']:.3f} ms a spectrum (target 0.05 in a backfill)",
        flush=True,
    )
    return seconds


def timed(*arguments: object) -> float:
    started = time.perf_counter()
    status, output = command(*arguments)
    assert status == 0, output
    return time.perf_counter() - started


def survey(folder: Path, spectra: int) -> float:
    """Measure a backfill, the runs after it and the commands. Gives the backfill's seconds."""
    archive, out = folder / "archive", folder / f"out-{spectra}"
    grow_archive(archive, spectra)
    with Cluster(folder / "cluster", env={"SURVEY_SPECTRA": str(spectra)}) as cluster:
        for _ in range(2):
            cluster.add_worker("--preload", Path(__file__).resolve().with_name("stand_in.py"))
        seconds = timed_run(f"Backfill of {spectra:,}", archive, out, cluster)
        grow_archive(archive, spectra + ADDED)
        timed_run(f"A run that adds {ADDED:,} (target 300 s beyond listing)", archive, out, cluster)
        timed_run("A run with nothing new", archive, out, cluster)
        with Client(cluster.address) as client:
            worker, scheduler = peak_megabytes(client), peak_of(cluster.scheduler.pid)
    print(f"Largest worker {worker:.0f} MB, scheduler {scheduler:.0f} MB")
    print(f"candidates with filters: {timed('candidates', out, *FILTERS):.1f} s (target 5)")
    print(f"report: {timed('report', out, '--out', folder / 'report.html'):.1f} s, ", end="")
    print(f"{(folder / 'report.html').stat().st_size / 1e6:.1f} MB (target 10)")
    print(f"status: {timed('status', out):.1f} s, diff: {timed('diff', out):.1f} s", flush=True)
    return seconds


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spectra", type=int, nargs="+", default=[10**6, 10**7])
    parser.add_argument("--folder", type=Path, help="an empty folder in which to leave it all")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        sizes = sorted(arguments.spectra)
        times = [survey(arguments.folder or Path(scratch), size) for size in sizes]
    if len(sizes) > 1:
        growth = f"{sizes[-1] / sizes[0]:.0f} times the spectra: {times[-1] / times[0]:.1f} times"
        print(f"{growth} the time (target 12 for 10)")
