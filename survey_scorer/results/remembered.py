"""What an output folder remembers from one run to the next: its model and the users' tables."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path, PurePosixPath
from typing import Any, Self

import xxhash
from pydantic import BaseModel, ValidationError

from survey_scorer.archives.listing import archive_of, fingerprint_now
from survey_scorer.archives.source import MISSING
from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.locations import explaining, filesystem, is_url
from survey_scorer.model.bundle import STARTER_NAME, Bundle, load_bundle
from survey_scorer.results.output import Output
from survey_scorer.results.published import last_published
from survey_scorer.results.record import last_finished

FORMAT_VERSION = 1
REMEMBERED = "remembered.json"
TABLES_FOLDER = "tables"
#: The options that take tables, which are also the fields that remember them.
TABLE_KINDS = ("planets", "stars", "velocities")
#: Given in place of a table, this makes a folder forget those that it has of that kind.
NO_TABLE = "none"


class Remembered(BaseModel):
    """The contents of `remembered.json`."""

    format_version: int = FORMAT_VERSION
    model: str = STARTER_NAME
    """The id of a bundle in `models/`, or `starter` for whichever starter is installed."""
    planets: list[str] = []
    stars: list[str] = []
    velocities: list[str] = []
    """These three hold the paths or URLs of the user's tables. Their copies are in `tables/`."""

    @property
    def tables(self) -> dict[str, list[str]]:
        return {kind: getattr(self, kind) for kind in TABLE_KINDS}

    @classmethod
    def load(cls, output: Output) -> Self:
        """Read `remembered.json`. A folder without one remembers what its last run used."""
        if not output.exists(REMEMBERED):
            return cls._from_last_run(output)
        try:
            remembered = cls.model_validate_json(output.read(REMEMBERED))
        except ValidationError:
            raise UsageError(
                f"{output.url(REMEMBERED)} is damaged; delete it, and give the model and tables"
            ) from None
        if remembered.format_version > FORMAT_VERSION:
            raise UsageError(f"{output} is from a later survey-scorer; upgrade to read it")
        return remembered

    def changed_to(
        self, bundle: Bundle | None, model: str | None, tables: Mapping[str, Sequence[str]]
    ) -> Self:
        """Return a copy in which a run's options replace what was remembered.

        `model` is the option as it was given, and `bundle` is that model, loaded.
        """
        changes: dict[str, Any] = {kind: locations_of(given) for kind, given in tables.items()}
        if bundle:
            changes["model"] = STARTER_NAME if model == STARTER_NAME else bundle.model_id
        return self.model_copy(update=changes)

    def save(self, output: Output, bundle: Bundle, *, tables_read: Collection[str]) -> None:
        """Write `remembered.json`, and copy the bundle and the user's tables into the folder.

        Only `tables_read` are copied, so that an unreadable table does not overwrite a good copy.
        The copies of tables that are no longer remembered are deleted.
        """
        output.keep_bundle(bundle)
        earlier = self.load(output)
        for location in filter(is_there, tables_read):
            fs, path = filesystem(location)
            with explaining("read", location):
                _write_if_changed(output, copy_name(location), fs.cat_file(path))
        _write_if_changed(output, REMEMBERED, self.model_dump_json(indent=1).encode())
        for location in earlier._locations() - self._locations():
            output.remove(str(PurePosixPath(copy_name(location)).parent))

    def bundle(self, output: Output) -> Bundle:
        """Load the remembered model: the installed starter, or the folder's copy of a bundle."""
        if self.model == STARTER_NAME:
            return load_bundle()
        try:
            return output.load_bundle(self.model)
        except SurveyScorerError as error:
            raise UsageError(
                f"the folder's copy of its model cannot be used ({error}); give --model"
            ) from None

    def _locations(self) -> set[str]:
        return {*self.planets, *self.stars, *self.velocities}

    @classmethod
    def _from_last_run(cls, output: Output) -> Self:
        """Work out from the last run's record what a folder without `remembered.json` used."""
        model_id, record = last_published(output).get("model_id"), last_finished(output)
        settings = record.settings if record else {}
        named_a_bundle = settings.get("model") not in (None, STARTER_NAME)
        model = model_id or STARTER_NAME
        if model.startswith(f"{STARTER_NAME}-") and not named_a_bundle:
            model = STARTER_NAME
        planets = settings.get("planets")  # one path in the records of version 0.1.0
        tables = record.tables if record else {}
        if isinstance(planets, str):
            tables = {"planets": locations_of([planets])}
        return cls.model_validate({"model": model, **tables})


def locations_of(given: Sequence[str]) -> list[str]:
    """List the tables that an option names, each once, as absolute paths or URLs."""
    tables = (location for location in given if location != NO_TABLE)
    return list(dict.fromkeys(archive_of(table).canonical(table) for table in tables))


def is_there(location: str) -> bool:
    """Tell whether a table can be read again from its path or URL. A pipe cannot."""
    if is_url(location):
        return fingerprint_now(location) not in (None, MISSING)
    return Path(location).is_file()


def copy_of(output: Output, location: str) -> str | None:
    """Return the path or URL of the folder's copy of a table, or None if it has none."""
    name = copy_name(location)
    return output.url(name) if output.exists(name) else None


def copy_name(location: str) -> str:
    """Name a table's copy within the folder.

    The copy keeps the table's own file name, which tells its format and may tell its star.
    """
    name = PurePosixPath(location.partition("?")[0]).name
    return f"{TABLES_FOLDER}/{xxhash.xxh3_64_hexdigest(location.encode())}/{name}"


def _write_if_changed(output: Output, name: str, content: bytes) -> None:
    if not output.exists(name) or output.read(name) != content:
        output.write(name, content)
