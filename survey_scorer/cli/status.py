"""`survey-scorer status`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from survey_scorer.cli.console import output, print_line, print_table
from survey_scorer.cli.options import RunFolder
from survey_scorer.text import counted

if TYPE_CHECKING:
    from survey_scorer.results.record import RunRecord
    from survey_scorer.results.status import CauseCount, Status

MOST_CAUSES = 12


def status(
    folder: RunFolder,
    runs: Annotated[int, Option(metavar="N", min=0, help="How many of the last runs to show.")] = 5,
) -> None:
    """Show a folder's model and size, its last runs, and which files were not scored and why.

    Example: survey-scorer status results
    """
    from survey_scorer.results.status import status as find_status

    found = find_status(folder, runs=runs)
    for name, value in _facts(found).items():
        print_line(f"{name:<15}{value}")
    if found.runs:
        output.print()
        headings = ["Run (UTC)", ">Seconds", ">Files read", ">Rescored", ">Stars", "Result"]
        print_table(headings, [_row_of_run(record) for record in found.runs])
    waiting = [group for group in found.causes if group.waiting]
    final = [group for group in found.causes if not group.waiting]
    if found.scored_earlier:
        scores = counted(found.scored_earlier, "score")
        print_line(
            f"\nThe catalogues hold {scores} from an earlier model, {found.published_model}. "
            "The next run scores the same spectra with the new model, from the store."
        )
    if waiting:
        _print_causes("The next run tries these again", waiting)
    elif not found.scored_earlier:
        print_line("\nNothing is waiting to be tried again.")
    if final:
        _print_causes("These stay as they are", final)


def _facts(found: "Status") -> dict[str, str]:
    from rich.filesize import decimal

    facts = {"Model": found.model, "Last scored by": found.published_model or "no run yet"}
    for kind, tables in found.tables.items():
        facts[kind.title()] = ", ".join(tables) or "no table"
    scored = counted(found.scored + found.scored_earlier, "spectrum", "spectra")
    stored = counted(found.spectra, "spectrum", "spectra")
    sizes = {name: decimal(size) for name, size in found.bytes.items()}
    facts["Files"] = f"{found.files:,}, with {scored} scored"
    facts["Store"] = f"{stored} in {counted(found.arrays, 'array')}, {sizes['store']}"
    facts["Whole folder"] = f"{sizes['whole']}, of which the ledger is {sizes['ledger']}"
    return facts


def _row_of_run(record: "RunRecord") -> list[str]:
    counts = round(sum(record.seconds.values())), record.read, record.rescored, record.stars
    result = record.error or " ".join(record.alarms) or "done"
    return [f"{record.started:%Y-%m-%d %H:%M}", *(f"{count:,}" for count in counts), result]


def _print_causes(title: str, groups: list["CauseCount"]) -> None:
    print_line(f"\n{title}:")
    rows = []
    for group in groups[:MOST_CAUSES]:
        detail = group.reason.partition(": ")[2]
        example = f"{group.source} ({detail})" if detail else group.source
        rows.append([f"{group.count:,}", group.status, group.cause, example])
    print_table([">Spectra", "Status", "Cause", "For example"], rows)
    if len(groups) > MOST_CAUSES:
        print_line(f"scores.parquet has {counted(len(groups) - MOST_CAUSES, 'rarer cause')}.")
