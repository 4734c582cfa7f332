"""`survey-scorer clean`."""

from typing import Annotated

from typer import Argument

from survey_scorer.cli.console import output


def clean(
    folder: Annotated[str, Argument(metavar="DIR", help="The output folder of a run.")],
) -> None:
    """Delete superseded and orphaned data from an output folder. No score changes.

    Example: survey-scorer clean results
    """
    from survey_scorer.survey import cleaning

    result = cleaning.clean(folder)
    output.print(
        f"Freed {result.freed_bytes / 1e6:,.1f} MB: "
        f"{result.batches:,} arrays of the store and {result.models:,} earlier models."
    )
