"""What an output folder remembers from one run to the next: its model and its table of planets."""

from pathlib import Path, PurePosixPath
from typing import Self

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
PLANETS_FOLDER = "planets"
#: Given in place of a table of planets, this makes a folder forget the one that it has.
NO_TABLE = "none"


class Remembered(BaseModel):
    format_version: int = FORMAT_VERSION
    model: str = STARTER_NAME
    """The id of a bundle in `models/`, or `starter` for whichever starter is installed."""
    planets: str | None = None
    """Where the table of planets came from. A copy is in `planets/`."""

    @classmethod
    def load(cls, output: Output) -> Self:
        """What a folder remembers. Without a note of that, it is what the last run used."""
        if not output.exists(REMEMBERED):
            return cls._from_last_run(output)
        try:
            remembered = cls.model_validate_json(output.read(REMEMBERED))
        except ValidationError:
            raise UsageError(
                f"{output.url(REMEMBERED)} is damaged; delete it, and give --model and --planets"
            ) from None
        if remembered.format_version > FORMAT_VERSION:
            raise UsageError(f"{output} is from a later survey-scorer; upgrade to read it")
        return remembered

    def changed_to(self, bundle: Bundle | None, model: str | None, planets: str | None) -> Self:
        """This, with a run's options where it has them. `bundle` is what `model` names."""
        changes: dict[str, str | None] = {}
        if bundle:
            changes["model"] = STARTER_NAME if model == STARTER_NAME else bundle.model_id
        if planets:
            changes["planets"] = None if planets == NO_TABLE else _canonical(planets)
        return self.model_copy(update=changes)

    def save(self, output: Output, bundle: Bundle, *, copy_planets: bool) -> None:
        """Keep this in the folder, with a copy of the bundle and perhaps a new one of the table."""
        output.keep_bundle(bundle)
        earlier = self.load(output).planets
        if copy_planets and self.planets and self.has_original():
            fs, path = filesystem(self.planets)
            with explaining("read", self.planets):
                _write_if_changed(output, _copy_of(self.planets), fs.cat_file(path))
        _write_if_changed(output, REMEMBERED, self.model_dump_json(indent=1).encode())
        if earlier and earlier != self.planets:
            output.remove(_copy_of(earlier))

    def bundle(self, output: Output) -> Bundle:
        if self.model == STARTER_NAME:
            return load_bundle()
        try:
            return output.load_bundle(self.model)
        except SurveyScorerError as error:
            raise UsageError(
                f"the folder's copy of its model cannot be used ({error}); give --model"
            ) from None

    def has_original(self) -> bool:
        """Whether the table of planets is still where it came from. A pipe is not."""
        if self.planets and is_url(self.planets):
            return fingerprint_now(self.planets) not in (None, MISSING)
        return bool(self.planets and Path(self.planets).is_file())

    def planets_copy(self, output: Output) -> str | None:
        """Where the folder's copy of the table of planets is, if it has one."""
        if self.planets and output.exists(_copy_of(self.planets)):
            return output.url(_copy_of(self.planets))
        return None

    @classmethod
    def _from_last_run(cls, output: Output) -> Self:
        model_id, record = last_published(output).get("model_id"), last_finished(output)
        settings = record.settings if record else {}
        chosen = settings.get("model") not in (None, STARTER_NAME)
        on_starter = not model_id or (model_id.startswith(f"{STARTER_NAME}-") and not chosen)
        planets = record and (record.planets or settings.get("planets"))
        return cls(
            model=STARTER_NAME if on_starter else str(model_id),
            planets=_canonical(planets) if planets and planets != NO_TABLE else None,
        )


def _canonical(location: str) -> str:
    return archive_of(location).canonical(location)


def _copy_of(location: str) -> str:
    """The copy keeps the table's suffixes, which tell its format."""
    suffixes = PurePosixPath(location.partition("?")[0]).suffixes[-2:]
    return f"{PLANETS_FOLDER}/{xxhash.xxh3_64_hexdigest(location.encode())}{''.join(suffixes)}"


def _write_if_changed(output: Output, name: str, content: bytes) -> None:
    if not output.exists(name) or output.read(name) != content:
        output.write(name, content)
