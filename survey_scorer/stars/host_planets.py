"""Sums up what several tables say of one host's planets. An *entry* is one table's row on one."""

import math
import re
from collections import Counter
from itertools import groupby, product

from survey_scorer.stars.planet_tables import Planet

#: Two tables' periods for one planet differ by less than this share.
_SAME_PERIOD = 0.1
#: A planet's name as its star's and a letter. exoplanet.eu writes `ups And Ae`, with no space.
_LETTERED = re.compile(r"(.*\S)(?: |(?<=[A-Z\d)]))([b-z])")


def share_a_period(entries: list[Planet], others: list[Planet]) -> bool:
    """Whether two hosts each have a planet with the same orbital period."""
    return any(_period_gap(one, other) < _SAME_PERIOD for one, other in product(entries, others))


def describe_host(entries: list[Planet]) -> dict[str, object]:
    """Work out a host's columns in `read_planets` from all the entries on its planets.

    One entry that detects a giant, and is not disputed, outweighs any doubt in the others.
    """
    planets = _entries_by_planet(entries)
    undisputed = [entry for entry in entries if not entry.disputed]
    has_giant = any(entry.giant for entry in undisputed)
    confirmed, undecided = [], []
    for planet in planets:
        if not all(entry.disputed for entry in planet):
            confirmed.append(planet[0].name)
        if not has_giant and not _is_known_to_be_no_giant(planet):
            undecided += planet
    unmeasured = [entry for entry in undecided if entry.giant is None]
    return {
        "known_planets": _under_one_host_name(confirmed),
        "giant": None if undecided else has_giant,
        "massive_companion": any(entry.massive for entry in undisputed),
        "upper_limit": any(entry.upper_limit for entry in unmeasured),
        "unknown_mass": any(entry.large or not entry.upper_limit for entry in unmeasured),
        "disputed_planet": any(entry.disputed for entry in entries),
        "disputed_giant": any(entry.giant for entry in undecided),
    }


def _is_known_to_be_no_giant(planet: list[Planet]) -> bool:
    """Whether some entry on a planet says that it is no giant, and none says that it is one."""
    decided = [entry.giant for entry in planet if entry.giant is not None]
    return bool(decided) and not any(decided)


def _entries_by_planet(entries: list[Planet]) -> list[list[Planet]]:
    """Sort the entries of one host, which come table by table, into a list for each planet."""
    planets: list[list[Planet]] = []
    for _, of_table in groupby(entries, key=lambda entry: entry.table):
        by_name: dict[str, list[Planet]] = {}
        for entry in of_table:
            by_name.setdefault(entry.name, []).append(entry)
        taken = set()
        for name, place in _possible_pairings(by_name, planets):
            if name in by_name and place not in taken:
                planets[place] += by_name.pop(name)
                taken.add(place)
        planets += by_name.values()
    return planets


def _possible_pairings(
    by_name: dict[str, list[Planet]], planets: list[list[Planet]]
) -> list[tuple[str, int]]:
    """The pairs of a new table's name and an earlier planet's place that may be one, best first.

    Tables letter some systems differently, so the period counts before the letter.
    """
    pairings = []
    for name, entries in by_name.items():
        for place, earlier in enumerate(planets):
            gap = _period_gap(entries[0], earlier[0])
            if gap < _SAME_PERIOD or _same_letter(name, earlier[0].name):
                pairings.append((min(gap, _SAME_PERIOD), name, place))
    return [(name, place) for _, name, place in sorted(pairings)]


def _period_gap(one: Planet, other: Planet) -> float:
    """The difference of two periods' logarithms. It is infinite if either is not known."""
    if one.period_days is None or other.period_days is None:
        return math.inf
    return abs(math.log(one.period_days / other.period_days))


def _same_letter(name: str, other: str) -> bool:
    return name == other or (name[-1].islower() and name[-1] == other[-1])


def _under_one_host_name(planets: list[str]) -> list[str]:
    """Sort the names of a host's planets, and write all with the star's name that most have.

    Even one table may call them `14 Her b` and `HD 145675 c`. A planet with no letter, or with the
    letter of another, keeps its name.
    """
    star_of, letter_of = {}, {}
    for name in planets:
        found = _LETTERED.fullmatch(name)
        if found:
            star_of[name], letter_of[name] = found.groups()
    if not star_of:
        return sorted(planets)
    # In a tie, the name that goes with the earliest letter wins.
    stars = Counter(star_of[name] for name in sorted(letter_of, key=letter_of.__getitem__))
    [(star, _)] = stars.most_common(1)
    uses = Counter(letter_of.values())
    renamed = {name: f"{star} {letter}" for name, letter in letter_of.items() if uses[letter] == 1}
    return sorted(renamed.get(name, name) for name in planets)
