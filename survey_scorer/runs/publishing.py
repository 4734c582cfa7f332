"""Writing both catalogues from the ledger."""

from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from survey_scorer.errors import SurveyScorerError
from survey_scorer.model.bundle import Bundle
from survey_scorer.report.changes import count_lost_ranks, differences
from survey_scorer.results.catalogue import scores_table
from survey_scorer.results.output import CANDIDATES, PREVIOUS_CANDIDATES, SCORES, Output
from survey_scorer.results.published import provenance, read_published, with_provenance
from survey_scorer.results.writing import LedgerWriter
from survey_scorer.targets.candidates import build_candidates, to_frame
from survey_scorer.targets.schema import CANDIDATES_SCHEMA


class Published(NamedTuple):
    stars: int
    lost_rank: dict[str, int]
    """How many stars had a rank in the catalogue that this one replaces and have none, and why."""


def publish(ledger: LedgerWriter, bundle: Bundle, hosts: pd.DataFrame | None) -> Published:
    """Replace both tables. The old candidates are kept for `diff` if the new ones differ."""
    output = ledger.output
    scores = scores_table(ledger, bundle)
    pa.default_memory_pool().release_unused()
    candidates = build_candidates(scores.drop_columns("votes").to_pandas(), bundle.manifest, hosts)
    before, lost_rank = _last_candidates(output), {}
    ledger.lock.check()
    if before is not None:
        changes = differences(to_frame(candidates), to_frame(before), scores)
        lost_rank = count_lost_ranks(changes)
        if len(changes):
            output.write(PREVIOUS_CANDIDATES, output.read(CANDIDATES))
    output.publish(SCORES, scores)
    output.publish(CANDIDATES, with_provenance(candidates, provenance(scores)))
    return Published(len(candidates), lost_rank)


def _last_candidates(output: Output) -> pa.Table | None:
    """None if there are none, or if they are damaged. They are about to be replaced."""
    try:
        table = read_published(output, CANDIDATES)
    except SurveyScorerError:
        return None
    return table if table.column_names == CANDIDATES_SCHEMA.names else None
