"""The `simulate` command."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from survey_scorer.cli.console import errors, output


class Cause(StrEnum):
    chemistry = "chemistry"
    instrument = "instrument"


def simulate(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Where to write.")],
    stars: Annotated[int, typer.Option(help="Labelled stars.")] = 100,
    per_star: Annotated[int, typer.Option(help="Spectra of each; about 3 MB a file.")] = 4,
    signal: Annotated[
        float, typer.Option(help="How far the cause decides the label, from 0 to 1.")
    ] = 1.0,
    seed: Annotated[int, typer.Option(help="Another seed gives other stars.")] = 0,
    planted_bin: Annotated[
        list[int] | None,
        typer.Option(help="Put the signal only in this bin, from 0 to 24. May be repeated."),
    ] = None,
    label_by: Annotated[Cause, typer.Option(help="The cause of a label.")] = Cause.chemistry,
    unlabelled: Annotated[int, typer.Option(help="Other stars, for DIR/unlabelled.")] = 0,
) -> None:
    """Write simulated HARPS and FEROS spectra to DIR/spectra, with DIR/labels.csv.

    Hosts move on the orbit of a giant planet, and one star in ten on that of a stellar companion.

    Example: survey-scorer simulate sim --stars 150 --per-star 4 --signal 1
    """
    from rich.progress import Progress

    from survey_scorer import simulation

    population = simulation.Population.parse(
        {
            "stars": stars,
            "per_star": per_star,
            "signal": signal,
            "seed": seed,
            "planted_bins": planted_bin or (),
            "label_by": label_by.value,
            "unlabelled": unlabelled,
        },
        origin="simulate",
    )
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        task = progress.add_task("Simulating", total=stars * per_star + unlabelled)
        labels = simulation.simulate(folder, population, advance=lambda: progress.advance(task))
    hosts = labels.drop_duplicates("star")["host"].sum()
    output.print(
        f"Wrote {len(labels):,} simulated spectra of {stars:,} stars ({hosts:,} hosts)"
        f" and {folder / 'labels.csv'}",
        soft_wrap=True,
    )
    if unlabelled:
        output.print(f"Wrote {unlabelled:,} more to {folder / 'unlabelled'}", soft_wrap=True)
    if 0 < hosts < stars:
        output.print(f"Best possible ROC AUC on these stars: {simulation.best_auc(labels):.3f}")
