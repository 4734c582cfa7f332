"""The record that each run leaves in `runs/`, as JSON."""

import contextlib
import importlib.metadata
import platform
import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from pydantic import BaseModel, Field, ValidationError

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.output import RUNS, Output
from survey_scorer.text import counted

FORMAT_VERSION = 2
PACKAGES = ("survey-scorer", "distributed", "duckdb", "zarr", "numba", "numpy", "pyarrow")
UNFINISHED = "the run is still going, or it was killed"
_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z\.json")


def _versions() -> dict[str, str]:
    import onnxruntime  # its distribution has one of two names, so the module is asked

    versions = {name: importlib.metadata.version(name) for name in PACKAGES}
    return versions | {"onnxruntime": onnxruntime.__version__, "python": platform.python_version()}


class RunRecord(BaseModel):
    """What a run did, and the state in which it left its output folder.

    It is saved as JSON in `runs/` when the run begins, and again however the run ends.
    """

    format_version: int = FORMAT_VERSION
    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    ended: datetime | None = None
    settings: dict[str, Any]
    """The settings as they were given. `model_id` and `tables` say what was used."""
    versions: dict[str, str] = Field(default_factory=_versions)
    """The versions of Python and of the main packages."""
    model_id: str
    """The name and digest of the model that was used."""
    tables: dict[str, list[str]] = {}
    """The paths or URLs of the tables of `planets`, `stars` and `velocities` that were used."""
    table_faults: list[str] = []
    """A sentence for each remembered table that could not be read."""
    caveats: list[str]
    """The warnings that come with the model."""
    devices: dict[str, int] = {}
    """How many spectra this run scored, by ONNX Runtime provider."""
    fallbacks: list[str] = []
    """A sentence for each host whose GPU workers scored on the CPU, with the cause."""
    listed: int = 0
    """How many files the sources held."""
    read: int = 0
    """How many files were read, because they were new, had changed or were to be tried again."""
    moved: int = 0
    """How many known files were found at a new path."""
    rescored: int = 0
    """How many spectra were scored from the store, as after a change of model."""
    remeasured: int = 0
    """How many other stored spectra had their velocity measured again, as it lacked an error."""
    counts: dict[str, int] = {}
    """How many rows of the whole `scores.parquet` have each status."""
    reasons: dict[str, dict[str, int]] = {}
    """How many of those rows have each cause, by status."""
    damaged: int = 0
    """How many files with a stored spectrum cannot be read, or have newly become damaged."""
    stars: int = 0
    """How many stars `candidates.parquet` has."""
    weighed: int = 0
    """How many stars had new or changed velocities, which this run weighed."""
    lost_rank: dict[str, int] = {}
    """How many stars had a rank before this run and have none now, by the reason."""
    problems: list[str] = []
    """The sources that could not be listed, each with the cause."""
    rebuilt: str | None = None
    """What was wrong with the ledger, if this run had to rebuild it."""
    error: str | None = None
    """Why the run ended without publishing, if it did."""
    basis: str | None = None
    """A digest of everything that the published tables were computed from."""
    checksums: dict[str, str | None] = {}
    """The checksums of the published tables. If these and the `basis` are the same in the next
    run, it leaves the tables as they are."""
    seconds: dict[str, float] = {}
    """The wall time of each phase of the run."""
    worker_seconds: dict[str, float] = {}
    """The time of each stage of the work on spectra, summed over the workers."""
    most_tasks_in_flight: int = 0
    """The most tasks that the workers held at one time."""

    @property
    def alarms(self) -> list[str]:
        """A sentence for each thing that a person should look into, apart from an `error`."""
        alarms = [f"Could not list {problem}" for problem in self.problems]
        alarms += self.table_faults
        if self.rebuilt:
            alarms.append(f"The ledger was rebuilt, because {self.rebuilt}. Check the disk.")
        if self.damaged:
            alarms.append(
                f"{counted(self.damaged, 'file is', 'files are')} now damaged or unreadable. "
                "What was stored earlier is kept."
            )
        failed = self.counts.get("failed")
        if failed:
            alarms.append(
                f"{counted(failed, 'spectrum', 'spectra')} failed. The next run tries again."
            )
        if not self.counts.get("scored"):
            alarms.append("No spectrum has a score." if self.listed else "No FITS file was found.")
        return alarms

    @property
    def exit_status(self) -> int:
        """The command's exit status: 1 if there is an error or an alarm, and otherwise 0."""
        return int(bool(self.error or self.alarms))

    @contextlib.contextmanager
    def saved_to(self, output: Output) -> Iterator[None]:
        """Write this record now, and again when the context ends, with any error that ended it."""
        name = f"{RUNS}/{self.started:%Y%m%dT%H%M%S.%f}Z.json"

        def save(error: str | None) -> None:
            self.error, self.ended = error, datetime.now(UTC)
            output.write(name, self.model_dump_json(indent=1).encode())

        unfinished = self.model_copy(update={"error": UNFINISHED})
        output.write(name, unfinished.model_dump_json().encode())
        try:
            yield
        except BaseException as error:
            kind = "interrupted" if isinstance(error, KeyboardInterrupt) else type(error).__name__
            with contextlib.suppress(SurveyScorerError):  # a full disk must not hide its own error
                save(str(error) or kind)
            raise
        save(None)


def read_records(output: Output, *, last: int) -> list[RunRecord]:
    """Read the records of the `last` few runs, oldest first."""
    return list(islice(_latest_first(output), last))[::-1]


def last_finished(output: Output) -> RunRecord | None:
    """Read the record of the last run that published its tables, if any has."""
    return next((record for record in _latest_first(output) if record.error is None), None)


def _latest_first(output: Output) -> Iterator[RunRecord]:
    """Yield the records in `runs/`, latest first, and skip any other file there."""
    for name in filter(_NAME.fullmatch, reversed(output.names(RUNS))):
        try:
            record = RunRecord.model_validate_json(output.read(f"{RUNS}/{name}"))
        except ValidationError:
            continue
        yield record
