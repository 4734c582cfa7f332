"""`survey-scorer simulate`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

from survey_scorer.cli.console import errors, print_line


def simulate(
    folder: Annotated[Path, Argument(metavar="DIR", help="The folder to write to.")],
    stars: Annotated[int, Option(metavar="N", help="How many labelled stars to make.")] = 100,
    per_star: Annotated[
        int, Option(metavar="N", help="How many spectra of each star. One takes about 3 MB.")
    ] = 4,
    signal: Annotated[
        float,
        Option(
            metavar="STRENGTH",
            help="How well the spectra tell hosts from other stars, from 0 (not at all) to 1.",
        ),
    ] = 1.0,
    seed: Annotated[
        int, Option(metavar="N", help="The random seed. Another gives other stars.")
    ] = 0,
    planted_bin: Annotated[
        list[int] | None,
        Option(
            metavar="BIN",
            help="Put the signal only in this wavelength bin, from 0 to 24. Repeatable.",
        ),
    ] = None,
    label_by: Annotated[
        Literal["chemistry", "instrument"],
        Option(
            metavar="CAUSE",
            help="What sets the hosts apart: their `chemistry`, or only the `instrument` that "
            "observed them, which a model should not learn.",
        ),
    ] = "chemistry",
    unlabelled: Annotated[
        int,
        Option(metavar="N", help="Also write N spectra of other stars to DIR/unlabelled."),
    ] = 0,
) -> None:
    """Make simulated HARPS and FEROS spectra with labels, to try out `train` and `run`.

    They go to DIR/spectra, and their labels to DIR/labels.csv.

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
            "label_by": label_by,
            "unlabelled": unlabelled,
        },
        origin="simulate",
    )
    with Progress(console=errors, transient=True, disable=not errors.is_terminal) as progress:
        task = progress.add_task("Simulating", total=stars * per_star + unlabelled)
        labels = simulation.simulate(folder, population, advance=lambda: progress.advance(task))
    hosts = labels.drop_duplicates("star")["host"].sum()
    print_line(
        f"Wrote {len(labels):,} simulated spectra of {stars:,} stars ({hosts:,} hosts)"
        f" and {folder / 'labels.csv'}"
    )
    if unlabelled:
        print_line(f"Wrote {unlabelled:,} more to {folder / 'unlabelled'}")
    if 0 < hosts < stars:
        print_line(f"Best possible ROC AUC on these stars: {simulation.best_auc(labels):.3f}")
