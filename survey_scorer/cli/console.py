"""Where commands print. Markup is off, so that a star's name or a path stays text."""

from collections.abc import Iterable, Sequence

from rich.console import Console

from survey_scorer.text import printable

output = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True)


def print_paragraph(text: str) -> None:
    """A terminal gets lines broken between words. A pipe gets one line, which can be searched."""
    output.print(printable(text), soft_wrap=not output.is_terminal)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print rows of text. A heading that begins with `>` aligns its column to the right."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(
            heading.removeprefix(">"), justify="right" if heading[0] == ">" else "left"
        )
    for row in rows:
        table.add_row(*map(printable, row))
    # A narrow terminal may fold a row, but a figure is never cut short.
    table.width = output.measure(table, options=output.options.update_width(10_000)).maximum
    with output.capture() as drawn:
        output.print(table, crop=False)
    output.file.writelines(f"{line.rstrip()}\n" for line in drawn.get().splitlines())
