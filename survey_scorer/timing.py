"""Measuring how long the stages of some work take."""

import contextlib
import time
from collections.abc import Iterator


@contextlib.contextmanager
def timing(seconds: dict[str, float], stage: str) -> Iterator[None]:
    """Add the time that the block takes to `seconds[stage]`, also if it raises."""
    start = time.perf_counter()
    try:
        yield
    finally:
        seconds[stage] = seconds.get(stage, 0.0) + time.perf_counter() - start
