"""Time `run` on one core, against the scripts of `peers.py` on the same files."""

import os
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import peers
from benchmarks.bench import SMALL_SHARE, Bench, report, show
from benchmarks.trials import REPEATS, least_seconds
from benchmarks.workload import desi_archive, lamost_archive
from survey_scorer.model.bundle import Bundle, load_bundle
from survey_scorer.model.scorer import Scorer
from survey_scorer.runs.cluster import keep_freed_memory
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import to_stored

#: A script has no fixed costs to spread, so it is timed on this many of the files.
PEER_FILES = 192
LAMOST_PER_HARPS = 6


def harps(bench: Bench) -> None:
    for layout, target in ("s1d", 2), ("phase3", 2.5):
        small, large = bench.harps_archives(layout, bench.folder / layout)
        tuned = _script_ms(large, load_bundle(bench.reference), tuned=True)
        ours = _our_ms(bench, small, large, bench.reference)
        what = f"HARPS {layout}, basic ensemble, over the tuned script's rate"
        report(what, tuned / ours, f">= {target}")
        usual = _script_ms(large, load_bundle(), tuned=False)
        ours = _our_ms(bench, small, large, None)
        report(f"HARPS {layout}, starter, over the astropy script's rate", usual / ours, ">= 5")
        shutil.rmtree(bench.folder / layout)


def surveys(bench: Bench) -> None:
    folder, count = bench.folder / "surveys", LAMOST_PER_HARPS * bench.spectra
    small = lamost_archive(folder / "few", int(SMALL_SHARE * count))
    large = lamost_archive(folder / "many", count)
    usual = _script_ms(large, load_bundle(), tuned=False)
    lamost = _our_ms(bench, small, large, None)
    report("LAMOST .fits.gz, over the astropy script's rate", usual / lamost, ">= 3")
    rows = min(count // 4, 1000)
    small, large = desi_archive(folder / "one", 1, rows), desi_archive(folder / "four", 4, rows)
    desi = _our_ms(bench, small, large, None)
    report(f"DESI files of {rows:,} spectra, over our rate on LAMOST", lamost / desi, ">= 1")
    shutil.rmtree(folder)


def _our_ms(bench: Bench, small: Path, large: Path, model: Path | None) -> float:
    models = [model] * (1 + REPEATS)
    figures = bench.ours.trial("runs", small=small, large=large, models=models, rescore=False)
    show("survey-scorer", figures)
    return figures["ms"]


def _script_ms(archive: Path, bundle: Bundle, *, tuned: bool) -> float:
    """Time a script for each spectrum, with its best batch size and our workers' allocator."""
    script, batch_size = (peers.tuned_script, 16) if tuned else (peers.astropy_script, 64)
    paths = sorted(archive.rglob("*.fits*"))[:PEER_FILES]
    prepare, model = script(bundle.manifest.preprocessing), peers.open_model(bundle.graph)
    difference = _check_input(paths[:4], prepare, bundle, blurs=not tuned)
    _, votes = zip(*peers.vote(paths[:4], prepare, model, batch_size), strict=True)
    expected = Scorer(bundle, "cpu").predict(np.stack([prepare(path)[1] for path in paths[:4]]))
    np.testing.assert_allclose(votes, expected.votes, atol=1e-5)

    keep_freed_memory()
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        seconds = least_seconds(lambda: peers.vote(paths, prepare, model, batch_size))
    finally:
        os.sched_setaffinity(0, cores)
    milliseconds = 1000 * seconds / len(paths)
    print(f"  {script.__name__}: ms {milliseconds:.2f}; its input is ours to {difference:.0e}")
    return milliseconds


def _check_input(
    paths: list[Path], prepare: peers.Prepare, bundle: Bundle, *, blurs: bool
) -> float:
    """Give the median difference of a script's input from ours, with the same steps left out.

    It must be under a fifth of the input's own median distance from 1.
    """
    preprocessing, worst = bundle.manifest.preprocessing, 0.0
    for path in paths:
        stored = to_stored(read_exposure(path))
        power = stored.measured.resolving_power if blurs else preprocessing.resolving_power
        measured = replace(stored.measured, rv_kms=None, resolving_power=power)
        ours = normalise(replace(stored, measured=measured), preprocessing).flux
        difference = float(np.median(np.abs(prepare(path)[1] - ours)))
        assert difference < 0.2 * np.median(np.abs(ours - 1)), f"{path}: off by {difference}"
        worst = max(worst, difference)
    return worst
