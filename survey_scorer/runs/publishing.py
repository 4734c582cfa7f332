"""Writing both catalogues, from the ledger and the table of planets."""

import logging
from typing import NamedTuple

import pandas as pd
import pyarrow as pa

from survey_scorer.errors import UsageError
from survey_scorer.model.bundle import Bundle
from survey_scorer.report.changes import count_lost_ranks, differences
from survey_scorer.results.catalogue import scores_table
from survey_scorer.results.memory import Remembered
from survey_scorer.results.output import CANDIDATES, PREVIOUS_CANDIDATES, SCORES, Output
from survey_scorer.results.published import provenance, read_if_sound, with_provenance
from survey_scorer.results.store import Store
from survey_scorer.results.writing import LedgerWriter
from survey_scorer.stars.planets import read_planets
from survey_scorer.targets.candidates import build_candidates, to_frame

logger = logging.getLogger(__name__)


class Hosts(NamedTuple):
    table: pd.DataFrame | None
    """From `read_planets`."""
    is_original: bool = False
    """Whether it is from the user's own file, which the folder should then copy."""
    fault: str | None = None
    """Why that file could not be used, although it is there."""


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
    before, lost_rank = read_if_sound(output, CANDIDATES), {}
    ledger.lock.check()
    if before is not None and before.column_names == candidates.column_names:
        changes = differences(to_frame(candidates), to_frame(before), scores)
        lost_rank = count_lost_ranks(changes)
        if len(changes):
            output.write(PREVIOUS_CANDIDATES, output.read(CANDIDATES))
    Store(output).note_commit(ledger.head.commit)
    output.publish(SCORES, scores)
    output.publish(CANDIDATES, with_provenance(candidates, provenance(scores)))
    return Published(len(candidates), lost_rank)


def remembered_hosts(output: Output, remembered: Remembered) -> Hosts:
    """Read the table of planets that a folder remembers: the original if that is still there and
    sound, and else the folder's copy."""
    fault = None
    if remembered.planets is None:
        return Hosts(None)
    if remembered.has_original():
        try:
            return Hosts(read_planets(remembered.planets), is_original=True)
        except UsageError as error:
            fault = str(error)
    problem = fault or f"{remembered.planets} is gone"
    if copy := remembered.planets_copy(output):
        logger.info("%s, so the folder's copy of it is used", problem)
        return Hosts(read_planets(copy), fault=fault)
    logger.warning("%s, so `known_host` is null until you give --planets", problem)
    return Hosts(None, fault=fault)
