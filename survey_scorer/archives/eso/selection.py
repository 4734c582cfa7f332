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
from survey_scorer.spectra.dates import MJD_ZERO

DEFAULT_INSTRUMENTS = ("HARPS", "FEROS")
#: These keys take several values, with commas between them.
_LIST_KEYS = ("instrument", "target", "cone", "programme", "id")
#: When a product entered the archive, and when it stopped being proprietary.
_PUBLISHED, _RELEASED = "publication_date", "obs_release_date"
_DATES = (_PUBLISHED, _RELEASED)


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


_Upper = BeforeValidator(str.upper)
_Day = Annotated[date, Field(lt=date.max), BeforeValidator(_day)]
_Instrument = Annotated[Literal["HARPS", "FEROS", "ESPRESSO", "UVES"], _Upper]
_Cone = tuple[
    Annotated[float, Field(ge=0, le=360)],
    Annotated[float, Field(ge=-90, le=90)],
    Annotated[float, Field(gt=0, le=90)],
]


class ProductQuery(Settings):
    """The keys of an `eso:` source, which select products from ESO's archive.

    A product is selected if it meets every key. Of a key's values, it needs to meet only one.
    """

    instrument: tuple[_Instrument, ...] = ()
    """The spectrographs. By default they are HARPS and FEROS, unless ids are given."""
    since: _Day | None = None
    """The first day, in UTC, on which a product became public."""
    until: _Day | None = None
    """The last such day."""
    observed_since: _Day | None = None
    """The first day, in UTC, on which an exposure began."""
    observed_until: _Day | None = None
    """The last such day."""
    snr: Annotated[float, Field(ge=0, allow_inf_nan=False)] | None = None
    """The least S/N, as ESO states it."""
    target: tuple[Annotated[str, AfterValidator(_printable)], ...] = ()
    """The observer's name for the star."""
    cone: _Cone | None = None
    """Right ascension, declination and radius, in degrees."""
    programme: tuple[Annotated[str, _Upper, AfterValidator(_programme)], ...] = ()
    """ESO's observing programmes, such as `072.C-0488`."""
    proprietary: bool = False
    """Whether to select products that are in the archive and not yet released."""
    id: tuple[Annotated[str, AfterValidator(archive_id)], ...] = ()
    """Archive ids, such as `ADP.2014-09-17T11:21:36.277`."""
    ids: Path | None = None
    """A text file with an id on each line."""
    list: Literal["paper-labelled", "paper-unlabelled"] | None = None
    """One of the lists of observations that Zammit & Zarb Adami (2024) used."""

    @classmethod
    def from_source(cls, source: str) -> Self:
        """Parse an `eso:` source, or raise a `UsageError` that says what is wrong with it.

        Unlike in a URL, `+` stands for itself, as in `BD+20 2457`.
        """
        values = _split_keys(source)
        keys = ", ".join(cls.model_fields)
        unknown = values.keys() - cls.model_fields.keys()
        if unknown:
            raise UsageError(f"{source}: unknown key {min(unknown)}; the keys are {keys}")
        if not values:
            raise UsageError(f"{source} selects nothing; write eso:instrument=HARPS, or use {keys}")
        if "cone" in values and len(values["cone"]) != 3:
            raise UsageError(f"{source}: write cone=RA,DEC,RADIUS, all in degrees")
        return cls.parse(values, origin=source)

    @property
    def names_products(self) -> bool:
        """Whether the query names its products by their ids."""
        return bool(self.id or self.ids or self.list)

    @property
    def has_filters(self) -> bool:
        """Whether the query has a key that can be tested only against ESO's table."""
        return bool(self.model_fields_set - {"id", "ids", "list", "proprietary"})

    def conditions(self) -> str:
        """The ADQL condition on `ivoa.ObsCore`, without the ids or today's date."""
        terms = ["dataproduct_type = 'spectrum'", "(is_solar IS NULL OR is_solar = 0)"]
        if self.instrument or not self.names_products:
            # Other collections hold products of the same instruments, made in other ways.
            terms.append(adql_in("obs_collection", self.instrument or DEFAULT_INSTRUMENTS))
        if self.since:
            terms.append(public_since(_midnight(self.since)))
        if self.until:
            terms.append(_all_before(_DATES, _midnight(self.until + timedelta(days=1))))
        if self.observed_since:
            terms.append(f"t_min >= {_mjd(self.observed_since)}")
        if self.observed_until:
            terms.append(f"t_min < {_mjd(self.observed_until) + 1}")
        if self.snr:
            terms.append(f"snr >= {self.snr:f}")
        if self.target:
            names = set().union(*map(_spellings, self.target))
            terms.append(adql_in("target_name", names))
        if self.cone:
            circle = "CIRCLE('ICRS', {:.7f}, {:.7f}, {:.7f})".format(*self.cone)
            terms.append(f"CONTAINS(POINT('ICRS', s_ra, s_dec), {circle}) = 1")
        if self.programme:  # the column may list several
            patterns = (adql_text(f"%{programme}%") for programme in sorted(self.programme))
            terms.append(_any(f"proposal_id LIKE {pattern}" for pattern in patterns))
        return " AND ".join(terms)

    def available_before(self, moment: datetime) -> str:
        """The ADQL condition that a product could be downloaded before a moment."""
        return _all_before([_PUBLISHED] if self.proprietary else _DATES, moment)

    @model_validator(mode="after")
    def _check_order(self) -> Self:
        for first, last in ("since", "until"), ("observed_since", "observed_until"):
            if (getattr(self, first) or date.min) > (getattr(self, last) or date.max):
                raise ValueError(f"{first} is after {last}")
        return self


