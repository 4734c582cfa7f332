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
from survey_scorer.runs.weighing import Weigher
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.user_tables import UserTables


class Published(NamedTuple):
    stars: int
    lost_rank: dict[str, int]
    """For each reason, how many stars had a rank in the last catalogue and have none now."""


def publish(
    ledger: LedgerWriter, bundle: Bundle, references: UserTables, weigher: Weigher
) -> Published:
    """Replace the catalogues. The old candidates are kept for `diff` if the new ones differ."""
    output = ledger.output
    # All three are drafted before any is published. The last that is named here comes first.
    with (
        output.draft(CANDIDATES) as candidates,
        output.draft(VELOCITIES) as velocities,
        output.draft(SCORES) as scores,
    ):
        write_scores(ledger, bundle, scores)
        write_ranking(scores, candidates, velocities, bundle.manifest, references, weigher)
        published, has_changed = compare(output, candidates, scores)
        ledger.lock.check()
        if has_changed:
            with output.draft(PREVIOUS_CANDIDATES) as copy:
                output.fs.get_file(output.path(CANDIDATES), str(copy))
        Store(output).note_commit(ledger.head.commit)
    return published


def compare(output: Output, candidates: Path, scores: Path) -> tuple[Published, bool]:
    """What two drafts will publish, and whether a star differs from a folder's last catalogue."""
    stars = CandidatesFile(candidates.parent, candidates.name)
    with contextlib.suppress(SurveyScorerError):  # the last catalogue is missing or damaged
        before = CandidatesFile(output.location)
        if before.provenance and before.column_names == stars.column_names:
            fates = Output(scores.parent).read_pages(scores.name, WHY_GONE_COLUMNS)
            changes = differences(stars, before, fates)
            return Published(len(stars), count_lost_ranks(changes)), len(changes) > 0
    return Published(len(stars), {}), False
