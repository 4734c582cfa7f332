"""The options that choose stars, which `candidates` and `report` share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any

from typer import Option

#: For each panel of the help: the option, the type, the name of its value, and what it does.
_PANELS: dict[str, list[tuple[str, Any, str | None, str]]] = {
    "Filters": [
        ("--not-known-host", bool, None, "No known planet. Needs a run with --planets."),
        ("--not-known-giant", bool, None, "No known giant. Smaller planets are allowed."),
        ("--keep-undecided", bool, None, "With those two, keep stars where it cannot be told."),
        ("--min-p-giant", float, "P", "Least probability of a giant, from 0 to 1."),
        ("--min-score", float, "P", "Least score, which is from the spectrum alone."),
        ("--max-p-companion", float, "P", "Leave out likely binaries. No velocities: passes."),
        ("--max-searched", float, "SHARE", "Leave out well searched stars. No velocities: passes."),
        ("--max-vmag", float, "V", "Faintest magnitude. Needs `run --stars` or --join."),
        ("--min-dec", float, "DEG", "Southern limit."),
        ("--max-dec", float, "DEG", "Northern limit."),
        ("--min-snr", float, "S", "Of the best spectrum."),
        ("--new-since", str, "YYYY-MM-DD", "First seen by a run on that day or later."),
        ("--where", list[str], "CONDITION", "On any column, such as 'teff < 6000'. Repeatable."),
        ("--join", str, "TABLE", "Add your own columns, matched by name or position."),
        ("--unranked", bool, None, "Also stars whose spectra are all flagged."),
    ],
    "Observability": [
        ("--site", str, "SITE", "A name such as la-silla, or LAT,LON in degrees north and east."),
        ("--from", str, "YYYY-MM-DD", "First evening."),
        ("--to", str, "YYYY-MM-DD", "Last evening."),
        ("--max-airmass", float, "X", "By default 2."),
        ("--min-hours", float, "H", "Dark hours that make a night count. By default 1."),
    ],
}
#: The options whose keyword in Python is another word.
_KEYWORDS = {"--from": "first_night", "--to": "last_night"}


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command these options. It gets them in `**filters`, named as in `Filters`."""
    signature = inspect.signature(command)
    parameters = [p for p in signature.parameters.values() if p.kind != p.VAR_KEYWORD]
    for panel, options in _PANELS.items():
        for flag, kind, metavar, text in options:
            option = Option(flag, metavar=metavar, help=text, rich_help_panel=panel)
            parameters.append(
                inspect.Parameter(
                    _KEYWORDS.get(flag, flag.removeprefix("--").replace("-", "_")),
                    inspect.Parameter.KEYWORD_ONLY,
                    default=False if kind is bool else None,
                    annotation=Annotated[kind if kind is bool else kind | None, option],
                )
            )
    vars(command)["__signature__"] = signature.replace(parameters=parameters)
    return command
