"""The expected failures. The command line prints each as a message, without a traceback."""

from typing import ClassVar, Literal


class SurveyScorerError(Exception):
    """The work could not be done; the message says why and what to do. Exit status 1."""


class UsageError(SurveyScorerError, ValueError):
    """A setting or an input table is wrong. Exit status 2."""


class FileError(SurveyScorerError):
    """One file gives no score. In a run this becomes its row, and the other files go on.

    `cause` is a short, fixed phrase by which rows are counted. `detail` is about this file.
    """

    status: ClassVar[Literal["rejected", "deferred", "failed"]] = "failed"

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = " ".join(detail.split())

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}"


class NotAvailableError(FileError):
    """A file cannot be had yet, and nobody needs to act."""

    status = "deferred"


class UnusableSpectrumError(FileError, ValueError):
    """A spectrum cannot be scored, by its own fault."""

    status = "rejected"


class FetchError(FileError):
    """Something went wrong on the way from a disk or a server."""


class ArchiveStoppedError(FetchError):
    """It is no use asking this archive for further files in this run."""
