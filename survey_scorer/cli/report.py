"""`survey-scorer report`."""

from typing import Annotated, Any

from typer import Option

from survey_scorer.cli.console import print_line
from survey_scorer.cli.filters import with_filters
from survey_scorer.cli.options import RunFolder


@with_filters
def report(
    folder: RunFolder,
    out: Annotated[
        str | None, Option(metavar="FILE", help="The page to write. By default, DIR/report.html.")
    ] = None,
    top: Annotated[
        int | None,
        Option(
            metavar="N",
            help="Keep the best N of the stars that pass the other filters. "
            "Up to 50 of them get a figure; without this option, the best 10 do.",
            rich_help_panel="Filters",
        ),
    ] = None,
    **filters: Any,
) -> None:
    """Write the list of targets as one HTML page, with figures, that works offline.

    Example: survey-scorer report results --top 20 --max-dec 10 --max-searched 0.5
    """
    from survey_scorer.report.page import write_report

    path = write_report(folder, out, top=top, **filters)
    print_line(f"Wrote the report to {path}")
