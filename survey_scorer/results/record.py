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
from survey_scorer.results.plurals import counted

FORMAT_VERSION = 2
PACKAGES = ("survey-scorer", "distributed", "duckdb", "zarr", "numba", "numpy", "pyarrow")
UNFINISHED = "the run is still going, or it was killed"
_NAME = re.compile(r"\d{8}T\d{6}\.\d{6}Z\.json")


def _versions() -> dict[str, str]:
    import onnxruntime  # its package has one of two names

    versions = {name: importlib.metadata.version(name) for name in PACKAGES}
    return versions | {"onnxruntime": onnxruntime.__version__, "python": platform.python_version()}


class RunRecord(BaseModel):
    """What a run did. It is written when the run begins, and again however it ends."""

    format_version: int = FORMAT_VERSION
    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    ended: datetime | None = None
    settings: dict[str, Any]
    """As they were given. `model_id` and `tables` say what was used."""
    versions: dict[str, str] = Field(default_factory=_versions)
    model_id: str
    tables: dict[str, list[str]] = {}
    """Where the tables of `planets`, `stars` and `velocities` came from."""
    table_faults: list[str] = []
    """Why remembered tables could not be used."""
    caveats: list[str]
    devices: dict[str, int] = {}
    """Spectra scored in this run, by ONNX Runtime provider."""
    fallbacks: list[str] = []
    """Where GPU workers scored on the CPU, and why."""
    listed: int = 0
    read: int = 0
    """Files that were new or changed, or were tried again."""
    moved: int = 0
    """Files whose rows followed them to a new place."""
    rescored: int = 0
    """Spectra that were scored from the store."""
    remeasured: int = 0
    """Other spectra, whose velocities had no error and were measured again from the store."""
    counts: dict[str, int] = {}
    """Rows of the whole table of scores, by status."""
    reasons: dict[str, dict[str, int]] = {}
    """Those that have a cause, by status and cause."""
    damaged: int = 0
    """Files that keep a stored spectrum, but cannot be read or have newly become damaged."""
    stars: int = 0
    weighed: int = 0
    """Stars whose velocities were new or had changed, and so were weighed in this run."""
    lost_rank: dict[str, int] = {}
    """Stars that had a rank before this run and have none now, by the reason."""
    problems: list[str] = []
    """Sources that could not be reached."""
    rebuilt: str | None = None
    """What was wrong with the ledger, if this run had to rebuild it."""
    error: str | None = None
    """Why the run ended without publishing."""
    basis: str | None = None
    """A digest of all that the published tables follow from."""
    checksums: dict[str, str | None] = {}
    """Those of the published tables. While they and the basis hold, a run leaves the tables be."""
    seconds: dict[str, float] = {}
    """Wall time of each phase."""
    worker_seconds: dict[str, float] = {}
    """Time of each stage, summed over workers."""
    most_tasks_in_flight: int = 0

    @property
    def alarms(self) -> list[str]:
        """What needs a person, in sentences. An `error` comes on top of these."""
        alarms = [f"Could not list {problem}" for problem in self.problems]
        alarms += self.table_faults
        if self.rebuilt:
            alarms.append(f"The ledger was rebuilt, because {self.rebuilt}. Check the disk.")
        if self.damaged:
            alarms.append(
                f"{counted(self.damaged, 'file is', 'files are')} now damaged or unreadable. "
                "What was stored earlier is kept."
            )
        if failed := self.counts.get("failed"):
            alarms.append(
                f"{counted(failed, 'spectrum', 'spectra')} failed. The next run tries again."
            )
        if not self.counts.get("scored"):
            alarms.append("No spectrum has a score." if self.listed else "No FITS file was found.")
        return alarms

    @property
    def exit_status(self) -> int:
        """1 if something needs a person, and otherwise 0."""
        return int(bool(self.error or self.alarms))

    @contextlib.contextmanager
    def saved_to(self, output: Output) -> Iterator[None]:
        """Write this record now, and again when the context ends, with any error that ended it."""
        name = f"{RUNS}/{self.started:%Y%m%dT%H%M%S.%f}Z.json"

        def save(error: str | None) -> None:
            self.error, self.ended = error, datetime.now(UTC)
            output.write(name, self.model_dump_json(indent=1).encode())

        output.write(name, self.model_copy(update={"error": UNFINISHED}).model_dump_json().encode())
        try:
            yield
        except BaseException as error:
            unnamed = (
                "interrupted" if isinstance(error, KeyboardInterrupt) else type(error).__name__
            )
            with contextlib.suppress(SurveyScorerError):  # a full disk must not hide its own error
                save(str(error) or unnamed)
            raise
        save(None)


def read_records(output: Output, *, last: int) -> list[RunRecord]:
    """The records of the latest runs, oldest first."""
    return list(islice(_latest_first(output), last))[::-1]


def last_finished(output: Output) -> RunRecord | None:
    """The record of the last run that published its tables."""
    return next((record for record in _latest_first(output) if record.error is None), None)


def _latest_first(output: Output) -> Iterator[RunRecord]:
    """Any other file in `runs/` is passed over."""
    for name in filter(_NAME.fullmatch, reversed(output.names(RUNS))):
        try:
            record = RunRecord.model_validate_json(output.read(f"{RUNS}/{name}"))
        except ValidationError:
            continue
        yield record
