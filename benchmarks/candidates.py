"""Measure the time and memory of turning simulated scores into candidates, and of selecting some.

    python -m benchmarks.candidates [--spectra 300000] [--survey 1000000] [--workers 2]

The archive has telescope pointings, and some forty spectra of each star. The survey has fibres,
and two spectra of each. Each step runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import contextlib
import datetime
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.grouping import simulate_headers
from benchmarks.workload import peak_of
from survey_scorer.model.manifest import Manifest, OccurrenceLaw, TrainingStar
from survey_scorer.results.catalogue import SCORES_SCHEMA
from survey_scorer.results.output import CANDIDATES, PREVIOUS_CANDIDATES, SCORES, VELOCITIES, Output
from survey_scorer.results.published import FORMAT_VERSION, write_published
from survey_scorer.runs.cluster import connect
from survey_scorer.runs.publishing import compare
from survey_scorer.runs.ranking import write_ranking
from survey_scorer.runs.task_pool import TaskPool
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.targets.user_tables import UserTables

LAW = OccurrenceLaw(feh_error=0.1)
FACTS = {"format_version": FORMAT_VERSION, "model_id": "benchmark", "caveats": [], "meaning": ""}
#: How many spectra the next run adds to the survey.
NEW_SPECTRA = 10_000


def archive_scores(spectra: int) -> Iterator[pa.Table]:
    """Simulate an echelle archive's scores. One in ten is flagged, and one in fifty is a copy."""
    stars = spectra * 7 // 300
    rng = np.random.default_rng(0)
    headers, star = simulate_headers(stars, spectra, 0.05, rng)
    feh = rng.normal(-0.1, 0.22, stars)[star] + rng.normal(0, 0.02, spectra)
    flagged = rng.random(spectra) < 0.1
    columns = {
        **{name: pa.array(headers[name]) for name in headers},
        "source": [f"/data/harps/ADP.2014-09-17T11:21:36.{n:07}.fits" for n in range(spectra)],
        "status": pa.repeat("scored", spectra),
        "barycentric": np.ones(spectra, bool),
        "snr": rng.uniform(30, 300, spectra),
        "resolving_power": np.where(headers["instrument"] == "HARPS", 115_000.0, 48_000.0),
        "rv_kms": rng.normal(0, 30, stars)[star] + rng.normal(0, 0.1, spectra),
        "line_fwhm_kms": rng.uniform(7, 12, stars)[star],
        "ca_hk_index": rng.uniform(0.1, 0.5, stars)[star],
        "score": LAW(feh),
        "teff": rng.uniform(4500, 6500, stars)[star],
        "logg": rng.uniform(4, 4.6, stars)[star],
        "feh": feh,
        "quality_flags": [["low_snr"] if flag else [] for flag in flagged],
        "flux_digest": [f"{n - (n % 50 == 1):016x}" for n in range(spectra)],
        "added": pa.repeat(datetime.date(2026, 1, 1), spectra),
    }
    yield as_scores(columns)


