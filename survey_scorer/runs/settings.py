"""The settings of a run, which are also the keys of its configuration file."""

import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from survey_scorer.archives.fetching import TIMEOUT_SECONDS
from survey_scorer.archives.listing import anchored
from survey_scorer.model.bundle import STARTER_NAME
from survey_scorer.results.remembered import NO_TABLE, TABLE_KINDS
from survey_scorer.settings import Settings, read_toml

DOWNLOADS = 4
WORKER_TIMEOUT_SECONDS = 600.0

#: The word that each of these settings takes in place of a path. A file or folder of such a name
#: is written as `./starter`.
_WORDS = {"model": STARTER_NAME, **dict.fromkeys(TABLE_KINDS, NO_TABLE)}


def _as_location(value: Any) -> Any:
    if isinstance(value, os.PathLike):
        path = os.fspath(value)
        return f"./{path}" if path in _WORDS.values() else path
    if isinstance(value, str) and not value.strip():
        raise ValueError("it is empty; give a path")
    return value


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike) else value


def _check_tables(tables: tuple[str, ...]) -> tuple[str, ...]:
    if NO_TABLE in tables and len(tables) > 1:
        raise ValueError(f"give either tables or `{NO_TABLE}`")
    return tables


Location = Annotated[str, BeforeValidator(_as_location)]
Locations = Annotated[tuple[Location, ...], BeforeValidator(_as_list)]
Tables = Annotated[Locations, AfterValidator(_check_tables)]


class RunSettings(Settings):
    """Every setting of a run."""

    sources: Locations = Field(min_length=1)
    """FITS files, folders, globs, URLs, tables that list files, and ESO queries."""
    out: Location
    """The output folder, or an s3:// URL."""
    model: Location | None = None
    """The folder of a bundle, or `starter`. By default, the one that the output folder has."""
    planets: Tables = ()
    """Exports of the NASA Exoplanet Archive or of exoplanet.eu."""
    stars: Tables = ()
    """Tables of names, positions and magnitudes."""
    velocities: Tables = ()
    """Tables of radial velocities. Each of these three may be `none`, and is by default what the
    output folder remembers."""
    workers: PositiveInt | None = None
    """How many worker processes to start on this machine. By default, one for each core."""
    scheduler: str | None = None
    """The address of a Dask scheduler to use instead."""
    device: Literal["auto", "cpu", "cuda"] = "auto"
    """Where to score. `auto` uses any GPUs, unless the model or the amount of work is too small to
    gain from them."""
    half_precision: bool = False
    """Whether to score in float16 on GPUs. That is done only where it agrees with float32."""
    downloads: PositiveInt = DOWNLOADS
    """The most downloads from ESO at one time, across the whole cluster."""
    keep_fits: Location | None = None
    """A folder or URL in which to keep the files downloaded from ESO."""
    worker_timeout: PositiveFloat = WORKER_TIMEOUT_SECONDS
    """Seconds for which a cluster may have no worker before the run gives up."""
    task_timeout: PositiveFloat = Field(default=TIMEOUT_SECONDS, le=1e6)
    """Seconds that one read, or one other step of a task, may take."""

    @model_validator(mode="before")
    @classmethod
    def _check_required(cls, values: dict[str, Any]) -> dict[str, Any]:
        """Ask in plain words for a setting that is left out. A misspelt one is named instead."""
        if values.keys() <= cls.model_fields.keys():
            if not values.get("sources"):
                raise ValueError("no sources are given; name the files or folders of spectra")
            if "out" not in values:
                raise ValueError("no folder is given for the results; name one with --out")
        return values

    @model_validator(mode="after")
    def _check_cluster(self) -> Self:
        if self.workers and self.scheduler:
            raise ValueError("give workers or scheduler, not both")
        return self

    @model_validator(mode="after")
    def _check_sources(self) -> Self:
        """Refuse a table among the sources, which is what a shell makes of `--velocities *.rdb`."""
        strays = [source for source in self.sources if source.lower().endswith(".rdb")]
        if self.velocities and strays:
            raise ValueError(f"{strays[0]} is not a spectrum; put --velocities before each table")
        return self

    @property
    def tables(self) -> dict[str, tuple[str, ...]]:
        """The tables that were given, by their kind. A kind that was left out is absent."""
        return {kind: getattr(self, kind) for kind in TABLE_KINDS if getattr(self, kind)}

    @classmethod
    def load(cls, config: str | Path | None, **given: Any) -> Self:
        """Read a TOML file, whose paths are relative to it. What is `given` overrules it."""
        given = {key: value for key, value in given.items() if value is not None and value != []}
        values = _anchored(read_toml(Path(config)), Path(config).parent) if config else {}
        if "workers" in given or "scheduler" in given:  # either overrules both of the file's
            values.pop("workers", None)
            values.pop("scheduler", None)
        return cls.parse(values | given, origin=config or None)


def _anchored(values: dict[str, Any], folder: Path) -> dict[str, Any]:
    """Take the relative paths among a file's settings to be relative to its `folder`."""

    def anchor(value: Any, word: str | None) -> Any:
        if isinstance(value, list):
            return [anchor(item, word) for item in value]
        return anchored(value, folder) if isinstance(value, str) and value != word else value

    paths = ("sources", "out", "model", "keep_fits", *TABLE_KINDS)
    return {
        key: anchor(value, _WORDS.get(key)) if key in paths else value
        for key, value in values.items()
    }
