"""The class of object that a survey gives its target, and the flag for those not ranked."""

import re

STAR, WHITE_DWARF, GALAXY, QUASAR = "star", "white dwarf", "galaxy", "quasar"
UNRANKED_CLASSES = (WHITE_DWARF, GALAXY, QUASAR)
#: The flag of a spectrum of one of those classes.
UNRANKED_CLASS = "unranked_class"


def pipeline_class(kind: str, subclass: str) -> str | None:
    """Translate the CLASS and SUBCLASS of SDSS's or LAMOST's pipeline into one of our classes."""
    if kind.upper() == "STAR" and re.search(r"WD|^D[ABCOQZ]", subclass):
        return WHITE_DWARF
    return {"STAR": STAR, "GALAXY": GALAXY, "QSO": QUASAR}.get(kind.upper())


def with_class_flag(flags: list[str], object_class: str | None) -> list[str]:
    """Add `unranked_class` to a spectrum's flags if it is of a white dwarf, galaxy or quasar."""
    return [*flags, UNRANKED_CLASS] if object_class in UNRANKED_CLASSES else flags
