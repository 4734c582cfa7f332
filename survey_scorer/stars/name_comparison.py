"""Tells from the names of two stars whether they can be one star.

A *series* is a list of names in which a star has only one. It is usually a catalogue.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import product

import pandas as pd

from survey_scorer.stars import names
from survey_scorer.stars.astrometry import CATALOGUE_ARCSEC
from survey_scorer.stars.designations import ALREADY_A_KEY

#: Surveys that may give one star two names: after two measured positions, or in two programmes.
_WITH_DUPLICATES = ("LAMOST", "SDSS", "DESI")
#: A survey's two names for one star are no further apart than this.
_DUPLICATE_ARCSEC = 3.0
#: Catalogues so deep that a telescope's pointing often has two of their stars in reach.
_CROWDED = (*_WITH_DUPLICATES, "TIC", "KIC", "EPIC")
#: These are numbered along the sky, so the two stars of a wide pair differ by no more than this.
_NEIGHBOURING_NUMBERS = {"HD": 50, "HIP": 25, "HR": 2, "SAO": 5, "LHS": 1, "LTT": 1}
#: The same, within one zone of the BD, CD or CPD.
_NEIGHBOURING_IN_ZONE = 2
#: Two stars that are closer than this fall into one fibre.
_UNRESOLVED_ARCSEC = 2.0


def are_different_stars(first: Iterable[str], second: Iterable[str], *, arcsec: float = 0) -> bool:
    """Whether two sets of keys cannot be names of one star, if they lie `arcsec` apart."""
    first, second = list(first), list(second)
    return _letters_differ(first, second) or bool(_clashes(first, second, arcsec))


def are_unrelated_stars(first: Iterable[str], second: Iterable[str], *, arcsec: float) -> bool:
    """Whether two sets of keys name stars that would not be found `arcsec` from each other.

    If so, a name or a position is wrong. The stars of a binary are expected close together, and so
    are neighbours in a deep catalogue.
    """
    first, second = list(first), list(second)
    if _letters_differ(first, second):
        return False
    pairs = _clashes(first, second, arcsec)
    if not pairs or any(_may_be_a_wide_pair(one, other, arcsec) for one, other in pairs):
        return False
    if arcsec <= CATALOGUE_ARCSEC:
        return True
    return any(
        names.is_designation(key) and names.catalogue(key) not in _CROWDED for key, _ in pairs
    )


def are_in_one_system(first: Iterable[str], second: Iterable[str]) -> bool:
    """Whether two sets of keys name two stars of one system, as `16 Cyg A` and `16 Cyg B` do."""
    return any(
        names.system(one) == names.system(other) and _letters_differ([one], [other])
        for one, other in product(filter(names.component, first), second)
    )


def exclusive_series(keys: pd.Series) -> pd.Series:
    """The series of each key, such that two identities in one series are surely two stars.

    It is missing for a key of a survey that may give one star two names.
    """
    keys = keys.astype("string").reset_index(drop=True)
    # A survey's millions of keys need no parsing: the series is their first word.
    series = keys.str.replace(" .*", "", regex=True)
    is_plain = (keys.str.fullmatch(ALREADY_A_KEY) & ~keys.str.startswith("GJ ")).fillna(False)
    others = keys[~is_plain].dropna()
    series[others.index] = [_series(key) for key in others.tolist()]
    return series.mask(series.isin(_WITH_DUPLICATES))


def _letters_differ(first: list[str], second: list[str]) -> bool:
    """Whether both stars have the letter of a component, and share none."""
    ones = {names.component(key)[:1] for key in first} - {""}
    others = {names.component(key)[:1] for key in second} - {""}
    return bool(ones and others and ones.isdisjoint(others))


def _clashes(first: list[str], second: list[str], arcsec: float) -> list[tuple[str, str]]:
    """The pairs of identities by which a series tells two stars apart.

    A series does so if both stars are in it and they share no entry.
    """
    ones, others = _by_series(first), _by_series(second)
    pairs: list[tuple[str, str]] = []
    for series in ones.keys() & others.keys():
        if not ones[series].isdisjoint(others[series]):
            continue
        if arcsec <= _DUPLICATE_ARCSEC and _may_be_duplicates(ones[series] | others[series]):
            continue
        pairs += product(ones[series], others[series])
    return pairs


def _by_series(keys: list[str]) -> dict[str, set[str]]:
    """The identities that a star has in each series."""
    entries = defaultdict(set)
    for key in keys:
        identity = names.identity(key)
        entries[_series(key)].add(identity)
        entries[_series(identity)].add(identity)
    return entries


def _series(key: str) -> str:
    """The series to which a key belongs."""
    if re.fullmatch(r"[\d .+]+", names.system(key)):
        return "bare numbers"
    if key.startswith("GAIADR "):  # Each release numbers the stars anew.
        return " ".join(key.split()[:2])
    if re.match(r"GJ 9\d{3}\b", key):  # Woolley's numbers. Many of his stars have Gliese's too.
        return "Woolley"
    return names.catalogue(key)


def _may_be_duplicates(keys: set[str]) -> bool:
    """Whether all the keys are of surveys that may give one star two names."""
    return all(
        names.catalogue(key) in _WITH_DUPLICATES and names.is_designation(key) for key in keys
    )


def _may_be_a_wide_pair(one: str, other: str, arcsec: float) -> bool:
    """Whether two keys are of one system, or have numbers as close as those of a wide pair."""
    one, other = names.system(one), names.system(other)
    if one == other:
        return True
    prefix, _, number = one.rpartition(" ")
    other_prefix, _, other_number = other.rpartition(" ")
    if prefix != other_prefix or not (number.isdecimal() and other_number.isdecimal()):
        return False
    is_zone = prefix.startswith(("BD", "CD", "CPD"))
    most = _NEIGHBOURING_IN_ZONE if is_zone else _NEIGHBOURING_NUMBERS.get(prefix, 0)
    return arcsec > _UNRESOLVED_ARCSEC and abs(int(number) - int(other_number)) <= most
