"""A time limit for a call that cannot be interrupted, such as a read that hangs.

The call runs in a daemon thread that can be abandoned, since Python would wait at exit for the
threads of an executor. Starting a thread costs as much as reading a file, so idle ones are reused.
"""

import os
import threading
from collections.abc import Callable
from queue import SimpleQueue

#: A call, and the lock to release when it has returned.
_Request = tuple[Callable[[], None], threading.Lock]
#: The queue that each idle thread waits on. Appending and popping are atomic.
_idle: list[SimpleQueue[_Request]] = []
if hasattr(os, "register_at_fork"):  # a forked process has none of its parent's threads
    os.register_at_fork(after_in_child=_idle.clear)


def returns_within(seconds: float, call: Callable[[], None]) -> bool:
    """Make a call, which must not raise, and say whether it has returned in time."""
    try:
        requests = _idle.pop()
    except IndexError:
        requests = SimpleQueue()
        threading.Thread(target=_serve, args=(requests,), daemon=True).start()
    running = threading.Lock()
    running.acquire()
    requests.put((call, running))
    return running.acquire(timeout=min(seconds, threading.TIMEOUT_MAX))


def _serve(requests: SimpleQueue[_Request]) -> None:
    """Make each call that arrives on the queue, for as long as the process lives."""
    while True:
        call, running = requests.get()
        call()
        del call  # it may hold a whole file in memory
        _idle.append(requests)
        running.release()
