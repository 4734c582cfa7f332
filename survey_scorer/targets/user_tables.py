"""Reads the user's tables of planets, stars and velocities, or the folder's copies of them."""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Self

import pandas as pd

from survey_scorer.archives.listing import fingerprint_now
from survey_scorer.errors import UsageError
from survey_scorer.results.output import Output
from survey_scorer.results.remembered import (
    TABLE_KINDS,
    Remembered,
    copy_of,
    is_there,
    locations_of,
)
from survey_scorer.stars.planets import combine_planets, read_planets
from survey_scorer.stars.star_tables import combine_stars, read_stars
from survey_scorer.stars.velocities.tables import read_velocities

logger = logging.getLogger(__name__)

_READERS: dict[str, Callable[[str], pd.DataFrame]] = {
    "planets": read_planets,
    "stars": read_stars,
    "velocities": read_velocities,
}


@dataclass
class UserTables:
    """The tables of planets, stars and velocities that a run uses."""

    tables: dict[str, dict[str, pd.DataFrame]] = field(default_factory=dict)
    """Each table as its reader gives it, by its kind and by where it came from."""
    fingerprints: dict[str, str | None] = field(default_factory=dict)
    """For each table that was read from the user's own file, its fingerprint from just before.
    The folder keeps a copy of these."""
    faults: list[str] = field(default_factory=list)
    """A sentence for each remembered table, or copy of one, that could not be read."""

    @classmethod
    def given(cls, options: Mapping[str, Sequence[str]]) -> Self:
        """Read the tables that a run's options name. Raises `UsageError` for a bad one."""
        read = cls()
        for kind, given in options.items():
            read.tables[kind] = {}
            for path in dict.fromkeys(given):
                for location in locations_of([path]):  # It has none if the path is `none`.
                    read.fingerprints[location] = fingerprint_now(location)
                    # A message about the table should name it as the user typed it.
                    read.tables[kind][location] = _READERS[kind](path)
        return read

    @classmethod
    def of_folder(cls, output: Output, kind: str) -> Self:
        """Read the tables of one kind that a folder remembers."""
        none_of_the_others = cls({other: {} for other in TABLE_KINDS if other != kind})
        return none_of_the_others.recall(output, Remembered.load(output))

    def recall(self, output: Output, remembered: Remembered) -> Self:
        """Add the tables that a folder remembers, of the kinds that were not given."""
        for kind in TABLE_KINDS:
            if kind not in self.tables:
                self.tables[kind] = {}
                for location in remembered.tables[kind]:
                    self._recall(output, kind, location)
        return self

    @property
    def hosts(self) -> pd.DataFrame | None:
        """The tables of planets combined into one, or None if there are none."""
        tables = list(self.tables["planets"].values())
        if len(tables) == 1:  # Its reader has merged its rows already.
            return tables[0]
        return combine_planets(tables) if tables else None

    @property
    def stars(self) -> pd.DataFrame | None:
        """The tables of stars combined into one, or None if there are none."""
        tables = list(self.tables["stars"].values())
        return combine_stars(tables) if tables else None

    def _recall(self, output: Output, kind: str, location: str) -> None:
        """Read a remembered table from its own file if possible, or else from the folder's copy."""
        read, fault = _READERS[kind], None
        if is_there(location):
            fingerprint = fingerprint_now(location)
            try:
                self.tables[kind][location] = read(location)
                self.fingerprints[location] = fingerprint
                return
            except UsageError as error:
                fault = str(error)
                self.faults.append(f"A table of {kind} was not used: {fault}")
        problem = fault or f"{location} is gone"
        copy = copy_of(output, location)
        if not copy:
            logger.warning("%s, and the folder has no copy; give --%s again", problem, kind)
            return
        try:
            self.tables[kind][location] = read(copy)
            logger.info("%s, so the folder's copy of it is used", problem)
        except UsageError as error:
            fault = f"The folder's copy of {location} is damaged ({error}); give --{kind} again"
            logger.warning(fault)
            self.faults.append(fault)


def remembered_planets(output: Output) -> pd.DataFrame | None:
    """The hosts in the tables of planets that a folder remembers, or None if it remembers none."""
    return UserTables.of_folder(output, "planets").hosts
