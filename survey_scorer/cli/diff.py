"""`survey-scorer diff`."""

from typing import Annotated

from typer import Argument, Option

from survey_scorer.cli.console import output, print_table
from survey_scorer.cli.options import RunFolder


def diff(
    folder: RunFolder,
    other: Annotated[
        str | None,
        Argument(
            metavar="[OTHER]",
            help="Another output folder, or a copy of a candidates.parquet. "
            "By default, the last catalogue in DIR that differed.",
        ),
    ] = None,
    top: Annotated[
        int, Option(metavar="N", min=1, help="The most stars to name for each kind of change.")
    ] = 20,
) -> None:
    """Name the stars that are new, gone or moved.

    Example: survey-scorer diff results
    """
    from survey_scorer.report import changes
    from survey_scorer.targets.formatting import format_cell

    stars = changes.diff(folder, other)
    model, before = stars.attrs["model_id"], stars.attrs["previous_model_id"]
    if before is None and other is None:
        output.print("No star has changed since the first catalogue, so every star counts as new.")
    elif before and before != model:
        output.print(f"The model is {model}. It was {before}.", soft_wrap=True)
    if stars.empty:
        output.print("No star is new, gone or moved.")
        return
    shown = stars.groupby("change", sort=False).head(top)
    shown = shown[["star", "change", "previous_rank", "rank", "previous_p_giant", "p_giant", "why"]]
    rows = [
        [format_cell(name.removeprefix("previous_"), value) for name, value in star.items()]
        for star in shown.to_dict("records")
    ]
    print_table(["Star", "Change", ">Rank was", ">is", ">p_giant was", ">is", "Why"], rows)
    counts = stars.groupby("change", sort=False).size()
    summary = ", ".join(f"{count:,} {change}" for change, count in counts.items())
    more = f" The best {top} of each kind are shown." if len(shown) < len(stars) else ""
    output.print(f"{summary}.{more}", soft_wrap=True)
