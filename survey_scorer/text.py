"""Text for a terminal, a page or a spreadsheet, in which users' own text must stay text."""

import re
import unicodedata

_FORMULA = re.compile(r"\s*[=+\-@]")
#: A signed number, a signed angle of up to three parts, or only signs. These begin as a formula
#: does, but hold nothing that a spreadsheet could run.
_SIGNED_VALUE = re.compile(
    r"""[+-]
    (?: [0-9.,]+[eE][+-]?[0-9]+
      | (?:[0-9.,]++[ :hdms°'"\N{PRIME}\N{DOUBLE PRIME}]*+){1,3}
      | -*
    )""",
    re.VERBOSE,
)


def counted(number: int, noun: str, plural: str | None = None) -> str:
    """Put a number before its noun, as in `1 star` or `1,200 stars`."""
    if number != 1:
        noun = plural or f"{noun}s"
    return f"{number:,} {noun}"


def printable(text: str) -> str:
    """Replace line breaks and control codes with spaces.

    XML forbids most control codes, and a terminal would act on them.
    """
    if text.isprintable():
        return text
    return "".join(" " if unicodedata.category(c) in ("Cc", "Cs", "Cn") else c for c in text)


def spreadsheet_text(cell: str) -> str:
    """Put a quote before a CSV cell that a spreadsheet would otherwise run as a formula.

    A signed number or angle, such as `-15:56:15`, and a lone sign stay as they are.
    """
    is_formula = _FORMULA.match(cell) and not _SIGNED_VALUE.fullmatch(cell.strip())
    return f"'{cell}" if is_formula else cell
