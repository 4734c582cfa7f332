"""The hosts of known planets, from one or more tables, and which of our stars they are."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.errors import UsageError
from survey_scorer.stars import names
from survey_scorer.stars.astrometry import CATALOGUE_ARCSEC, has_position, sky_vectors
from survey_scorer.stars.familiar_names import familiar_names
from survey_scorer.stars.host_planets import describe_host, share_a_period
from survey_scorer.stars.matching import match_stars
from survey_scorer.stars.name_keys import key_rows, keys_of
from survey_scorer.stars.planet_tables import GIANT_MASS, read_planet_rows
from survey_scorer.stars.table_merging import merge_duplicate_rows, merge_tables

#: The truth values that a star takes from its host.
_INHERITED = (
    "massive_companion",
    "disputed_planet",
    "upper_limit",
    "unknown_mass",
    "disputed_giant",
)


def read_planets(
    paths: str | Path | Sequence[str | Path], *, giant_mass: tuple[float, float] = GIANT_MASS
) -> pd.DataFrame:
    """Read exports of the NASA Exoplanet Archive or of exoplanet.eu into one table of hosts.

    Parameters
    ----------
    paths
        One table or several. Candidates and retracted planets are left out.
    giant_mass
        The lightest and the heaviest giant, in Jupiter masses.

    Returns
    -------
    pandas.DataFrame
        A row for each host, as `match_planets` and `combine_planets` take it. It has `star`,
        `names`, `ra`, `dec`, `vmag`, `known_planets` (those not disputed), `massive_companion`,
        `disputed_planet` and `giant`. Where `giant` is missing, `upper_limit`, `unknown_mass` and
        `disputed_giant` say why.
    """
    low, high = giant_mass
    if not 0 <= low < high:
        raise UsageError(f"a giant's mass range must run upwards, not from {low} to {high}")
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    tables = [read_planet_rows(path, giant_mass) for path in paths]
    return combine_planets([merge_duplicate_rows(rows, ["planets"]) for rows in tables])


def combine_planets(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Combine tables from `read_planets`, so that each host and each planet is listed once.

    Names and positions come from the table with the best positions, so from NASA's before
    exoplanet.eu's. Between equals they come from the first.
    """
    if not tables:
        raise UsageError("give at least one table of planets")
    tables = sorted(tables, key=lambda table: table["pointing_arcsec"].fillna(np.inf).min())
    hosts = merge_tables(tables, _have_a_planet_in_common, ["planets"])
    described = pd.DataFrame([describe_host(entries) for entries in hosts["planets"]])
    return hosts.assign(**described.astype({"giant": "boolean"}))


def match_planets(stars: pd.DataFrame, hosts: pd.DataFrame) -> pd.DataFrame:
    """Find what the tables of planets say of each star. What they leave open is missing, not false.

    Parameters
    ----------
    stars
        The table of `gather_exposures` or `group_stars`, or any that `match_stars` takes.
    hosts
        The table of `read_planets` or `combine_planets`.

    Returns
    -------
    pandas.DataFrame
        A row for each star, with these columns:

        - `known_host`, `known_giant`, and `known_planets`, which has their names between commas.
        - `host_name`, even of a doubtful match, and `host_names`, the keys of a sure one.
        - The flags `doubtful_match`, `may_be_host`, `name_conflict`, `massive_companion` and
          `disputed_planet`.
        - `upper_limit`, `unknown_mass` and `disputed_giant`, as in `read_planets`.
        - `vmag` and `familiar_name`: the star's own, completed by its host's.
    """
    hosts = hosts.reset_index(drop=True)
    found = match_stars(stars, hosts)
    match, is_matched = found["match"], found["match"] >= 0
    own = stars.reindex(columns=["vmag", "name_conflict", "neighbour_arcsec"])
    conflict = found["conflict"] | own["name_conflict"].eq(True)
    # The host may be the star's neighbour in the table of stars, though we have no spectrum of it.
    halfway = (own["neighbour_arcsec"].astype(float) / 2).clip(lower=CATALOGUE_ARCSEC)
    may_be_neighbour = ~found["by_name"] & (found["separation_arcsec"] > halfway)
    doubtful = found["doubtful"] | may_be_neighbour | (conflict & is_matched)
    host = hosts.reindex(match.mask(doubtful, -1)).set_axis(stars.index)

    may_be_host = ~is_matched & ~_would_be_found(stars, hosts)
    has_no_planet = ~is_matched & ~may_be_host & ~conflict
    confirmed_hosts = hosts.index[hosts["known_planets"].map(len) > 0]
    is_host = host["star"].notna() & match.isin(confirmed_hosts)
    planets_of_host = pd.array([", ".join(each) for each in hosts["known_planets"]], "string")
    planets = planets_of_host.take(match.where(is_host, -1).to_numpy(), allow_fill=True)
    planets[has_no_planet.to_numpy()] = ""
    return pd.DataFrame(
        {
            "known_host": is_host.astype("boolean").where(is_host | has_no_planet),
            "known_giant": host["giant"].mask(has_no_planet, False),
            "known_planets": planets,
            "host_name": hosts["star"].reindex(match).set_axis(stars.index),
            "host_names": host["names"],
            "doubtful_match": doubtful,
            "may_be_host": may_be_host,
            "name_conflict": conflict,
            **{name: host[name].eq(True) for name in _INHERITED},
            "vmag": own["vmag"].astype(float).fillna(host["vmag"]),
            "familiar_name": familiar_names(stars, host["star"], host["names"]),
        }
    )


def _would_be_found(stars: pd.DataFrame, hosts: pd.DataFrame) -> NDArray[np.bool_]:
    """Whether each star would surely be found if it were among the hosts.

    It needs a position, since it may be listed under a name that is not known to be its own. If
    most hosts have no position, it also needs a name in a catalogue that all of those use.
    """
    ra, dec = stars.reindex(columns=["ra", "dec"]).to_numpy(float, na_value=np.nan).T
    is_placed = has_position(sky_vectors(ra, dec))
    unplaced_hosts = hosts["names"][hosts["ra"].isna()]
    if len(unplaced_hosts) <= len(hosts) / 2:
        return is_placed
    catalogues = [set(map(names.catalogue, keys)) for keys in unplaced_hosts]
    keys = key_rows(keys_of(stars))
    is_usable = keys["key"].map(names.catalogue).isin(set.intersection(*catalogues))
    return is_placed & np.isin(np.arange(len(stars)), keys["row"][is_usable])


def _have_a_planet_in_common(hosts: pd.DataFrame, others: pd.DataFrame) -> Iterable[bool]:
    return map(share_a_period, hosts["planets"], others["planets"])
