"""The counts in a run's record: of the published rows, and of the files that need a person."""

from collections import Counter
from datetime import datetime

import pyarrow.compute as pc

from survey_scorer.results.catalogue import CATALOGUE
from survey_scorer.results.ledger import Ledger
from survey_scorer.results.output import SCORES, Output
from survey_scorer.results.record import RunRecord
from survey_scorer.results.rows import FORGOTTEN, SUPERSEDED


def count_by_status(output: Output) -> tuple[dict[str, int], dict[str, dict[str, int]]]:
    """Count the rows of `scores.parquet`, with the commonest kinds first.

    Returns the counts by status, and those of the rows that have a cause by status and cause.
    """
    groups: Counter[tuple[str, str]] = Counter()
    for page in output.read_pages(SCORES, ["status", "cause"]):
        for status in page["status"].unique().to_pylist():
            causes = page["cause"].filter(pc.equal(page["status"], status))
            for group in causes.value_counts().to_pylist():
                groups[status, group["values"] or ""] += group["counts"]
    counts: Counter[str] = Counter()
    reasons: dict[str, dict[str, int]] = {}
    commonest_first = sorted((-count, cause, status) for (status, cause), count in groups.items())
    for _, cause, status in commonest_first:
        count = groups[status, cause]
        counts[status] += count
        if cause:
            reasons.setdefault(status, {})[cause] = count
    return dict(counts), reasons


def count_damaged(ledger: Ledger, model_id: str, last: RunRecord | None) -> int:
    """Count the files that have a stored spectrum, but cannot be read or are newly damaged.

    Damage is new if it was found after the `last` run that finished, because a run that was killed
    has not reported what it found.
    """
    reported = (last.ended or last.started).replace(tzinfo=None) if last else datetime.min
    is_damaged = "file_status = 'failed' OR file_status = 'rejected' AND tried > $reported"
    # Usually there is none, which the table of files alone shows much sooner than the catalogue.
    if not ledger.column(
        f"SELECT 1 FROM (SELECT status AS file_status, * FROM files) WHERE content IS NOT NULL "
        f"AND ({is_damaged}) LIMIT 1",
        reported=reported,
    ):
        return 0
    (count,) = ledger.column(
        f"""
        SELECT count(DISTINCT source) FROM ({CATALOGUE})
        WHERE ({is_damaged}) AND (file_status = 'rejected' OR status = 'scored')
            AND array_name IS NOT NULL AND cause NOT IN ('{FORGOTTEN}', '{SUPERSEDED}')
        """,
        model_id=model_id,
        reported=reported,
    )
    return count
