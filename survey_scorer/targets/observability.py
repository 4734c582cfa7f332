"""Works out when stars can be observed from a site.

It needs no network and no table of the Earth's spin: UTC stands in for UT1, and refraction and
aberration are left out. That costs under an arcminute.
"""

import re
from dataclasses import dataclass
from datetime import date
from functools import lru_cache
from typing import Self

import erfa
import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.errors import UsageError

#: Latitude and east longitude, in degrees.
SITES = {
    "calar-alto": (37.224, -2.546),
    "haute-provence": (43.931, 5.713),
    "kitt-peak": (31.958, -111.597),
    "la-palma": (28.757, -17.885),
    "la-silla": (-29.257, -70.738),
    "las-campanas": (-29.015, -70.693),
    "mauna-kea": (19.826, -155.472),
    "paranal": (-24.627, -70.404),
    "siding-spring": (-31.273, 149.064),
    "sutherland": (-32.379, 20.811),
}
#: Nautical twilight is dark enough for spectra of bright stars.
DARK_SUN_DEGREES = -12.0
#: By default a night counts if the star spends this many hours of it under this airmass.
MIN_HOURS, MAX_AIRMASS = 1.0, 2.0
MOST_NIGHTS = 731
#: The columns that `observability` gives.
OBSERVABILITY = ("nights_observable", "hours_observable", "best_airmass")
_STEPS_A_DAY = 288
_DEGREES = r"\s*([+-]?\d+(?:\.\d*)?)\s*°?\s*"
_COORDINATES = re.compile(rf"{_DEGREES}([NS]?)\s*[, ]{_DEGREES}([EW]?)\s*")


@dataclass(frozen=True)
class Site:
    """A place on the Earth, in degrees. North and east are positive."""

    latitude: float
    longitude: float

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read a name from `SITES`, or coordinates such as `-29.26,-70.73` or `29.26S,70.73W`."""
        for name, position in SITES.items():
            if name.replace("-", "") == re.sub(r"[\W_]", "", text.lower()):
                return cls(*position)
        found = _COORDINATES.fullmatch(text.upper().replace("\N{MINUS SIGN}", "-"))
        latitude = _signed_degrees(found[1], found[2]) if found else None
        longitude = _signed_degrees(found[3], found[4]) if found else None
        if latitude is None or longitude is None:
            raise UsageError(
                f"the site {text!r} is neither LATITUDE,LONGITUDE in degrees (north and east are "
                f"positive) nor one of {', '.join(SITES)}"
            )
        if abs(latitude) > 90 or not -180 <= longitude <= 360:
            raise UsageError(f"the site {text!r} is not on the Earth; give the latitude first")
        return cls(latitude, (longitude + 180) % 360 - 180)


def _signed_degrees(number: str, hemisphere: str) -> float | None:
    """An angle from its number and any letter. It is None if both give a sign, as in `-29S`."""
    if hemisphere and number[0] in "+-":
        return None
    return -float(number) if hemisphere in ("S", "W") else float(number)


def observability(
    stars: pd.DataFrame,
    site: Site,
    first_night: date,
    last_night: date,
    *,
    max_airmass: float = MAX_AIRMASS,
    min_hours: float = MIN_HOURS,
) -> pd.DataFrame:
    """Work out the `OBSERVABILITY` columns of each star. They are missing without `ra` and `dec`.

    A night has the date of its evening. It counts if the star spends `min_hours` of it below
    `max_airmass` (the secant of the zenith distance). The Moon is not considered.
    """
    nights = (last_night - first_night).days + 1
    if nights < 1:
        raise UsageError(f"the last night, {last_night}, is before the first, {first_night}")
    if nights > MOST_NIGHTS or first_night.year < 1901 or last_night.year > 2098:
        raise UsageError(f"give at most {MOST_NIGHTS} nights, in the years 1901 to 2098")
    placed = stars[["ra", "dec"]].dropna()
    direction = erfa.s2c(*np.radians(placed.to_numpy(float).T))
    hours, good_nights, highest = np.zeros((3, len(placed)))
    _, midnight_mjd = erfa.cal2jd(first_night.year, first_night.month, first_night.day)
    noon = midnight_mjd + 0.5 - site.longitude / 360
    for night in range(nights):
        sine_altitude = direction @ _dark_zeniths(site, noon + night).T
        tonight = np.count_nonzero(sine_altitude >= 1 / max_airmass, axis=1) * 24 / _STEPS_A_DAY
        hours += tonight
        good_nights += tonight >= min_hours
        highest = np.maximum(highest, sine_altitude.max(axis=1, initial=0))
    columns = {
        "nights_observable": pd.array(good_nights, dtype="Int32"),
        "hours_observable": hours.round(2),
        "best_airmass": 1 / np.where(highest > 0, highest, np.nan),
    }
    return pd.DataFrame(columns, index=placed.index).reindex(stars.index)


@lru_cache(maxsize=MOST_NIGHTS)
def _dark_zeniths(site: Site, noon_mjd: float) -> NDArray[np.float64]:
    """The ICRS direction of the zenith at each dark moment from one noon to the next."""
    days = (np.arange(_STEPS_A_DAY) + 0.5) / _STEPS_A_DAY
    angle = erfa.era00(erfa.DJM0, noon_mjd + days) + np.radians(site.longitude)
    # The Earth's axis and its orbital velocity hardly change in a day, so midnight's serve.
    midnight_mjd = noon_mjd + 0.5
    zenith = erfa.s2c(angle, np.radians(site.latitude)) @ erfa.c2i00b(erfa.DJM0, midnight_mjd)
    earth, _ = erfa.epv00(erfa.DJM0, midnight_mjd)
    from_sun = earth["p"] + earth["v"] * (days[:, None] - 0.5)
    _, sun_direction = erfa.pn(-from_sun)
    sine_sun_altitude = erfa.pdp(zenith, sun_direction)
    return zenith[sine_sun_altitude < np.sin(np.radians(DARK_SUN_DEGREES))]
