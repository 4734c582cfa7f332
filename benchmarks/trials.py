"""What is timed in a process of its own, by this version of survey-scorer or by 0.1.0.

    PYTHON -P benchmarks/trials.py NAME ARGUMENTS_AS_JSON

It prints its result as JSON, and uses only what both versions have. The process and all that it
starts share one core, so the client, the scheduler and the worker do.
"""

import json
import math
import os
import sys
import tempfile
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

import survey_scorer

#: Each time is the least of this many.
REPEATS = 2


def where() -> dict[str, str]:
    return {
        "version": survey_scorer.__version__,
        "folder": str(Path(survey_scorer.__file__).parent),
    }


def runs(small: str, large: str, models: list[str | None], rescore: bool) -> dict[str, float]:
    """Measure the ms that one more spectrum adds to a whole run, from listing to publishing.

    That is the difference of the runs on two archives, over the difference of their spectra. With
    `rescore`, the first model fills the folder and each other one scores it again.
    """
    old = survey_scorer.__version__ == "0.1.0"
    connect = import_module(
        "survey_scorer.survey.cluster" if old else "survey_scorer.runs.cluster"
    ).connect
    seconds: dict[str, list[float]] = {small: [], large: []}
    cpu: dict[str, list[float]] = {small: [], large: []}
    records = {}
    with connect(1) as client, tempfile.TemporaryDirectory(dir=".") as scratch:

        def cpu_seconds() -> float:
            return time.process_time() + sum(client.run(time.process_time).values())

        for turn, model in enumerate(models):
            for archive in (small, large) if turn or rescore else (small,):
                out = Path(scratch, f"{Path(archive).name}-{0 if rescore else turn}")
                os.sync()  # or an earlier run's store would be written during this one
                cpu_before, before = cpu_seconds(), time.perf_counter()
                records[archive] = survey_scorer.run(
                    archive, out, model=model, client=client, device="cpu"
                )
                if turn:  # the first turn loads the kernels
                    seconds[archive].append(time.perf_counter() - before)
                    cpu[archive].append(cpu_seconds() - cpu_before)
    record = records[large]
    spectra = sum(record.counts.values())
    assert record.counts["scored"] > 0.9 * spectra, record.counts
    assert record.rescored == (spectra if rescore else 0)
    more = spectra - sum(records[small].counts.values())

    def ms_of_one_more(times: dict[str, list[float]]) -> float:
        difference = min(times[large]) - min(times[small])
        return 1000 * difference / more if difference > 0 else math.nan

    return {
        "ms": ms_of_one_more(seconds),
        "CPU": ms_of_one_more(cpu),
        **{stage: 1000 * total / spectra for stage, total in record.worker_seconds.items()},
    }


def in_memory(archive: str, count: int, looped: int) -> dict[str, float]:
    """Time `score` with the starter in ms a spectrum, on many at once and on one at a time."""
    paths = sorted(Path(archive).rglob("*.fits"))[:count]
    spectra = [survey_scorer.read_spectrum(path) for path in paths]
    assert (survey_scorer.score(spectra[:2])["status"] == "scored").all()
    few = spectra[:looped]
    return {
        "many": 1000 * least_seconds(lambda: survey_scorer.score(spectra)) / len(spectra),
        "loop": 1000 * least_seconds(lambda: [survey_scorer.score(s) for s in few]) / len(few),
    }


def least_seconds(step: Callable[[], object]) -> float:
    times = []
    for _ in range(REPEATS):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return min(times)


if __name__ == "__main__":
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    trials: dict[str, Callable[..., object]] = {
        "where": where,
        "runs": runs,
        "in_memory": in_memory,
    }
    print(json.dumps(trials[sys.argv[1]](**json.loads(sys.argv[2]))))
