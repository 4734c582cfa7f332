"""Logs and progress: a bar on a terminal, and plain lines anywhere else."""

import contextlib
import logging
import time
from collections.abc import Callable, Iterator
from datetime import timedelta

from rich.progress import BarColumn, Progress, TextColumn

from survey_scorer.cli.console import errors

#: Without a terminal, a line of progress is logged this often.
LINE_SECONDS = 10.0

logger = logging.getLogger("survey_scorer")


class _ConsoleHandler(logging.Handler):
    """Prints log messages on standard error, with the time in UTC if that is not a terminal."""

    def emit(self, record: logging.LogRecord) -> None:
        is_warning = record.levelno >= logging.WARNING
        text = f"warning: {record.getMessage()}" if is_warning else record.getMessage()
        if not errors.is_terminal:
            text = f"{time.strftime('%Y-%m-%dT%H:%M:%SZ', time.gmtime(record.created))} {text}"
        errors.print(text, style="yellow" if is_warning else None, soft_wrap=True)


def show_logs() -> None:
    """Print the package's log messages from now on."""
    logger.handlers = [_ConsoleHandler()]
    logger.setLevel(logging.INFO)
    logger.propagate = False


@contextlib.contextmanager
def showing_progress(unit: str) -> Iterator[Callable[[int, int], None]]:
    """Show the progress of some work. Yields a function to call with the number done and the total.

    `unit` is what is counted, such as "files". The clock starts at the first call.
    """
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
            left = timedelta(seconds=round((total - done) / rate))
            text += f", {rate:,.1f}/s, {left} left"
        bar.update(task, completed=done, total=total, description=text)
        if bar.disable and (now - printed > LINE_SECONDS or done == total):
            logger.info(text)
            printed = now

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()


@contextlib.contextmanager
def showing_stages() -> Iterator[Callable[[str, int, int], None]]:
    """Show the progress of work in stages. Yields a function to call with the stage's unit, the
    number done and the total. A call with none done begins a new stage."""
    with contextlib.ExitStack() as stage:
        show = None

        def update(unit: str, done: int, total: int) -> None:
            nonlocal show
            if show is None or done == 0:
                stage.close()
                show = stage.enter_context(showing_progress(unit))
            show(done, total)

        yield update
