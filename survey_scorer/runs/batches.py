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
    """Their `FileRow`s, as a table, since the client would take too long to make each an object."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def files(self) -> list[FileRow]:
        return from_table(FileRow, self.rows)

    @property
    def downloads(self) -> bool:
        """Whether the batch counts as one of the downloads that may run at one time.

        It counts only once, because its task fetches the files one after another.
        """
        return archive_of(self.rows["source"][0].as_py()).throttled

    def singles(self) -> list["Batch"]:
        """Split the batch into one for each file."""
        return [ToRead(self.rows.take([row])) for row in range(len(self))]


@dataclass(frozen=True)
class ToScore:
    """Stored spectra for one task to score, as rows of the ledger's table of spectra."""

    spectra: pa.Table
    just_read: bool = False
    """Whether this run has read them, so that their files are already counted as done."""
    downloads = False

    def __len__(self) -> int:
        return len(self.spectra)

    @property
    def has_result(self) -> list[bool]:
        """For each, whether the model has given it a result, which stays if this try fails."""
        return [False] * len(self) if self.just_read else self.spectra["has_result"].to_pylist()

    def singles(self) -> list["Batch"]:
        """Split the batch into one for each spectrum."""
        return [ToScore(self.spectra.take([row]), self.just_read) for row in range(len(self))]


Batch = ToRead | ToScore
