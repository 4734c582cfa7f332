"""What a run gives each of its workers: the store, and the bundle, which is loaded once."""

import platform
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from survey_scorer import __version__
from survey_scorer.archives.fetching import TIMEOUT_SECONDS, Fetcher
from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.output import Output
from survey_scorer.results.store import Store
from survey_scorer.runs.cluster import keep_freed_memory
from survey_scorer.runs.fallbacks import Fallbacks

if TYPE_CHECKING:
    from survey_scorer.model.bundle import Bundle
    from survey_scorer.model.scorer import Scorer
    from survey_scorer.model.session import Device
    from survey_scorer.runs.batches import Batch
    from survey_scorer.runs.tasks import Outcome

_loading = threading.Lock()


class RunContext:
    """All that a worker needs to do the batches of one run.

    The client makes it and sends it to every worker. So workers need no copy of the bundle, and
    cannot have another one than the client.

    Without a `bundle` nothing is scored, and without `keep_spectra` nothing is stored. `keep_fits`,
    `half` and `timeout` are the run's settings `keep_fits`, `half_precision` and `task_timeout`.
    """

    def __init__(
        self,
        output: Output,
        bundle: "Bundle | None",
        *,
        keep_spectra: bool = True,
        keep_fits: str | None = None,
        half: bool = False,
        timeout: float = TIMEOUT_SECONDS,
    ) -> None:
        # A run that was killed leaves this on the workers. The next on its folder replaces it.
        self.name = f"survey-scorer {output}"
        self.model_id = bundle.model_id if bundle else None
        self.fetcher, self.timeout = Fetcher(keep_fits, timeout=timeout), timeout
        self.version = __version__
        """The version of this package on the client."""
        self.fallbacks = Fallbacks()
        """On the client, the GPU workers that have fallen back to the CPU."""
        self.notice: str | None = None
        """On such a worker, a sentence that says so, and why."""
        self._location, self._keep_spectra = output.location, keep_spectra
        self._bundle, self._half = bundle, half
        self._is_ready = False
        self._store: Store | None = None
        self._scorers: dict[Device, Scorer] = {}

    def carry_out(
        self, batch: "Batch", device: "Device | None", allow: Callable[[float], None]
    ) -> "Outcome":
        """Do one batch's work, on a worker. Without a `device` it only fills the store.

        `allow` is called at each step, with the seconds after which the worker counts as stuck.
        """
        from survey_scorer.runs.tasks import Task  # only a worker needs it

        allow(self.timeout)
        self._get_ready(device)
        scorer = self._scorers.get(device) if device else None
        task = Task(self._store, scorer, self.fetcher, lambda more: allow(self.timeout + more))
        return task.carry_out(batch)

    def _get_ready(self, device: "Device | None") -> None:
        """Open the store and load the model, unless an earlier task on this worker has."""
        with _loading:
            if not self._is_ready:
                keep_freed_memory()
                if self._keep_spectra:
                    self._store = Store(Output(self._location))
                    self._store.check()
                self._is_ready = True
            if self._bundle and device and device not in self._scorers:
                self._scorers[device] = self._open_scorer(self._bundle, device)

    def _open_scorer(self, bundle: "Bundle", device: "Device") -> "Scorer":
        """Load the model on a device.

        Only GPU workers are asked for `auto`, so a `notice` is left if that ends on the CPU.
        """
        from survey_scorer.model.scorer import Scorer
        from survey_scorer.model.session import CudaError

        if device != "cpu":
            try:
                return Scorer(bundle, "cuda", half=self._half)
            except CudaError as error:
                host = platform.node()
                if device == "cuda":
                    raise CudaError(f"a worker on {host} cannot score. {error}") from error
                self.notice = f"A GPU worker on {host} used the CPU. {error}"
        if "cpu" not in self._scorers:
            self._scorers["cpu"] = Scorer(bundle, "cpu")
        return self._scorers["cpu"]


def check_version(theirs: str, ours: str, worker: str) -> None:
    """Raise an error unless a worker's version of this package, `theirs`, is the client's."""
    if theirs != ours:
        raise SurveyScorerError(
            f"the worker {worker} has survey-scorer {theirs} and the client {ours}; "
            "install the same version everywhere"
        )
