"""The options that choose stars, which `candidates` and `report` share."""

import inspect
from collections.abc import Callable
from typing import Annotated, Any, NamedTuple

from typer import Option


class _Filter(NamedTuple):
    """One option. A flag has the `kind` bool, and no name for its value."""

    flag: str
    kind: Any
    metavar: str | None
    help: str


#: The options in each panel of the help.
_PANELS = {
    "Filters": [
        _Filter(
            "--not-known-host",
            bool,
            None,
            "Keep stars with no known planet. This needs `run --planets`.",
        ),
        _Filter("--not-known-giant", bool, None, "Keep stars with no known giant planet."),
        _Filter(
            "--keep-undecided",
            bool,
            None,
            "With either of those two, also keep stars for which it cannot be told.",
        ),
        _Filter(
            "--min-p-giant",
            float,
            "P",
            "Keep stars whose probability of a giant is at least P, from 0 to 1.",
        ),
        _Filter(
            "--min-score",
            float,
            "P",
            "Keep stars whose score, from the spectra alone, is at least P.",
        ),
        _Filter(
            "--max-p-companion",
            float,
            "P",
            "Drop stars whose velocities show a stellar companion with a probability above P.",
        ),
        _Filter(
            "--max-searched",
            float,
            "SHARE",
            "Drop stars whose velocities would already have shown more than this share of giants, "
            "from 0 to 1.",
        ),
        _Filter(
            "--max-vmag",
            float,
            "V",
            "Keep stars at least this bright. This needs `run --stars` or --join.",
        ),
        _Filter("--min-dec", float, "DEG", "Keep stars north of this declination."),
        _Filter("--max-dec", float, "DEG", "Keep stars south of this declination."),
        _Filter("--min-snr", float, "S", "Keep stars whose best spectrum has at least this S/N."),
        _Filter(
            "--new-since",
            str,
            "YYYY-MM-DD",
            "Keep stars that a run first saw on this day or later.",
        ),
        _Filter(
            "--where",
            list[str],
            "CONDITION",
            "Keep stars that meet a condition on any column, such as 'teff < 6000'. Repeatable.",
        ),
        _Filter(
            "--join",
            str,
            "TABLE",
            "Add the columns of your own table, whose stars are matched by name or position.",
        ),
        _Filter(
            "--unranked",
            bool,
            None,
            "Include stars that have no rank, because all their spectra are flagged.",
        ),
    ],
    "Observability (give --site, --from and --to together)": [
        _Filter(
            "--site",
            str,
            "SITE",
            "Keep stars that can be observed from here: a name such as la-silla, "
            "or LAT,LON in degrees north and east.",
        ),
        _Filter("--from", str, "YYYY-MM-DD", "The date on which the first night begins."),
        _Filter("--to", str, "YYYY-MM-DD", "The date on which the last night begins."),
        _Filter("--max-airmass", float, "X", "The highest airmass to observe at. By default 2."),
        _Filter(
            "--min-hours",
            float,
            "H",
            "The dark hours for which a star must be observable in one night. By default 1.",
        ),
    ],
}
#: The options whose keyword in Python is another word.
_KEYWORDS = {"--from": "first_night", "--to": "last_night"}


def with_filters(command: Callable[..., None]) -> Callable[..., None]:
    """Add these options to a command, which gets them as keywords under their Python names."""
    signature = inspect.signature(command)
    parameters = [own for own in signature.parameters.values() if own.kind != own.VAR_KEYWORD]
    for panel, filters in _PANELS.items():
        parameters += [_as_parameter(option, panel) for option in filters]
    # Typer takes a command's options from its signature.
    vars(command)["__signature__"] = signature.replace(parameters=parameters)
    return command


def _as_parameter(option: _Filter, panel: str) -> inspect.Parameter:
    keyword = _KEYWORDS.get(option.flag, option.flag.removeprefix("--").replace("-", "_"))
    kind, default = (bool, False) if option.kind is bool else (option.kind | None, None)
    described = Option(option.flag, metavar=option.metavar, help=option.help, rich_help_panel=panel)
    return inspect.Parameter(
        keyword,
        inspect.Parameter.KEYWORD_ONLY,
        default=default,
        annotation=Annotated[kind, described],
    )
