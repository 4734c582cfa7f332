"""`survey-scorer labels`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from survey_scorer.cli.console import output
from survey_scorer.cli.options import Workers
from survey_scorer.errors import UsageError


def labels(
    sources: Annotated[
        list[str],
        Argument(metavar="SOURCE...", help="Spectra, a run's folder, or a table that lists them."),
    ],
    planets: Annotated[
        list[str],
        Option(
            metavar="TABLE", help="A NASA Exoplanet Archive or exoplanet.eu export. Repeatable."
        ),
    ],
    out: Annotated[Path, Option(metavar="CSV", help="The label table to write.")],
    spectra: Annotated[
        Path | None, Option(metavar="DIR", help="The files of a table that gives ESO archive ids.")
    ] = None,
    min_mass: Annotated[float, Option(help="The lightest giant, in Jupiter masses.")] = 0.3,
    max_mass: Annotated[float, Option(help="The heaviest giant, in Jupiter masses.")] = 13.0,
    select: Annotated[
        bool | None,
        Option(
            "--select/--keep-all",
            help="Keep each star's upper half by S/N. By default, unless SOURCE has labels.",
        ),
    ] = None,
    most_per_star: Annotated[int, Option(min=1, help="The most that the selection keeps.")] = 25,
    workers: Workers = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the table at --out.")] = False,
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
            sources, planets, spectra=spectra, giant_mass=(min_mass, max_mass), select=select,
            most_per_star=most_per_star, workers=workers, progress=progress,
        )  # fmt: skip
    dropped = labelling.write(out)
    for line in [*labelling.summary(), f"Wrote {out}; what was dropped, and why, is in {dropped}."]:
        output.print(line, soft_wrap=True)
