"""`survey-scorer verify`."""

from typing import Annotated

import typer
from typer import Option

from survey_scorer.cli.console import print_line
from survey_scorer.cli.options import RunFolder
from survey_scorer.text import counted

MOST_SHOWN = 10


def verify(
    folder: RunFolder,
    sample: Annotated[
        int,
        Option(metavar="N", min=0, help="How many spectra, chosen at random, to score again."),
    ] = 100,
    mark: Annotated[
        bool, Option("--mark", help="Mark the damaged spectra, so that the next run redoes them.")
    ] = False,
) -> None:
    """Check an output folder for damage. The exit status is 1 if there is any.

    It reads every stored spectrum, checks the tables, and scores a sample of the spectra again.

    Example: survey-scorer verify results --mark
    """
    from survey_scorer.cli.progress import showing_progress
    from survey_scorer.results import verification

    with showing_progress("spectra") as progress:
        result = verification.verify(folder, sample=sample, mark=mark, progress=progress)
    checked = counted(result.spectra, "stored spectrum", "stored spectra")
    print_line(f"Checked {checked}, and scored {result.rescored:,} again.")
    for problem in result.problems:
        print_line(problem, style="red")
    for damage in result.damaged[:MOST_SHOWN]:
        print_line(f"{damage.source}: {damage.score.cause}", style="red")
    if result.damaged:
        damaged = counted(len(result.damaged), "spectrum is", "spectra are")
        advice = "The next run redoes what is marked." if mark else "Add --mark, then run again."
        print_line(f"{damaged} damaged. {advice}")
    if result.problems:
        print_line("The next run repairs the ledger and writes the tables again.")
    if not result.sound:
        raise typer.Exit(1)
    print_line("No damage was found.")
