"""`survey-scorer forget`."""

from typing import Annotated

from typer import Argument, Option

from survey_scorer.cli.console import output, print_table
from survey_scorer.cli.options import RunFolder

MOST_SHOWN = 20


def forget(
    folder: RunFolder,
    names: Annotated[
        list[str],
        Argument(metavar="STAR|SOURCE...", help="Stars by any name, files, or folders of files."),
    ],
    undo: Annotated[bool, Option("--undo", help="Bring them back.")] = False,
) -> None:
    """Retract spectra from the catalogues, until their files change or you undo it.

    Example: survey-scorer forget results "HD 10700"
    """
    from survey_scorer.runs import forgetting

    result = forgetting.forget(folder, names, undo=undo)
    changed = result.changed
    if changed.empty:
        output.print("None of them is forgotten." if undo else "They are forgotten already.")
        return
    shown = changed[["star", "source"]].head(MOST_SHOWN).astype("string").fillna("")
    print_table(["Star", "Source"], shown.to_numpy().tolist())
    rows = f"{len(changed):,} {'row' if len(changed) == 1 else 'rows'}"
    done = f"Brought back {rows}." if undo else f"Forgot {rows}; add --undo to reverse that."
    output.print(f"{done} The catalogue has {result.stars:,} stars.", soft_wrap=True)
