"""The hosts of known planets, from one or more tables, and which of our stars they are."""

import math
import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.errors import UsageError
from survey_scorer.stars import names
from survey_scorer.stars.astrometry import CATALOGUE_ARCSEC, sky_vectors
from survey_scorer.stars.familiar_names import familiar_names
from survey_scorer.stars.matching import match_stars
from survey_scorer.stars.name_keys import key_rows, keys_of
from survey_scorer.stars.planet_tables import GIANT_MASS, Planet, read_planet_rows
from survey_scorer.stars.table_merging import merge_duplicate_rows, merge_tables

#: Two tables' periods for one planet differ by less than this share.
_SAME_PERIOD = 0.1
#: A planet's name as its star's and a letter. exoplanet.eu writes `ups And Ae`, with no space.
_LETTERED = re.compile(r"(.*\S)(?: |(?<=[A-Z\d)]))([b-z])")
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
    """Read exports of the NASA Exoplanet Archive or of exoplanet.eu.

    Parameters
    ----------
    paths
        One table or several. Candidates and retracted planets are left out.
    giant_mass
        The lightest and the heaviest giant, in Jupiter masses.

    Returns
    -------
    A row for each host, as `match_planets` and `combine_planets` take it. It has `star`, `names`,
    `ra`, `dec`, `vmag`, `n_planets`, `known_planets` (those not disputed), `massive_companion`,
    `disputed_planet` and `giant`. Where `giant` is missing, `upper_limit`, `unknown_mass` and
    `disputed_giant` say why.
    """
    low, high = giant_mass
    if not 0 <= low < high:
        raise UsageError(f"a giant's mass range must run upwards, not from {low} to {high}")
    paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
    tables = [
        merge_duplicate_rows(read_planet_rows(path, giant_mass), ["planets"]) for path in paths
    ]
    return combine_planets(tables)


