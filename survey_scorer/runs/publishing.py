"""Writing the catalogues, from the ledger and the users' tables."""

import contextlib
from pathlib import Path
from typing import NamedTuple

from survey_scorer.errors import SurveyScorerError
from survey_scorer.model.bundle import Bundle
from survey_scorer.report.changes import WHY_GONE_COLUMNS, count_lost_ranks, differences
from survey_scorer.results.catalogue import write_scores
from survey_scorer.results.output import (
    CANDIDATES,
    PREVIOUS_CANDIDATES,
    SCORES,
    VELOCITIES,
    Output,
)
from survey_scorer.results.store import Store
from survey_scorer.results.writing import LedgerWriter
from survey_scorer.runs.ranking import write_ranking
from survey_scorer.runs.task_pool import TaskPool
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.user_tables import UserTables


class Published(NamedTuple):
    """The counts that a run's record takes from publishing."""

    stars: int
    """How many stars the new catalogue has."""
    lost_rank: dict[str, int]
    """How many stars had a rank in the last catalogue and have none now, by the reason."""
    weighed: int
    """How many stars had new or changed velocities to weigh."""


def publish(
    ledger: LedgerWriter, bundle: Bundle, user_tables: UserTables, pool: TaskPool
) -> Published:
    """Write the three catalogues afresh. If the candidates change, keep the old ones for `diff`."""
    output = ledger.output
    # All three are drafted before any is published. They then appear in the reverse of this order.
    with (
        output.draft(CANDIDATES) as candidates,
        output.draft(VELOCITIES) as velocities,
        output.draft(SCORES) as scores,
    ):
        write_scores(ledger, bundle, scores)
        weighed = write_ranking(
            scores, candidates, velocities, bundle.manifest, user_tables, output, pool
        )
        comparison = compare(output, candidates, scores)
        ledger.lock.check()
        if comparison.has_changed:
            with output.draft(PREVIOUS_CANDIDATES) as copy:
                output.fs.get_file(output.path(CANDIDATES), str(copy))
        Store(output).note_commit(ledger.head.commit)
    return Published(comparison.stars, comparison.lost_rank, weighed)


class CatalogueComparison(NamedTuple):
    """How a draft of the candidates differs from the published ones."""

    stars: int
    """How many stars the draft has."""
    lost_rank: dict[str, int]
    """How many stars have a published rank and none in the draft, by the reason."""
    has_changed: bool
    """Whether any star is new, gone or moved."""


def compare(output: Output, candidates: Path, scores: Path) -> CatalogueComparison:
    """Compare the draft `candidates` with a folder's. The draft `scores` says why stars left."""
    stars = CandidatesFile(candidates.parent, candidates.name)
    with contextlib.suppress(SurveyScorerError):  # the last catalogue is missing or damaged
        before = CandidatesFile(output.location)
        if before.provenance and before.column_names == stars.column_names:
            score_pages = Output(scores.parent).read_pages(scores.name, WHY_GONE_COLUMNS)
            changes = differences(stars, before, score_pages)
            return CatalogueComparison(len(stars), count_lost_ranks(changes), len(changes) > 0)
    return CatalogueComparison(len(stars), {}, has_changed=False)
