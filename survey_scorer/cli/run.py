"""`survey-scorer run`."""

import contextlib
import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer
from typer import Argument, Option

from survey_scorer.cli.console import output, print_table
from survey_scorer.cli.options import Scheduler, Workers

if TYPE_CHECKING:
    from survey_scorer.results.record import RunRecord


def _tables(description: str) -> Any:
    return Option(metavar="TABLE|none", help=f"{description} Repeatable. DIR remembers it.")


def run(
    sources: Annotated[
        list[str] | None,
        Argument(
            metavar="SOURCE...",
            help="Files, folders, globs, manifest tables, URLs, or eso:instrument=HARPS.",
        ),
    ] = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Output folder, or s3:// URL.")] = None,
    model: Annotated[
        str | None,
        Option(
            metavar="BUNDLE|starter",
            help="A trained bundle. DIR remembers it. A new DIR uses the starter.",
        ),
    ] = None,
    workers: Workers = None,
    scheduler: Scheduler = None,
    device: Annotated[
        Literal["auto", "cpu", "cuda"] | None,
        Option(help="Where to score. By default, on GPUs if there are any."),
    ] = None,
    planets: Annotated[
        list[str] | None, _tables("Known planets: a NASA Exoplanet Archive or exoplanet.eu export.")
    ] = None,
    stars: Annotated[
        list[str] | None, _tables("Names, positions and magnitudes, such as a SIMBAD export.")
    ] = None,
    velocities: Annotated[
        list[str] | None, _tables("Radial velocities, such as the HARPS RVBank or a DACE export.")
    ] = None,
    config: Annotated[
        Path | None, Option(metavar="FILE", help="A TOML file of these options, which overrule it.")
    ] = None,
) -> None:
    """Score spectra and rank their stars. A rerun does only what is new or changed.

    Example: survey-scorer run examples --out results
    """
    from survey_scorer.cli.progress import logger, showing_progress
    from survey_scorer.runs.side_process import started_early

    logger.info("Starting")  # the imports take a moment
    # An old folder may have nothing to read, and would then start its worker in vain.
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
    rows = [["scored", f"{record.counts.get('scored', 0):,}", ""]]
    for status, causes in sorted(record.reasons.items(), key=lambda pair: pair[0] != "scored"):
        label = "  of those" if status == "scored" else status
        rows += [[label, f"{count:,}", cause] for cause, count in causes.items()]
    print_table(["Status", ">Rows", "Cause"], rows)
    lines = [f"Scored {count:,} on {provider}." for provider, count in record.devices.items()]
    lines += record.fallbacks
    if record.moved:
        lines.append(f"Files that have moved, and taken their rows along: {record.moved:,}.")
    if record.weighed:
        lines.append(f"Stars whose velocities were weighed anew: {record.weighed:,}.")
    work = record.read + record.rescored + record.remeasured + record.moved + record.weighed
    if not (work or record.lost_rank):
        lines.append("Nothing new.")
    out = record.settings["out"]
    lines.append(
        f"Stars: {record.stars:,}. The tables are {out}/candidates.parquet and scores.parquet."
    )
    for line in lines:
        output.print(line, soft_wrap=True)
    if record.lost_rank:
        lost = sum(record.lost_rank.values())
        stars = "1 star lost its rank" if lost == 1 else f"{lost:,} stars lost their rank"
        reasons = "; ".join(f"{why} ({count:,})" for why, count in record.lost_rank.items())
        text = f"{stars}: {reasons}. `survey-scorer diff` names them."
        output.print(text, style="yellow", soft_wrap=True)
    for alarm in record.alarms:
        output.print(alarm, style="red", soft_wrap=True)
    if record.damaged or record.counts.get("failed"):
        output.print("`survey-scorer status` says why, and `reason` in scores.parquet in full.")
