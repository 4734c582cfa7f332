"""Carrying out a plan: in one side process if it is small, and otherwise on a Dask cluster."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from survey_scorer.archives.files import size_in
from survey_scorer.archives.listing import has_scheme
from survey_scorer.model.session import Device, usable_gpus
from survey_scorer.results.writing import LedgerWriter
from survey_scorer.runs import side_process
from survey_scorer.runs.batch_queue import BatchQueue
from survey_scorer.runs.cluster import connect, default_workers
from survey_scorer.runs.context import RunContext
from survey_scorer.runs.plan import Plan
from survey_scorer.runs.recording import Progress, Recorder
from survey_scorer.runs.settings import DOWNLOADS, WORKER_TIMEOUT_SECONDS

if TYPE_CHECKING:
    from distributed import Client

#: The most files and spectra, and bytes of files, in a small plan. One process does that much in
#: about the time that a cluster takes to start.
SMALL_PLAN, SMALL_PLAN_BYTES = 64, 400 * 10**6


@dataclass(frozen=True)
class Workers:
    """Where the work is done: on the caller's `client`, at a `scheduler`, or on this machine."""

    count: int | None = None
    """How many CPU workers to start on this machine. None means one for each core."""
    scheduler: str | None = None
    client: "Client | None" = None
    downloads: int = DOWNLOADS
    """The most downloads from ESO at one time."""
    timeout: float = WORKER_TIMEOUT_SECONDS
    """The seconds for which there may be no worker."""

    @property
    def is_local(self) -> bool:
        """Whether the run starts its own workers, on this machine."""
        return not self.client and not self.scheduler

    def may_be_one_process(self) -> bool:
        """Tell whether nothing was asked for that needs a cluster."""
        return self.is_local and self.count in (None, 1)


def carry_out(
    plan: Plan,
    context: RunContext,
    ledger: LedgerWriter,
    workers: Workers,
    *,
    device: Device | None,
    progress: Progress | None = None,
) -> Recorder:
    """Do the work and commit its rows. With no `device`, only fill the store.

    Returns the recorder, which has counted what the workers did.
    """
    if workers.may_be_one_process() and is_small(plan):
        if device == "auto":
            device = "cpu"  # a small plan would not repay the time that a GPU takes to start
        with Recorder(ledger, context.model_id, len(plan), progress) as recorder:
            _run_in_side_process(plan, context, recorder, workers, device)
        return recorder
    side_process.dismiss_early()
    from survey_scorer.runs.cluster_runner import ClusterRunner  # Dask is slow to import

    count = min(workers.count or default_workers(), len(plan))
    gpus = usable_gpus(device) if device and workers.is_local else 0
    with connect(count, workers.scheduler, gpus=gpus, client=workers.client) as client:
        runner = ClusterRunner(
            client,
            context,
            ledger,
            device=device,
            downloads=workers.downloads,
            worker_timeout=workers.timeout,
            progress=progress,
        )
        return runner.run(plan)


def is_small(plan: Plan) -> bool:
    """Tell whether several workers would save less time than they take to start."""
    if len(plan) <= 1:
        return True
    if len(plan) > SMALL_PLAN:
        return False
    files = [file for page in plan.to_read.pages() for file in page.to_pylist()]
    if any(has_scheme(file["source"]) for file in files):
        return False  # several workers can wait for a server at once
    return sum(size_in(file["fingerprint"]) for file in files) <= SMALL_PLAN_BYTES


def _run_in_side_process(
    plan: Plan, context: RunContext, recorder: Recorder, workers: Workers, device: Device | None
) -> None:
    batches = BatchQueue(plan.batches(workers=1), downloads=workers.downloads)
    with side_process.SideProcess(context, workers.timeout) as process:
        recorder.begin()
        recorder.most_in_flight = 1
        while entry := batches.next(in_flight=()):
            try:
                outcome = process.carry_out(entry.batch, device)
            except side_process.DiedError:
                batches.killed(entry, deaths=1)
            except side_process.StuckError:
                batches.stalled(entry)
            else:
                recorder.record(entry.batch, outcome, batches)
            recorder.keep_up(batches)
    recorder.keep_up(batches, at_end=True)
