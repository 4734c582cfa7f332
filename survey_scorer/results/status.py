"""The state of an output folder, for whoever looks after it."""

from dataclasses import dataclass
from pathlib import Path

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.catalogue import CATALOGUE
from survey_scorer.results.opening import existing_output, read_ledger
from survey_scorer.results.output import LEDGER, STORE
from survey_scorer.results.published import last_published
from survey_scorer.results.record import RunRecord, read_records
from survey_scorer.results.remembered import Remembered
from survey_scorer.results.rows import NOT_SCORED_YET
from survey_scorer.results.store import Store


@dataclass(frozen=True)
class CauseCount:
    """How many rows of the table of scores have one status and cause."""

    status: str
    cause: str
    count: int
    waiting: bool
    """Whether the next run tries them again."""
    source: str
    """The file of one of them, as an example."""
    reason: str
    """That example's cause in full, as `cause: detail`."""


@dataclass(frozen=True)
class Status:
    """The state of an output folder."""

    runs: list[RunRecord]
    """The records of the last runs, oldest first."""
    model: str
    """The model that the next run uses: `starter`, or the id of a bundle."""
    published_model: str | None
    """The id of the model that gave the published scores. It is None before a run has finished."""
    tables: dict[str, list[str]]
    """The paths or URLs of the remembered tables of `planets`, `stars` and `velocities`."""
    files: int
    """How many files the folder knows of."""
    spectra: int
    """How many spectra are in the store, with copies counted once."""
    scored: int
    """How many rows have a score from the model that the next run uses."""
    scored_earlier: int
    """How many others have a score from `published_model`, and wait to be scored again. There are
    such rows after an upgrade that changes the starter, or an interrupted change of model."""
    causes: list[CauseCount]
    """Why other rows have no score, or what is wrong with the files of scored ones."""
    arrays: int
    """How many arrays the store has."""
    bytes: dict[str, int]
    """The sizes of the `store`, the `ledger` and the `whole` folder."""


def status(out: str | Path, *, runs: int = 5) -> Status:
    """Describe an output folder: its model, sizes and last runs, and what has no score and why.

    This changes nothing and takes no lock, so it works while a run is going.

    Parameters
    ----------
    out
        The output folder of a run, or its `s3://` URL.
    runs
        How many of the last runs to give the records of.

    Returns
    -------
    Status
        With the `model`, the records of the `runs`, the numbers of `files`, stored `spectra` and
        `scored` rows, the `causes` for which rows have no score, and the sizes in `bytes`. Rows
        that only the model before has scored are counted in `scored_earlier`.

    Raises
    ------
    UsageError
        If `out` is not the output folder of a run.
    SurveyScorerError
        If the folder cannot be read, or part of its ledger is lost.
    """
    output = existing_output(out)
    remembered = Remembered.load(output)
    try:
        model_id = remembered.bundle(output).model_id
    except SurveyScorerError:  # the folder's copy of the bundle is lost, but its scores are not
        model_id = remembered.model
    published_model = last_published(output).get("model_id")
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
                (cause = '{NOT_SCORED_YET}' AND earlier.content IS NOT NULL) IS TRUE
                    AS scored_earlier,
                count(*) AS count,
                bool_or(
                    status IN ('deferred', 'failed')
                    OR status = 'scored' AND file_status IN ('deferred', 'failed')
                ) AS waiting,
                min(source) FILTER (cause IS NOT NULL) AS source,
                arg_min(reason, source) AS reason
            FROM ({CATALOGUE}) AS catalogue
            LEFT JOIN (
                SELECT content, member FROM scores WHERE model_id = $earlier AND status = 'scored'
            ) AS earlier ON earlier.content = catalogue.content AND earlier.member = member_index
            GROUP BY status, cause, scored_earlier ORDER BY waiting DESC, count DESC, cause
            """,
            model_id=model_id,
            earlier=None if published_model == model_id else published_model,
        ).to_pylist()
    causes, scored_earlier = [], 0
    for group in groups:
        if group.pop("scored_earlier"):
            scored_earlier += group["count"]
        elif group["cause"]:
            causes.append(CauseCount(**group))
    folders = {"store": STORE, "ledger": LEDGER, "whole": ""}
    return Status(
        runs=read_records(output, last=runs),
        model=remembered.model,
        published_model=published_model,
        tables=remembered.tables,
        scored=sum(group["count"] for group in groups if group["status"] == "scored"),
        scored_earlier=scored_earlier,
        causes=causes,
        arrays=len(Store(output).names()),
        bytes={name: output.size(folder) for name, folder in folders.items()},
        **counts,
    )
