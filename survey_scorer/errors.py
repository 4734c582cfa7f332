"""The errors that are expected. The command line prints each as a message, with no traceback."""

from typing import ClassVar, Literal


class SurveyScorerError(Exception):
    """The work could not be done. The message says why, and what to do.

    It is the base of all the errors here. The command line exits with status 1.
    """


class UsageError(SurveyScorerError, ValueError):
    """A setting or an input table is wrong. The command line exits with status 2."""


class FileError(SurveyScorerError):
    """One file gives no score. A run records this in the file's row, and goes on to the others.

    Parameters
    ----------
    cause
        A short, fixed phrase by which rows are counted, such as `cut short`.
    detail
        What was wrong with this file. The message is `cause: detail`.
    """

    status: ClassVar[Literal["rejected", "deferred", "failed"]] = "failed"
    """The `status` that the file gets in `scores.parquet`."""

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = " ".join(detail.split())

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}"


class NotAvailableError(FileError):
    """A file cannot be fetched yet. The next run tries it again, so nobody needs to act."""

    status = "deferred"


class UnusableSpectrumError(FileError, ValueError):
    """A spectrum cannot be scored because of what its file holds, so a retry would not help."""

    status = "rejected"


class FetchError(FileError):
    """A file could not be fetched, through a fault of the disk, the network or the server."""


class ArchiveStoppedError(FetchError):
    """An archive has failed so badly that this run asks it for no more files."""
