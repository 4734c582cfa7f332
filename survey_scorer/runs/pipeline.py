"""The nightly job, from archive to candidates: list, plan, score, publish."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from survey_scorer.archives.listing import walk_sources
from survey_scorer.archives.source import MISSING, Listing
from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.model.bundle import Bundle, load_bundle
from survey_scorer.model.session import Device, usable_gpus
from survey_scorer.results.counting import count_by_status, count_damaged
from survey_scorer.results.lock import locked
from survey_scorer.results.memory import Remembered, locations_of
from survey_scorer.results.opening import mended_ledger
from survey_scorer.results.output import VELOCITIES, Output
from survey_scorer.results.packing import store_once
from survey_scorer.results.plurals import counted
from survey_scorer.results.record import RunRecord, last_finished
from survey_scorer.results.settling import settle
from survey_scorer.results.store import Store
from survey_scorer.results.writing import LedgerWriter
from survey_scorer.runs.cluster import connect
from survey_scorer.runs.execution import Workers, carry_out
from survey_scorer.runs.job import Job
from survey_scorer.runs.listed import Listed, apply_manifests, compare_listing, hold_listing
from survey_scorer.runs.moves import follow_read, follow_unread
from survey_scorer.runs.plan import make_plan
from survey_scorer.runs.publishing import publish
from survey_scorer.runs.recording import Progress
from survey_scorer.runs.settings import RunSettings
from survey_scorer.runs.side_process import dismiss_early
from survey_scorer.runs.unchanged import basis_of, published_checksums, still_stands
from survey_scorer.runs.weighing import Weigher
from survey_scorer.targets.user_tables import UserTables
from survey_scorer.timing import timing

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

Paths = str | Path | Sequence[str | Path]


def run(
    sources: Paths | None = None,
    out: str | Path | None = None,
    *,
    model: Bundle | str | Path | None = None,
    planets: Paths | None = None,
    stars: Paths | None = None,
    velocities: Paths | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    device: Device | None = None,
    config: str | Path | None = None,
    client: "Client | None" = None,
    progress: Progress | None = None,
) -> RunRecord:
    """Score what is new or changed in `sources`, and publish the catalogues in `out`.

    Parameters
    ----------
    sources
        Files, folders, globs, manifests, URLs or ESO queries.
    out
        The output folder, or an `s3://` URL.
    model
        The folder of a bundle, `"starter"`, or what `load_bundle` gives. By default, the one that
        `out` remembers.
    planets, stars, velocities
        Tables of known planets, of names, positions and magnitudes, and of radial velocities.
        Each takes one table, several, or `"none"`. By default, those that `out` remembers.
    workers, scheduler, client
        The number of workers to start here, the address of a Dask scheduler, or your own client.
    device
        `"cpu"`, `"cuda"`, or `"auto"` for GPUs where there are any.
    config
        A TOML file of settings, which the other arguments overrule.
    progress
        Called with the number of files done, and the number to do.

    Returns
    -------
    The run's record. Files that cannot be scored become rows, and not exceptions: see its
    `counts` and its `exit_status`.
    """
    settings = RunSettings.load(
        config,
        sources=sources,
        out=out,
        model=model.model_id if isinstance(model, Bundle) else model,
        planets=planets,
        stars=stars,
        velocities=velocities,
        workers=workers,
        scheduler=scheduler,
        device=device,
    )
    # A wrong option is found before the folder is touched.
    output = Output(settings.out)
    chosen = model if isinstance(model, Bundle) else settings.model
    bundle = load_bundle(chosen) if chosen else None
    _refuse_own_velocities(settings.velocities, output)
    references = UserTables.given(settings.tables)
    gpus = 0
    if not client and not settings.scheduler:
        gpus = usable_gpus(settings.device)
    with locked(output) as lock:
        remembered = Remembered.load(output).changed_to(bundle, settings.model, settings.tables)
        bundle = bundle or remembered.bundle(output)
        record = RunRecord(
            settings=settings.model_dump(),
            model_id=bundle.model_id,
            tables=remembered.tables,
            caveats=bundle.manifest.caveats,
        )
        with record.saved_to(output):
            _announce(bundle)
            record.table_faults = references.recall(output, remembered).faults
            ledger, record.rebuilt = mended_ledger(output, lock)
            with ledger:
                night = _Night(settings, bundle, ledger, record)
                listed, cursors = night.list()
                remembered.save(output, bundle, sound=references.fingerprints)
                night.score(listed, client, gpus, progress)
                ledger.keep_cursors(cursors)
                night.publish(references, client)
    return record


def _refuse_own_velocities(tables: Sequence[str], output: Output) -> None:
    """Read back each night, they would put every new spectrum on a zero point of its own."""
    if set(locations_of(tables)) & set(locations_of([output.url(VELOCITIES)])):
        raise UsageError(
            f"{output.url(VELOCITIES)} is written by this run, which has those velocities already; "
            "leave it out of --velocities"
        )


def _announce(bundle: Bundle) -> None:
    logger.info("Model %s. %s", bundle.model_id, bundle.manifest.meaning)
    for caveat in bundle.manifest.caveats:
        logger.warning(caveat)


@dataclass(frozen=True)
class _Night:
    """One run: list the sources, score what is new, and publish the tables."""

    settings: RunSettings
    bundle: Bundle
    ledger: LedgerWriter
    record: RunRecord

    def list(self) -> tuple[Listed, dict[str, str]]:
        """List the sources. Gives their files, and how far each archive's listing has got."""
        ledger, sources, record = self.ledger, self.settings.sources, self.record
        logger.info("Listing %s", ", ".join(sources))
        listing = Listing(cursors=dict(ledger.head.cursors))
        with timing(record.seconds, "list"):
            files = hold_listing(
                ledger, walk_sources(sources, listing, skip=ledger.output.location)
            )
        if listing.problems and not files and not ledger.column("FROM files LIMIT 1"):
            raise (SurveyScorerError if listing.outage else UsageError)("; ".join(listing.problems))
        record.listed, record.problems = len(files), listing.problems
        with timing(record.seconds, "plan"):
            listed = compare_listing(ledger, files)
            ledger.drop(files)
            self._note_unreachable(listed)
        return listed, listing.cursors

    def score(
        self, listed: Listed, client: "Client | None", gpus: int, progress: Progress | None
    ) -> None:
        """Bring the ledger and the store up to date."""
        settings, ledger, record = self.settings, self.ledger, self.record
        job = Job(
            ledger.output,
            self.bundle,
            keep_fits=settings.keep_fits,
            half=settings.half_precision,
            timeout=settings.task_timeout,
        )
        with timing(record.seconds, "plan"):
            record.moved = follow_unread(ledger, listed, job.fetcher)
            apply_manifests(ledger, listed)
            plan = make_plan(ledger, listed, job.model_id, may_drop=not record.problems)
        record.remeasured = ledger.column(
            "SELECT count(*) FROM stored WHERE judged", stored=plan.to_rescore
        )[0]
        record.read, record.rescored = len(plan.to_read), len(plan.to_rescore) - record.remeasured
        logger.info(
            f"Found {counted(record.listed, 'file')}, with {record.read:,} to read. "
            f"Stored spectra to score again: {record.rescored:,}"
        )
        if record.remeasured:
            logger.info(f"Measuring {record.remeasured:,} velocities again, from the store")
        if plan:
            workers = Workers(
                settings.workers,
                settings.scheduler,
                gpus,
                client,
                downloads=settings.downloads,
                timeout=settings.worker_timeout,
            )
            with timing(record.seconds, "score"):
                done = carry_out(
                    plan, job, ledger, workers, device=settings.device, progress=progress
                )
            record.devices, record.worker_seconds = dict(done.devices), dict(done.seconds)
            record.most_tasks_in_flight = done.most_in_flight
        dismiss_early()
        record.fallbacks = job.fallbacks.notices
        with timing(record.seconds, "compact"):
            ledger.drop(plan.to_read, plan.to_rescore)
            settle(ledger, job.model_id)
            record.moved += follow_read(ledger, listed)
            if record.read:
                store_once(ledger, Store(ledger.output))
            ledger.drop(listed.news, listed.unlisted)
            ledger.merge()

    def publish(self, references: UserTables, client: "Client | None") -> None:
        """Rank the stars and replace the catalogues, unless they would come out as they are."""
        settings, ledger, record = self.settings, self.ledger, self.record
        with timing(record.seconds, "publish"):
            last = last_finished(ledger.output)
            record.damaged = count_damaged(ledger, record.model_id, last)
            record.basis = basis_of(ledger, record, sound=references.fingerprints)
            if last and still_stands(last, record.basis, ledger.output):
                record.counts, record.reasons = last.counts, last.reasons
                record.stars, record.checksums = last.stars, last.checksums
                return
            cluster = partial(connect, settings.workers, settings.scheduler, client=client)
            weigher = Weigher(ledger.output, cluster, settings.task_timeout)
            record.stars, record.lost_rank = publish(ledger, self.bundle, references, weigher)
            record.weighed = weigher.weighed
            record.counts, record.reasons = count_by_status(ledger.output)
            record.checksums = published_checksums(ledger.output)

    def _note_unreachable(self, listed: Listed) -> None:
        """Report a manifest's missing files. If all are, a disk is probably not mounted."""
        (gone,) = self.ledger.query(
            f"""
            WITH missing AS (SELECT source FROM news WHERE fingerprint = '{MISSING}')
            SELECT count(*) AS count, min(source) AS example, (SELECT count(*) FROM missing) AS all
            FROM missing JOIN files USING (source) WHERE content IS NOT NULL OR status = 'rejected'
            """,
            news=listed.news,
        ).to_pylist()
        if gone["count"]:
            text = f"{gone['count']:,} of a manifest's files, such as {gone['example']}"
            if gone["all"] == listed.count:
                self.record.problems.append(text)
            else:
                logger.info("Kept the rows of %s, which are gone", text)
