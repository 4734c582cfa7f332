"""Weighing the velocities of the stars whose data have changed, on a cluster if they are many."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from survey_scorer import __version__
from survey_scorer.archives.fetching import TIMEOUT_SECONDS
from survey_scorer.results.output import EVIDENCE, Output
from survey_scorer.results.published import provenance, read_if_sound, with_provenance
from survey_scorer.runs.sharing import FEWEST_TASKS, Cluster, share_out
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

#: Some stars' nightly velocities, and their jitter in m/s.
_Share = tuple[pd.DataFrame, pd.Series]


@dataclass
class Weigher:
    """Gives what `velocity_evidence` gives, but reuses the results that the output folder has kept.

    They are kept under a digest of each star's data, so a star that is renamed is still found.
    """

    output: Output
    cluster: Cluster | None = None
    timeout: float = TIMEOUT_SECONDS
    weighed: int = 0
    """How many stars with precise velocities had no kept result, and so were weighed."""
    evidence: pa.Table = field(default_factory=lambda: pa.table({}))
    """The results of the last call that are worth keeping."""

    def __call__(self, nights: pd.DataFrame, jitter_ms: pd.Series) -> pd.DataFrame:
        # A survey's velocities take less time to weigh than to look up.
        fine = nights["star"][nights["rv_error_ms"] < COARSE_ERROR_MS]
        precise = nights["star"].isin(fine[fine.duplicated()])
        found = [self._recall(nights[precise], jitter_ms)] if precise.any() else []
        return pd.concat([*found, velocity_evidence(nights[~precise], jitter_ms)])

    def keep(self, evidence: Sequence[pa.Table]) -> None:
        """Replace the folder's results by the `evidence` of the weighers of all its stars."""
        tables = [table for table in evidence if len(table)]
        if not tables:
            self.output.remove(EVIDENCE)
            return
        rows = pa.concat_tables(tables).to_pandas().drop_duplicates("digest")
        if self.weighed or len(rows) < len(self._kept()):
            table = pa.Table.from_pandas(rows, preserve_index=False)
            self.output.publish(EVIDENCE, with_provenance(table, _VERSIONS))

    def _recall(self, nights: pd.DataFrame, jitter_ms: pd.Series) -> pd.DataFrame:
        digests = _digests(nights, jitter_ms)
        kept = self._kept()
        stale = digests.index[~digests.isin(kept.index)]
        shares = _shares(nights[nights["star"].isin(stale)], jitter_ms)
        if len(shares) >= FEWEST_TASKS:
            logger.info("Weighing the velocities of %d stars", len(stale))
        fresh = pd.concat(share_out(_summarise, shares, self.cluster, self.timeout))
        self.weighed = len(fresh)
        unchanged = digests[~digests.index.isin(stale)]
        evidence = pd.concat([fresh, kept.loc[unchanged].set_axis(unchanged.index)])
        to_keep = evidence.astype(fresh.dtypes).assign(digest=digests)
        self.evidence = pa.Table.from_pandas(to_keep, preserve_index=False)
        return evidence

    def _kept(self) -> pd.DataFrame:
        table = read_if_sound(self.output, EVIDENCE)
        if table is None or provenance(table) != _VERSIONS:
            return pd.DataFrame()
        return table.to_pandas().set_index("digest")


def _summarise(share: _Share) -> pd.DataFrame:
    return velocity_evidence(*share)


def _digests(nights: pd.DataFrame, jitter_ms: pd.Series) -> pd.Series:
    """For each star, a number that changes with any of its velocities, and with its jitter."""
    rows = nights.drop(columns="star").assign(jitter_ms=nights["star"].map(jitter_ms))
    return pd.util.hash_pandas_object(rows, index=False).groupby(nights["star"]).sum()


def _shares(nights: pd.DataFrame, jitter_ms: pd.Series) -> list[_Share]:
    """Whole stars, in shares of about `NIGHTS_PER_TASK`. With no star there is one empty share."""
    task = nights.groupby("star").size().cumsum() // NIGHTS_PER_TASK
    parts = [part for _, part in nights.groupby(nights["star"].map(task))] or [nights]
    return [(part, jitter_ms[np.unique(part["star"])]) for part in parts]
