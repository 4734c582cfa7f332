"""The command line. Each command parses its options, calls the Python API and prints the result.

A command imports the API inside its function, so that `--help` is quick.
"""

import gc
import logging
import signal
import sys
from collections.abc import Callable
from typing import Annotated

import typer

from survey_scorer import __version__
from survey_scorer.cli import (
    candidates,
    clean,
    diff,
    doctor,
    evaluate,
    explain,
    forget,
    labels,
    report,
    run,
    simulate,
    status,
    train,
    verify,
)
from survey_scorer.cli.console import errors, output
from survey_scorer.cli.help_pages import PlainCommand, PlainGroup
from survey_scorer.cli.progress import logger, show_logs
from survey_scorer.errors import SurveyScorerError, UsageError

app = typer.Typer(
    cls=PlainGroup, no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False
)

COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Finding targets": (run.run, candidates.candidates, explain.explain, report.report),
    "Training a model of your own": (
        simulate.simulate,
        labels.labels,
        train.train,
        evaluate.evaluate,
    ),
    "Looking after an output folder": (
        status.status,
        diff.diff,
        forget.forget,
        verify.verify,
        clean.clean,
        doctor.doctor,
    ),
}
for panel, commands in COMMANDS.items():
    for command in commands:
        app.command(cls=PlainCommand, rich_help_panel=panel)(command)


def _print_version(asked: bool) -> None:
    if asked:
        output.print(f"survey-scorer {__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Rank the stars of a spectroscopic archive by how likely they are to host a giant planet.

    Begin with `run`, which scores the spectra, and then `candidates`, which lists the best stars.

    Example: survey-scorer run examples --out results
    """
    show_logs()


class Terminated(SystemExit):
    """Raised on SIGTERM, to end the program as Ctrl-C would, so that a run can save its record."""

    def __str__(self) -> str:
        return "stopped by SIGTERM"


def _terminate(number: int, frame: object) -> None:
    signal.signal(number, signal.SIG_IGN)  # a second one must not cut the clearing up short
    # The workers may have got the signal too, and Dask would log a traceback for each.
    logging.getLogger("asyncio").setLevel(logging.CRITICAL)
    raise Terminated(128 + number)


def main() -> None:
    """Run the command line. An expected error is printed as a message, without a traceback."""
    signal.signal(signal.SIGTERM, _terminate)
    # Imports make many objects and little garbage, so collecting less often saves time.
    gc.set_threshold(100_000)
    try:
        app()
    except Terminated:
        logger.warning("Stopped by SIGTERM. What was done is kept; run again to finish.")
        raise
    except SurveyScorerError as error:
        errors.print(f"error: {error}", style="red", soft_wrap=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
    finally:
        gc.freeze()  # spares Python a last, slow search for garbage as it exits
