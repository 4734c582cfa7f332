"""The rows of the ledger's three tables: files, spectra and scores.

A file points to its `content`, an id that follows from the spectra in it. Spectra and scores
belong to that content, so nothing that happens to a file touches them.
"""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime
from typing import Literal, NamedTuple, Self

import xxhash

from survey_scorer.archives.source import SourceFile
from survey_scorer.errors import FileError
from survey_scorer.model.verdict import Verdict
from survey_scorer.spectra.exposure import Observation
from survey_scorer.spectra.measurements import Measurements

#: The causes that do not come from reading or scoring a spectrum, but from the ledger.
DAMAGED_IN_STORE = "damaged in the store"
FILE_DAMAGED = "file damaged"
FORGOTTEN = "forgotten"
KILLS_WORKER = "kills its worker"
NOT_SCORED_YET = "not scored yet"
SUPERSEDED = "superseded"

#: The fingerprint of a file that must be read to learn whether it has changed.
UNKNOWN = "unknown"
#: The fields of a header that enter a content's id. They are fixed, so that ids survive upgrades.
_IDENTIFYING = ("ra", "dec", "mjd", "instrument", "barycentric", "simulated")


@dataclass(frozen=True)
class FileRow:
    """Where a file is, what the last try to read it gave, and which spectra came from it."""

    source: str
    """The file's path or URL."""
    fingerprint: str
    """What changes when the file does, such as its size and date."""
    added: date
    """The day on which a run first saw the file, at this place or an earlier one."""
    seen: datetime
    """When a run first saw the file with its present content, in UTC. The file can only have moved
    to a path that was seen later, so `forget` sets this to the present to rule out a copy."""
    tried: datetime
    """When the run that last tried to read it began, in UTC."""
    status: Literal["read", "rejected", "deferred", "failed"] = "deferred"
    """The result of the last try. Unless it is `read`, `cause` and `detail` say why."""
    cause: str | None = None
    detail: str | None = None
    reader_version: int | None = None
    """The version of the FITS reader at the last try. A later one tries rejected files again."""
    probe: str | None = None
    """A digest of a few parts of the file, by which it is recognised after a move. It is None for
    a file that only version 0.1.0 has read."""
    listed_star: str | None = None
    listed_ra: float | None = None
    listed_dec: float | None = None
    """These three are the star's name and position, if a manifest has given them."""
    header_unknown: bool = False
    """Whether the header's name for the star is lost. That is so for a row that was made from
    version 0.1.0's ledger or from `scores.parquet`, which have a manifest's name in its place."""
    content: str | None = None
    """The id of the spectra that the catalogue shows for this file."""
    replacement: str | None = None
    """The id of what the file has changed to. It becomes the `content` unless it proves worse."""
    superseded_by: str | None = None
    """The source of a later reduction of the same exposure."""
    forgotten: list[int] = field(default_factory=list)
    """The members that `forget` has retracted. A file with no content counts as member 0."""
    removed: bool = False
    """Whether the row is deleted: the file has moved, or has gone without ever being read."""

    @property
    def file(self) -> SourceFile:
        return SourceFile(self.source, self.fingerprint)

    def after_reading(self, content: str) -> Self:
        """Return the row as it is once the file has been read, and found to hold `content`."""
        row = replace(self, status="read", cause=None, detail=None, replacement=None)
        if self.content in (None, content):
            return replace(row, content=content, header_unknown=False)
        return replace(row, replacement=content)

    def after_error(self, error: FileError) -> Self:
        """Return the row as it is once a try to read the file has failed. It keeps its content."""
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
    """Why no model can use the spectrum, if so. It then has no measurements, and is not stored."""
    detail: str | None = None
    written_off: bool = False
    """Whether it is beyond repair: damaged in the store, with its file gone. No run then fails
    because of it."""
    middle_angstrom: float | None = None
    """The wavelength halfway between its ends, which tells the arms of a spectrograph apart. It is
    None for a row of version 0.1.0, or of a rebuilt ledger."""

    def placed(self, array_name: str, array_row: int) -> Self:
        """Return the row with this place in the store."""
        return replace(self, array_name=array_name, array_row=array_row, written_off=False)


@dataclass(frozen=True)
class ScoreRow:
    """One model's score for one spectrum, or why it gave none."""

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
        """Make the row of a spectrum that got no score because of `error`."""
        return cls(
            spectrum.content, spectrum.member, model_id, error.status, error.cause, error.detail
        )

    @classmethod
    def damaged(cls, spectrum: SpectrumRow, model_id: str) -> Self:
        """Make the row of a spectrum that cannot be loaded. Every run tries it again."""
        row = cls(spectrum.content, spectrum.member, model_id, cause=DAMAGED_IN_STORE)
        if spectrum.written_off:
            return replace(row, status="rejected", detail="and its file is gone")
        return replace(row, status="failed", detail="the next run redoes it")


class LedgerTable(NamedTuple):
    """The layout of one of the ledger's tables."""

    row: type
    """The dataclass of its rows."""
    key: tuple[str, ...]
    """The columns that identify a row."""


TABLES = {
    "files": LedgerTable(FileRow, ("source",)),
    "spectra": LedgerTable(SpectrumRow, ("content", "member")),
    "scores": LedgerTable(ScoreRow, ("model_id", "content", "member")),
}


def content_id(spectra: Sequence[SpectrumRow]) -> str:
    """Compute the id of a file's spectra, which does not depend on where or how the file is kept.

    The stars' names make only the part after the dash, so that `without_names` can leave them out.
    """
    facts = []
    for spectrum in spectra:
        header = [getattr(spectrum.observation, name) for name in _IDENTIFYING]
        power = float(spectrum.measured.resolving_power) if spectrum.measured else None
        facts.append([spectrum.member, spectrum.flux_digest, spectrum.detail, power, header])
    names = _digest(spectrum.observation.star for spectrum in spectra)
    return f"{_digest(facts)}-{names}"


def without_names(content: str) -> str:
    """Return SQL for the part of a content's id that does not depend on the stars' names."""
    return f"split_part({content}, '-', 1)"


def _digest(values: Iterable[object]) -> str:
    return xxhash.xxh3_64_hexdigest(json.dumps(list(values), sort_keys=True).encode())
