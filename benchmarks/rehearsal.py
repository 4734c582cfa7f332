"""Train `training/harps.toml` on simulated spectra, and score with the bundle that it gives.

    python -m benchmarks.rehearsal [--size SHARE] [--workers N] [--folder DIR]

The list is like the paper's: 5,417 spectra of 434 stars, 81 of them hosts, with no [Fe/H] and a few
labels that a table of planets renews. [Fe/H] tells hosts about as well as in real surveys. The
files take 8 GB, and downloading is not part of the time. `--ensemble pretrained`, with 25,000
unlabelled spectra, is then projected from one bin. `--size` scales every number of spectra.
"""

import argparse
import contextlib
import json
import math
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import zarr

from benchmarks.bench import ROOT, report
from benchmarks.workload import peak_megabytes, peak_of
from survey_scorer.evaluation.metrics_text import with_interval
from survey_scorer.labels.splits import make_splits
from survey_scorer.labels.unlabelled import VALIDATION_FOLDS, Unlabelled
from survey_scorer.results.published import read_scores
from survey_scorer.results.store import codec
from survey_scorer.runs.cluster import connect, default_workers, keep_freed_memory
from survey_scorer.runs.inputs import CHUNK_ROWS
from survey_scorer.simulation import Population, Star, draw_stars, observe, write_fits
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.stored import to_stored
from survey_scorer.training.learners import TrainingJob, train_autoencoder, train_voter
from survey_scorer.training.networks.objective import Objective
from survey_scorer.training.recipe import Recipe

RECIPE = ROOT / "training/harps.toml"
COMMAND = (sys.executable, "-m", "survey_scorer")
SPECTRA, STARS, HOSTS, UNLABELLED = 5417, 434, 81, 25_000
#: So many hosts are listed as non-hosts, as if their planets had been found since.
FOUND_SINCE = 3
BIN = 12