def survey_scores(spectra: int, stars: int) -> Iterator[pa.Table]:
    """Simulate LAMOST's scores, at 250 stars to the square degree. A fifth is flagged."""
    rng = np.random.default_rng(0)
    ra = rng.uniform(0, 360, stars)
    dec = np.degrees(np.arcsin(rng.uniform(0, min(stars / 250 / 20_626, 1), stars)))
    true_feh, rv_kms = rng.normal(-0.1, 0.22, stars), rng.normal(0, 30, stars)
    first_seen = rng.permutation(stars)
    for first in range(0, spectra, NEW_SPECTRA * 10):
        rows = np.arange(first, min(first + NEW_SPECTRA * 10, spectra))
        rng, count = np.random.default_rng(first), len(rows)
        star = np.where(rows % 2, rng.integers(0, stars, count), first_seen[rows // 2 % stars])
        feh = true_feh[star] + rng.normal(0, 0.05, count)
        places = zip(ra[star].tolist(), dec[star].tolist(), strict=True)
        same = {"status": "scored", "instrument": "LAMOST", "pointing_arcsec": 2.0}
        same |= {"barycentric": True, "at_rest": False, "resolving_power": 1800.0}
        same |= {"rv_error_kms": 4.0, "added": datetime.date(2026, 1, 1)}
        yield as_scores(
            {
                **{name: pa.repeat(value, count) for name, value in same.items()},
                "source": [f"/data/lamost/dr10/spec-{row:09}.fits.gz" for row in rows.tolist()],
                "star": [f"LAMOST J{a * 2000:09.2f}+{d * 10_000:08.1f}" for a, d in places],
                "ra": ra[star],
                "dec": dec[star],
                "mjd": rng.uniform(56000, 60000, count),
                "snr": rng.uniform(10, 100, count),
                "rv_kms": rv_kms[star] + rng.normal(0, 4, count),
                "line_fwhm_kms": rng.uniform(160, 200, count),
                "score": LAW(feh),
                "teff": rng.normal(5500, 50, count),
                "logg": rng.normal(4.4, 0.1, count),
                "feh": feh,
                "feh_error": rng.uniform(0.05, 0.2, count),
                "quality_flags": [["low_snr"] if flag else [] for flag in rng.random(count) < 0.2],
                "flux_digest": [f"{n:016x}" for n in rng.integers(2**63, size=count).tolist()],
            }
        )


def as_scores(columns: dict[str, Any]) -> pa.Table:
    nulls = pa.nulls(len(columns["source"]))
    return pa.table({n: columns.get(n, nulls) for n in SCORES_SCHEMA.names}).cast(SCORES_SCHEMA)


def write_scores(folder: Path, pages: Callable[[], Iterator[pa.Table]]) -> None:
    write_published(folder / SCORES, SCORES_SCHEMA, pages(), FACTS.copy)


def publish(folder: Path, workers: int) -> dict[str, float]:
    """Time all that a run does once it has written its scores, with 4,000 hosts in a table."""
    rng = np.random.default_rng(0)
    names = [f"HD {n}" for n in range(1, 8000, 2)]
    planets = {"pl_name": names, "hostname": names, "pl_bmassj": 1.0, "pl_bmassjlim": 0}
    planets |= {"ra": rng.uniform(0, 360, 4000), "dec": rng.uniform(-60, 60, 4000)}
    pd.DataFrame(planets).to_csv(folder / "planets.csv", index=False)
    references = UserTables.given(
        {"planets": [str(folder / "planets.csv")], "stars": [], "velocities": []}
    )
    manifest = Manifest(
        name="benchmark",
        meaning="Nothing.",
        trained_on="nothing",
        preprocessing=Preprocessing(),
        voters=(0,),
        parameters=("teff", "logg", "feh"),
        score=LAW,
        training_stars=[TrainingStar(name=name) for name in names[:1000]],
    )
    output, before, worker_peaks = Output(folder), os.times(), [0.0]

    @contextlib.contextmanager
    def cluster() -> Iterator[Any]:
        with connect(workers) as client:
            yield client
            worker_peaks.extend(map(peak_of, client.run(os.getpid).values()))

    with output.draft(CANDIDATES) as candidates, output.draft(VELOCITIES) as velocities:
        pool = TaskPool(cluster)
        write_ranking(folder / SCORES, candidates, velocities, manifest, references, output, pool)
        comparison = compare(output, candidates, folder / SCORES)
        if comparison.has_changed:
            with output.draft(PREVIOUS_CANDIDATES) as copy:
                shutil.copyfile(folder / CANDIDATES, copy)
    user, system, child_user, child_system, wall = np.subtract(os.times(), before)
    return {
        "spectra": pq.read_metadata(folder / SCORES).num_rows,
        "stars": comparison.stars,
        "wall s": wall,
        "client CPU s": user + system,
        "workers' CPU s": child_user + child_system,
        "client MB": peak_of(os.getpid()),
        "worker MB": max(worker_peaks),
    }


def command(*arguments: object) -> dict[str, Any]:
    started = time.perf_counter()
    line = [sys.executable, "-m", "survey_scorer", *map(str, arguments)]
    process = subprocess.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, used = os.wait4(process.pid, 0)
    assert status == 0, line
    return {
        "wall s": time.perf_counter() - started,
        "client CPU s": used.ru_utime + used.ru_stime,
        "client MB": used.ru_maxrss / 1024,
    }


def measure(archive: int, survey: int, workers: int, scratch: Path) -> Iterator[tuple[str, Any]]:
    stars = survey // 2
    cases = [
        ("archive", "archive", partial(archive_scores, archive)),
        ("survey", "survey", partial(survey_scores, survey, stars)),
        ("its next run", "survey", partial(survey_scores, survey + NEW_SPECTRA, stars)),
    ]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        for step, name, pages in cases:
            (scratch / name).mkdir(exist_ok=True)
            pool.submit(write_scores, scratch / name, pages).result()
            yield step, pool.submit(publish, scratch / name, workers).result()
    folder = scratch / "survey"
    filters = ["--top", "30", "--not-known-host", "--min-dec", "1"]
    filters += ["--min-snr", "30", "--max-searched", "0.5"]
    yield "candidates", command("candidates", folder, *filters, "--where", "teff < 5500")
    yield "--join", command("candidates", folder, *filters, "--join", folder / "planets.csv")
    yield "diff", command("diff", folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spectra", type=int, default=300_000)
    parser.add_argument("--survey", type=int, default=1_000_000)
    parser.add_argument("--workers", type=int, default=2)
    size = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        rows = dict(measure(size.spectra, size.survey, size.workers, Path(scratch)))
    print(pd.DataFrame(rows).T.to_string(na_rep="", float_format="{:,.1f}".format))
