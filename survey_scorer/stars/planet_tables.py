"""Reading the exports of the NASA Exoplanet Archive and of exoplanet.eu into one form."""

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
from survey_scorer.tables import booleans, numbers, optional_numbers, positions, read_table

#: The least and the greatest mass of a giant planet, in Jupiter masses.
GIANT_MASS = (0.3, 13.0)
#: The least radius of a giant, in Jupiter radii. It decides whatever limit is quoted as a mass.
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
    """Whether it is a giant, or None if neither its mass nor its radius decides."""
    upper_limit: bool
    """Its mass is only an upper limit."""
    large: bool
    """It has the radius of a giant."""
    massive: bool
    """It is measured to be heavier than any planet."""
    disputed: bool
    table: str
    """The path of the table."""


class _Masses(NamedTuple):
    """The masses of a table's planets, and how well each is known."""

    jupiters: pd.Series
    is_upper_limit: pd.Series
    is_from_radius: pd.Series


def read_planet_rows(path: str | Path, giant_mass: tuple[float, float]) -> pd.DataFrame:
    """Read a row for each confirmed planet: its star's columns, and a list of one `Planet`.

    `giant_mass` is the range of a giant's mass, in Jupiter masses.
    """
    table = read_table(path, ["planet"], aliases=_ALIASES, text=("planet", *_NAME_COLUMNS))
    if "star" not in table:
        raise UsageError(f"{path} needs a column `hostname` or `star_name`")
    status = _text(table, "planet_status")
    table = table[status.isin(("", "confirmed", "controversial")) & table["star"].notna()]
    if table.empty:
        raise UsageError(f"{path} lists no confirmed planet of a star")
    if "default_flag" in table:  # NASA's table PS has a row for each paper on a planet.
        is_default = booleans(table, "default_flag").fillna(False)
        has_default = is_default.groupby([table["star"], table["planet"]]).transform("any")
        table = table[is_default | ~has_default]

    ra, dec = positions(table)
    distance = optional_numbers(table, "distance")
    fastest = (_FASTEST_AT_1_PC / distance.where(distance > 0)).clip(upper=FASTEST_MOTION)
    columns = {
        "star": table["star"].map(html.unescape).astype("string"),
        "names": _host_keys(table),
        "ra": ra,
        "dec": dec,
        "pointing_arcsec": _position_errors(table, ra),
        "max_motion": (optional_numbers(table, "sy_pm") / 1000).fillna(fastest),
        "vmag": optional_numbers(table, "vmag"),
        "planets": [[planet] for planet in _planets(table, giant_mass)],
    }
    return pd.DataFrame(columns)


def _planets(table: pd.DataFrame, giant_mass: tuple[float, float]) -> list[Planet]:
    """What each row says of its planet."""
    low, high = giant_mass
    is_nasa = "pl_bmassj" in table or "pl_bmasse" in table
    mass, upper_limit, estimated = _nasa_masses(table) if is_nasa else _eu_masses(table)
    radius, is_lower_limit = _radii(table)
    large = radius >= _SMALLEST_GIANT
    # A small radius rules out a giant only if the user's giants are no lighter than ours.
    too_small = (radius < _SMALLEST_GIANT) & ~is_lower_limit & (low >= GIANT_MASS[0])
    measured = (mass > 0) & ~upper_limit & ~estimated
    if not is_nasa:
        measured &= ~(too_small & (mass >= low))  # exoplanet.eu leaves many limits unmarked.
    limit_is_light = upper_limit & (mass < low)
    estimate_is_light = estimated & (mass * _ESTIMATE_FACTOR < low) & ~large
    is_decided = measured | too_small | limit_is_light | estimate_is_light
    giant = (measured & mass.between(low, high)).astype(object)
    disputed = _text(table, "planet_status") == "controversial"
    if "pl_controv_flag" in table:
        disputed |= booleans(table, "pl_controv_flag").fillna(False)
    period = optional_numbers(table, "period")
    fields = {
        "name": table["planet"].map(html.unescape),
        "period_days": period.astype(object).where(period > 0, None),
        "giant": giant.where(is_decided, None),
        "upper_limit": upper_limit,
        "large": large,
        "massive": measured & (mass > GIANT_MASS[1]),
        "disputed": disputed,
        "table": pd.Series(table.attrs["path"], table.index),
    }
    columns = [fields[field].tolist() for field in Planet._fields]
    return [Planet(*row) for row in zip(*columns, strict=True)]


