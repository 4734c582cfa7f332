"""Keeping users' text as text, in a terminal, a page or a spreadsheet."""

import re
import unicodedata

_FORMULA = re.compile(r"\s*[=+\-@]")


def printable(text: str) -> str:
    """Replace line breaks and control codes with spaces. XML forbids them, and terminals obey."""
    if text.isprintable():
        return text
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text)


def spreadsheet_text(cell: str) -> str:
    """Put a quote before a CSV cell that a spreadsheet would otherwise run as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell
