"""The nightly job, from archive to candidates: list, plan, score, publish."""

import contextlib
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd
import pyarrow as pa
from distributed import Client

from survey_scorer.archives.listing import list_sources
from survey_scorer.archives.source import MISSING
from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.model.bundle import Bundle, load_bundle
from survey_scorer.model.session import Device, usable_gpus
from survey_scorer.results.catalogue import provenance, scores_table, with_provenance
from survey_scorer.results.ledger import Ledger
from survey_scorer.results.lock import Lock, locked
from survey_scorer.results.output import (
    CANDIDATES,
    LEDGER,
    PREVIOUS_CANDIDATES,
    SCORES,
    STORE,
    Output,
)
from survey_scorer.results.record import RunRecord
from survey_scorer.results.store import Store
from survey_scorer.runs.cluster import connect, default_workers
from survey_scorer.runs.plan import Plan, make_plan, replaced_rows
from survey_scorer.runs.runner import Progress, Runner
from survey_scorer.runs.settings import RunSettings
from survey_scorer.runs.worker import Job
from survey_scorer.stars.planets import read_planets
from survey_scorer.targets.candidates import build_candidates

logger = logging.getLogger(__name__)


def run(
    sources: str | Path | Sequence[str | Path] | None = None,
    out: str | Path | None = None,
    *,
    model: str | Path | None = None,
    planets: str | Path | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: Device | None = None,
    config: str | Path | None = None,
    client: Client | None = None,
    progress: Progress | None = None,
) -> RunRecord:
    """Score what is new or changed in `sources`, and publish both tables in `out`.

    The options are those of `survey-scorer run`, and overrule the TOML file `config`. A Dask
    `client` of your own takes the place of `workers` and `scheduler`. Files that cannot be scored
    become rows, not exceptions: see the `counts` and the `exit_status` of the result.
    """
    settings = RunSettings.load(
        config, sources=sources, out=out, model=model, planets=planets,
        workers=workers, scheduler=scheduler, device=device,
    )  # fmt: skip
    bundle = load_bundle(settings.model)
    caveats = bundle.manifest.caveats
    logger.info("Model %s. %s", bundle.model_id, bundle.manifest.meaning)
    for caveat in caveats:
        logger.warning(caveat)
    hosts = read_planets(settings.planets) if settings.planets else None
    gpus = 0 if client or settings.scheduler else usable_gpus(bundle.graph, settings.device)

    output = Output(settings.out)
    record = RunRecord(settings=settings.model_dump(), model_id=bundle.model_id, caveats=caveats)
    with locked(output) as lock, record.saved_to(output):
        night = _Night(settings, bundle, output, lock, record)
        night.publish(night.score(client, gpus, progress), hosts)
    return record


@dataclass(frozen=True)
class _Night:
    """The steps of a run. Each lets go of what it read, which for a whole archive is much."""

    settings: RunSettings
    bundle: Bundle
    output: Output
    lock: Lock
    record: RunRecord

    def score(self, client: Client | None, gpus: int, progress: Progress | None) -> pa.Table:
        """Bring the ledger up to date, and give the table of scores."""
        ledger = self._open_ledger()
        plan, cursors = self._plan(ledger)
        Store(self.output.url(STORE)).create()
        self.output.keep_bundle(self.bundle)
        if plan:
            workers = min(self.settings.workers or default_workers(), len(plan))
            cluster = connect(workers, self.settings.scheduler, gpus=gpus)
            with (
                self.record.timing("score"),
                contextlib.nullcontext(client) if client else cluster as client,
            ):
                self._carry_out(plan, ledger, client, progress)
        forget = plan.to_forget
        del plan
        with self.record.timing("compact"):
            ledger.record(replaced_rows(ledger.table))
            ledger.compact(forget=forget)
            ledger.keep_cursors(cursors)
            return scores_table(ledger.table, self.bundle)

    def publish(self, scores: pa.Table, hosts: pd.DataFrame | None) -> None:
        with self.record.timing("publish"):
            pa.default_memory_pool().release_unused()
            manifest = self.bundle.manifest
            candidates = build_candidates(scores.drop_columns("votes").to_pandas(), manifest, hosts)
            self.lock.check()
            if self.output.exists(CANDIDATES):
                self.output.write(PREVIOUS_CANDIDATES, self.output.read(CANDIDATES))
            self.output.publish(SCORES, scores)
            self.output.publish(CANDIDATES, with_provenance(candidates, provenance(scores)))
        self.record.stars = len(candidates)
        self.record.count(scores)

    def _open_ledger(self) -> Ledger:
        output = self.output
        lost = [name for name in (STORE, LEDGER) if not output.exists(name)]
        if lost and output.exists(SCORES) and len(output.read_table(SCORES)):
            raise UsageError(
                f"{output} has {SCORES} but no {lost[0]}, so a run would overwrite that table with "
                "less. Restore it, move the table away, or use another --out"
            )
        return Ledger(output, self.lock)

    def _plan(self, ledger: Ledger) -> tuple[Plan, dict[str, str]]:
        """Also gives the archives' cursors, to keep once the plan is carried out."""
        sources, record = self.settings.sources, self.record
        logger.info("Listing %s", ", ".join(sources))
        with record.timing("list"):
            listing = list_sources(sources, skip=self.output.location, cursors=ledger.cursors())
        if listing.problems and not listing.files and not len(ledger.table):
            raise (SurveyScorerError if listing.outage else UsageError)("; ".join(listing.problems))
        with record.timing("plan"):
            plan = make_plan(listing, ledger.table, self.bundle.model_id)
        record.listed, record.problems = len(listing.files), listing.problems
        record.read, record.rescored = len(plan.to_read), len(plan.to_rescore)
        if gone := plan.unreachable:
            text = f"{len(gone):,} of a manifest's files, such as {gone[0]}"
            if all(file.fingerprint == MISSING for file in listing.files):  # a disk not mounted?
                record.problems.append(text)
            else:
                logger.info("Kept the rows of %s, which are gone", text)
        logger.info(
            f"{record.listed:,} listed, {record.read:,} to read, {record.rescored:,} to rescore"
        )
        return plan, listing.cursors

    def _carry_out(
        self, plan: Plan, ledger: Ledger, client: Client, progress: Progress | None
    ) -> None:
        settings, store = self.settings, self.output.url(STORE)
        job = Job(store, self.bundle, keep_fits=settings.keep_fits, half=settings.half_precision)
        runner = Runner(
            client, job, ledger, device=settings.device, downloads=settings.downloads,
            worker_timeout=settings.worker_timeout, progress=progress,
        )  # fmt: skip
        runner.run(plan)
        self.record.devices, self.record.worker_seconds = dict(runner.devices), dict(runner.seconds)
        self.record.most_tasks_in_flight = runner.most_in_flight
