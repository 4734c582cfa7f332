"""`survey-scorer status`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from survey_scorer.cli.console import output, print_table
from survey_scorer.cli.options import RunFolder

if TYPE_CHECKING:
    from survey_scorer.results.record import RunRecord
    from survey_scorer.results.status import Trouble

MOST_CAUSES = 12


def status(
    folder: RunFolder,
    runs: Annotated[int, Option(metavar="N", min=0, help="How many of the last runs to show.")] = 5,
) -> None:
    """Show the last runs, what is waiting and why, the model and the sizes.

    Example: survey-scorer status results
    """
    from rich.filesize import decimal

    from survey_scorer.results.status import status as find_status

    found = find_status(folder, runs=runs)
    sizes = {name: decimal(size) for name, size in found.bytes.items()}
    facts = [
        ["Model", found.model],
        ["Tables from", found.published_model or "no run yet"],
        *([kind.title(), ", ".join(tables) or "no table"] for kind, tables in found.tables.items()),
        ["Files", f"{found.files:,}, with {found.scored:,} spectra scored"],
        ["Store", f"{found.spectra:,} spectra in {found.arrays:,} arrays, {sizes['store']}"],
        ["Whole folder", f"{sizes['whole']}, of which the ledger is {sizes['ledger']}"],
    ]
    for name, value in facts:
        output.print(f"{name:<14}{value}", soft_wrap=True)
    if found.runs:
        output.print()
        headings = ["Run (UTC)", ">Seconds", ">Read", ">Rescored", ">Stars", "Result"]
        print_table(headings, [_describe(record) for record in found.runs])
    waiting = [trouble for trouble in found.troubles if trouble.waiting]
    _print_troubles("Waiting for the next run", waiting)
    if not waiting:
        output.print("\nNothing is waiting.")
    settled = [trouble for trouble in found.troubles if not trouble.waiting]
    _print_troubles("Left as they are", settled)


def _describe(record: "RunRecord") -> list[str]:
    counts = round(sum(record.seconds.values())), record.read, record.rescored, record.stars
    result = record.error or " ".join(record.alarms) or "done"
    return [f"{record.started:%Y-%m-%d %H:%M}", *(f"{count:,}" for count in counts), result]


def _print_troubles(title: str, troubles: list["Trouble"]) -> None:
    if troubles:
        output.print(f"\n{title}:")
        rows = [
            [
                f"{t.count:,}",
                t.status,
                t.cause,
                f"{t.source} ({t.reason.partition(': ')[2] or '-'})",
            ]
            for t in troubles[:MOST_CAUSES]
        ]
        print_table([">Rows", "Status", "Cause", "For example"], rows)
        if len(troubles) > MOST_CAUSES:
            output.print(f"scores.parquet has {len(troubles) - MOST_CAUSES:,} rarer causes.")
