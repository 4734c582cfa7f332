"""Keeping what each star's velocities say, so that a run weighs only those that have changed.

A result is kept under a digest of the star's data, so it is still found if the star is renamed.
"""

import logging
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from survey_scorer import __version__
from survey_scorer.results.output import EVIDENCE, Output
from survey_scorer.results.published import provenance, read_optional, with_provenance
from survey_scorer.runs.task_pool import FEWEST_TASKS, TaskPool
from survey_scorer.stars.velocities.evidence import (
    COARSE_ERROR_MS,
    EVIDENCE_VERSION,
    velocity_evidence,
)

logger = logging.getLogger(__name__)

#: The nightly velocities in one task, which takes about a second.
NIGHTS_PER_TASK = 5_000
#: Results that were kept by other versions are not used.
_VERSIONS = {"survey_scorer_version": __version__, "evidence_version": EVIDENCE_VERSION}

#: The data of one task: some stars' nightly velocities, and their jitter in m/s.
_TaskData = tuple[pd.DataFrame, pd.Series]


@dataclass
class EvidenceCache:
    """Stands in for `velocity_evidence`, and reuses the results that an output folder has kept."""

    output: Output
    pool: TaskPool
    weighed: int = 0
    """How many stars with precise velocities had no kept result in the last call."""
    to_keep: pa.Table = field(default_factory=lambda: pa.table({}))
    """The results of the last call for stars with precise velocities, for `save_evidence`."""

    def evidence(self, nights: pd.DataFrame, jitter_ms: pd.Series) -> pd.DataFrame:
        """Return what `velocity_evidence` would for the same arguments."""
        # Only stars with two or more precise velocities are looked up. A survey's coarse ones take
        # less time to weigh than to look up.
        star_of_precise = nights["star"][nights["rv_error_ms"] < COARSE_ERROR_MS]
        is_cached = nights["star"].isin(star_of_precise[star_of_precise.duplicated()])
        cached = [self._look_up_or_weigh(nights[is_cached], jitter_ms)] if is_cached.any() else []
        return pd.concat([*cached, velocity_evidence(nights[~is_cached], jitter_ms)])

    def _look_up_or_weigh(self, nights: pd.DataFrame, jitter_ms: pd.Series) -> pd.DataFrame:
        digests = _digests(nights, jitter_ms)
        kept = _read_kept(self.output)
        is_kept = digests.isin(kept.index)
        unchanged, changed = digests[is_kept], digests[~is_kept]

        tasks = _split(nights[nights["star"].isin(changed.index)], jitter_ms)
        if len(tasks) >= FEWEST_TASKS:
            logger.info("Weighing the velocities of %d stars", len(changed))
        fresh = pd.concat(self.pool.map(_weigh, tasks))
        self.weighed = len(fresh)

        reused = kept.loc[unchanged].set_axis(unchanged.index)
        evidence = pd.concat([fresh, reused])
        to_keep = evidence.astype(fresh.dtypes).assign(digest=digests)
        self.to_keep = pa.Table.from_pandas(to_keep, preserve_index=False)
        return evidence


def save_evidence(output: Output, results: Iterable[pa.Table], *, any_new: bool) -> None:
    """Replace a folder's kept results by `results`, which hold the `to_keep` of all its stars."""
    tables = [table for table in results if len(table)]
    if not tables:
        output.remove(EVIDENCE)
        return
    rows = pa.concat_tables(tables).to_pandas().drop_duplicates("digest")
    if any_new or len(rows) < len(_read_kept(output)):
        table = pa.Table.from_pandas(rows, preserve_index=False)
        output.write_table(EVIDENCE, with_provenance(table, _VERSIONS))


def _read_kept(output: Output) -> pd.DataFrame:
    """Read the kept results, by digest. There are none if they are damaged or of other versions."""
    table = read_optional(output, EVIDENCE)
    if table is None or provenance(table) != _VERSIONS:
        return pd.DataFrame()
    return table.to_pandas().set_index("digest")


def _weigh(data: _TaskData) -> pd.DataFrame:
    return velocity_evidence(*data)


def _digests(nights: pd.DataFrame, jitter_ms: pd.Series) -> pd.Series:
    """Compute for each star a number that changes with any of its velocities, or its jitter."""
    rows = nights.drop(columns="star").assign(jitter_ms=nights["star"].map(jitter_ms))
    return pd.util.hash_pandas_object(rows, index=False).groupby(nights["star"]).sum()


def _split(nights: pd.DataFrame, jitter_ms: pd.Series) -> list[_TaskData]:
    """Split whole stars into tasks of about `NIGHTS_PER_TASK`. With no star, one task is empty."""
    task_of_star = nights.groupby("star").size().cumsum() // NIGHTS_PER_TASK
    by_task = nights.groupby(nights["star"].map(task_of_star))
    parts = [part for _, part in by_task] or [nights]
    return [(part, jitter_ms[np.unique(part["star"])]) for part in parts]
