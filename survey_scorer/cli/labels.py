"""`survey-scorer labels`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from survey_scorer.cli.console import print_line
from survey_scorer.cli.options import EsoFolder, Workers
from survey_scorer.errors import UsageError


def labels(
    sources: Annotated[
        list[str],
        Argument(
            metavar="SOURCE...",
            help="The spectra to label: anything that `run` takes, or a folder of its results.",
        ),
    ],
    planets: Annotated[
        list[str],
        Option(
            metavar="TABLE",
            help="Known planets: a NASA Exoplanet Archive or exoplanet.eu export. Repeatable.",
        ),
    ],
    out: Annotated[Path, Option(metavar="FILE", help="The table of labels to write, as .csv.")],
    spectra: EsoFolder = None,
    min_mass: Annotated[
        float, Option(metavar="MASS", help="The least mass of a giant planet, in Jupiter masses.")
    ] = 0.3,
    max_mass: Annotated[
        float,
        Option(metavar="MASS", help="The greatest mass of a giant planet, in Jupiter masses."),
    ] = 13.0,
    select: Annotated[
        bool | None,
        Option(
            "--select/--keep-all",
            help="Keep the better half of each star's spectra by S/N, or keep them all. "
            "By default they are selected, unless SOURCE is a table that has labels already.",
        ),
    ] = None,
    most_per_star: Annotated[
        int, Option(metavar="N", min=1, help="Select at most N spectra of one star.")
    ] = 25,
    workers: Workers = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace FILE if it exists.")] = False,
) -> None:
    """Label spectra by whether their star has a known giant planet, for `train` and `evaluate`.

    Example: survey-scorer labels spectra --planets pscomppars.csv --out labels.csv
    """
    if out.suffix.lower() != ".csv":
        raise UsageError(f"--out must be a .csv file, not {out}")
    if out.exists() and not overwrite:
        raise UsageError(f"{out} exists; give another --out, or --overwrite")
    from survey_scorer.cli.progress import showing_progress
    from survey_scorer.runs.side_process import started_early

    with started_early(workers), showing_progress("files") as progress:
        from survey_scorer.labels.labelling import make_labels

        labelling = make_labels(
            sources,
            planets,
            spectra=spectra,
            giant_mass=(min_mass, max_mass),
            select=select,
            most_per_star=most_per_star,
            workers=workers,
            progress=progress,
        )
    dropped = labelling.write(out)
    for line in labelling.summary():
        print_line(line)
    print_line(f"Wrote {out}; what was dropped, and why, is in {dropped}.")
