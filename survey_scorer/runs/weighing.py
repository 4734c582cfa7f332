"""Weighing the velocities of the stars whose data have changed, on a cluster if they are many."""

import logging
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import AbstractContextManager
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa
from distributed import Client, KilledWorker, get_worker

from survey_scorer import __version__
from survey_scorer.archives.fetching import TIMEOUT_SECONDS
from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.output import EVIDENCE, Output
from survey_scorer.results.published import provenance, read_if_sound, with_provenance
from survey_scorer.runs.job import check_version
from survey_scorer.stars.velocities.evidence import COARSE_ERROR_MS, EVIDENCE_VERSION, summarise

logger = logging.getLogger(__name__)

#: The nightly velocities in one task, which takes about a second.
NIGHTS_PER_TASK = 5_000
#: With fewer tasks than this, the client does them itself sooner than a cluster could start.
FEWEST_TASKS = 4
#: Results that were kept by other versions are not used.
_VERSIONS = {"survey_scorer_version": __version__, "evidence_version": EVIDENCE_VERSION}

#: Some stars' nightly velocities, and their jitter in m/s.
_Share = tuple[pd.DataFrame, pd.Series]


@dataclass
class Weigher:
    """Gives what `summarise` gives, but reuses the results that the output folder has kept.

    They are kept under a digest of each star's data, so a star that is renamed is still found.
    """

    output: Output
    cluster: Callable[[], AbstractContextManager[Client]] | None = None
    timeout: float = TIMEOUT_SECONDS
    weighed: int = 0
    """How many stars with precise velocities had no kept result, and so were weighed."""

    def __call__(self, nights: pd.DataFrame, jitter_ms: pd.Series) -> pd.DataFrame:
        # A survey's velocities take less time to weigh than to look up.
        is_fine = nights["rv_error_ms"] < COARSE_ERROR_MS
        precise = is_fine.groupby(nights["star"]).transform("sum") > 1
        found = [self._recall(nights[precise], jitter_ms), summarise(nights[~precise], jitter_ms)]
        return pd.concat(found)

    def _recall(self, nights: pd.DataFrame, jitter_ms: pd.Series) -> pd.DataFrame:
        digests = _digests(nights, jitter_ms)
        kept = self._kept()
        stale = digests.index[~digests.isin(kept.index)]
        shares = _shares(nights[nights["star"].isin(stale)], jitter_ms)
        fresh = pd.concat(self._summarise(shares))
        self.weighed = len(fresh)
        unchanged = digests[~digests.index.isin(stale)]
        evidence = pd.concat([fresh, kept.loc[unchanged].set_axis(unchanged.index)])
        if len(stale) or len(unchanged) < len(kept):
            self._keep(evidence.assign(digest=digests).drop_duplicates("digest"))
        return evidence

    def _kept(self) -> pd.DataFrame:
        table = read_if_sound(self.output, EVIDENCE)
        if table is None or provenance(table) != _VERSIONS:
            return pd.DataFrame()
        return table.to_pandas().set_index("digest")

    def _keep(self, evidence: pd.DataFrame) -> None:
        table = pa.Table.from_pandas(evidence, preserve_index=False)
        self.output.publish(EVIDENCE, with_provenance(table, _VERSIONS))

    def _summarise(self, shares: list[_Share]) -> list[pd.DataFrame]:
        done: list[pd.DataFrame] = []
        if self.cluster and len(shares) >= FEWEST_TASKS:
            logger.info("Weighing the velocities of %d stars", sum(len(j) for _, j in shares))
            try:
                with self.cluster() as client:
                    futures = client.map(_summarise_on_worker, shares, version=__version__)
                    for future in futures:
                        done.append(future.result(timeout=self.timeout))
            except (SurveyScorerError, KilledWorker, CancelledError, OSError) as error:
                logger.warning("The cluster failed (%r), so the rest are weighed here", error)
        return done + [summarise(*share) for share in shares[len(done) :]]


def _summarise_on_worker(share: _Share, version: str) -> pd.DataFrame:
    check_version(__version__, version, get_worker().address)
    return summarise(*share)


def _digests(nights: pd.DataFrame, jitter_ms: pd.Series) -> pd.Series:
    """For each star, a number that changes with any of its velocities, and with its jitter."""
    rows = nights.drop(columns="star").assign(jitter_ms=nights["star"].map(jitter_ms))
    return pd.util.hash_pandas_object(rows, index=False).groupby(nights["star"]).sum()


def _shares(nights: pd.DataFrame, jitter_ms: pd.Series) -> list[_Share]:
    """Whole stars, in shares of about `NIGHTS_PER_TASK`. With no star there is one empty share."""
    task = nights.groupby("star").size().cumsum() // NIGHTS_PER_TASK
    parts = [part for _, part in nights.groupby(nights["star"].map(task))] or [nights]
    return [(part, jitter_ms[np.unique(part["star"])]) for part in parts]
