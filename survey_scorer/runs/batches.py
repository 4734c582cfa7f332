"""The two kinds of batch that a worker is sent."""

from dataclasses import dataclass

import pyarrow as pa

from survey_scorer.archives.listing import archive_of
from survey_scorer.columns import from_table
from survey_scorer.results.rows import FileRow


@dataclass(frozen=True)
class ToRead:
    """Files for one task to read into the store."""

    rows: pa.Table
    """They travel as a table, since the client would take too long to make a record of each."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def files(self) -> list[FileRow]:
        return from_table(FileRow, self.rows)

    @property
    def downloads(self) -> bool:
        """A task fetches its files one after another, so it holds one of the allowed downloads."""
        return archive_of(self.rows["source"][0].as_py()).throttled

    def singles(self) -> list["Batch"]:
        return [ToRead(self.rows.take([row])) for row in range(len(self))]


@dataclass(frozen=True)
class ToScore:
    """Stored spectra for one task to score, as rows of the ledger's table of spectra."""

    spectra: pa.Table
    just_read: bool = False
    """They were read by this run, and their files are already counted as done."""
    downloads = False

    def __len__(self) -> int:
        return len(self.spectra)

    @property
    def judged(self) -> list[bool]:
        """Which have a score already. They keep it if they cannot be scored again."""
        return [False] * len(self) if self.just_read else self.spectra["judged"].to_pylist()

    def singles(self) -> list["Batch"]:
        return [ToScore(self.spectra.take([row]), self.just_read) for row in range(len(self))]


Batch = ToRead | ToScore
