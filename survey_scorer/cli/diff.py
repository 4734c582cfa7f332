"""`survey-scorer diff`."""

from typing import Annotated

from typer import Argument, Option

from survey_scorer.cli.console import print_line, print_table
from survey_scorer.cli.options import RunFolder

_HEADINGS = {
    "star": "Star",
    "change": "Change",
    "previous_rank": ">Old rank",
    "rank": ">New rank",
    "previous_p_giant": ">Old p_giant",
    "p_giant": ">New p_giant",
    "why": "Why",
}


def diff(
    folder: RunFolder,
    other: Annotated[
        str | None,
        Argument(
            metavar="[OTHER]",
            help="What to compare with: another output folder, or a copy of a "
            "candidates.parquet. By default, the last ranking in DIR that was different.",
        ),
    ] = None,
    top: Annotated[
        int, Option(metavar="N", min=1, help="Show at most N stars for each kind of change.")
    ] = 20,
) -> None:
    """Show which stars are new, are gone or have moved since the ranking before.

    Example: survey-scorer diff results
    """
    from survey_scorer.report import changes
    from survey_scorer.targets.formatting import format_cell

    stars = changes.diff(folder, other)
    model, previous_model = stars.attrs["model_id"], stars.attrs["previous_model_id"]
    if previous_model is None and other is None:
        print_line("There is no earlier ranking that differs, so every star counts as new.")
    elif previous_model and previous_model != model:
        print_line(f"The model is {model}. It was {previous_model}.")
    if stars.empty:
        print_line("No star is new, gone or moved.")
        return
    by_change = stars.groupby("change", sort=False)
    shown = by_change.head(top)
    rows = []
    for star in shown.to_dict("records"):
        rows.append([format_cell(name.removeprefix("previous_"), star[name]) for name in _HEADINGS])
    print_table(list(_HEADINGS.values()), rows)
    summary = ", ".join(f"{count:,} {change}" for change, count in by_change.size().items()) + "."
    if len(shown) < len(stars):
        summary += f" The best {top} of each kind are shown; --top shows more."
    print_line(summary)
