"""Time this version against 0.1.0: rescoring, `score`, and the commands on small inputs."""

import json
import shutil
import time
from pathlib import Path

from benchmarks.bench import Bench, Version, report, show
from benchmarks.trials import REPEATS
from benchmarks.workload import distinct_archive
from survey_scorer.model.bundle import ENSEMBLE_FILE, MANIFEST_FILE
from survey_scorer.simulation import Population, simulate

#: The keys of a manifest that 0.1.0 needs. The defaults of the rest suit the reference ensemble.
_MANIFEST_KEYS = ("meaning", "trained_on", "voters", "files")
_STARS = 12


def rescoring(bench: Bench, released: Version) -> None:
    folder = bench.folder / "rescoring"
    small, large = bench.harps_archives("s1d", folder)
    models = [_as_version_1(bench.reference, folder / f"model-{n}") for n in range(1 + REPEATS)]
    old, new = _both(bench, released, "runs", small=small, large=large, models=models, rescore=True)
    report("Rescoring HARPS, basic ensemble, over 0.1.0's rate", old["ms"] / new["ms"], ">= 1.6")
    shutil.rmtree(folder)


def in_memory(bench: Bench, released: Version) -> None:
    count = min(bench.spectra, 128)
    archive = distinct_archive(bench.harps["s1d"], bench.folder / "in-memory", count)
    old, new = _both(bench, released, "in_memory", archive=archive, count=count, looped=16)
    report("score() on many HARPS spectra, over 0.1.0's rate", old["many"] / new["many"], ">= 4")
    report("score() on one in a loop, over 0.1.0's rate", old["loop"] / new["loop"], ">= 4")
    shutil.rmtree(archive)


def commands(bench: Bench, released: Version) -> None:
    """Time whole commands on all cores, with one HARPS file or a few simulated stars."""
    folder = bench.folder / "commands"
    labels = simulate(folder, Population(stars=_STARS, per_star=1))
    # The starter flags some simulated stars, and `evaluate` needs both classes among the others.
    labels["host"] = labels.index % 2
    labels.to_csv(folder / "labels.csv", index=False)
    hosts = labels.loc[labels["host"] == 1, "star"]
    planets, spectra = folder / "planets.csv", folder / "spectra"
    giants = "".join(f"{star} b,{star},1,0\n" for star in hosts)
    planets.write_text(f"pl_name,hostname,pl_bmassj,pl_bmassjlim\n{giants}")
    results = {version: folder / f"results-{n}" for n, version in enumerate((released, bench.ours))}
    for version, out in results.items():  # this also compiles the kernels
        version.call("-m", "survey_scorer", "run", spectra, "--out", out)

    new, one = folder / "new", bench.harps["s1d"][0]
    lines: dict[str, list[str | Path]] = {
        "One file": ["run", one, "--out", new / "results"],
        "A run with nothing new": ["run", spectra, "--out", "RESULTS"],
        "report": ["report", "RESULTS"],
        "explain": ["explain", "RESULTS", labels["star"][0]],
        "evaluate": ["evaluate", "--labels", folder / "labels.csv"],
        "labels": ["labels", spectra, "--planets", planets, "--out", new / "labels.csv"],
    }
    for what, line in lines.items():
        seconds: dict[Version, list[float]] = {version: [] for version in results}
        for version in REPEATS * list(results):
            new.mkdir()
            arguments = [results[version] if word == "RESULTS" else word for word in line]
            start = time.perf_counter()
            version.call("-m", "survey_scorer", *arguments)
            seconds[version].append(time.perf_counter() - start)
            shutil.rmtree(new)
        theirs, ours = min(seconds[released]), min(seconds[bench.ours])
        report(f"{what}, over 0.1.0's time ({ours:.2f} s, {theirs:.2f} s)", ours / theirs, "<= 0.6")
    shutil.rmtree(folder)


def _both(
    bench: Bench, released: Version, name: str, **arguments: object
) -> list[dict[str, float]]:
    results = []
    for title, version in ("0.1.0", released), ("this version", bench.ours):
        results.append(version.trial(name, **arguments))
        show(title, results[-1])
    return results


def _as_version_1(bundle: Path, folder: Path) -> Path:
    """Copy a bundle under the name of its new folder, in the format that both versions read."""
    folder.mkdir()
    (folder / ENSEMBLE_FILE).symlink_to(bundle / ENSEMBLE_FILE)
    manifest = json.loads((bundle / MANIFEST_FILE).read_text())
    values = {key: manifest[key] for key in _MANIFEST_KEYS}
    values |= {"format_version": 1, "name": folder.name, "preprocessing": {}}
    (folder / MANIFEST_FILE).write_text(json.dumps(values))
    return folder
