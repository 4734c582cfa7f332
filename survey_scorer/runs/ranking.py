"""Ranking a table of scores of any size: divide it into regions, rank each, and merge them."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from numpy.typing import NDArray

from survey_scorer.model.manifest import Manifest
from survey_scorer.results.merging import merge_sorted
from survey_scorer.results.output import Output
from survey_scorer.results.published import VELOCITIES_SCHEMA, provenance, write_published
from survey_scorer.runs.scratch import Scratch
from survey_scorer.runs.sharing import FEWEST_TASKS, Cluster, share_out
from survey_scorer.runs.weighing import Weigher
from survey_scorer.stars.exposures import EXPOSURE_COLUMNS
from survey_scorer.stars.links import LINK_COLUMNS
from survey_scorer.stars.list_columns import arrow_backed_frame
from survey_scorer.stars.regions import SPECTRA_PER_REGION, find_linked_sets
from survey_scorer.targets.candidates import training_stars
from survey_scorer.targets.ranking import (
    SORT_COLUMNS,
    log_velocity_matches,
    number_ranks,
    rank_stars,
)
from survey_scorer.targets.schema import CANDIDATES_SCHEMA
from survey_scorer.targets.user_tables import UserTables

logger = logging.getLogger(__name__)

_RANKED = [*EXPOSURE_COLUMNS, "member"]


class _Ranked(NamedTuple):
    """All that comes back from a region's task."""

    matched: dict[str, int]
    weighed: int


@dataclass(frozen=True)
class _Ranker:
    """The task that ranks one region, from its file of scores to its files of results."""

    scratch: Scratch
    manifest: Manifest
    hosts: pd.DataFrame | None
    listed: pd.DataFrame | None
    velocities: dict[str, pd.DataFrame]
    timeout: float
    cluster: Cluster | None = None
    """Where a region that is ranked in the client can have its velocities weighed."""

    def __call__(self, region: int) -> _Ranked:
        scratch = self.scratch
        weigher = Weigher(Output(scratch.location), self.cluster, self.timeout)
        scores = arrow_backed_frame(scratch.read(f"{region}.scores"))
        tables = self.hosts, self.listed, self.velocities
        ranking = rank_stars(scores, self.manifest, *tables, weigh=weigher)
        scratch.write(f"{region}.candidates", ranking.with_order())
        scratch.write(f"{region}.velocities", ranking.velocities)
        scratch.write(f"{region}.evidence", weigher.evidence)
        return _Ranked(ranking.matched, weigher.weighed)


def write_ranking(
    scores: Path,
    candidates: Path,
    velocities: Path,
    manifest: Manifest,
    references: UserTables,
    weigher: Weigher,
) -> None:
    """Rank the stars of the file `scores`, and write the two other files.

    They hold what `rank_stars` would give for the whole table. The `weigher` lends its output
    folder and its cluster, and its count of stars is brought up to date.
    """
    pa.default_memory_pool().release_unused()
    # With its buffer, Arrow would hold every row of the columns that are read.
    with (
        Scratch.within(weigher.output) as scratch,
        pq.ParquetFile(scores, pre_buffer=False) as file,
    ):
        tables = references.hosts, references.stars, references.tables["velocities"]
        ranker = _Ranker(scratch, manifest, *tables, weigher.timeout)
        regions = _write_regions(file, _divide(file, ranker), scratch)
        if len(regions) < FEWEST_TASKS:
            ranker = replace(ranker, cluster=weigher.cluster)
        else:
            logger.info("Ranking the stars in %d regions of the sky", len(regions))
        results = share_out(ranker, regions, weigher.cluster, weigher.timeout)

        log_velocity_matches(
            ranker.velocities, sum((Counter(r.matched) for r in results), Counter())
        )
        weigher.weighed = sum(result.weighed for result in results)
        weigher.keep([scratch.read(f"{region}.evidence") for region in regions])

        def merged(name: str, keys: list[str]) -> Iterator[pa.Table]:
            return merge_sorted([scratch.batches(f"{region}.{name}") for region in regions], keys)

        def facts() -> dict[str, Any]:
            return provenance(file.schema_arrow)

        with ThreadPoolExecutor(1) as thread:
            nights = merged("velocities", ["star"])
            other = thread.submit(write_published, velocities, VELOCITIES_SCHEMA, nights, facts)
            stars = number_ranks(merged("candidates", SORT_COLUMNS))
            write_published(candidates, CANDIDATES_SCHEMA, stars, facts)
            other.result()


def _scored(file: pq.ParquetFile, columns: list[str]) -> Iterator[pa.Table]:
    """Some columns of the scored rows, a page at a time."""
    for batch in file.iter_batches(SPECTRA_PER_REGION, columns=list({*columns, "status"})):
        is_scored = pc.equal(batch["status"], "scored")
        page = pa.Table.from_batches([batch.select(columns)])
        yield page if is_scored.false_count == 0 else page.filter(is_scored)


def _divide(file: pq.ParquetFile, ranker: _Ranker) -> NDArray[np.intp]:
    """The region of each scored row."""
    count = sum(map(len, _scored(file, ["status"])))
    if count <= SPECTRA_PER_REGION:
        return np.zeros(count, np.intp)
    matched = [training_stars(ranker.manifest), ranker.hosts]
    clumps = find_linked_sets(
        _scored(file, LINK_COLUMNS),
        star_table=ranker.listed,
        matched=[table for table in matched if table is not None],
        wanted_names=[
            name for table in ranker.velocities.values() for name in table["star"].unique()
        ],
    )
    if (largest := np.bincount(clumps.of_spectra).max()) > 4 * SPECTRA_PER_REGION:
        logger.warning(
            f"{largest:,} spectra share names or lie within reach of each other, so one task must "
            "rank them all. It needs about 2 GB for each million."
        )
    return clumps.regions(SPECTRA_PER_REGION)


def _write_regions(file: pq.ParquetFile, region: NDArray[np.intp], scratch: Scratch) -> range:
    """Copy the scored rows into a file for each region, in their order. Gives the regions."""
    regions = range(region.max(initial=-1) + 1)
    schema = pa.schema([file.schema_arrow.field(name) for name in _RANKED])
    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(scratch.writing(f"{n}.scores", schema)) for n in regions]
        for page in _scored(file, _RANKED):
            own, region = np.split(region, [len(page)])
            page, start = page.take(own.argsort(kind="stable")), 0
            for writer, count in zip(writers, np.bincount(own).tolist(), strict=False):
                writer.write_table(page.slice(start, count))
                start += count
    pa.default_memory_pool().release_unused()
    return regions
