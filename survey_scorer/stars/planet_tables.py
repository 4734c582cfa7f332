"""The rows of an export of the NASA Exoplanet Archive or of exoplanet.eu, in one form."""

import html
import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.stars import names
from survey_scorer.stars.astrometry import FASTEST_MOTION
from survey_scorer.stars.matching import TABLE_ARCSEC
from survey_scorer.stars.name_comparison import are_different_stars
from survey_scorer.tables import booleans, numbers, positions, read_table

#: In Jupiter masses.
GIANT_MASS = (0.3, 13.0)
#: In Jupiter radii. A smaller planet is no giant, whatever limit is quoted as its mass.
_SMALLEST_GIANT = 0.5
#: A planet may be this many times as heavy as a mass-radius relation says.
_ESTIMATE_FACTOR = 3.5
_EARTH_MASSES, _EARTH_RADII = 317.83, 11.209  # in one Jupiter
#: A star's speed across the sky is taken to be under 200 km/s: this many arcsec a year at 1 pc.
_FASTEST_AT_1_PC = 200 / 4.74
#: The error of a position in exoplanet.eu, and of one that it has cut to a whole second of time.
_EU_ARCSEC, _WHOLE_SECOND_ARCSEC = 3.0, 15.0
_ALIASES = {
    **dict.fromkeys(("hostname", "star_name"), "star"),
    **dict.fromkeys(("sy_dist", "star_distance"), "distance"),
    **dict.fromkeys(("pl_name", "name"), "planet"),
    **dict.fromkeys(("pl_orbper", "orbital_period"), "period"),
    **dict.fromkeys(("sy_vmag", "mag_v"), "vmag"),
    "pl_radj": "radius",
}
_NAME_COLUMNS = (
    *("star", "hd_name", "hip_name", "tic_id", "gaia_id", "gaia_dr2_id", "gaia_dr3_id"),
    "star_alternate_names",
)


class Planet(NamedTuple):
    """What one table says of one planet."""

    name: str
    period_days: float | None
    giant: bool | None
    """None if neither its mass nor its radius decides."""
    upper_limit: bool
    """Its mass is only an upper limit."""
    large: bool
    """It has the radius of a giant."""
    massive: bool
    """It is measured to be heavier than any planet."""
    disputed: bool
    table: str


def read_planet_rows(path: str | Path, giant_mass: tuple[float, float]) -> pd.DataFrame:
    """A row for each planet: its star's columns, and in `planets` a list of one `Planet`."""
    table = read_table(path, ["planet"], aliases=_ALIASES, text=("planet", *_NAME_COLUMNS))
    if "star" not in table:
        raise UsageError(f"{path} needs a column `hostname` or `star_name`")
    status = _text(table, "planet_status")
    table = table[status.isin(("", "confirmed", "controversial")) & table["star"].notna()]
    if table.empty:
        raise UsageError(f"{path} lists no confirmed planet of a star")
    if "default_flag" in table:  # NASA's table PS has a row for each paper on a planet.
        default = booleans(table, "default_flag").fillna(False)
        table = table[default | ~default.groupby([table["star"], table["planet"]]).transform("any")]

    ra, dec = positions(table)
    distance = _optional(table, "distance")
    fastest = (_FASTEST_AT_1_PC / distance.where(distance > 0)).clip(upper=FASTEST_MOTION)
    columns = {
        "star": table["star"].map(html.unescape).astype("string"),
        "names": _host_keys(table),
        "ra": ra,
        "dec": dec,
        "pointing_arcsec": _position_errors(table, ra),
        "max_motion": (_optional(table, "sy_pm") / 1000).fillna(fastest),
        "vmag": _optional(table, "vmag"),
        "planets": [[planet] for planet in _planets(table, giant_mass)],
    }
    return pd.DataFrame(columns)


def _planets(table: pd.DataFrame, giant_mass: tuple[float, float]) -> list[Planet]:
    low, high = giant_mass
    is_nasa = "pl_bmassj" in table or "pl_bmasse" in table
    mass, upper_limit, estimated = _nasa_masses(table) if is_nasa else _eu_masses(table)
    radius = _optional(table, "radius").fillna(_optional(table, "pl_rade") / _EARTH_RADII)
    at_least = (_optional(table, "pl_radjlim") == -1) | (_optional(table, "pl_radelim") == -1)
    small = (radius < _SMALLEST_GIANT) & ~at_least
    too_small = small & (low >= GIANT_MASS[0])
    measured = (mass > 0) & ~upper_limit & ~estimated
    if not is_nasa:
        measured &= ~(too_small & (mass >= low))  # exoplanet.eu leaves many limits unmarked.
    too_light = (upper_limit & (mass < low)) | (
        estimated & (mass * _ESTIMATE_FACTOR < low) & ~(radius >= _SMALLEST_GIANT)
    )
    giant = (measured & mass.between(low, high)).astype(object)
    disputed = _text(table, "planet_status") == "controversial"
    if "pl_controv_flag" in table:
        disputed |= booleans(table, "pl_controv_flag").fillna(False)
    period = _optional(table, "period")
    columns = [
        table["planet"].map(html.unescape),
        period.astype(object).where(period > 0, None),
        giant.where(measured | too_small | too_light, None),
        upper_limit,
        radius >= _SMALLEST_GIANT,
        measured & (mass > GIANT_MASS[1]),
        disputed,
    ]
    rows = zip(*(column.tolist() for column in columns), strict=True)
    return [Planet._make([*row, table.attrs["path"]]) for row in rows]


