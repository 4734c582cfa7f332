"""Arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

RunFolder = Annotated[
    str, Argument(metavar="DIR", help="The output folder that `run --out` wrote.")
]
Workers = Annotated[
    int | None,
    Option(
        metavar="N",
        min=1,
        help="How many worker processes to start on this machine. By default, one for each core.",
    ),
]
Scheduler = Annotated[
    str | None,
    Option(
        metavar="ADDRESS",
        help="The address of a running Dask scheduler, whose workers then do the work.",
    ),
]
EsoFolder = Annotated[
    Path | None,
    Option(
        metavar="DIR",
        help="The folder that holds the spectra, if the table gives ESO archive ids and no paths.",
    ),
]
