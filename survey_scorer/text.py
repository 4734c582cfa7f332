"""Keeping users' text as text, in a terminal, a page or a spreadsheet."""

import re
import unicodedata

_FORMULA = re.compile(r"\s*[=+\-@]")


def printable(text: str) -> str:
    """Text on one line, without the control codes that XML forbids and a terminal obeys."""
    if text.isprintable():
        return text
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text)


def spreadsheet_text(cell: str) -> str:
    """A cell for a CSV file, with a quote in front if a spreadsheet would run it as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell
