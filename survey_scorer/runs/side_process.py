"""One worker process without Dask, which is all that a small plan needs.

As on a cluster, a file that crashes or hangs its reader costs only that process, and another takes
its place. This module imports little, so that a command can start the process before anything else.
"""

import contextlib
import logging
import multiprocessing
import os
from collections.abc import Callable, Iterator
from concurrent.futures import Future
from typing import TYPE_CHECKING, Any

from survey_scorer.archives.deadlines import returns_within
from survey_scorer.errors import SurveyScorerError
from survey_scorer.runs.cluster import interrupts_held, main_script_hidden
from survey_scorer.runs.side_worker import serve

if TYPE_CHECKING:
    from survey_scorer.model.session import Device
    from survey_scorer.runs.batches import Batch
    from survey_scorer.runs.context import RunContext
    from survey_scorer.runs.tasks import Outcome

logger = logging.getLogger(__name__)

#: The time allowed beyond a deadline, in which a read that has timed out can still report that.
GRACE_SECONDS = 2.0
#: How long to wait for a killed process to end. One that is stuck on a disk may never do so.
EXIT_SECONDS = 5.0


class DiedError(Exception):
    """The process died while it held a batch."""


class StuckError(Exception):
    """The process passed a deadline, and was killed."""


class SideProcess(contextlib.AbstractContextManager):
    """A worker process that does a run's batches one at a time. It has `start_seconds` to start."""

    def __init__(self, context: "RunContext", start_seconds: float) -> None:
        self._context, self._start_seconds = context, start_seconds
        self._child: _Child | None = self._start()

    def __exit__(self, *error: object) -> None:
        if self._child:
            self._child.end()
        self._child = None

    def carry_out(self, batch: "Batch", device: "Device | None") -> "Outcome":
        """Do one batch's work. Raises `DiedError`, `StuckError`, or whatever the task raised."""
        if self._child is None:  # the last one died or was killed
            self._child = self._start()
        child = self._child
        seconds = self._context.timeout
        try:
            child.send((batch, device), seconds)
            reply = child.receive(seconds + GRACE_SECONDS)
            while isinstance(reply, int | float):  # the seconds that its next step may take
                seconds = reply
                reply = child.receive(seconds + GRACE_SECONDS)
        except (DiedError, StuckError) as error:
            if isinstance(error, StuckError):
                logger.warning("The worker has made no progress for %g s", seconds)
            self.__exit__()
            raise
        if isinstance(reply, Exception):
            raise reply
        return reply

    def _start(self) -> "_Child":
        """Start a process, or take the one that was started early, and send it the context."""
        child = _early.pop() if _early else _Child()
        with contextlib.ExitStack() as on_failure:
            on_failure.callback(child.end)
            try:
                child.send(self._context, self._start_seconds)
                child.receive(self._start_seconds)
            except (DiedError, StuckError) as error:
                what = "died" if isinstance(error, DiedError) else "got stuck"
                raise SurveyScorerError(
                    f"the worker {what} as it started; see that it has 1 GB of memory, "
                    "and try `survey-scorer doctor`"
                ) from None
            on_failure.pop_all()
        return child


class _Child:
    """The process, and the pipe to it. No call waits for ever."""

    def __init__(self) -> None:
        # A forked process would inherit locks that the client's other threads hold.
        context = multiprocessing.get_context("spawn")
        try:
            self._pipe, theirs = context.Pipe()
            self._process = context.Process(target=serve, args=(theirs,), daemon=True)
            with theirs, main_script_hidden(), interrupts_held():
                self._process.start()
        except OSError as error:
            raise SurveyScorerError(f"cannot start a worker: {error}") from error

    def send(self, message: object, seconds: float) -> None:
        _within(seconds, lambda: self._pipe.send(message))

    def receive(self, seconds: float) -> Any:
        return _within(seconds, self._pipe.recv)

    def end(self) -> None:
        self._process.kill()
        self._process.join(EXIT_SECONDS)


#: The process that `started_early` has started, until a plan takes it.
_early: list[_Child] = []


@contextlib.contextmanager
def started_early(workers: int | None = None, scheduler: str | None = None) -> Iterator[None]:
    """Start the process now, so that it imports its libraries while the client imports its own.

    Nothing is started if the options ask for a cluster, or there is no second core for it.
    """
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    if workers in (None, 1) and not scheduler and cores != 1:
        with contextlib.suppress(SurveyScorerError):  # it is reported if the process is needed
            _early.append(_Child())
    try:
        yield
    finally:
        dismiss_early()


def dismiss_early() -> None:
    """End the process that was started early, if no plan has taken it."""
    while _early:
        _early.pop().end()


def _within(seconds: float, use_pipe: Callable[[], Any]) -> Any:
    """Call `use_pipe`. Raises `StuckError` after `seconds`, and `DiedError` if the pipe breaks."""
    future: Future[Any] = Future()

    def call() -> None:
        try:
            future.set_result(use_pipe())
        except (EOFError, OSError):
            future.set_exception(DiedError())
        except BaseException as error:
            future.set_exception(error)

    if not returns_within(seconds, call):
        raise StuckError
    return future.result()