def _radii(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each radius in Jupiter radii, and whether it is only a lower limit."""
    from_earths = optional_numbers(table, "pl_rade") / _EARTH_RADII
    radius = optional_numbers(table, "radius").fillna(from_earths)
    is_lower_limit = optional_numbers(table, "pl_radjlim") == -1
    is_lower_limit |= optional_numbers(table, "pl_radelim") == -1
    return radius, is_lower_limit


def _nasa_masses(table: pd.DataFrame) -> _Masses:
    """The masses in a table of the NASA Exoplanet Archive."""
    column, unit = ("pl_bmassj", 1) if "pl_bmassj" in table else ("pl_bmasse", _EARTH_MASSES)
    if f"{column}lim" not in table:
        raise UsageError(
            f"{table.attrs['path']} has no `{column}lim`, so upper limits would pass as "
            "giants; export the table again with its limit flags"
        )
    estimated = _text(table, "pl_bmassprov").str.contains("m-r").astype(bool)
    return _Masses(numbers(table, column) / unit, numbers(table, f"{column}lim") == 1, estimated)


def _eu_masses(table: pd.DataFrame) -> _Masses:
    """The masses in exoplanet.eu: the true mass, unless only the minimum mass is measured."""
    if "mass" not in table and "mass_sini" not in table:
        raise UsageError(
            f"{table.attrs['path']} has no planet masses: it needs `pl_bmassj` or `pl_bmasse` "
            "(NASA Exoplanet Archive), or `mass` or `mass_sini` (exoplanet.eu)"
        )
    true, least = optional_numbers(table, "mass"), optional_numbers(table, "mass_sini")
    true_limit = _is_limit(table, "mass") | (optional_numbers(table, "mass_error_min") >= true)
    least_limit = _is_limit(table, "mass_sini")
    # An imaged planet's theoretical mass is from its brightness, and tells a giant well enough.
    theoretical = _text(table, "mass_measurement_type") == "theoretical"
    imaged = _text(table, "detection_type").str.contains("imaging")
    only_radius = optional_numbers(table, "radius").notna() & optional_numbers(table, "k").isna()
    estimated = (theoretical & ~imaged & only_radius).astype(bool)
    has_better = least.notna() & ~least_limit & (least != true)
    use_least = true.isna() | ((true_limit | estimated) & has_better)
    mass, upper_limit = true.mask(use_least, least), true_limit.mask(use_least, least_limit)
    return _Masses(mass, upper_limit, estimated & ~use_least)


def _is_limit(table: pd.DataFrame, mass: str) -> pd.Series:
    """Whether each value in the column `mass` of exoplanet.eu is an upper limit.

    It writes such a value with no upper error, and with a lower error that reaches towards zero.
    """
    below = optional_numbers(table, f"{mass}_error_min")
    above = optional_numbers(table, f"{mass}_error_max")
    return (above.fillna(0) == 0) & (below > optional_numbers(table, mass) / 2)


def _position_errors(table: pd.DataFrame, ra: pd.Series) -> np.ndarray:
    """How far each position may be wrong, in arcsec. Only exoplanet.eu has `planet_status`."""
    if "planet_status" not in table:
        return np.full(len(table), TABLE_ARCSEC)
    seconds_of_time = ra * 240
    is_whole = (seconds_of_time - seconds_of_time.round()).abs() < 0.02
    return np.where(is_whole, _WHOLE_SECOND_ARCSEC, _EU_ARCSEC)


def _host_keys(table: pd.DataFrame) -> list[list[str]]:
    """The keys of each row's star, from its names and from its planet's other names."""
    written = table.reindex(columns=[*_NAME_COLUMNS, "alternate_names"]).astype("string").fillna("")
    rows = written.to_numpy(object).tolist()
    return [_keys_of_host(star, aliases, planet_names) for star, *aliases, planet_names in rows]


def _keys_of_host(star: str, aliases: list[str], planet_names: str) -> list[str]:
    """The keys of one star. Each of `aliases`, and `planet_names`, may list names with commas."""
    own = list(names.star_keys(html.unescape(star)))
    for alias in html.unescape(",".join(filter(None, aliases))).split(","):
        own += [key for key in names.star_keys(alias) if not key.isdigit()]
    implied = []
    for planet in planet_names.split(","):
        for key in names.star_keys(planet.strip()):
            if names.is_designation(key) and not are_different_stars(own, [key]):
                implied.append(key)
    # A survey for planets names the host, so HAT-P-1 is HAT-P-1 B.
    if own and re.search(" [BC]$", own[0]) and names.catalogue(own[0]) in names.PLANET_SURVEYS:
        implied.append(names.system(own[0]))
    return list(dict.fromkeys(own + implied))


def _text(table: pd.DataFrame, column: str) -> pd.Series:
    """A column in lower case, and empty where it is missing."""
    return table.reindex(columns=[column])[column].astype("string").fillna("").str.lower()
