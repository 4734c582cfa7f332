"""`survey-scorer clean`."""

from survey_scorer.cli.console import output
from survey_scorer.cli.options import RunFolder


def clean(
    folder: RunFolder,
) -> None:
    """Delete superseded and orphaned data from an output folder. No score changes.

    Example: survey-scorer clean results
    """
    from survey_scorer.results import cleaning

    result = cleaning.clean(folder)
    output.print(
        f"Freed {result.freed_bytes / 1e6:,.1f} MB: "
        f"{result.batches:,} arrays of the store and {result.models:,} earlier models."
    )
