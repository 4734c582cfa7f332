"""`survey-scorer run`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer
from typer import Argument, Option

from survey_scorer.cli.console import output
from survey_scorer.cli.options import Model, Scheduler, Workers

if TYPE_CHECKING:
    from survey_scorer.results.record import RunRecord


def run(
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="SOURCE...",
            help="Files, folders, globs, manifest tables, URLs, or eso:instrument=HARPS.",
        ),
    ] = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Output folder, or s3:// URL.")] = None,
    model: Model = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"] | None,
        Option(help="Where to score. By default, on GPUs if there are any."),
    ] = None,
    planets: Annotated[
        str | None, Option(metavar="TABLE", help="A NASA Exoplanet Archive or exoplanet.eu export.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file of these options, which overrule it.")
    ] = None,
) -> None:
    """Score spectra and rank their stars. A rerun does only what is new or changed.

    Example: survey-scorer run examples --out results
    """
    from survey_scorer.cli.progress import logger, showing_progress

    logger.info("Starting")  # the imports take a moment
    from survey_scorer.runs import pipeline

    with showing_progress("files") as progress:
        record = pipeline.run(
            sources, out, model=model, planets=planets, workers=workers, scheduler=scheduler,
            device=device, config=config, progress=progress,
        )  # fmt: skip
    _print_summary(record)
    raise typer.Exit(record.exit_status)


def _print_summary(record: "RunRecord") -> None:
    from rich.table import Column, Table

    table = Table("Status", Column("Files", justify="right"), "Reason", box=None, pad_edge=False)
    table.add_row("scored", f"{record.counts.get('scored', 0):,}", "")
    for status, causes in sorted(record.reasons.items()):
        for cause, count in causes.items():
            table.add_row(status, f"{count:,}", cause)
    output.print(table)
    lines = [f"Scored {count:,} on {provider}." for provider, count in record.devices.items()]
    if not record.read and not record.rescored:
        lines.append("Nothing new.")
    out = record.settings["out"]
    lines.append(
        f"{record.stars:,} stars are in {out}/candidates.parquet, files in scores.parquet."
    )
    for line in lines:
        output.print(line, soft_wrap=True)
    problems = [f"Could not list {problem}" for problem in record.problems]
    if record.counts.get("failed"):
        problems.append("Some files failed: see `reason` in scores.parquet. A rerun retries them.")
    if not record.counts.get("scored"):
        problems.append("No spectrum is scored." if record.listed else "No FITS file was found.")
    for problem in problems:
        output.print(problem, style="red", soft_wrap=True)
