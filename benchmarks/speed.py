"""Time survey-scorer against the scripts that an astronomer would write, and against 0.1.0.

    python -m benchmarks.speed [--only PART ...] [--spectra 800] [--released PYTHON]

HARPS and LAMOST files are real if SURVEY_SCORER_TEST_DATA is set; DESI's are simulated. All differ
in their bytes, and are in the page cache. The basic ensemble's weights are untrained.

Our time for a spectrum is what one more adds to a whole `run`, with the client, the scheduler and
the worker on one core. It is printed in ms, with the CPU time and the time of each stage.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

from benchmarks import released, throughput
from benchmarks.bench import Bench, Version

AGAINST_SCRIPTS = {"harps": throughput.harps, "surveys": throughput.surveys}
AGAINST_RELEASE = {
    "rescoring": released.rescoring,
    "score": released.in_memory,
    "commands": released.commands,
}


def released_version(python: str, bench: Bench) -> Version:
    found = shutil.which(python)
    if not found:
        raise SystemExit(f"--released: there is no interpreter at {python}")
    version = Version(str(Path(found).absolute()), bench.folder)
    has = version.trial("where")
    if has["version"] != "0.1.0" or has["folder"] == bench.ours.trial("where")["folder"]:
        raise SystemExit(f"--released: {python} has {has['version']} from {has['folder']}")
    return version


def main() -> None:
    parts = [*AGAINST_SCRIPTS, *AGAINST_RELEASE]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--only", nargs="+", choices=parts, default=parts)
    parser.add_argument("--spectra", type=int, default=800, help="the number of HARPS files")
    parser.add_argument("--released", metavar="PYTHON", help="an interpreter that has 0.1.0")
    options = parser.parse_args()
    if options.spectra < 10:
        parser.error("--spectra must be at least 10")
    with tempfile.TemporaryDirectory() as scratch:
        bench = Bench(Path(scratch), options.spectra)
        old = released_version(options.released, bench) if options.released else None
        for part in options.only:
            if part in AGAINST_SCRIPTS:
                AGAINST_SCRIPTS[part](bench)
            elif old:
                AGAINST_RELEASE[part](bench, old)
            else:
                print(f"Skipped {part}: it needs --released, an interpreter that has 0.1.0.")


if __name__ == "__main__":
    main()
