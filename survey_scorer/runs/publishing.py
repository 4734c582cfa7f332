"""Writing the catalogues, from the ledger and the users' tables."""

from typing import NamedTuple

import pyarrow.parquet as pq

from survey_scorer.model.bundle import Bundle
from survey_scorer.report.changes import count_lost_ranks, differences
from survey_scorer.results.catalogue import write_scores
from survey_scorer.results.output import CANDIDATES, PREVIOUS_CANDIDATES, SCORES, VELOCITIES
from survey_scorer.results.published import provenance, read_if_sound, with_provenance
from survey_scorer.results.store import Store
from survey_scorer.results.writing import LedgerWriter
from survey_scorer.runs.weighing import Weigher
from survey_scorer.targets.candidates import to_frame
from survey_scorer.targets.ranking import rank_stars
from survey_scorer.targets.references import References


class Published(NamedTuple):
    stars: int
    lost_rank: dict[str, int]
    """For each reason, how many stars had a rank in the last catalogue and have none now."""


def publish(
    ledger: LedgerWriter, bundle: Bundle, references: References, weigher: Weigher
) -> Published:
    """Replace the catalogues. The old candidates are kept for `diff` if the new ones differ."""
    output = ledger.output
    with output.draft(SCORES) as draft:
        write_scores(ledger, bundle, draft)
        scores = pq.read_table(draft)
        candidates, velocities = rank_stars(
            scores.drop_columns("votes").to_pandas(),
            bundle.manifest,
            references.hosts,
            references.stars,
            references.tables["velocities"],
            summarise=weigher,
        )
        before, lost_rank = read_if_sound(output, CANDIDATES), {}
        ledger.lock.check()
        if before is not None and before.column_names == candidates.column_names:
            changes = differences(to_frame(candidates), to_frame(before), scores)
            lost_rank = count_lost_ranks(changes)
            if len(changes):
                output.write(PREVIOUS_CANDIDATES, output.read(CANDIDATES))
        Store(output).note_commit(ledger.head.commit)
    output.publish(VELOCITIES, with_provenance(velocities, provenance(scores)))
    output.publish(CANDIDATES, with_provenance(candidates, provenance(scores)))
    return Published(len(candidates), lost_rank)
