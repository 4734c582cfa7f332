"""`survey-scorer verify`."""

from typing import Annotated

import typer
from typer import Option

from survey_scorer.cli.console import output
from survey_scorer.cli.options import RunFolder

MOST_SHOWN = 10


def verify(
    folder: RunFolder,
    sample: Annotated[int, Option(metavar="N", min=0, help="Spectra to rescore.")] = 100,
    mark: Annotated[
        bool, Option("--mark", help="Mark what is damaged, for the next run to redo.")
    ] = False,
) -> None:
    """Check the store against the tables, and rescore a sample. Exits with 1 on any damage.

    Example: survey-scorer verify results --mark
    """
    from survey_scorer.cli.progress import showing_progress
    from survey_scorer.results import verification

    with showing_progress("spectra") as progress:
        result = verification.verify(folder, sample=sample, mark=mark, progress=progress)
    output.print(f"Checked {result.spectra:,} stored spectra and rescored {result.rescored:,}.")
    damage = [f"{row.source}: {row.score.cause}" for row in result.damaged]
    for line in result.problems + damage[:MOST_SHOWN]:
        output.print(line, style="red", soft_wrap=True)
    if damage:
        advice = "The next run redoes them." if mark else "Add --mark, then run again."
        output.print(f"{len(damage):,} spectra are damaged. {advice}")
    if result.problems:
        output.print("The next run mends that, and writes the tables afresh.")
    if not result.sound:
        raise typer.Exit(1)
    output.print("All is sound.")
