"""Memory and time as the archive grows, on real `dask scheduler` and `dask worker` processes.

    python -m benchmarks.scale [--inputs 300000]

Workers really score 1,000 and 10,000 full-size spectra. For the 300,000 inputs, whose store would
take 100 GB, they answer with made-up scored rows of 7,000 stars: that part measures the client
and the scheduler, which do all that they would in earnest.
"""

import argparse
import contextlib
import shutil
import tempfile
import threading
import time
from collections.abc import Sequence
from pathlib import Path

from distributed import Client

from benchmarks.reference import write_reference_bundle
from benchmarks.workload import distinct_archive, harps_files, link_archive, peak_megabytes, peak_of
from survey_scorer.results.output import Output
from survey_scorer.results.record import RunRecord, read_records
from tests.clusters import Cluster, finish, start_command

STAND_IN = """
import numpy as np
from survey_scorer.columns import to_table
from survey_scorer.model.verdict import Verdict
from survey_scorer.results.rows import ScoreRow, SpectrumRow, FileRow
from survey_scorer.runs import tasks
from survey_scorer.spectra.exposure import Observation
from survey_scorer.spectra.measurements import Measurements

def answer(task, batch):
    rng = np.random.default_rng()
    array, files, spectra, scores = rng.bytes(8).hex(), [], [], []
    for index, file in enumerate(batch.files):
        star, content = int(rng.integers(1, 7001)), f"{rng.bytes(8).hex()}-{rng.bytes(8).hex()}"
        mjd = rng.uniform(53000, 61000)
        header = Observation(f"HD {star}", star * 0.05, star % 120 - 89, mjd, "HARPS", True)
        measured = Measurements(100.0, 115e3, rng.normal(20, 0.005), 8.0, 0.2, False, 0.003, False)
        verdict = Verdict(1.0, rng.random(), rng.random(25).tolist())
        files.append(file.read_as(content))
        spectra.append(SpectrumRow(content, 0, header, measured, content[:16], array, index))
        model, provider = task.scorer.model_id, task.scorer.provider
        scores.append(ScoreRow(content, 0, model, provider=provider, verdict=verdict))
    return tasks.Outcome(
        to_table(FileRow, files), to_table(SpectrumRow, spectra), to_table(ScoreRow, scores)
    )

def dask_setup(_):
    tasks.Task.carry_out = answer
"""


def night(
    archive: Path, out: Path, model: Path, cluster: Cluster
) -> tuple[float, float, float, RunRecord]:
    """Seconds to the first line and to the end, the client's peak MB, and the run's record."""
    started, peaks = time.perf_counter(), [0.0]
    process = start_command(
        "run", archive, "--out", out, "--model", model, "--scheduler", cluster.address
    )

    def watch() -> None:
        with contextlib.suppress(OSError, TypeError):  # until the process is gone
            while True:
                peaks[0] = peak_of(process.pid)
                time.sleep(0.05)

    threading.Thread(target=watch, daemon=True).start()
    process.stdout.readline()
    first_line = time.perf_counter() - started
    status, output = finish(process, seconds=3600)
    assert status == 0, output
    return first_line, time.perf_counter() - started, peaks[0], read_records(Output(out), last=1)[0]


def growing(files: Sequence[Path], model: Path, folder: Path) -> None:
    results = []
    for count in 1000, 10_000:
        archive = distinct_archive(files, folder / f"archive-{count}", count)
        with Cluster(folder / f"cluster-{count}") as cluster:
            cluster.add_worker()
            _, seconds, _, _ = night(archive, folder / "out", model, cluster)
            with Client(cluster.address) as client:
                results.append((seconds, peak_megabytes(client)))
        shutil.rmtree(folder / "out")
        print(f"{count:,} spectra: {seconds:.1f} s, worker {results[-1][1]:.0f} MB", flush=True)
    time_ratio, memory_ratio = (large / small for small, large in zip(*results, strict=True))
    print(f"Ten times the spectra: {time_ratio:.1f} times the time (target <= 10), ", end="")
    print(f"{memory_ratio:.2f} times the worker's memory (target <= 1.2)")


def whole_archive(files: Sequence[Path], model: Path, folder: Path, count: int) -> None:
    archive = link_archive(files, folder / "archive", count)
    with Cluster(folder / "cluster") as cluster:
        (cluster.folder / "stand_in.py").write_text(STAND_IN)
        cluster.add_worker("--preload", "stand_in.py")
        for name in "backfill", "night with nothing new":
            first_line, seconds, client, record = night(archive, folder / "out", model, cluster)
            assert record.counts == {"scored": count}
            listing = record.seconds["list"]
            print(
                f"{count:,} inputs, {name}: first line after {first_line:.2f} s (target < 3), "
                f"listing {listing:.1f} s, {seconds - listing:.1f} s beyond it, "
                f"at most {record.most_tasks_in_flight} tasks in flight, client {client:.0f} MB, "
                f"scheduler {peak_of(cluster.scheduler.pid):.0f} MB (targets < 1000)",
                flush=True,
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--inputs", type=int, default=300_000)
    parser.add_argument("--only", choices=["growing", "whole"])
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_reference_bundle(folder / "reference")
        files = harps_files(folder)["s1d"]
        if arguments.only != "whole":
            growing(files, folder / "reference", folder)
        if arguments.only != "growing":
            whole_archive(files, folder / "reference", folder, arguments.inputs)
