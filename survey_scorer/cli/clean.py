"""`survey-scorer clean`."""

from survey_scorer.cli.console import print_line
from survey_scorer.cli.options import RunFolder
from survey_scorer.text import counted


def clean(folder: RunFolder) -> None:
    """Free disk space in an output folder. The scores and ranks stay as they are.

    It deletes replaced spectra, copies of earlier models and the leftovers of killed runs.

    Example: survey-scorer clean results
    """
    from survey_scorer.results import cleaning

    result = cleaning.clean(folder)
    print_line(f"Freed {result.freed_bytes / 1e6:,.1f} MB.")
    if result.arrays_after != result.arrays_before:
        now = counted(result.arrays_after, "array")
        print_line(f"The store now has {now}; it had {result.arrays_before:,}.")
    if result.models:
        print_line(f"Deleted {counted(result.models, 'earlier model')}.")
