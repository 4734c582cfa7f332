"""What a survey says that its target is, and the flag for the kinds that take no rank."""

import re

STAR, WHITE_DWARF, GALAXY, QUASAR = "star", "white dwarf", "galaxy", "quasar"
UNRANKED_CLASSES = (WHITE_DWARF, GALAXY, QUASAR)
UNRANKED_CLASS = "unranked_class"


def pipeline_class(kind: str, subclass: str) -> str | None:
    """The class for the CLASS and SUBCLASS that the pipelines of SDSS and LAMOST write."""
    if kind.upper() == "STAR" and re.search(r"WD|^D[ABCOQZ]", subclass):
        return WHITE_DWARF
    return {"STAR": STAR, "GALAXY": GALAXY, "QSO": QUASAR}.get(kind.upper())


def with_class_flag(flags: list[str], object_class: str | None) -> list[str]:
    """A spectrum's flags, and `unranked_class` if its class calls for it."""
    return [*flags, UNRANKED_CLASS] if object_class in UNRANKED_CLASSES else flags
