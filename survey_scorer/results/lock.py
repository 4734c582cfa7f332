"""The lock that lets one process at a time write to an output folder.

The lock of a process that has died clears itself.
"""

import contextlib
import json
import logging
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Protocol

import filelock

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.output import Output

logger = logging.getLogger(__name__)

LOCK_FILE, LEASES = ".lock", "lock"
HEARTBEAT_SECONDS = 3.0
#: A lease that has not changed for this long is a dead run's.
EXPIRY_SECONDS = 30.0


class Lock(Protocol):
    """A lock that is held."""

    def check(self) -> None:
        """Raise an error if another run has taken the lock over. Call this before each write."""


@contextlib.contextmanager
def locked(output: Output) -> Iterator[Lock]:
    """Hold a folder's lock within this context. Raises `SurveyScorerError` if it is taken."""
    lock = _FileLock(output) if output.is_local else _Lease(output)
    try:
        yield lock
    finally:
        lock.release()


def _in_use(output: Output, holder: str = "") -> SurveyScorerError:
    return SurveyScorerError(
        f"another run{holder} is writing to {output}; wait for it to end, or use another --out"
    )


def _leases(output: Output) -> list[str]:
    return [name for name in output.names(LEASES) if name.isdecimal()]


class _FileLock:
    """The lock of a folder on a disk. The operating system releases it if the process dies."""

    def __init__(self, output: Output) -> None:
        with output.explaining("lock", LOCK_FILE):
            Path(output.location).mkdir(parents=True, exist_ok=True)
            self._lock = filelock.FileLock(output.path(LOCK_FILE))
            try:
                self._lock.acquire(blocking=False)
            except filelock.Timeout:
                raise _in_use(output) from None

    def check(self) -> None:
        """Do nothing, since this lock cannot be taken from a living process."""

    def release(self) -> None:
        self._lock.release()


class _Lease:
    """The lock of a folder in a bucket: a numbered object, which its holder keeps rewriting.

    The object with the highest number is the lock. A newcomer watches it, and if it does not
    change, creates the next number by a conditional write, which only one of several newcomers can
    win. No two machines' clocks are compared.
    """

    def __init__(self, output: Output) -> None:
        self._output = output
        self._holder = {"host": socket.gethostname(), "pid": os.getpid(), "id": uuid.uuid4().hex}
        dead = _leases(output)
        if dead:
            self._await_expiry(dead[-1])
        self._number = f"{int(dead[-1]) + 1 if dead else 1:010d}"
        self._name = f"{LEASES}/{self._number}"
        self._create()
        if set(_leases(output)) - {*dead, self._number}:  # another newcomer has another number
            output.remove(self._name)
            raise _in_use(output)
        for number in dead:
            output.remove(f"{LEASES}/{number}")
        self._renewed = time.monotonic()
        self._renewing, self._released = threading.Lock(), threading.Event()
        threading.Thread(target=self._keep_alive, daemon=True).start()

    def check(self) -> None:
        if time.monotonic() - self._renewed > EXPIRY_SECONDS / 2:
            self._renew()

    def release(self) -> None:
        self._released.set()
        with self._renewing, contextlib.suppress(SurveyScorerError):  # then it expires instead
            if self._is_ours():
                self._output.remove(self._name)

    def _create(self) -> None:
        output = self._output
        with output.explaining("lock", self._name):
            try:
                output.fs.pipe_file(output.path(self._name), self._beat(), mode="create")
            except OSError:  # servers differ in how they report that the condition failed
                if output.exists(self._name):
                    raise _in_use(output) from None
                raise

    def _keep_alive(self) -> None:
        while not self._released.wait(HEARTBEAT_SECONDS):
            with contextlib.suppress(SurveyScorerError):  # if it goes on failing, `check` raises
                self._renew()

    def _renew(self) -> None:
        with self._renewing:
            if self._released.is_set() or not self._is_ours():
                raise SurveyScorerError(
                    f"another run took over {self._output} while this one was stalled"
                )
            started = time.monotonic()
            self._output.write(self._name, self._beat())
            self._renewed = started

    def _is_ours(self) -> bool:
        newest = _leases(self._output)[-1:] == [self._number]
        return newest and json.loads(self._output.read(self._name))["id"] == self._holder["id"]

    def _beat(self) -> bytes:
        """Make the lease's content, which differs each time, to show that its holder is alive."""
        return json.dumps(self._holder | {"beat": time.monotonic()}).encode()

    def _await_expiry(self, number: str) -> None:
        """Wait until another run's lease is released or expires. Raises if it is renewed."""
        logger.info(
            "%s is locked; waiting up to %.0f s to see whether that run is still alive",
            self._output,
            EXPIRY_SECONDS,
        )
        first, deadline = None, time.monotonic() + EXPIRY_SECONDS
        while time.monotonic() < deadline and number in _leases(self._output):
            content = self._output.read(f"{LEASES}/{number}")
            first = first or content
            if content != first:
                holder = json.loads(content)
                raise _in_use(self._output, f" (process {holder['pid']} on {holder['host']})")
            time.sleep(HEARTBEAT_SECONDS / 3)
