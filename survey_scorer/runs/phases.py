"""The phases of one run: list the sources, score what is new, and publish the tables."""

import logging
from dataclasses import dataclass
from functools import partial

from survey_scorer.archives.listing import walk_sources
from survey_scorer.archives.source import MISSING, Listing
from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.model.bundle import Bundle
from survey_scorer.model.session import device_for
from survey_scorer.results.counting import count_by_status, count_damaged
from survey_scorer.results.packing import remove_duplicates
from survey_scorer.results.record import RunRecord, last_finished
from survey_scorer.results.replacements import apply_replacements
from survey_scorer.results.store import Store
from survey_scorer.results.writing import LedgerWriter
from survey_scorer.runs.cluster import connect
from survey_scorer.runs.context import RunContext
from survey_scorer.runs.execution import Workers, carry_out
from survey_scorer.runs.listing_changes import (
    ListingChanges,
    apply_manifests,
    compare_listing,
    load_listing,
)
from survey_scorer.runs.moves import follow_read, follow_unread
from survey_scorer.runs.plan import Plan, make_plan
from survey_scorer.runs.publishing import publish
from survey_scorer.runs.recording import Progress
from survey_scorer.runs.settings import RunSettings
from survey_scorer.runs.side_process import dismiss_early
from survey_scorer.runs.task_pool import TaskPool
from survey_scorer.runs.unchanged import digest_of_inputs, published_checksums, tables_are_current
from survey_scorer.targets.user_tables import UserTables
from survey_scorer.text import counted
from survey_scorer.timing import timing

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Phases:
    """The phases of a run, in their order. Each notes what it did, and its time, in `record`."""

    settings: RunSettings
    workers: Workers
    bundle: Bundle
    ledger: LedgerWriter
    record: RunRecord

    def list_sources(self) -> tuple[ListingChanges, dict[str, str]]:
        """List the sources' files.

        Returns how they differ from the ledger, and how far each archive query has been listed.
        """
        ledger, sources, record = self.ledger, self.settings.sources, self.record
        logger.info("Listing %s", ", ".join(sources))
        listing = Listing(cursors=dict(ledger.head.cursors))
        with timing(record.seconds, "list"):
            found = walk_sources(sources, listing, skip=ledger.output.location)
            files = load_listing(ledger, found)
        if listing.problems and not files and not ledger.column("FROM files LIMIT 1"):
            # A first run that finds nothing has probably been given a wrong source.
            kind = SurveyScorerError if listing.outage else UsageError
            raise kind("; ".join(listing.problems))
        record.listed, record.problems = len(files), listing.problems
        with timing(record.seconds, "plan"):
            changes = compare_listing(ledger, files)
            ledger.drop(files)
            self._report_missing_files(changes)
        return changes, listing.cursors

    def score(self, changes: ListingChanges, progress: Progress | None) -> None:
        """Read and score what is new, so that the ledger and the store are up to date."""
        settings, ledger, record = self.settings, self.ledger, self.record
        context = RunContext(
            ledger.output,
            self.bundle,
            keep_fits=settings.keep_fits,
            half=settings.half_precision,
            timeout=settings.task_timeout,
        )
        with timing(record.seconds, "plan"):
            record.moved = follow_unread(ledger, changes, context.fetcher)
            apply_manifests(ledger, changes)
            plan = make_plan(ledger, changes, record.model_id, may_drop=not record.problems)
        self._report_plan(plan)
        if plan:
            with timing(record.seconds, "score"):
                device = device_for(self.bundle.graph, settings.device)
                done = carry_out(
                    plan, context, ledger, self.workers, device=device, progress=progress
                )
            record.devices, record.worker_seconds = dict(done.devices), dict(done.seconds)
            record.most_tasks_in_flight = done.most_in_flight
        dismiss_early()
        record.fallbacks = context.fallbacks.notices
        with timing(record.seconds, "compact"):
            ledger.drop(plan.to_read, plan.to_rescore)
            apply_replacements(ledger, record.model_id)
            record.moved += follow_read(ledger, changes)
            if record.read:
                remove_duplicates(ledger, Store(ledger.output))
            ledger.drop(changes.changed, changes.unlisted)
            ledger.merge()

    def publish(self, user_tables: UserTables) -> None:
        """Rank the stars and replace the catalogues, unless they would come out as they are."""
        workers, ledger, record = self.workers, self.ledger, self.record
        with timing(record.seconds, "publish"):
            last = last_finished(ledger.output)
            record.damaged = count_damaged(ledger, record.model_id, last)
            record.basis = digest_of_inputs(ledger, record, user_tables.fingerprints)
            if last and tables_are_current(last, record.basis, ledger.output):
                record.counts, record.reasons = last.counts, last.reasons
                record.stars, record.checksums = last.stars, last.checksums
                return
            cluster = partial(connect, workers.count, workers.scheduler, client=workers.client)
            pool = TaskPool(cluster, self.settings.task_timeout)
            published = publish(ledger, self.bundle, user_tables, pool)
            record.stars, record.lost_rank, record.weighed = published
            record.counts, record.reasons = count_by_status(ledger.output)
            record.checksums = published_checksums(ledger.output)

    def _report_plan(self, plan: Plan) -> None:
        record = self.record
        (record.remeasured,) = self.ledger.column(
            "SELECT count(*) FROM stored WHERE has_result", stored=plan.to_rescore
        )
        record.read = len(plan.to_read)
        record.rescored = len(plan.to_rescore) - record.remeasured
        logger.info(f"Found {counted(record.listed, 'file')}, with {record.read:,} to read")
        if record.rescored:
            logger.info(f"Scoring {counted(record.rescored, 'spectrum', 'spectra')} from the store")
        if record.remeasured:
            velocities = counted(record.remeasured, "velocity", "velocities")
            logger.info(f"Measuring {velocities} again, from the store")

    def _report_missing_files(self, changes: ListingChanges) -> None:
        """Report the files that a manifest lists, that an earlier run read, and that are gone.

        Users may delete scored files. But if all are gone, a disk is probably not mounted.
        """
        (missing,) = self.ledger.query(
            f"""
            WITH missing AS (SELECT source FROM changed WHERE fingerprint = '{MISSING}')
            SELECT count(*) AS known, min(source) AS example, (SELECT count(*) FROM missing) AS all
            FROM missing JOIN files USING (source) WHERE content IS NOT NULL OR status = 'rejected'
            """,
            changed=changes.changed,
        ).to_pylist()
        if not missing["known"]:
            return
        text = f"{missing['known']:,} of a manifest's files, such as {missing['example']}"
        if missing["all"] == changes.n_listed:
            self.record.problems.append(text)
        else:
            logger.info("Kept the rows of %s, which are gone", text)
