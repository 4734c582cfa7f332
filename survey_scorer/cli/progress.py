"""Logs and progress: a bar on a terminal, and plain lines anywhere else."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from rich.progress import BarColumn, Progress, TextColumn

from survey_scorer.cli.console import errors

LINE_SECONDS = 10.0

logger = logging.getLogger("survey_scorer")


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        warning = record.levelno >= logging.WARNING
        text = ("warning: " if warning else "") + record.getMessage()
        if not errors.is_terminal:
            text = f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(record.created))} {text}"
        errors.print(text, style="yellow" if warning else None, soft_wrap=True)


def show_logs() -> None:
    logger.handlers = [_ConsoleHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False


@contextlib.contextmanager
def showing_progress(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Gives a function to call with the number done and the number to do."""
    columns = BarColumn(), TextColumn("{task.description}")
    bar = Progress(*columns, console=errors, disable=not errors.is_terminal)
    task = bar.add_task("")
    started = printed = None

    def update(done: int, total: int) -> None:
        nonlocal started, printed
        now = time.monotonic()
        if started is None or printed is None:
            started = printed = now
            bar.start()
        text = f"{done:,} of {total:,} {unit}"
        if done and now > started:
            rate = done / (now - started)
            text += f", {rate:,.1f}/s, {timedelta(seconds=round((total - done) / rate))} left"
        bar.update(task, completed=done, total=total, description=text)
        if bar.disable and (now - printed > LINE_SECONDS or done == total):
            logger.info(text)
            printed = now

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
