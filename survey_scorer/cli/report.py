"""`survey-scorer report`."""

from typing import Annotated

from typer import Option

from survey_scorer.cli.console import output
from survey_scorer.cli.options import RunFolder


def report(
    folder: RunFolder,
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
    from survey_scorer.report.page import write_report

    output.print(f"The report is {write_report(folder, out, top=top)}", soft_wrap=True)
