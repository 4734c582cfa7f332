"""Printing lines, paragraphs and tables. Markup is off, so that a name or a path stays text."""

from collections.abc import Iterable, Sequence

from rich.console import Console

from survey_scorer.text import printable

output = Console(markup=False, highlight=False, emoji=False)
errors = Console(markup=False, highlight=False, emoji=False, stderr=True)


def print_line(text: str, *, style: str | None = None) -> None:
    """Print text without breaking it into lines, so that a path in it can be copied whole."""
    output.print(text, style=style, soft_wrap=True)


def print_paragraph(text: str) -> None:
    """Print prose: wrapped on a terminal, and in a pipe as one line, which can be searched."""
    output.print(printable(text), soft_wrap=not output.is_terminal)


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    """Print rows of text. A heading that begins with `>` aligns its column to the right."""
    from rich.table import Table

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        is_right = heading.startswith(">")
        table.add_column(heading.removeprefix(">"), justify="right" if is_right else "left")
    for row in rows:
        table.add_row(*map(printable, row))
    # A narrow terminal may fold a row, but a figure is never cut short.
    table.width = output.measure(table, options=output.options.update_width(10_000)).maximum
    with output.capture() as drawn:
        output.print(table, crop=False)
    output.file.writelines(f"{line.rstrip()}\n" for line in drawn.get().splitlines())
