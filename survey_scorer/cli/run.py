"""`survey-scorer run`."""

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from survey_scorer.cli.console import print_line, print_table
from survey_scorer.cli.options import Scheduler, Workers
from survey_scorer.text import counted

if TYPE_CHECKING:
    from survey_scorer.results.record import RunRecord

_KEPT = "Remembered for later runs (`none` forgets the tables of one kind)"


def _table_option(description: str) -> Any:
    return Option(metavar="TABLE|none", help=f"{description} Repeatable.", rich_help_panel=_KEPT)


def run(
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="SOURCE...",
            help="The spectra: FITS files, folders, globs, URLs, tables that list files, "
            "or a query of the ESO archive such as eso:instrument=HARPS.",
        ),
    ] = None,
    out: Annotated[
        str | None, Option(metavar="DIR", help="The output folder, or an s3:// URL.")
    ] = None,
    model: Annotated[
        str | None,
        Option(
            metavar="BUNDLE|starter",
            help="The folder of a trained model. A new DIR uses the built-in starter model.",
            rich_help_panel=_KEPT,
        ),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"] | None,
        Option(
            metavar="auto|cpu|cuda", help="Where to score. By default, a large model uses any GPUs."
        ),
    ] = None,
    planets: Annotated[
        list[str] | None,
        _table_option("Known planets: a NASA Exoplanet Archive or exoplanet.eu export."),
    ] = None,
    stars: Annotated[
        list[str] | None,
        _table_option("Stars' names, positions and magnitudes, such as a SIMBAD export."),
    ] = None,
    velocities: Annotated[
        list[str] | None,
        _table_option("Radial velocities, such as the HARPS RVBank or a DACE export."),
    ] = None,
    config: Annotated[
        Path | None,
        Option(metavar="FILE", help="A TOML file of settings. Options given here overrule it."),
    ] = None,
) -> None:
    """Score spectra and rank their stars. A later run reads only the new or changed files.

    Example: survey-scorer run examples --out results
    """
    from survey_scorer.cli.progress import logger, showing_progress
    from survey_scorer.runs.side_process import started_early

    logger.info("Starting")  # the imports take a moment
    # A folder that exists may have nothing new to read, so its worker is not started ahead.
    is_new = out and not os.path.lexists(out)
    early = started_early(workers, scheduler) if is_new else contextlib.nullcontext()
    with early, showing_progress("files") as progress:
        from survey_scorer.runs import pipeline

        record = pipeline.run(
            sources,
            out,
            model=model,
            planets=planets,
            stars=stars,
            velocities=velocities,
            workers=workers,
            scheduler=scheduler,
            device=device,
            config=config,
            progress=progress,
        )
    _print_summary(record)
    raise typer.Exit(record.exit_status)


def _print_summary(record: "RunRecord") -> None:
    _print_counts(record)
    for line in _work_done(record):
        print_line(line)
    out = record.settings["out"]
    print_line(f"{out}/candidates.parquet has {counted(record.stars, 'star')}.")
    if record.lost_rank:
        lost = counted(sum(record.lost_rank.values()), "star lost its", "stars lost their")
        reasons = "; ".join(f"{why} ({count:,})" for why, count in record.lost_rank.items())
        print_line(f"{lost} rank: {reasons}. `survey-scorer diff` names them.", style="yellow")
    for alarm in record.alarms:
        print_line(alarm, style="red")
    if record.damaged or record.counts.get("failed"):
        print_line(
            "`survey-scorer status` says why. So does the column `reason` of scores.parquet."
        )


def _print_counts(record: "RunRecord") -> None:
    """Print how many of all the folder's spectra have each status and cause."""
    rows = [["scored", f"{record.counts.get('scored', 0):,}", ""]]
    for cause, count in record.reasons.get("scored", {}).items():
        rows.append(["  of those", f"{count:,}", cause])
    for status, causes in record.reasons.items():
        if status != "scored":
            rows += [[status, f"{count:,}", cause] for cause, count in causes.items()]
    print_table(["Status", ">Spectra", "Cause"], rows)


def _work_done(record: "RunRecord") -> list[str]:
    """Say in sentences what this run did, as against earlier ones."""
    lines = []
    for provider, count in record.devices.items():
        device = provider.replace("CPUExecutionProvider", "the CPU")
        device = device.replace("CUDAExecutionProvider", "the GPU")
        lines.append(f"This run scored {counted(count, 'spectrum', 'spectra')} on {device}.")
    if sum(record.devices.values()) > record.counts.get("scored", 0):
        lines.append(
            "Some of those are not counted in the table, such as the earlier spectrum of a file "
            "that was read again."
        )
    lines += record.fallbacks
    if record.moved:
        lines.append(f"Found {counted(record.moved, 'file')} that had been moved or renamed.")
    if not (record.read or record.rescored or record.remeasured or record.moved):
        lines.append("No new spectra.")
    if record.weighed:
        stars = counted(record.weighed, "star")
        lines.append(f"Updated p_giant from the new or changed velocities of {stars}.")
    return lines
