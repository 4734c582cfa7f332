"""The record that each run leaves in `runs/`, as JSON."""

import contextlib
import importlib.metadata
import platform
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import onnxruntime
import pyarrow as pa
from pydantic import BaseModel, Field

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.output import RUNS, Output

FORMAT_VERSION = 1
PACKAGES = ("survey-scorer", "distributed", "zarr", "numba", "numpy", "pyarrow", "rustfits")


def _versions() -> dict[str, str]:
    versions = {name: importlib.metadata.version(name) for name in PACKAGES}
    return versions | {"onnxruntime": onnxruntime.__version__, "python": platform.python_version()}


class RunRecord(BaseModel):
    """Filled in as the run goes, and written however it ends, unless it is killed."""

    format_version: int = FORMAT_VERSION
    started: datetime = Field(default_factory=lambda: datetime.now(UTC))
    settings: dict[str, Any]
    versions: dict[str, str] = Field(default_factory=_versions)
    model_id: str
    caveats: list[str]
    devices: dict[str, int] = {}
    """Spectra scored in this run, by ONNX Runtime provider."""
    listed: int = 0
    read: int = 0
    """Files that were new, changed or still owed."""
    rescored: int = 0
    counts: dict[str, int] = {}
    """Rows of the whole table of scores, by status."""
    reasons: dict[str, dict[str, int]] = {}
    """The same, by status and cause."""
    stars: int = 0
    problems: list[str] = []
    """Sources that could not be reached."""
    error: str | None = None
    """Why the run ended without publishing."""
    seconds: dict[str, float] = {}
    """Wall time of each phase."""
    worker_seconds: dict[str, float] = {}
    """Time of each stage, summed over workers."""
    most_tasks_in_flight: int = 0

    @property
    def exit_status(self) -> int:
        """1 if something needs a person, and otherwise 0."""
        broken = self.error or self.problems or self.counts.get("failed")
        return int(bool(broken) or not self.counts.get("scored"))

    def count(self, scores: pa.Table) -> None:
        """Fill in `counts` and `reasons` from the table of scores."""
        self.counts = {
            v["values"]: v["counts"] for v in scores["status"].value_counts().to_pylist()
        }
        unscored = scores.select(["status", "reason"]).drop_null().to_pydict()
        causes: defaultdict[str, Counter] = defaultdict(Counter)
        for status, reason in zip(*unscored.values(), strict=True):
            causes[status][reason.partition(":")[0]] += 1
        self.reasons = {status: dict(found.most_common()) for status, found in causes.items()}

    @contextlib.contextmanager
    def timing(self, phase: str) -> Iterator[None]:
        start = time.perf_counter()
        yield
        self.seconds[phase] = time.perf_counter() - start

    @contextlib.contextmanager
    def saved_to(self, output: Output) -> Iterator[None]:
        """Write this record when the context ends, with the error that ended it, if any."""
        name = f"{RUNS}/{self.started:%Y%m%dT%H%M%S.%f}Z.json"
        try:
            yield
        except BaseException as error:
            self.error = str(error) or type(error).__name__
            with contextlib.suppress(SurveyScorerError):  # a full disk must not hide its own error
                output.write(name, self.model_dump_json(indent=1).encode())
            raise
        output.write(name, self.model_dump_json(indent=1).encode())


def read_records(output: Output, *, last: int) -> list[RunRecord]:
    """The records of the latest runs, oldest first."""
    names = [name for name in output.names(RUNS) if name.endswith(".json")][-last:]
    return [RunRecord.model_validate_json(output.read(f"{RUNS}/{name}")) for name in names]
