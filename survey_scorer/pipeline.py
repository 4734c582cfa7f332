"""The nightly job, from archive to candidates: list, plan, score, publish."""

import contextlib
import logging
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import pyarrow as pa

from survey_scorer.archives.listing import list_sources
from survey_scorer.archives.source import Listing
from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.model.bundle import Bundle, load_bundle
from survey_scorer.model.session import Device, usable_gpus
from survey_scorer.survey.catalogue import provenance, scores_table, with_provenance
from survey_scorer.survey.cluster import connect, default_workers
from survey_scorer.survey.ledger import Ledger
from survey_scorer.survey.lock import Lock, locked
from survey_scorer.survey.output import (
    CANDIDATES,
    LEDGER,
    PREVIOUS_CANDIDATES,
    SCORES,
    STORE,
    Output,
)
from survey_scorer.survey.plan import Plan, make_plan, replaced_rows
from survey_scorer.survey.record import RunRecord
from survey_scorer.survey.runner import Progress, Runner
from survey_scorer.survey.settings import RunSettings
from survey_scorer.survey.store import Store
from survey_scorer.survey.worker import Job
from survey_scorer.targets.candidates import build_candidates
from survey_scorer.targets.planets import read_planets

if TYPE_CHECKING:
    import pandas as pd
    from distributed import Client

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
    client: "Client | None" = None,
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
    logger.info("Model %s. %s", bundle.model_id, bundle.manifest.meaning)
    for caveat in bundle.manifest.caveats:
        logger.warning(caveat)
    hosts = read_planets(settings.planets) if settings.planets else None
    gpus = 0 if client or settings.scheduler else usable_gpus(bundle.graph, settings.device)
    record = RunRecord(
        settings=settings.model_dump(), model_id=bundle.model_id, caveats=bundle.manifest.caveats
    )

    output = Output(settings.out)
    with locked(output) as lock, _recording(record, output):
        ledger = _open_ledger(output, lock)
        with _timing(record, "list"):
            listing = _list(settings.sources, output, ledger)
        with _timing(record, "plan"):
            plan = _plan(listing, ledger, bundle, record)
        with _timing(record, "score"):
            Store(output.url(STORE)).create()
            output.keep_bundle(bundle)
            if plan:
                job = Job(
                    output.url(STORE),
                    bundle,
                    keep_fits=settings.keep_fits,
                    half=settings.half_precision,
                )
                with _cluster(client, settings, len(plan), gpus) as cluster:
                    runner = Runner(
                        cluster, job, ledger, device=settings.device, downloads=settings.downloads,
                        worker_timeout=settings.worker_timeout, progress=progress,
                    )  # fmt: skip
                    runner.run(plan)
                record.devices, record.worker_seconds = dict(runner.devices), dict(runner.seconds)
                record.most_tasks_in_flight = runner.most_in_flight
        with _timing(record, "publish"):
            ledger.record(replaced_rows(ledger.table))
            ledger.compact(forget=plan.to_forget)
            ledger.keep_cursors(listing.cursors)
            _publish(scores_table(ledger.table, bundle), bundle, hosts, output, lock, record)
    return record


def _cluster(
    client: "Client | None", settings: RunSettings, files: int, gpus: int
) -> "contextlib.AbstractContextManager[Client]":
    if client:
        return contextlib.nullcontext(client)
    workers = min(settings.workers or default_workers(), files)
    return connect(workers, settings.scheduler, gpus=gpus)


def _open_ledger(output: Output, lock: Lock) -> Ledger:
    ledger = Ledger(output, lock)
    lost = [name for name in (STORE, LEDGER) if not output.exists(name)]
    if lost and output.exists(SCORES) and len(output.read_table(SCORES)):
        raise UsageError(
            f"{output} has {SCORES} but no {lost[0]}, so a run would overwrite that table with "
            "less. Restore it, move the table away, or use another --out"
        )
    return ledger


def _list(sources: Sequence[str], output: Output, ledger: Ledger) -> Listing:
    logger.info("Listing %s", ", ".join(sources))
    listing = list_sources(sources, skip=output.location, cursors=ledger.cursors())
    if listing.problems and not listing.files and not len(ledger.table):
        raise (SurveyScorerError if listing.outage else UsageError)("; ".join(listing.problems))
    return listing


def _plan(listing: Listing, ledger: Ledger, bundle: Bundle, record: RunRecord) -> Plan:
    plan = make_plan(listing, ledger.table, bundle.model_id)
    record.listed, record.read = len(listing.files), len(plan.to_read)
    record.rescored, record.problems = len(plan.to_rescore), list(listing.problems)
    if gone := plan.unreachable:
        record.problems.append(f"{gone[0]}: gone, like {len(gone) - 1} more of a manifest's files")
    logger.info(
        f"{record.listed:,} listed, {record.read:,} to read, {record.rescored:,} to rescore"
    )
    return plan


def _publish(
    scores: pa.Table,
    bundle: Bundle,
    hosts: "pd.DataFrame | None",
    output: Output,
    lock: Lock,
    record: RunRecord,
) -> None:
    candidates = build_candidates(scores.drop_columns("votes").to_pandas(), bundle.manifest, hosts)
    lock.check()
    if output.exists(CANDIDATES):
        output.write(PREVIOUS_CANDIDATES, output.read(CANDIDATES))
    output.publish(SCORES, scores)
    output.publish(CANDIDATES, with_provenance(candidates, provenance(scores)))
    record.stars = len(candidates)
    record.count(scores)


@contextlib.contextmanager
def _recording(record: RunRecord, output: Output) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        record.error = str(error) or type(error).__name__
        with contextlib.suppress(SurveyScorerError):  # a full disk must not hide its own message
            record.save(output)
        raise
    record.save(output)


@contextlib.contextmanager
def _timing(record: RunRecord, phase: str) -> Iterator[None]:
    start = time.perf_counter()
    yield
    record.seconds[phase] = time.perf_counter() - start
