"""The expected failures. The command line prints each as a message, without a traceback."""


class SurveyScorerError(Exception):
    """The work could not be done; the message says why and what to do. Exit status 1."""


class UsageError(SurveyScorerError, ValueError):
    """A setting or an input table is wrong. Exit status 2."""


class NotAvailableError(SurveyScorerError):
    """A file cannot be had yet, and nobody needs to act. In a run it becomes a `deferred` row."""


class UnusableSpectrumError(SurveyScorerError, ValueError):
    """A spectrum cannot be scored, by its own fault. In a run it becomes a `rejected` row.

    The message reads ``cause: detail``, so that a summary can count rows by cause.
    """

    def __init__(self, cause: str, detail: str) -> None:
        super().__init__(cause, detail)
        self.cause = cause
        self.detail = detail

    def __str__(self) -> str:
        return f"{self.cause}: {self.detail}"
