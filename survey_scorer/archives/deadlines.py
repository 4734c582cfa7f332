"""Waiting only so long for a call that cannot be interrupted, such as a read that hangs.

The call gets a thread that can be left behind, since Python would wait at exit for the threads of
an executor. Starting a thread costs as much as reading a file, so idle ones are used again.
"""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue

#: A call, and the lock to release when it has returned.
_Job = tuple[Callable[[], None], threading.Lock]
#: The queue that each idle thread waits on. Appending and popping are atomic.
_idle: list[SimpleQueue[_Job]] = []
if hasattr(os, "register_at_fork"):  # a forked process has none of its parent's threads
    os.register_at_fork(after_in_child=_idle.clear)


def returns_within(seconds: float, call: Callable[[], None]) -> bool:
    """Make a call, which must not raise, and say whether it has returned in time."""
    try:
        jobs = _idle.pop()
    except IndexError:
        jobs = SimpleQueue()
        threading.Thread(target=_serve, args=(jobs,), daemon=True).start()
    running = threading.Lock()
    running.acquire()
    jobs.put((call, running))
    return running.acquire(timeout=min(seconds, threading.TIMEOUT_MAX))


def _serve(jobs: SimpleQueue[_Job]) -> None:
    while True:
        call, running = jobs.get()
        call()
        del call  # which may hold a whole file
        _idle.append(jobs)
        running.release()
