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
    """The rows of `scores.parquet` by status, and those with a cause by status and cause.

    The commonest come first.
    """
    groups: Counter[tuple[str, str]] = Counter()
    for page in output.read_pages(SCORES, ["status", "cause"]):
        for status in page["status"].unique().to_pylist():
            causes = page["cause"].filter(pc.equal(page["status"], status))
            for group in causes.value_counts().to_pylist():
                groups[status, group["values"] or ""] += group["counts"]
    counts: Counter[str] = Counter()
    reasons: dict[str, dict[str, int]] = {}
    for (status, cause), count in sorted(groups.items(), key=lambda item: (-item[1], item[0][1])):
        counts[status] += count
        if cause:
            reasons.setdefault(status, {})[cause] = count
    return dict(counts), reasons


def count_damaged(ledger: Ledger, model_id: str, last: RunRecord | None) -> int:
    """The files that keep a stored spectrum, but cannot be read or have become damaged since the
    `last` run that finished. Damage that a killed run found has not been reported yet."""
    reported = (last.ended or last.started).replace(tzinfo=None) if last else datetime.min
    troubled = "file_status = 'failed' OR file_status = 'rejected' AND tried > $reported"
    if not ledger.column(
        f"SELECT 1 FROM (SELECT status AS file_status, * FROM files) WHERE content IS NOT NULL "
        f"AND ({troubled}) LIMIT 1",
        reported=reported,
    ):
        return 0
    return ledger.column(
        f"""
        SELECT count(DISTINCT source) FROM ({CATALOGUE})
        WHERE ({troubled}) AND (file_status = 'rejected' OR status = 'scored')
            AND array_name IS NOT NULL AND cause NOT IN ('{FORGOTTEN}', '{SUPERSEDED}')
        """,
        model_id=model_id,
        reported=reported,
    )[0]
