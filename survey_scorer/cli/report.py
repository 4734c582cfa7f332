"""`survey-scorer report`."""

from typing import Annotated, Any

from typer import Option

from survey_scorer.cli.console import output
from survey_scorer.cli.filters import with_filters
from survey_scorer.cli.options import RunFolder


@with_filters
def report(
    folder: RunFolder,
    out: Annotated[
        str | None, Option(metavar="FILE", help="Where to write it. By default, DIR/report.html.")
    ] = None,
    top: Annotated[
        int | None,
        Option(
            metavar="N",
            help="The best N of those that pass. Up to 50 are drawn, and by default 10.",
            rich_help_panel="Filters",
        ),
    ] = None,
    **filters: Any,
) -> None:
    """Write one HTML page, which works offline, on a list of targets and the last run.

    Example: survey-scorer report results --top 20 --max-dec 10 --max-searched 0.5
    """
    from survey_scorer.report.page import write_report

    output.print(f"The report is {write_report(folder, out, top=top, **filters)}", soft_wrap=True)