def draw_survey(spectra: int) -> list[Star]:
    """Draw the star of each spectrum. At full size a star has from 1 to 24 spectra."""
    count = min(STARS, spectra // 2)
    hosts = round(count * HOSTS / STARS)
    population = Population(
        stars=4 * count, host_fraction=HOSTS / STARS, signal=0.45, feros_fraction=342 / SPECTRA
    )
    drawn = draw_stars(population)
    stars = [star for star in drawn if star.host][:hosts]
    stars += [star for star in drawn if not star.host][: count - hosts]
    shares = np.random.default_rng(0).permutation(count).cumsum()
    further = np.diff(np.round(shares / shares[-1] * (spectra - count)), prepend=0).astype(int)
    return [star for star, more in zip(stars, further, strict=True) for _ in range(1 + more)]


def write_survey(folder: Path, survey: list[Star]) -> None:
    """Write `spectra/`, `list.csv` and `planets.csv`."""
    (folder / "spectra").mkdir()
    rng, rows = np.random.default_rng(0), []
    hosts = list(dict.fromkeys(star for star in survey if star.host))
    for number, star in enumerate(survey):
        exposure = observe(star, snr=rng.uniform(80, 250), seed=rng, mjd=rng.uniform(53e3, 60e3))
        path = f"spectra/{number:05d}.fits"
        write_fits(exposure, folder / path, "s1d" if star.instrument == "HARPS" else "phase3")
        rows.append((path, star.name, "Y" if star in hosts[FOUND_SINCE:] else "N", star.instrument))
    columns = ["Filename", "Target", "Jupiter Host", "Facility"]
    pd.DataFrame(rows, columns=columns).to_csv(folder / "list.csv", index=False)
    planets = [(f"{star.name} b", star.name, 2.0, 0, star.ra, star.dec) for star in hosts]
    columns = ["pl_name", "hostname", "pl_bmassj", "pl_bmassjlim", "ra", "dec"]
    pd.DataFrame(planets, columns=columns).to_csv(folder / "planets.csv", index=False)


@contextlib.contextmanager
def watching_memory(pid: int) -> Iterator[dict[int, float]]:
    """Record the peak memory of a process and of each that it starts, in MB by process id."""
    peaks: dict[int, float] = {}
    ended = threading.Event()

    def watch() -> None:
        while not ended.wait(0.5):
            with contextlib.suppress(psutil.Error, OSError, TypeError):  # one has just ended
                children = psutil.Process(pid).children(recursive=True)
                peaks.update((each, peak_of(each)) for each in (pid, *(c.pid for c in children)))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield peaks
    finally:
        ended.set()


def rehearse(folder: Path, workers: int) -> tuple[float, float]:
    """Train and report. Gives the seconds in all, and those up to the end of the reading."""
    command = [
        *(*COMMAND, "train", "--recipe", str(RECIPE), "--labels", str(folder / "list.csv")),
        *("--planets", str(folder / "planets.csv"), "--out", str(folder / "model")),
        *("--workers", str(workers)),
    ]
    start, lines = time.monotonic(), []
    with (
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as p,
        watching_memory(p.pid) as peaks,
    ):
        for line in p.stdout or ():
            lines.append((time.monotonic() - start, line.rstrip()))
            print(f"  {lines[-1][0]:5.0f} s  {lines[-1][1]}", flush=True)
    seconds = time.monotonic() - start
    if p.returncode:
        raise SystemExit("train failed")

    def first(words: str) -> tuple[float, str]:
        return next((when, line.partition(words)[2]) for when, line in lines if words in line)

    when, forecast = first("will take another ")
    print(f"After {when:.0f} s the forecast was {forecast} It took {(seconds - when) / 60:.1f}.")
    report(f"Minutes from the command to the bundle, on {workers} workers", seconds / 60, "< 60")
    print(f"The client's peak memory was {peaks.pop(p.pid) / 1e3:.2f} GB.")
    report("The largest worker's peak memory, GB", max(peaks.values()) / 1e3, "< 4")
    return seconds, first(" of them hosts.")[0]


def use_bundle(folder: Path, workers: int) -> None:
    """Report the bundle's test, and score a hundred of the spectra with it."""
    test = json.loads((folder / "model/metrics.json").read_text())["test"]
    control = test["controls"]["feh"]
    print(
        f"ROC AUC on {test['n_stars']} test stars: {with_interval(test, 'roc_auc')}. The starter's "
        f"[Fe/H]: {with_interval(control, 'roc_auc')}. Difference: "
        f"{with_interval(control, 'auc_difference')}."
    )
    options = ["--model", folder / "model", "--out", folder / "run", "--workers", workers]
    command = [*COMMAND, "run", folder / "spectra/000*.fits", *options]
    subprocess.run(list(map(str, command)), check=True, capture_output=True)
    status = read_scores(folder / "run")["status"]
    print(f"With that bundle, `run` scored {(status == 'scored').sum()} of {len(status)} spectra.")


def pretrain_one_bin(folder: Path, survey: list[Star], unlabelled: int) -> float:
    """Time one bin's autoencoder and voter in CPU seconds, on noisy copies of a few spectra."""
    recipe = Recipe.load(RECIPE).model_copy(update={"ensemble": "pretrained"})
    preprocessing, rng = recipe.preprocessing, np.random.default_rng(0)
    pixels, inputs = preprocessing.bin_slice(BIN), str(folder / "bin.zarr")
    stars = list(dict.fromkeys(survey))
    some = [normalise(to_stored(observe(star)), preprocessing).flux[pixels] for star in stars[:32]]
    count = len(survey) + unlabelled
    matrix = zarr.create_array(
        inputs,
        shape=(count, preprocessing.grid.pixels),
        chunks=(CHUNK_ROWS, preprocessing.bin_pixels),
        dtype="float32",
        compressors=codec(np.dtype("float32")),
    )
    noise = 0.005 * rng.standard_normal((count, preprocessing.bin_pixels), np.float32)
    matrix[:, pixels] = np.resize(some, noise.shape) + noise
    rows = pd.DataFrame([(s.name, s.host, s.feh) for s in survey], columns=["group", "host", "feh"])
    job = TrainingJob(
        inputs, rows, make_splits(rows), recipe, Objective.of(rows, recipe.targets), 0
    )
    others = len(survey) + rng.permutation(unlabelled)
    validation, fit = np.split(others, [unlabelled // VALIDATION_FOLDS])

    def train_both() -> float:
        keep_freed_memory()
        start = time.process_time()
        autoencoder = train_autoencoder(Unlabelled(inputs, fit, validation), recipe, 0, BIN)
        train_voter(job, BIN, autoencoder.weights)
        return time.process_time() - start

    with connect(workers=1) as client:
        seconds = client.submit(train_both).result()
        print(f"One pretrained bin, with {unlabelled:,} unlabelled spectra: {seconds:.0f} CPU-s.")
        report("Its worker's peak memory, GB", peak_megabytes(client) / 1e3, "< 4")
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=float, default=1.0)
    parser.add_argument("--workers", type=int, default=default_workers())
    parser.add_argument("--folder", help="where to make the scratch folder")
    options = parser.parse_args()
    survey = draw_survey(round(options.size * SPECTRA))
    unlabelled = round(options.size * UNLABELLED)
    with tempfile.TemporaryDirectory(dir=options.folder) as scratch:
        folder = Path(scratch).resolve()
        print(f"Simulating {len(survey):,} spectra of {len(set(survey))} stars", flush=True)
        write_survey(folder, survey)
        whole, reading = rehearse(folder, options.workers)
        use_bundle(folder, options.workers)
        one_bin = pretrain_one_bin(folder, survey, unlabelled)
    # The whole rehearsal stands for the labelled spectra, the controls and the export.
    turns = math.ceil(Recipe.load(RECIPE).preprocessing.bins / options.workers)
    projected = whole + reading * unlabelled / len(survey) + turns * one_bin
    report("Minutes for --ensemble pretrained, projected", projected / 60, "< 180")


if __name__ == "__main__":
    main()
