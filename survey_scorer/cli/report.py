"""`survey-scorer report`."""

from typing import Annotated

from typer import Argument, Option

from survey_scorer.cli.console import output


def report(
    folder: Annotated[str, Argument(metavar="DIR", help="The --out folder of a run.")],
    out: Annotated[
        str | None, Option(metavar="FILE", help="Where to write it. By default, DIR/report.html.")
    ] = None,
    top: Annotated[
        int, Option(metavar="N", help="How many of the best stars to draw, up to 50.")
    ] = 10,
) -> None:
    """Write one HTML page, which works offline, on the last run and its candidates.

    Example: survey-scorer report results
    """
    from survey_scorer.targets.report import write_report

    output.print(f"The report is {write_report(folder, out, top=top)}", soft_wrap=True)
