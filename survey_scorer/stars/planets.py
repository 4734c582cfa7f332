"""Known planets, from an export of the NASA Exoplanet Archive or of exoplanet.eu."""

import html
from pathlib import Path

import numpy as np
import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.stars import names
from survey_scorer.stars.matching import match_stars
from survey_scorer.stars.tracks import FASTEST_MOTION
from survey_scorer.tables import numbers, positions, read_table

#: In Jupiter masses.
GIANT_MASS = (0.3, 13.0)
#: In Jupiter radii. A smaller planet is no giant, whatever limit is quoted as its mass.
_SMALLEST_GIANT = 0.5
_EARTHS_PER_JUPITER = 317.83
#: A star's speed across the sky is taken to be under 200 km/s: this many arcsec a year at 1 pc.
_FASTEST_AT_1_PC = 200 / 4.74
_ALIASES = {
    "hostname": "star",
    "star_name": "star",
    "sy_dist": "distance",
    "star_distance": "distance",
    "pl_radj": "radius",
    "pl_name": "planet",
    "name": "planet",
}
_NAME_COLUMNS = ("star", "hd_name", "hip_name", "tic_id", "star_alternate_names")


def read_planets(path: str | Path, *, giant_mass: tuple[float, float] = GIANT_MASS) -> pd.DataFrame:
    """One row per host: `star`, `names`, `ra`, `dec`, `max_motion`, `n_planets` and `giant`.

    `giant` is true for a detected mass, or minimum mass, within `giant_mass`. An upper limit is
    not a detection. It is missing where no giant is known but a planet of a giant's size has no
    measured mass, and `upper_limit` marks a host whose limits leave room for a giant.
    Candidates and retracted planets are left out.
    """
    low, high = giant_mass
    if not 0 <= low < high:
        raise UsageError(f"a giant's mass range must run upwards, not from {low} to {high}")
    table = read_table(path, ["planet"], aliases=_ALIASES, text=("planet", *_NAME_COLUMNS))
    if "star" not in table:
        raise UsageError(f"{path} needs a column `hostname` or `star_name`")
    if "planet_status" in table:
        table = table[table["planet_status"].fillna("confirmed").str.lower() == "confirmed"]
    table = table[table["star"].notna()]
    if table.empty:
        raise UsageError(f"{path} lists no confirmed planet of a star")

    mass, upper_limit = _masses(table)
    radius = _optional(table, "radius")
    weighed = mass.notna() & ~upper_limit
    giant = weighed & mass.between(low, high)
    if low >= GIANT_MASS[0] and "mass" in table:
        giant &= ~(radius < _SMALLEST_GIANT)  # exoplanet.eu leaves many limits unmarked.
    ra, dec = positions(table)
    planets = pd.DataFrame(
        {
            "star": table["star"].map(html.unescape),
            "names": _host_keys(table),
            "ra": ra,
            "dec": dec,
            "distance": _optional(table, "distance"),
            "planet": table["planet"],
            "giant": giant,
            "upper_limit": upper_limit & (mass >= low) & ~(radius < _SMALLEST_GIANT),
            "may_be_giant": ~weighed & ~(mass < low) & (radius >= _SMALLEST_GIANT),
        }
    )
    keys = planets["star"].map(lambda star: names.identity(names.star_key(star) or star))
    hosts = planets.groupby(keys.to_numpy(), sort=False).agg(
        star=("star", "first"),
        names=("names", lambda lists: list(dict.fromkeys(key for keys in lists for key in keys))),
        ra=("ra", "first"),
        dec=("dec", "first"),
        distance=("distance", "min"),
        n_planets=("planet", "nunique"),
        giant=("giant", "any"),
        upper_limit=("upper_limit", "any"),
        may_be_giant=("may_be_giant", "any"),
    )
    hosts["upper_limit"] &= ~hosts["giant"]
    unsure = hosts.pop("may_be_giant") & ~hosts["giant"]
    hosts["giant"] = hosts["giant"].astype("boolean").mask(unsure)
    hosts["max_motion"] = np.minimum(_FASTEST_AT_1_PC / hosts.pop("distance"), FASTEST_MOTION)
    return hosts.reset_index(drop=True)


def match_planets(stars: pd.DataFrame, hosts: pd.DataFrame) -> pd.DataFrame:
    """What `hosts` says of each star, from `known_host` and `known_giant` to `may_be_host`.

    `stars` is the table of `group_stars`, and `match_stars` states the radius.
    """
    found = match_stars(stars, hosts)
    host = hosts.reset_index(drop=True).reindex(found["match"]).set_axis(stars.index)
    known = found["match"] >= 0
    return pd.DataFrame(
        {
            "known_host": known,
            "known_giant": host["giant"].astype("boolean").where(known, False),
            "upper_limit": host["upper_limit"].eq(True),
            "host_name": host["star"].astype("string"),
            "separation_arcsec": found["separation_arcsec"],
            "doubtful_match": found["doubtful"],
            # Many hosts are listed under another name, which only a position can reveal.
            "may_be_host": ~known & stars.reindex(columns=["ra"])["ra"].isna(),
        }
    )


def _masses(table: pd.DataFrame) -> tuple[pd.Series, pd.Series]:
    """Each planet's mass in Jupiters, and whether it is only an upper limit."""
    for column, unit in (("pl_bmassj", 1), ("pl_bmasse", _EARTHS_PER_JUPITER)):
        if column in table:
            if f"{column}lim" not in table:
                raise UsageError(
                    f"{table.attrs['path']} has no `{column}lim`, so upper limits would pass as "
                    "giants; export the table again with its limit flags"
                )
            return numbers(table, column) / unit, numbers(table, f"{column}lim") == 1
    if "mass" not in table and "mass_sini" not in table:
        raise UsageError(
            f"{table.attrs['path']} has no planet masses: it needs `pl_bmassj` or `pl_bmasse` "
            "(NASA Exoplanet Archive), or `mass` or `mass_sini` (exoplanet.eu)"
        )
    mass = _optional(table, "mass").fillna(_optional(table, "mass_sini"))
    # exoplanet.eu writes an upper limit with no upper error, and a lower one that reaches zero.
    below, above = _optional(table, "mass_error_min"), _optional(table, "mass_error_max")
    return mass, (below >= mass) | ((above == 0) & (below > mass / 2))


def _host_keys(table: pd.DataFrame) -> list[list[str]]:
    """The keys of each row's star, from its names and from its planet's other names."""
    written = table.reindex(columns=[*_NAME_COLUMNS, "alternate_names"]).astype("string").fillna("")
    keys = []
    for *stars, planets in written.itertuples(index=False):
        own = [
            key
            for name in html.unescape(",".join(stars)).split(",")
            for key in names.star_keys(name)
        ]
        implied = [
            key
            for planet in planets.split(",")
            for key in names.star_keys(planet.strip())
            if names.is_designation(key) and not names.are_different_stars(own, [key])
        ]
        keys.append([key for key in own if not key.isdigit()] + implied)
    return keys


def _optional(table: pd.DataFrame, column: str) -> pd.Series:
    return numbers(table, column) if column in table else pd.Series(np.nan, table.index)
