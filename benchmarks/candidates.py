"""Time and memory of turning a simulated archive's scores into candidates.

    python benchmarks/candidates.py [--stars 7000] [--spectra 300000]

Each case reads its scores from Parquet in a process of its own, as a run would hold them.
"""

import argparse
import datetime
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
from grouping import simulate_headers

from survey_scorer.model.manifest import Manifest, OccurrenceLaw, TrainingStar
from survey_scorer.results.catalogue import SCORES_SCHEMA
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.stars.planets import read_planets
from survey_scorer.targets.ranking import rank_stars

LAW = OccurrenceLaw(feh_error=0.1)


def simulate_scores(stars: int, spectra: int) -> pa.Table:
    """Scores without votes. One spectrum in ten is flagged, and one in fifty is a copy."""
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
    schema = SCORES_SCHEMA.remove(SCORES_SCHEMA.get_field_index("votes"))
    return pa.table({f.name: columns.get(f.name, pa.nulls(spectra)) for f in schema}).cast(schema)


def write_scores(stars: int, spectra: int, path: Path) -> None:
    pq.write_table(simulate_scores(stars, spectra), path)


def measure(path: Path) -> dict[str, float]:
    names = [f"HD {n}" for n in range(1, 8000, 2)]
    planets = {"pl_name": names, "hostname": names, "pl_bmassj": 1.0, "pl_bmassjlim": 0}
    pd.DataFrame(planets).to_csv(path.with_name("planets.csv"), index=False)
    hosts = read_planets(path.with_name("planets.csv"))
    manifest = Manifest(
        name="benchmark", meaning="Nothing.", trained_on="nothing", preprocessing=Preprocessing(),
        voters=(0,), parameters=("teff", "logg", "feh"), score=LAW,
        training_stars=[TrainingStar(name=name) for name in names[:1000]],
    )  # fmt: skip
    scores = pq.read_table(path)
    start = time.process_time()
    candidates = rank_stars(scores.to_pandas(), manifest, hosts).candidates
    return {
        "spectra": len(scores),
        "candidates": len(candidates),
        "CPU s": round(time.process_time() - start, 1),
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stars", type=int, default=7000)
    parser.add_argument("--spectra", type=int, default=300_000)
    size, rows = parser.parse_args(), []
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, max_tasks_per_child=1) as pool,
    ):
        path = Path(folder) / "scores.parquet"
        for scale in (1, 10):
            pool.submit(write_scores, size.stars * scale, size.spectra * scale, path).result()
            rows.append(pool.submit(measure, path).result())
    print(pd.DataFrame(rows).to_string(index=False))
    print(f"Ten times the archive took {rows[1]['CPU s'] / rows[0]['CPU s']:.1f} times as long.")
