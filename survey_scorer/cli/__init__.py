"""Thin commands over the Python API. Each imports its work late, so that `--help` is quick."""

import importlib
import pkgutil
import sys

import typer

from survey_scorer.cli.console import errors
from survey_scorer.errors import SurveyScorerError, UsageError

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def _root() -> None:
    """Rank the stars of a spectroscopic archive by how likely they are to host a giant planet."""
    from survey_scorer.cli.progress import show_logs

    show_logs()


for _module in pkgutil.iter_modules(__path__):
    _command = getattr(importlib.import_module(f"{__name__}.{_module.name}"), _module.name, None)
    if callable(_command):
        app.command()(_command)


def main() -> None:
    try:
        app()
    except SurveyScorerError as error:
        errors.print(f"error: {error}", style="red", soft_wrap=True)
        sys.exit(2 if isinstance(error, UsageError) else 1)
