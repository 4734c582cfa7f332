"""Ranking a table of scores of any size: divide it into regions, rank each, and merge them."""

import contextlib
import logging
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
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
from survey_scorer.runs.evidence_cache import EvidenceCache, save_evidence
from survey_scorer.runs.scratch import Scratch
from survey_scorer.runs.task_pool import FEWEST_TASKS, TaskPool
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

#: The columns of the scores that ranking needs.
_COLUMNS = [*EXPOSURE_COLUMNS, "member"]


class _RegionCounts(NamedTuple):
    """What a region's task returns. Its tables stay in files."""

    matched: dict[str, int]
    """How many stars of each table of velocities were found in the region."""
    weighed: int
    """How many stars had new or changed velocities to weigh."""


@dataclass(frozen=True)
class _RegionRanker:
    """The task that ranks one region, from its file of scores to its files of results."""

    scratch: Scratch
    manifest: Manifest
    hosts: pd.DataFrame | None
    star_table: pd.DataFrame | None
    velocities: dict[str, pd.DataFrame]
    pool: TaskPool = field(default_factory=TaskPool)
    """Where the region's velocities are weighed. Only a task in the client can have a cluster."""

    def __call__(self, region: int) -> _RegionCounts:
        scratch = self.scratch
        cache = EvidenceCache(Output(scratch.location), self.pool)
        scores = arrow_backed_frame(scratch.read(f"{region}.scores"))
        ranked = rank_stars(
            scores,
            self.manifest,
            self.hosts,
            self.star_table,
            self.velocities,
            weigh=cache.evidence,
        )
        scratch.write(f"{region}.candidates", ranked.with_order())
        scratch.write(f"{region}.velocities", ranked.velocities)
        scratch.write(f"{region}.evidence", cache.to_keep)
        return _RegionCounts(ranked.matched, cache.weighed)


def write_ranking(
    scores: Path,
    candidates: Path,
    velocities: Path,
    manifest: Manifest,
    user_tables: UserTables,
    output: Output,
    pool: TaskPool,
) -> int:
    """Rank the stars of the file `scores`, and write the files `candidates` and `velocities`.

    They hold what `rank_stars` would give for the whole table. `output` holds the regions' files
    meanwhile, and keeps the evidence of the velocities for the next run. Returns how many stars
    had new or changed velocities to weigh.
    """
    pa.default_memory_pool().release_unused()
    # With its buffer, Arrow would hold every row of the columns that are read.
    with Scratch.within(output) as scratch, pq.ParquetFile(scores, pre_buffer=False) as file:
        velocity_tables = user_tables.tables["velocities"]
        ranker = _RegionRanker(
            scratch, manifest, user_tables.hosts, user_tables.stars, velocity_tables
        )
        regions = _write_regions(file, _assign_regions(file, ranker), scratch)
        if len(regions) < FEWEST_TASKS:  # they are ranked here, which leaves the cluster free
            ranker = replace(ranker, pool=pool)
        else:
            logger.info("Ranking the stars in %d regions of the sky", len(regions))

        matched: Counter[str] = Counter()
        weighed = 0
        for counts in pool.map(ranker, regions):
            matched.update(counts.matched)
            weighed += counts.weighed
        log_velocity_matches(velocity_tables, matched)
        evidence = (scratch.read(f"{region}.evidence") for region in regions)
        save_evidence(output, evidence, any_new=weighed > 0)
        _merge_regions(scratch, regions, candidates, velocities, provenance(file.schema_arrow))
    return weighed


def _scored_pages(file: pq.ParquetFile, columns: list[str]) -> Iterator[pa.Table]:
    """Yield some columns of the scored rows, a page at a time."""
    for batch in file.iter_batches(SPECTRA_PER_REGION, columns=list({*columns, "status"})):
        is_scored = pc.equal(batch["status"], "scored")
        page = pa.Table.from_batches([batch.select(columns)])
        yield page if is_scored.false_count == 0 else page.filter(is_scored)


def _assign_regions(file: pq.ParquetFile, ranker: _RegionRanker) -> NDArray[np.intp]:
    """Give each scored row a region, so that rows which may be of one star share theirs."""
    count = sum(len(page) for page in _scored_pages(file, ["status"]))
    if count <= SPECTRA_PER_REGION:
        return np.zeros(count, np.intp)
    to_match = [training_stars(ranker.manifest)]
    if ranker.hosts is not None:
        to_match.append(ranker.hosts)
    with_velocities: list[str] = []
    for table in ranker.velocities.values():
        with_velocities.extend(table["star"].unique())
    linked = find_linked_sets(
        _scored_pages(file, LINK_COLUMNS),
        star_table=ranker.star_table,
        matched=to_match,
        wanted_names=with_velocities,
    )
    largest = np.bincount(linked.of_spectra).max()
    if largest > 4 * SPECTRA_PER_REGION:
        logger.warning(
            f"{largest:,} spectra are linked by shared names or close positions, so one task must "
            "rank them all. It needs about 2 GB for each million."
        )
    return linked.regions(SPECTRA_PER_REGION)


def _write_regions(
    file: pq.ParquetFile, region_of_row: NDArray[np.intp], scratch: Scratch
) -> range:
    """Copy the scored rows into a file for each region, in their order. Returns the regions."""
    regions = range(region_of_row.max(initial=-1) + 1)
    schema = pa.schema([file.schema_arrow.field(name) for name in _COLUMNS])
    with contextlib.ExitStack() as stack:
        writers = [stack.enter_context(scratch.writing(f"{n}.scores", schema)) for n in regions]
        rows_done = 0
        for page in _scored_pages(file, _COLUMNS):
            regions_in_page = region_of_row[rows_done : rows_done + len(page)]
            rows_done += len(page)
            page = page.take(regions_in_page.argsort(kind="stable"))
            start = 0
            for region, count in enumerate(np.bincount(regions_in_page).tolist()):
                writers[region].write_table(page.slice(start, count))
                start += count
    pa.default_memory_pool().release_unused()
    return regions


def _merge_regions(
    scratch: Scratch, regions: range, candidates: Path, velocities: Path, facts: dict[str, Any]
) -> None:
    """Merge the regions' sorted results into two files at once, with the provenance `facts`."""

    def merged(name: str, keys: list[str]) -> Iterator[pa.Table]:
        return merge_sorted([scratch.batches(f"{region}.{name}") for region in regions], keys)

    with ThreadPoolExecutor(1) as thread:
        nights = merged("velocities", ["star"])
        writing_velocities = thread.submit(
            write_published, velocities, VELOCITIES_SCHEMA, nights, lambda: facts
        )
        stars = number_ranks(merged("candidates", SORT_COLUMNS))
        write_published(candidates, CANDIDATES_SCHEMA, stars, lambda: facts)
        writing_velocities.result()
