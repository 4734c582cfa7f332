"""The rows of the ledger's three tables: files, spectra and scores.

A file points to its `content`, an id that follows from the spectra in it. Spectra and scores
belong to that content, so nothing that happens to a file touches them.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Literal, Self

import xxhash

from survey_scorer.archives.source import SourceFile
from survey_scorer.errors import FileError
from survey_scorer.model.verdict import Verdict
from survey_scorer.spectra.exposure import Observation
from survey_scorer.spectra.measurements import Measurements

#: The causes that the ledger itself gives.
DAMAGED_IN_STORE = "damaged in the store"
FILE_DAMAGED = "file damaged"
FORGOTTEN = "forgotten"
KILLS_WORKER = "kills its worker"
NOT_SCORED_YET = "not scored yet"
SUPERSEDED = "superseded"

#: The fingerprint of a file that must be read to learn whether it has changed.
UNKNOWN = "unknown"
#: The part of a header that enters a content's id. It is fixed, so that ids outlast upgrades.
_IDENTIFYING = ("ra", "dec", "mjd", "instrument", "barycentric", "simulated")


@dataclass(frozen=True)
class FileRow:
    """Where a file is, what the last try to read it gave, and which spectra came from it."""

    source: str
    fingerprint: str
    added: date
    """The day on which a run first saw the file, at this place or an earlier one."""
    seen: datetime
    """When it was first seen with its present content, in UTC. Only a file that is seen later
    can be its new place, and `forget` moves this on to rule out a copy."""
    tried: datetime
    """When the run that last tried to read it began, in UTC."""
    status: Literal["read", "rejected", "deferred", "failed"] = "deferred"
    cause: str | None = None
    detail: str | None = None
    reader_version: int | None = None
    probe: str | None = None
    """See `archives.probes`. None for a file that only version 0.1.0 has read."""
    listed_star: str | None = None
    listed_ra: float | None = None
    listed_dec: float | None = None
    """What a manifest has said of the star."""
    header_unknown: bool = False
    """The header's name for the star was not kept. Version 0.1.0 and `scores.parquet` have a
    manifest's name in its place."""
    content: str | None = None
    """The spectra that the catalogue shows for this file."""
    replacement: str | None = None
    """What the file has changed to. It becomes the `content` once it has proved to be sound."""
    superseded_by: str | None = None
    """The source of a later reduction of the same exposure."""
    forgotten: list[int] = field(default_factory=list)
    """The members that `forget` has retracted. A file with no content counts as member 0."""
    removed: bool = False
    """Marks the end of a row: the file has moved, or it has gone without ever being read."""

    @property
    def file(self) -> SourceFile:
        return SourceFile(self.source, self.fingerprint)

    def read_as(self, content: str) -> Self:
        """This row after a try that found `content`."""
        row = replace(self, status="read", cause=None, detail=None, replacement=None)
        if self.content in (None, content):
            return replace(row, content=content, header_unknown=False)
        return replace(row, replacement=content)

    def troubled(self, error: FileError) -> Self:
        """This row after a try that found nothing. It keeps its content."""
        return replace(
            self, status=error.status, cause=error.cause, detail=error.detail, replacement=None
        )


@dataclass(frozen=True)
class SpectrumRow:
    """One spectrum of a content: its header, its measurements and its place in the store."""

    content: str
    member: int
    """Which spectrum of its file, counted from 0."""
    observation: Observation
    measured: Measurements | None = None
    flux_digest: str | None = None
    array_name: str | None = None
    array_row: int | None = None
    cause: str | None = None
    """Why no model could use it. It then has no measurements, and is not stored."""
    detail: str | None = None
    written_off: bool = False
    """It is damaged in the store and its file is gone, so that no run should fail over it."""
    middle_angstrom: float | None = None
    """Halfway between its ends. None for a row of version 0.1.0, or of a rebuilt ledger."""

    def placed(self, array_name: str, array_row: int) -> Self:
        return replace(self, array_name=array_name, array_row=array_row, written_off=False)


@dataclass(frozen=True)
class ScoreRow:
    """What one model made of one spectrum."""

    content: str
    member: int
    model_id: str
    status: Literal["scored", "rejected", "deferred", "failed"] = "scored"
    cause: str | None = None
    detail: str | None = None
    provider: str | None = None
    verdict: Verdict | None = None

    @classmethod
    def unscored(cls, spectrum: SpectrumRow, model_id: str, error: FileError) -> Self:
        return cls(
            spectrum.content, spectrum.member, model_id, error.status, error.cause, error.detail
        )

    @classmethod
    def damaged(cls, spectrum: SpectrumRow, model_id: str) -> Self:
        """The row of a spectrum that cannot be loaded. Every run tries it again."""
        row = cls(spectrum.content, spectrum.member, model_id, cause=DAMAGED_IN_STORE)
        if spectrum.written_off:
            return replace(row, status="rejected", detail="and its file is gone")
        return replace(row, status="failed", detail="the next run redoes it")


#: Each table's kind of row, and the columns that identify a row.
TABLES: dict[str, tuple[type, str]] = {
    "files": (FileRow, "source"),
    "spectra": (SpectrumRow, "content, member"),
    "scores": (ScoreRow, "model_id, content, member"),
}


def content_id(spectra: Sequence[SpectrumRow]) -> str:
    """The id of a file's spectra, which does not depend on where or how the file is kept.

    The stars' names make only the part after the dash, so that `nameless` can leave them out.
    """
    facts = []
    for spectrum in spectra:
        header = [getattr(spectrum.observation, name) for name in _IDENTIFYING]
        power = float(spectrum.measured.resolving_power) if spectrum.measured else None
        facts.append([spectrum.member, spectrum.flux_digest, spectrum.detail, power, header])
    names = _digest(spectrum.observation.star for spectrum in spectra)
    return f"{_digest(facts)}-{names}"


def nameless(content: str) -> str:
    """SQL for the part of a content's id that does not depend on the stars' names."""
    return f"split_part({content}, '-', 1)"


def _digest(values: Iterable[object]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(list(values), sort_keys=True).encode())