def combine_planets(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Combine tables from `read_planets`, so that each host and each planet is listed once.

    Names and positions are taken from NASA's table before exoplanet.eu's, and else from the first.
    """
    if not tables:
        raise UsageError("give at least one table of planets")
    tables = sorted(tables, key=lambda table: table["pointing_arcsec"].fillna(np.inf).min())
    hosts = merge_tables(tables, _share_a_period, ["planets"])
    verdicts = pd.DataFrame([_verdict(_same_planets(planets)) for planets in hosts["planets"]])
    return hosts.assign(**verdicts.astype({"giant": "boolean"}))


def match_planets(stars: pd.DataFrame, hosts: pd.DataFrame) -> pd.DataFrame:
    """What the tables of planets say of each star. What they leave open is missing, not false.

    Parameters
    ----------
    stars
        The table of `gather_exposures` or `group_stars`, or any that `match_stars` takes.
    hosts
        From `read_planets` or `combine_planets`.

    Returns
    -------
    A row for each star, with these columns:

    - `known_host`, `known_giant`, and `known_planets`, which has their names between commas.
    - `host_name` and `separation_arcsec`, also of a doubtful match, and `host_names`, the keys of
      a sure one.
    - The flags `doubtful_match`, `may_be_host`, `name_conflict`, `massive_companion` and
      `disputed_planet`.
    - `upper_limit`, `unknown_mass` and `disputed_giant`, as in `read_planets`.
    - `vmag` and `familiar_name`: the star's own, completed by its host's.
    """
    found = match_stars(stars, hosts)
    own = stars.reindex(columns=["vmag", "name_conflict", "neighbour_arcsec"])
    conflict = found["conflict"] | own["name_conflict"].eq(True)
    # The host may be the star's neighbour in the table of stars, though we have no spectrum of it.
    unrivalled = (own["neighbour_arcsec"].astype(float) / 2).clip(lower=CATALOGUE_ARCSEC)
    rivalled = ~found["by_name"] & (found["separation_arcsec"] > unrivalled)
    doubtful = found["doubtful"] | rivalled | (conflict & (found["match"] >= 0))
    hosts = hosts.reset_index(drop=True)
    host = hosts.reindex(found["match"].mask(doubtful, -1)).set_axis(stars.index)
    may_be_host = (found["match"] < 0) & ~_can_be_ruled_out(stars, hosts)
    absent = (found["match"] < 0) & ~may_be_host & ~conflict
    has_planets = hosts["known_planets"].map(len) > 0
    is_host = host["star"].notna() & found["match"].isin(hosts.index[has_planets])
    # The last two entries are for a star that is known to have no planet, and for an unknown one.
    planets = pd.array([*map(", ".join, hosts["known_planets"]), "", None], dtype="string")
    return pd.DataFrame(
        {
            "known_host": is_host.astype("boolean").where(is_host | absent),
            "known_giant": host["giant"].mask(absent, False),
            "known_planets": planets[np.where(is_host, found["match"], -1 - absent)],
            "host_name": hosts["star"].reindex(found["match"]).set_axis(stars.index),
            "host_names": host["names"],
            "separation_arcsec": found["separation_arcsec"],
            "doubtful_match": doubtful,
            "may_be_host": may_be_host,
            "name_conflict": conflict,
            **{name: host[name].eq(True) for name in _INHERITED},
            "vmag": own["vmag"].astype(float).fillna(host["vmag"]),
            "familiar_name": familiar_names(stars, host["star"], host["names"]),
        }
    )


def _can_be_ruled_out(stars: pd.DataFrame, hosts: pd.DataFrame) -> NDArray[np.bool_]:
    """Which stars would have been found if listed. Only a position reveals an unknown alias.

    Where the table gives few positions, a star needs a name in a catalogue that those hosts use.
    """
    place = stars.reindex(columns=["ra", "dec"]).to_numpy(float, na_value=np.nan)
    placed = np.isfinite(sky_vectors(*place.T)[:, 0])
    unplaced = hosts["names"][hosts["ra"].isna()]
    if len(unplaced) <= len(hosts) / 2:
        return placed
    common = set.intersection(*({names.catalogue(key) for key in keys} for keys in unplaced))
    keys = key_rows(keys_of(stars))
    keys = keys[keys["key"].map(names.catalogue).isin(common)]
    return placed & np.isin(np.arange(len(stars)), keys["row"])


def _share_a_period(hosts: pd.DataFrame, others: pd.DataFrame) -> Iterable[bool]:
    for ours, theirs in zip(hosts["planets"], others["planets"], strict=True):
        yield any(_period_gap(one, other) < _SAME_PERIOD for one in ours for other in theirs)


def _period_gap(one: Planet, other: Planet) -> float:
    if one.period_days is None or other.period_days is None:
        return math.inf
    return abs(math.log(one.period_days / other.period_days))


def _same_planets(entries: list[Planet]) -> list[list[Planet]]:
    """The entries of one host, by planet.

    Tables letter some systems differently, so between tables the period counts before the letter.
    """
    planets: list[list[Planet]] = []
    for _, of_table in groupby(entries, key=lambda entry: entry.table):
        new: dict[str, list[Planet]] = {}
        for entry in of_table:
            new.setdefault(entry.name, []).append(entry)
        choices = sorted(
            (min(gap, _SAME_PERIOD), name, place)
            for name, (entry, *_) in new.items()
            for place, (known, *_) in enumerate(planets)
            if (gap := _period_gap(entry, known)) < _SAME_PERIOD or _same_letter(name, known.name)
        )
        taken = set()
        for _, name, place in choices:
            if name in new and place not in taken:
                planets[place] += new.pop(name)
                taken.add(place)
        planets += new.values()
    return planets


def _same_letter(name: str, other: str) -> bool:
    return name == other or (name[-1].islower() and name[-1] == other[-1])


def _as_one_family(planets: list[str]) -> list[str]:
    """A host's planets, sorted, and all under the name of the star that most of them have.

    Even one table may call them `14 Her b` and `HD 145675 c`. A planet with no letter, or with the
    letter of another, keeps its name.
    """
    parts = {name: found.groups() for name in planets if (found := _LETTERED.fullmatch(name))}
    if not parts:
        return sorted(planets)
    by_letter = sorted(parts.values(), key=lambda part: part[1])
    [(star, _)] = Counter(star for star, _ in by_letter).most_common(1)
    letters = Counter(letter for _, letter in by_letter)
    renamed = {
        name: f"{star} {letter}" for name, (_, letter) in parts.items() if letters[letter] == 1
    }
    return sorted(renamed.get(name, name) for name in planets)


def _verdict(planets: list[list[Planet]]) -> dict[str, object]:
    """What all the entries on a host's planets add up to. A detection outweighs any doubt."""
    secure = [entry for entries in planets for entry in entries if not entry.disputed]
    has_giant = any(entry.giant for entry in secure)
    # These planets are not known to be giants, and no entry rules that out.
    undecided = [
        entry
        for entries in ([] if has_giant else planets)
        if {entry.giant for entry in entries} - {None} != {False}
        for entry in entries
    ]
    unmeasured = [entry for entry in undecided if entry.giant is None]
    return {
        "n_planets": len(planets),
        "known_planets": _as_one_family(
            [entries[0].name for entries in planets if not all(entry.disputed for entry in entries)]
        ),
        "giant": None if undecided else has_giant,
        "massive_companion": any(entry.massive for entry in secure),
        "upper_limit": any(entry.upper_limit for entry in unmeasured),
        "unknown_mass": any(entry.large or not entry.upper_limit for entry in unmeasured),
        "disputed_planet": any(entry.disputed for entries in planets for entry in entries),
        "disputed_giant": any(entry.giant for entry in undecided),
    }
