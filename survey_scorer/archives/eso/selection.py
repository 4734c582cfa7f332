"""What a source such as `eso:instrument=HARPS&since=2026-01-01` selects, and the ADQL for it."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self
from urllib.parse import unquote

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from survey_scorer.archives.eso.products import PREFIX, archive_id
from survey_scorer.errors import UsageError
from survey_scorer.settings import Settings

DEFAULT_INSTRUMENTS = ("HARPS", "FEROS")
#: These keys take several values, with commas between them.
_LISTS = ("instrument", "target", "cone", "programme", "id")
_DATES = ("publication_date", "obs_release_date")
_MJD_ZERO = date(1858, 11, 17)


def _programme(text: str) -> str:
    if not re.fullmatch(r"[0-9]{2,4}\.([A-Z]-[0-9]{4}(\([A-Z]\))?|[0-9A-Z]{4}(\.[0-9]{3})?)", text):
        raise ValueError("write a programme as 072.C-0488, 072.C-0488(E) or 116.28LH")
    return text


def _day(text: str) -> date:
    try:
        return datetime.strptime(text, "%Y-%m-%d").date()
    except ValueError:
        raise ValueError("write a date as 2026-01-31") from None


def _printable(text: str) -> str:
    text = " ".join(text.split())
    if not text.isprintable():
        raise ValueError("a name may hold only printable characters")
    return text


Upper = BeforeValidator(str.upper)
Day = Annotated[date, Field(lt=date.max), BeforeValidator(_day)]
Instrument = Annotated[Literal["HARPS", "FEROS", "ESPRESSO", "UVES"], Upper]
Cone = tuple[
    Annotated[float, Field(ge=0, le=360)],
    Annotated[float, Field(ge=-90, le=90)],
    Annotated[float, Field(gt=0, le=90)],
]


class ProductQuery(Settings):
    """A product is selected if it meets every key, and any one of a key's values."""

    instrument: tuple[Instrument, ...] = ()
    """By default HARPS and FEROS, unless ids are given."""
    since: Day | None = None
    """The first day, in UTC, on which a product became public."""
    until: Day | None = None
    """The last such day."""
    observed_since: Day | None = None
    """The first day, in UTC, on which an exposure began."""
    observed_until: Day | None = None
    """The last such day."""
    snr: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """The least S/N, as ESO states it."""
    target: tuple[Annotated[str, AfterValidator(_printable)], ...] = ()
    """The observer's name for the star."""
    cone: Cone | None = None
    """Right ascension, declination and radius, in degrees."""
    programme: tuple[Annotated[str, Upper, AfterValidator(_programme)], ...] = ()
    proprietary: bool = False
    """Whether to select products that are in the archive and not yet released."""
    id: tuple[Annotated[str, AfterValidator(archive_id)], ...] = ()
    ids: Path | None = None
    """A text file with an id on each line."""
    list: Literal["paper-labelled", "paper-unlabelled"] | None = None

    @classmethod
    def from_source(cls, source: str) -> Self:
        """Unlike in a URL, `+` is itself, as in `BD+20 2457`."""
        values: dict[str, Any] = {}
        for pair in filter(str.strip, source.removeprefix(PREFIX).split("&")):
            key, _, value = pair.partition("=")
            key = key.strip().lower()
            items = [unquote(item).strip() for item in value.split(",")]
            if not all(items):
                raise UsageError(f"{source}: {key} lacks a value; write key=value")
            if key in values and (key not in _LISTS or key == "cone"):
                raise UsageError(f"{source}: {key} is given twice")
            values[key] = values.get(key, []) + items if key in _LISTS else ",".join(items)
        keys = ", ".join(cls.model_fields)
        if unknown := values.keys() - cls.model_fields.keys():
            raise UsageError(f"{source}: unknown key {min(unknown)}; the keys are {keys}")
        if not values:
            raise UsageError(f"{source} selects nothing; write eso:instrument=HARPS, or use {keys}")
        if "cone" in values and len(values["cone"]) != 3:
            raise UsageError(f"{source}: write cone=RA,DEC,RADIUS, all in degrees")
        return cls.parse(values, origin=source)

    @property
    def names_products(self) -> bool:
        return bool(self.id or self.ids or self.list)

    @property
    def filters(self) -> bool:
        """Whether it takes the archive's metadata to tell what is selected."""
        return bool(self.model_fields_set - {"id", "ids", "list", "proprietary"})

    def conditions(self) -> str:
        """The ADQL on `ivoa.ObsCore` for all that does not depend on today's date or on ids."""
        terms = ["dataproduct_type = 'spectrum'", "(is_solar IS NULL OR is_solar = 0)"]
        if self.instrument or not self.names_products:
            # Other collections hold products of the same instruments, made in other ways.
            terms.append(adql_in("obs_collection", self.instrument or DEFAULT_INSTRUMENTS))
        if self.since:
            terms.append(public_since(_midnight(self.since)))
        if self.until:
            terms.append(_all_before(_DATES, _midnight(self.until + timedelta(days=1))))
        if self.observed_since:
            terms.append(f"t_min >= {(self.observed_since - _MJD_ZERO).days}")
        if self.observed_until:
            terms.append(f"t_min < {(self.observed_until - _MJD_ZERO).days + 1}")
        if self.snr:
            terms.append(f"snr >= {self.snr:f}")
        if self.target:
            terms.append(adql_in("target_name", (s for t in self.target for s in _spellings(t))))
        if self.cone:
            circle = "CIRCLE('ICRS', {:.7f}, {:.7f}, {:.7f})".format(*self.cone)
            terms.append(f"CONTAINS(POINT('ICRS', s_ra, s_dec), {circle}) = 1")
        if self.programme:  # the column may list several
            patterns = (adql_text(f"%{programme}%") for programme in sorted(self.programme))
            terms.append(_any(f"proposal_id LIKE {pattern}" for pattern in patterns))
        return " AND ".join(terms)

    def available_before(self, moment: datetime) -> str:
        return _all_before(_DATES[:1] if self.proprietary else _DATES, moment)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        for first, last in ("since", "until"), ("observed_since", "observed_until"):
            if (getattr(self, first) or date.min) > (getattr(self, last) or date.max):
                raise ValueError(f"{first} is after {last}")
        return self


def public_since(moment: datetime) -> str:
    """A product is public from the later of its two dates, and either may be the later."""
    return _any(f"{column} >= {_timestamp(moment)}" for column in _DATES)


def adql_in(column: str, values: Iterable[str]) -> str:
    return f"{column} IN ({', '.join(map(adql_text, sorted(set(values))))})"


def adql_text(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _all_before(columns: Iterable[str], moment: datetime) -> str:
    return " AND ".join(_any([f"{c} IS NULL", f"{c} < {_timestamp(moment)}"]) for c in columns)


def _any(terms: Iterable[str]) -> str:
    return f"({' OR '.join(terms)})"


def _timestamp(moment: datetime) -> str:
    return adql_text(moment.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="seconds"))


def _midnight(day: date) -> datetime:
    return datetime(day.year, day.month, day.day, tzinfo=UTC)


def _spellings(name: str) -> set[str]:
    """Observers write HD10700, HD 10700, HD-10700 and HD_10700, and ADQL 2.0 has no REPLACE."""
    words = re.split(r"[ _]|(?<=[A-Za-z])-?(?=[0-9])|(?<=[a-z])(?=[A-Z])", name)
    joined = {mark.join(words) for mark in ("", " ", "-", "_")}
    return {name, *joined, *map(str.upper, joined)}
