"""`survey-scorer clean`."""

from survey_scorer.cli.console import output
from survey_scorer.cli.options import RunFolder


def clean(
    folder: RunFolder,
) -> None:
    """Delete replaced spectra and leftovers, and merge small arrays. No score changes.

    Example: survey-scorer clean results
    """
    from survey_scorer.results import cleaning

    result = cleaning.clean(folder)
    output.print(
        f"Freed {result.freed_bytes / 1e6:,.1f} MB. Arrays in the store: {result.arrays_after:,}, "
        f"from {result.arrays_before:,}. Earlier models deleted: {result.models:,}.",
        soft_wrap=True,
    )
