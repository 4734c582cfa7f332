"""`survey-scorer forget`."""

from typing import Annotated

from typer import Argument, Option

from survey_scorer.cli.console import print_line, print_table
from survey_scorer.cli.options import RunFolder
from survey_scorer.text import counted

MOST_SHOWN = 20


def forget(
    folder: RunFolder,
    names: Annotated[
        list[str],
        Argument(
            metavar="STAR|SOURCE...",
            help="What to take out: stars under any of their names, files, or folders of files.",
        ),
    ],
    undo: Annotated[
        bool, Option("--undo", help="Bring back spectra that were forgotten earlier.")
    ] = False,
) -> None:
    """Take bad spectra out of the ranking, until their files change or you undo it.

    Example: survey-scorer forget results "HD 10700"
    """
    from survey_scorer.runs import forgetting

    result = forgetting.forget(folder, names, undo=undo)
    changed = result.changed
    if changed.empty:
        print_line("None of them is forgotten." if undo else "They are forgotten already.")
        return
    shown = changed[["star", "source"]].head(MOST_SHOWN).astype("string").fillna("")
    print_table(["Star", "File"], shown.to_numpy().tolist())
    spectra = counted(len(changed), "spectrum", "spectra")
    done = f"Brought back {spectra}." if undo else f"Forgot {spectra}; add --undo to reverse that."
    print_line(f"{done} The catalogue has {counted(result.stars, 'star')}.")
