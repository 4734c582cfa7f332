"""Carrying out a plan: in one side process if it is small, and otherwise on a Dask cluster."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from survey_scorer.archives.files import size_in
from survey_scorer.archives.listing import has_scheme
from survey_scorer.results.writing import LedgerWriter
from survey_scorer.runs import side_process
from survey_scorer.runs.agenda import Agenda
from survey_scorer.runs.cluster import connect, default_workers
from survey_scorer.runs.job import Job
from survey_scorer.runs.plan import Plan
from survey_scorer.runs.recording import Progress, Recorder
from survey_scorer.runs.settings import DOWNLOADS, WORKER_TIMEOUT_SECONDS

if TYPE_CHECKING:
    from distributed import Client

    from survey_scorer.model.session import Device

#: One process gets through so many files and spectra, and so many bytes of files on a disk, in
#: about the time that a cluster takes to start.
SMALL_PLAN, SMALL_PLAN_BYTES = 64, 400 * 10**6


@dataclass(frozen=True)
class Workers:
    """Where the work is done. The fields are as in `connect` and `RunSettings`."""

    count: int | None = None
    scheduler: str | None = None
    gpus: int = 0
    client: "Client | None" = None
    downloads: int = DOWNLOADS
    timeout: float = WORKER_TIMEOUT_SECONDS

    def may_be_one_process(self) -> bool:
        return not (self.client or self.scheduler or self.gpus) and self.count in (None, 1)


def carry_out(
    plan: Plan,
    job: Job,
    ledger: LedgerWriter,
    workers: Workers,
    *,
    device: "Device | None",
    progress: Progress | None = None,
) -> Recorder:
    """Do the work and commit its rows. With no `device`, only fill the store.

    Gives the recorder, which has counted what the workers did.
    """
    if workers.may_be_one_process() and is_small(plan):
        with Recorder(ledger, job.model_id, len(plan), progress) as recorder:
            _run_aside(plan, job, recorder, workers, "cpu" if device == "auto" else device)
        return recorder
    side_process.dismiss_early()
    from survey_scorer.runs.runner import Runner  # Dask is slow to import

    count = min(workers.count or default_workers(), len(plan))
    with connect(count, workers.scheduler, gpus=workers.gpus, client=workers.client) as client:
        runner = Runner(
            client,
            job,
            ledger,
            device=device,
            downloads=workers.downloads,
            worker_timeout=workers.timeout,
            progress=progress,
        )
        return runner.run(plan)


def is_small(plan: Plan) -> bool:
    """Whether several workers would save less time than they take to start."""
    if not 1 < len(plan) <= SMALL_PLAN:
        return len(plan) <= 1
    files = [file for page in plan.to_read.pages() for file in page.to_pylist()]
    if any(has_scheme(file["source"]) for file in files):  # workers wait for servers side by side
        return False
    return sum(size_in(file["fingerprint"]) for file in files) <= SMALL_PLAN_BYTES


def _run_aside(
    plan: Plan, job: Job, recorder: Recorder, workers: Workers, device: "Device | None"
) -> None:
    agenda = Agenda(plan.batches(workers=1), downloads=workers.downloads)
    with side_process.SideProcess(job, workers.timeout) as process:
        recorder.begin()
        recorder.most_in_flight = 1
        while entry := agenda.next(in_flight=()):
            try:
                outcome = process.carry_out(entry.batch, device)
            except side_process.DiedError:
                agenda.killed(entry, deaths=1)
            except side_process.StuckError:
                agenda.stalled(entry)
            else:
                recorder.record(entry.batch, outcome, agenda)
            recorder.keep_up(agenda)
    recorder.keep_up(agenda, at_end=True)
