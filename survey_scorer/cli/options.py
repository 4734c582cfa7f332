"""Arguments and options that several commands share."""

from typing import Annotated

from typer import Argument, Option

RunFolder = Annotated[str, Argument(metavar="DIR", help="The --out folder of a run.")]
Model = Annotated[
    str | None, Option(metavar="BUNDLE", help="A trained bundle. By default, the starter.")
]
Workers = Annotated[int | None, Option(metavar="N", min=1, help="Workers on this machine.")]
Scheduler = Annotated[
    str | None, Option(metavar="ADDRESS", help="Use an existing Dask cluster instead.")
]
