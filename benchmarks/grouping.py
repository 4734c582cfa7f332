"""Measure the time, memory and accuracy of grouping a simulated archive's headers into stars.

    python -m benchmarks.grouping [--stars 7000] [--spectra 300000]

Each case runs in a process of its own, so that its peak memory is its own.
"""

import argparse
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.stars.grouping import group_stars


def simulate_headers(
    stars: int, spectra: int, nameless: float, rng: np.random.Generator
) -> tuple[pd.DataFrame, NDArray[np.int64]]:
    """Simulate twenty years of pointings at moving stars, and give each row's true star too.

    Each star has several names. One in fifty is a companion, 5 to 60 arcsec from the one before.
    """
    ra, dec = rng.uniform(0, 360, stars), np.degrees(np.arcsin(rng.uniform(-0.999, 0.5, stars)))
    motion = np.minimum(rng.lognormal(-1.8, 1.2, stars), 10.3)
    companions = np.arange(1, stars, 50)
    ra[companions], motion[companions] = ra[companions - 1], motion[companions - 1]
    dec[companions] = dec[companions - 1] + rng.uniform(5, 60, len(companions)) / 3600
    share = rng.lognormal(0, 1.5, stars)
    star = np.r_[np.arange(stars), rng.choice(stars, spectra - stars, p=share / share.sum())]
    year, feros = rng.uniform(4, 24, spectra), rng.random(spectra) < 0.1
    east, north = rng.normal(size=(2, spectra)) * np.where(feros, 40, 5) / 3600
    styles = ("HD{}", "HD {:06}", "HD-{}_std_rv", "HIP{}")
    spellings = np.array([[style.format(n + 1) for style in styles] for n in range(stars)], object)
    names = spellings[star, rng.choice(4, spectra, p=[0.6, 0.2, 0.1, 0.1])]
    names[rng.random(spectra) < nameless] = None
    headers = {
        "star": names,
        "ra": (ra[star] + east / np.cos(np.radians(dec[star]))) % 360,
        "dec": dec[star] + north + motion[star] * year / 3600,
        "mjd": 51544.5 + 365.25 * year,
        "instrument": np.array(["HARPS", "FEROS"], object)[feros.astype(int)],
    }
    return pd.DataFrame(headers), star


def measure(stars: int, spectra: int, nameless: float) -> dict[str, Any]:
    headers, truth = simulate_headers(stars, spectra, nameless, np.random.default_rng(0))
    start = time.process_time()
    found = group_stars(headers)
    seconds = time.process_time() - start
    pairs = pd.DataFrame({"truth": truth, "found": found.index}).value_counts()
    return {
        "stars": stars,
        "spectra": spectra,
        "nameless": f"{nameless:.0%}",
        "CPU s": round(seconds, 1),
        "peak MB": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024,
        "found": len(found.table),
        "doubtful": int(found.table["doubtful"].sum()),
        "with another star": f"{1 - pairs.groupby('found').max().sum() / spectra:.2%}",
        "split off": f"{1 - pairs.groupby('truth').max().sum() / spectra:.2%}",
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stars", type=int, default=7000)
    parser.add_argument("--spectra", type=int, default=300_000)
    size = parser.parse_args()
    cases = [(1, 0.05), (10, 0.05), (1, 1.0)]
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        rows = [
            pool.submit(measure, size.stars * scale, size.spectra * scale, nameless).result()
            for scale, nameless in cases
        ]
    print(pd.DataFrame(rows).to_string(index=False))
    print(f"Ten times the archive took {rows[1]['CPU s'] / rows[0]['CPU s']:.1f} times as long.")
