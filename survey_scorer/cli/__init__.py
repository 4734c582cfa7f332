"""Thin commands over the Python API. Each imports its work late, so that `--help` is quick."""

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from survey_scorer import __version__
from survey_scorer.cli import (
    candidates,
    clean,
    doctor,
    evaluate,
    explain,
    labels,
    report,
    run,
    simulate,
    train,
    verify,
)
from survey_scorer.cli.console import errors, output
from survey_scorer.cli.progress import show_logs
from survey_scorer.errors import SurveyScorerError, UsageError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

COMMANDS: dict[str, tuple[Callable[..., None], ...]] = {
    "Finding targets": (run.run, candidates.candidates, explain.explain, report.report),
    "Training": (simulate.simulate, labels.labels, train.train, evaluate.evaluate),
    "Upkeep": (verify.verify, clean.clean, doctor.doctor),
}
for panel, commands in COMMANDS.items():
    for command in commands:
        app.command(rich_help_panel=panel)(command)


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

    Example: survey-scorer run examples --out results
    """
    show_logs()


def main() -> None:
    try:
        app()
    except SurveyScorerError as error:
        errors.print(f"error: {error}", style="red", soft_wrap=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
