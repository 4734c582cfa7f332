"""The state of an output folder, for whoever looks after it."""

from dataclasses import dataclass
from pathlib import Path

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.catalogue import CATALOGUE
from survey_scorer.results.memory import Remembered
from survey_scorer.results.opening import existing_output, read_ledger
from survey_scorer.results.output import LEDGER, STORE
from survey_scorer.results.published import last_published
from survey_scorer.results.record import RunRecord, read_records
from survey_scorer.results.store import Store


@dataclass(frozen=True)
class CauseCount:
    """The rows of the catalogue that share a status and a cause."""

    status: str
    cause: str
    count: int
    waiting: bool
    """Whether the next run tries them again."""
    source: str
    """One of them. `reason` is its reason."""
    reason: str


@dataclass(frozen=True)
class Status:
    runs: list[RunRecord]
    """The last runs, oldest first."""
    model: str
    """What the next run uses: `starter`, or the id of a bundle."""
    published_model: str | None
    tables: dict[str, list[str]]
    """The remembered tables of `planets`, `stars` and `velocities`."""
    files: int
    spectra: int
    """Those in the store, with copies counted once."""
    scored: int
    """Rows that have a score from the model that the next run uses."""
    causes: list[CauseCount]
    arrays: int
    bytes: dict[str, int]
    """The sizes of the `store`, the `ledger` and the `whole` folder."""


def status(out: str | Path, *, runs: int = 5) -> Status:
    """Describe an output folder. This takes no lock, so it works beside a run.

    Parameters
    ----------
    out
        The output folder of a run.
    runs
        How many of the last runs to give.

    Returns
    -------
    The last runs, the model, what is waiting and why, and the sizes.
    """
    output = existing_output(out)
    remembered = Remembered.load(output)
    try:
        model_id = remembered.bundle(output).model_id
    except SurveyScorerError:  # its copy is lost, but its scores are not
        model_id = remembered.model
    with read_ledger(output) as ledger:
        (counts,) = ledger.query(
            """
            SELECT (SELECT count(*) FROM files) AS files, count(DISTINCT flux_digest) AS spectra
            FROM spectra SEMI JOIN files USING (content) WHERE array_name IS NOT NULL
            """
        ).to_pylist()
        groups = ledger.query(
            f"""
            SELECT
                status,
                cause,
                count(*) AS count,
                bool_or(
                    status IN ('deferred', 'failed')
                    OR status = 'scored' AND file_status IN ('deferred', 'failed')
                ) AS waiting,
                min(source) FILTER (cause IS NOT NULL) AS source,
                arg_min(reason, source) AS reason
            FROM ({CATALOGUE})
            GROUP BY status, cause ORDER BY waiting DESC, count DESC, cause
            """,
            model_id=model_id,
        ).to_pylist()
    folders = {"store": STORE, "ledger": LEDGER, "whole": ""}
    return Status(
        runs=read_records(output, last=runs),
        model=remembered.model,
        published_model=last_published(output).get("model_id"),
        tables=remembered.tables,
        scored=sum(group["count"] for group in groups if group["status"] == "scored"),
        causes=[CauseCount(**group) for group in groups if group["cause"]],
        arrays=len(Store(output).names()),
        bytes={name: output.size(folder) for name, folder in folders.items()},
        **counts,
    )
