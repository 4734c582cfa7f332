"""The filters that `candidates` and `report` take, as conditions and in words."""

import re
from datetime import date
from pathlib import Path, PurePosixPath
from typing import Annotated, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from survey_scorer.settings import Settings
from survey_scorer.targets.conditions import Condition
from survey_scorer.targets.observability import MAX_AIRMASS, MIN_HOURS

#: For each filter that is a limit: its column, its sign, and how it is said.
_LIMITS = {
    "min_p_giant": ("p_giant", ">=", "a probability of a giant of at least {}"),
    "min_score": ("score", ">=", "a score of at least {}"),
    "max_p_companion": ("p_companion", "<=", "a probability of a companion of at most {}"),
    "max_searched": (
        "searched",
        "<=",
        "velocities that would have shown at most {} of giant planets",
    ),
    "max_vmag": ("vmag", "<=", "V = {} or brighter"),
    "min_dec": ("dec", ">=", "a declination of at least {}°"),
    "max_dec": ("dec", "<=", "a declination of at most {}°"),
    "min_snr": ("snr", ">=", "a signal to noise of at least {}"),
    "new_since": ("added", ">=", "first seen on {} or later"),
}
#: A star with no velocities has no value in these, and is just what their limits look for.
_FROM_VELOCITIES = ("p_companion", "searched")


def _typed_day(value: object) -> object:
    """Refuse text that is not an ISO date, since pydantic takes digits for seconds since 1970."""
    if isinstance(value, str) and not re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        raise ValueError(f"write the date as YYYY-MM-DD, not {value!r}")
    return value


Day = Annotated[date, BeforeValidator(_typed_day)]
Share = Annotated[float, Field(ge=0, le=1)]


class Filters(Settings):
    """The filters of `select_candidates`, which describes each. A star must pass them all."""

    top: PositiveInt | None = None
    min_p_giant: Share | None = None
    min_score: Share | None = None
    max_p_companion: Share | None = None
    max_searched: Share | None = None
    max_vmag: float | None = Field(None, allow_inf_nan=False)
    min_dec: float | None = Field(None, ge=-90, le=90)
    max_dec: float | None = Field(None, ge=-90, le=90)
    min_snr: float | None = Field(None, ge=0)
    new_since: Day | None = None
    not_known_host: bool = False
    not_known_giant: bool = False
    keep_undecided: bool = False
    where: tuple[str, ...] = ()
    join: str | Path | None = None
    site: str | None = None
    first_night: Day | None = None
    last_night: Day | None = None
    max_airmass: float = Field(MAX_AIRMASS, gt=1, le=10)
    min_hours: float = Field(MIN_HOURS, gt=0, le=24)
    unranked: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        needed = self.site, self.first_night, self.last_night
        has_limits = {"max_airmass", "min_hours"} & self.model_fields_set
        if (any(needed) or has_limits) and not all(needed):
            raise ValueError(
                "observability needs a site and two dates: give --site, --from and --to together "
                "(in Python, site, first_night and last_night)"
            )
        if self.min_dec is not None and self.max_dec is not None and self.min_dec > self.max_dec:
            raise ValueError("--min-dec is above --max-dec")
        if self.keep_undecided and not self.planet_column:
            raise ValueError("--keep-undecided goes with --not-known-host or --not-known-giant")
        return self

    @classmethod
    def of(cls, filters: dict[str, object]) -> Self:
        """Check the filters in some keyword arguments. One that is None counts as not given."""
        given = {name: value for name, value in filters.items() if value is not None}
        return cls.parse(given, origin="the filters")

    @property
    def planet_column(self) -> str | None:
        """The column that must be false, if any. With no known planet there is no known giant."""
        if self.not_known_host:
            return "known_host"
        return "known_giant" if self.not_known_giant else None

    @property
    def planet_noun(self) -> str:
        """What must not be known of a star, if `planet_column` is tested."""
        return "planet" if self.not_known_host else "giant"

    @property
    def conditions(self) -> list[Condition]:
        """The filters as conditions on columns, apart from the site.

        The one on known planets is last, so that only the stars that pass the rest are counted as
        undecided.
        """
        conditions = []
        for name, (column, sign, _) in _LIMITS.items():
            limit = getattr(self, name)
            if limit is not None:
                or_null = column in _FROM_VELOCITIES
                conditions.append(Condition(column, sign, str(limit), or_null))
        conditions += map(Condition.parse, self.where)
        if self.planet_column:
            conditions.append(Condition(self.planet_column, "=", "false", self.keep_undecided))
        return conditions

    def in_words(self) -> list[str]:
        """Describe each filter but `top` in a phrase."""
        phrases = []
        if self.planet_column:
            exception = ", or undecided" if self.keep_undecided else ""
            phrases.append(f"no known {self.planet_noun}{exception}")
        if self.site:
            phrases.append(
                f"observable from {self.site} between {self.first_night} and {self.last_night}, "
                f"for {self.min_hours:g} h of a night under airmass {self.max_airmass:g}"
            )
        for name, (column, _, words) in _LIMITS.items():
            limit = getattr(self, name)
            if limit is not None:
                phrase = words.format(f"{limit:g}" if isinstance(limit, float) else limit)
                exception = ", or no velocities" if column in _FROM_VELOCITIES else ""
                phrases.append(phrase + exception)
        phrases += [str(Condition.parse(text)) for text in self.where]
        if self.unranked:
            phrases.append("unranked stars included")
        if self.join:
            name = PurePosixPath(str(self.join).partition("?")[0]).name
            phrases.append(f"with the columns of {name}")
        return phrases