def _nasa_masses(table: pd.DataFrame) -> tuple[pd.Series, pd.Series, pd.Series]:
    """Each mass in Jupiters, whether it is an upper limit, and whether it is from a radius."""
    column, unit = ("pl_bmassj", 1) if "pl_bmassj" in table else ("pl_bmasse", _EARTH_MASSES)
    if f"{column}lim" not in table:
        raise UsageError(
            f"{table.attrs['path']} has no `{column}lim`, so upper limits would pass as "
            "giants; export the table again with its limit flags"
        )
    estimated = _text(table, "pl_bmassprov").str.contains("m-r").astype(bool)
    return numbers(table, column) / unit, numbers(table, f"{column}lim") == 1, estimated


def _eu_masses(table: pd.DataFrame) -> tuple[pd.Series, pd.Series, pd.Series]:
    """As `_nasa_masses`. The true mass is taken, unless only the minimum mass is measured."""
    if "mass" not in table and "mass_sini" not in table:
        raise UsageError(
            f"{table.attrs['path']} has no planet masses: it needs `pl_bmassj` or `pl_bmasse` "
            "(NASA Exoplanet Archive), or `mass` or `mass_sini` (exoplanet.eu)"
        )
    true, least = _optional(table, "mass"), _optional(table, "mass_sini")
    true_limit = _is_limit(table, "mass") | (_optional(table, "mass_error_min") >= true)
    least_limit = _is_limit(table, "mass_sini")
    # An imaged planet's theoretical mass is from its brightness, and tells a giant well enough.
    theoretical = _text(table, "mass_measurement_type") == "theoretical"
    imaged = _text(table, "detection_type").str.contains("imaging")
    only_radius = _optional(table, "radius").notna() & _optional(table, "k").isna()
    estimated = (theoretical & ~imaged & only_radius).astype(bool)
    has_better = least.notna() & ~least_limit & (least != true)
    use_least = true.isna() | ((true_limit | estimated) & has_better)
    mass, upper_limit = true.mask(use_least, least), true_limit.mask(use_least, least_limit)
    return mass, upper_limit, estimated & ~use_least


def _is_limit(table: pd.DataFrame, mass: str) -> pd.Series:
    """exoplanet.eu writes an upper limit with no upper error, and a lower one that nears zero."""
    below, above = (_optional(table, f"{mass}_error_{end}") for end in ("min", "max"))
    return (above.fillna(0) == 0) & (below > _optional(table, mass) / 2)


def _position_errors(table: pd.DataFrame, ra: pd.Series) -> np.ndarray:
    if "planet_status" not in table:
        return np.full(len(table), TABLE_ARCSEC)
    seconds = ra * 240
    return np.where((seconds - seconds.round()).abs() < 0.02, _WHOLE_SECOND_ARCSEC, _EU_ARCSEC)


def _host_keys(table: pd.DataFrame) -> list[list[str]]:
    """The keys of each row's star, from its names and from its planet's other names."""
    written = table.reindex(columns=[*_NAME_COLUMNS, "alternate_names"]).astype("string").fillna("")
    keys = []
    for star, *aliases, planets in written.to_numpy(object).tolist():
        own = list(names.star_keys(html.unescape(star)))
        listed = html.unescape(",".join(filter(None, aliases))).split(",")
        own += [key for name in listed for key in names.star_keys(name) if not key.isdigit()]
        implied = [
            key
            for planet in planets.split(",")
            for key in names.star_keys(planet.strip())
            if names.is_designation(key) and not are_different_stars(own, [key])
        ]
        # A survey for planets names the host, so HAT-P-1 is HAT-P-1 B.
        implied += [
            names.system(key)
            for key in own[:1]
            if re.search(" [BC]$", key) and names.catalogue(key) in names.PLANET_SURVEYS
        ]
        keys.append(list(dict.fromkeys(own + implied)))
    return keys


def _optional(table: pd.DataFrame, column: str) -> pd.Series:
    return numbers(table, column) if column in table else pd.Series(np.nan, table.index)


def _text(table: pd.DataFrame, column: str) -> pd.Series:
    """A column in small letters, and empty where it is missing."""
    return table.reindex(columns=[column])[column].astype("string").fillna("").str.lower()
