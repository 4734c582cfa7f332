"""Choosing targets among a run's candidates."""

import logging
import re
from datetime import date
from pathlib import Path
from typing import Annotated, Any, Self

import pandas as pd
from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from survey_scorer.errors import UsageError
from survey_scorer.settings import Settings
from survey_scorer.targets.candidates import read_candidates
from survey_scorer.targets.conditions import Condition
from survey_scorer.targets.joining import join_table
from survey_scorer.targets.observability import Site, observability

logger = logging.getLogger(__name__)


def _typed_day(value: object) -> object:
    """Left to itself, pydantic takes digits for seconds since 1970."""
    if isinstance(value, str) and not re.fullmatch(r"\d{4}-\d\d-\d\d", value):
        raise ValueError(f"write the date as YYYY-MM-DD, not {value!r}")
    return value


Day = Annotated[date, BeforeValidator(_typed_day)]


class Selection(Settings):
    """A star must meet every condition. One with no value to test does not."""

    top: PositiveInt | None = None
    """How many to keep, of those that meet the conditions."""
    min_score: float | None = Field(None, ge=0, le=1)
    min_dec: float | None = Field(None, ge=-90, le=90)
    max_dec: float | None = Field(None, ge=-90, le=90)
    min_snr: float | None = Field(None, ge=0)
    """Of the star's best spectrum."""
    new_since: Day | None = None
    """Keep stars that a run first saw on this day or later."""
    not_known_host: bool = False
    where: tuple[str, ...] = ()
    """Conditions on any column, such as `teff < 6000`."""
    join: str | Path | None = None
    """A table of your own, whose columns are added before the conditions are tested."""
    site: str | None = None
    """Keep stars that can be observed from here: a name, or `latitude,longitude` in degrees."""
    first_night: Day | None = None
    last_night: Day | None = None
    max_airmass: float = Field(2.0, gt=1, le=10)
    min_hours: float = Field(1.0, gt=0, le=24)
    """A night counts if it has this many dark hours under `max_airmass`."""
    unranked: bool = False
    """Also take stars whose spectra are all flagged."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        given = self.site, self.first_night, self.last_night
        if (any(given) or {"max_airmass", "min_hours"} & self.model_fields_set) and not all(given):
            raise ValueError("observability needs a site, a first night and a last night")
        if self.min_dec is not None and self.max_dec is not None and self.min_dec > self.max_dec:
            raise ValueError("the least declination is above the greatest")
        return self

    @property
    def conditions(self) -> list[Condition]:
        limits = [
            ("score", ">=", self.min_score),
            ("dec", ">=", self.min_dec),
            ("dec", "<=", self.max_dec),
            ("snr", ">=", self.min_snr),
            ("added", ">=", self.new_since),
            ("known_host", "=", "false" if self.not_known_host else None),
            ("nights_observable", ">", 0 if self.site else None),
        ]
        named = [Condition(name, sign, str(to)) for name, sign, to in limits if to is not None]
        return [*named, *map(Condition.parse, self.where)]


def select_candidates(out: str | Path, **options: Any) -> pd.DataFrame:
    """The candidates of a run's output folder that meet `options`, the fields of `Selection`.

    `rank` stays the rank among all stars. `attrs` holds the provenance and the selection.
    """
    given = {name: value for name, value in options.items() if value is not None}
    selection = Selection.parse(given, origin="the selection")
    conditions = selection.conditions
    stars = read_candidates(out)
    chosen = selection.model_dump(mode="json", exclude_defaults=True)
    attrs = stars.attrs | {"selection": chosen, "stars": len(stars)}
    asks_for_planets = any(test.column in ("known_host", "known_giant") for test in conditions)
    if asks_for_planets and len(stars) and stars["known_host"].isna().all():
        raise UsageError(
            f"the last run in {out} had no table of planets, so no star is known to be a host or "
            "not; run it again with --planets TABLE, which scores nothing anew"
        )
    if selection.join:
        stars = join_table(stars, selection.join)
    if not selection.unranked and (unranked := stars["rank"].isna()).any():
        logger.info(f"Left out {unranked.sum():,} unranked, whose spectra are all flagged")
        stars = stars[~unranked]
    if selection.site and selection.first_night and selection.last_night:
        seen = observability(
            stars, Site.parse(selection.site), selection.first_night, selection.last_night,
            max_airmass=selection.max_airmass, min_hours=selection.min_hours,
        )  # fmt: skip
        stars = pd.concat([stars, seen], axis=1)
    stars = _meeting(stars, conditions).iloc[: selection.top].reset_index(drop=True)
    stars.attrs = attrs
    unsure = sum("may_be_host" in flags for flags in stars["quality_flags"])
    if asks_for_planets and unsure:
        logger.warning(
            f"{unsure:,} of these have no position, and may be hosts under another name; "
            "leave them out with --where 'quality_flags != may_be_host'"
        )
    return stars


def _meeting(stars: pd.DataFrame, conditions: list[Condition]) -> pd.DataFrame:
    """Say what each condition costs, so that an empty list explains itself."""
    kept = pd.Series(True, stars.index)
    for condition in conditions:
        result = condition.test(stars)
        untested = (kept & result.isna()).sum()
        kept &= result.fillna(False).astype(bool)
        note = f" ({untested:,} had no value to test)" if untested else ""
        logger.info(f"{condition} leaves {kept.sum():,}{note}")
    return stars[kept]
