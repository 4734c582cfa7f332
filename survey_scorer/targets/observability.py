"""When stars can be observed from a site. It needs no network and no table of the Earth's spin.

UTC stands in for UT1, and refraction and aberration are left out. That costs under an arcminute.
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
MOST_NIGHTS = 731
#: The columns that `observability` gives.
OBSERVABILITY = ("nights_observable", "hours_observable", "best_airmass")
_STEPS_A_DAY = 288
_DEGREES = r"\s*([+-]?\d+(?:\.\d*)?)\s*°?\s*"


@dataclass(frozen=True)
class Site:
    latitude: float
    longitude: float
    """In degrees, positive to the east."""

    @classmethod
    def parse(cls, text: str) -> Self:
        """A name from `SITES`, or coordinates such as `-29.26,-70.73` or `29.26S,70.73W`."""
        for name, position in SITES.items():
            if name.replace("-", "") == re.sub(r"[\W_]", "", text.lower()):
                return cls(*position)
        typed = text.upper().replace("\N{MINUS SIGN}", "-")
        found = re.fullmatch(rf"{_DEGREES}([NS]?)\s*[, ]{_DEGREES}([EW]?)\s*", typed)
        if not found or any(found[side] and found[side - 1][0] in "+-" for side in (2, 4)):
            raise UsageError(
                f"the site {text!r} is neither LATITUDE,LONGITUDE in degrees (north and east are "
                f"positive) nor one of {', '.join(SITES)}"
            )
        latitude = float(found[1]) * (-1 if found[2] == "S" else 1)
        longitude = float(found[3]) * (-1 if found[4] == "W" else 1)
        if abs(latitude) > 90 or not -180 <= longitude <= 360:
            raise UsageError(f"the site {text!r} is not on the Earth; give the latitude first")
        return cls(latitude, (longitude + 180) % 360 - 180)


def observability(
    stars: pd.DataFrame,
    site: Site,
    first_night: date,
    last_night: date,
    *,
    max_airmass: float = 2.0,
    min_hours: float = 1.0,
) -> pd.DataFrame:
    """`nights_observable`, `hours_observable` and `best_airmass` of each row with `ra` and `dec`.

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
    noon = erfa.cal2jd(*first_night.timetuple()[:3])[1] + 0.5 - site.longitude / 360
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
    zenith = erfa.s2c(angle, np.radians(site.latitude)) @ erfa.c2i00b(erfa.DJM0, noon_mjd + 0.5)
    earth = erfa.epv00(erfa.DJM0, noon_mjd + 0.5)[0]
    _, sun = erfa.pn(-(earth["p"] + earth["v"] * (days[:, None] - 0.5)))
    return zenith[erfa.pdp(zenith, sun) < np.sin(np.radians(DARK_SUN_DEGREES))]
