"""What the parts of `speed.py` share: the files, the interpreters and the form of a result."""

import json
import math
import os
import subprocess
import sys
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks.workload import distinct_archive, harps_files

ROOT = Path(__file__).parents[1]
#: The smaller of the two archives of a timing has this share of the spectra of the larger.
SMALL_SHARE = 1 / 10


@dataclass(frozen=True)
class Version:
    """An interpreter that has some version of survey-scorer. It works in `folder`."""

    python: str
    folder: Path
    path: str = ""
    """Its PYTHONPATH."""

    def call(self, *arguments: str | Path) -> str:
        """Run the interpreter, and give what it prints."""
        command = [self.python, "-P", *map(str, arguments)]
        env = os.environ | {"PYTHONPATH": self.path}
        done = subprocess.run(command, cwd=self.folder, env=env, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{' '.join(command)} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def trial(self, name: str, **arguments: object) -> dict[str, Any]:
        """Call a function of `trials.py` in this interpreter, and give its result."""
        printed = self.call(ROOT / "benchmarks/trials.py", name, json.dumps(arguments, default=str))
        return json.loads(printed.splitlines()[-1])


@dataclass(frozen=True)
class Bench:
    """The scratch folder of a benchmark, and the files and model that it makes there."""

    folder: Path
    spectra: int
    """How many HARPS files are timed. Other archives are sized in proportion."""

    @property
    def ours(self) -> Version:
        return Version(sys.executable, self.folder, str(ROOT))

    @cached_property
    def reference(self) -> Path:
        """The folder of the reference basic ensemble."""
        from benchmarks.reference import write_reference_bundle  # it imports TensorFlow

        write_reference_bundle(self.folder / "reference")
        return self.folder / "reference"

    @cached_property
    def harps(self) -> dict[str, list[Path]]:
        return harps_files(self.folder)

    def harps_archives(self, layout: str, folder: Path) -> tuple[Path, Path]:
        """Make a small and a large archive of HARPS files."""
        files, few = self.harps[layout], max(int(SMALL_SHARE * self.spectra), 1)
        large = distinct_archive(files, folder / "large", self.spectra)
        return distinct_archive(files, folder / "small", few), large


def show(what: str, figures: dict[str, float]) -> None:
    print(f"  {what}: " + ", ".join(f"{k} {v:.2f}" for k, v in figures.items()), flush=True)


def report(what: str, measured: float, target: str) -> None:
    """Print a figure beside its target."""
    print(f"{what:<72}{measured:>7.2f}   target {target}", flush=True)
    if math.isnan(measured):
        print("  The larger run took no longer than the smaller. Raise --spectra.")