def _split_keys(source: str) -> dict[str, Any]:
    """The text of each key of a source, or a list of texts for a key that takes several."""
    values: dict[str, Any] = {}
    for pair in source.removeprefix(PREFIX).split("&"):
        if not pair.strip():
            continue
        key, _, value = pair.partition("=")
        key = key.strip().lower()
        items = [unquote(item).strip() for item in value.split(",")]
        if not all(items):
            raise UsageError(f"{source}: {key} lacks a value; write key=value")
        may_repeat = key in _LIST_KEYS and key != "cone"
        if key in values and not may_repeat:
            raise UsageError(f"{source}: {key} is given twice")
        if key in _LIST_KEYS:
            values.setdefault(key, []).extend(items)
        else:
            values[key] = ",".join(items)
    return values


def public_since(moment: datetime) -> str:
    """The ADQL condition that a product became public at or after a moment.

    A product is public from the later of its two dates, and either may be the later.
    """
    return _any(f"{column} >= {_timestamp(moment)}" for column in _DATES)


def adql_in(column: str, values: Iterable[str]) -> str:
    """The ADQL condition that a column has one of some texts."""
    return f"{column} IN ({', '.join(map(adql_text, sorted(set(values))))})"


def adql_text(text: str) -> str:
    """Quote a text as an ADQL literal."""
    return "'" + text.replace("'", "''") + "'"


def _all_before(columns: Iterable[str], moment: datetime) -> str:
    """The ADQL condition that each of some dates is null or before a moment."""
    stamp = _timestamp(moment)
    return " AND ".join(f"({column} IS NULL OR {column} < {stamp})" for column in columns)


def _any(terms: Iterable[str]) -> str:
    return f"({' OR '.join(terms)})"


def _timestamp(moment: datetime) -> str:
    return adql_text(moment.astimezone(UTC).replace(tzinfo=None).isoformat(timespec="seconds"))


def _midnight(day: date) -> datetime:
    return datetime(day.year, day.month, day.day, tzinfo=UTC)


def _mjd(day: date) -> int:
    return (day - MJD_ZERO.date()).days


def _spellings(name: str) -> set[str]:
    """The ways in which observers may have written a star's name.

    They write HD10700, HD 10700, HD-10700 and HD_10700, and ADQL 2.0 has no REPLACE to level those.
    """
    words = re.split(r"[ _]|(?<=[A-Za-z])-?(?=[0-9])|(?<=[a-z])(?=[A-Z])", name)
    joined = {mark.join(words) for mark in ("", " ", "-", "_")}
    return {name, *joined, *map(str.upper, joined)}
