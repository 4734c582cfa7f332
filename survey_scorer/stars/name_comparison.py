"""What the names of two stars say about whether they can be one."""

import re
from collections import defaultdict
from collections.abc import Iterable

import pandas as pd

from survey_scorer.stars import names
from survey_scorer.stars.astrometry import CATALOGUE_ARCSEC

#: These may give one star two names: after two measured positions, or in two programmes.
_WITH_TWINS = ("LAMOST", "SDSS", "DESI")
#: A survey's two names for one star are no further apart than this.
_TWIN_ARCSEC = 3.0
#: Catalogues so deep that a telescope's pointing often has two of their stars in reach.
_CROWDED = (*_WITH_TWINS, "TIC", "KIC", "EPIC")
#: These are numbered along the sky, so the two stars of a wide pair differ by no more than this.
_NEIGHBOURING_NUMBERS = {"HD": 50, "HIP": 25, "HR": 2, "SAO": 5, "LHS": 1, "LTT": 1}
#: Two stars that are closer than this fall into one fibre.
_UNRESOLVED_ARCSEC = 2.0


def are_different_stars(first: Iterable[str], second: Iterable[str], *, arcsec: float = 0) -> bool:
    """Whether two sets of keys cannot be names of one star, if they lie `arcsec` apart."""
    first, second = list(first), list(second)
    return _letters_differ(first, second) or bool(_clashes(first, second, arcsec))


def are_unrelated_stars(first: Iterable[str], second: Iterable[str], *, arcsec: float) -> bool:
    """Whether the names are of two stars that would not be found `arcsec` from each other.

    The stars of a binary are not strangers, and nor are neighbours in a deep catalogue.
    """
    first, second = list(first), list(second)
    if _letters_differ(first, second):
        return False
    pairs = [
        (one, other)
        for ones, others in _clashes(first, second, arcsec)
        for one in ones
        for other in others
    ]
    if any(_are_neighbours(one, other, arcsec) for one, other in pairs):
        return False
    return any(
        arcsec <= CATALOGUE_ARCSEC
        or (names.is_designation(key) and names.catalogue(key) not in _CROWDED)
        for key, _ in pairs
    )


def are_in_one_system(first: Iterable[str], second: Iterable[str]) -> bool:
    """Whether the names are those of two stars of one system, as `16 Cyg A` and `16 Cyg B` are."""
    second = list(second)
    return any(
        names.system(one) == names.system(other) and _letters_differ([one], [other])
        for one in first
        if names.component(one)
        for other in second
    )


def exclusive_series(keys: pd.Series) -> pd.Series:
    """For each key, a label that it shares only with keys of other stars, or of the same identity.

    It is missing where a star may have two names of the kind.
    """
    keys = keys.astype("string").reset_index(drop=True)
    is_plain = (keys.str.fullmatch(names.OWN_KEY) & ~keys.str.startswith("GJ ")).fillna(False)
    parsed = keys[~is_plain].dropna()
    series = keys.str.replace(" .*", "", regex=True)
    series[parsed.index] = [_series(key) for key in parsed.tolist()]
    return series.mask(series.isin(_WITH_TWINS))


def _letters_differ(first: list[str], second: list[str]) -> bool:
    ones, others = ({names.component(key)[:1] for key in keys} - {""} for keys in (first, second))
    return bool(ones and others and ones.isdisjoint(others))


def _clashes(first: list[str], second: list[str], arcsec: float) -> list[tuple[set[str], set[str]]]:
    """The entries of the two, for each series in which both have some and share none."""
    ones, others = _by_series(first), _by_series(second)
    return [
        (ones[series], others[series])
        for series in ones.keys() & others.keys()
        if ones[series].isdisjoint(others[series])
        and not (arcsec <= _TWIN_ARCSEC and _may_be_twins(ones[series] | others[series]))
    ]


def _by_series(keys: list[str]) -> dict[str, set[str]]:
    entries = defaultdict(set)
    for key in keys:
        identity = names.identity(key)
        entries[_series(key)].add(identity)
        entries[_series(identity)].add(identity)
    return entries


def _series(key: str) -> str:
    """The list of names to which a key belongs, and in which a star has only one."""
    if re.fullmatch(r"[\d .+]+", names.system(key)):
        return "bare numbers"
    if key.startswith("GAIADR "):  # Each release numbers the stars anew.
        return " ".join(key.split()[:2])
    if re.match(r"GJ 9\d{3}\b", key):  # Woolley's numbers. Many of his stars have Gliese's too.
        return "Woolley"
    return names.catalogue(key)


def _may_be_twins(keys: set[str]) -> bool:
    return all(names.catalogue(key) in _WITH_TWINS and names.is_designation(key) for key in keys)


def _are_neighbours(one: str, other: str, arcsec: float) -> bool:
    one, other = names.system(one), names.system(other)
    if one == other:
        return True
    (prefix, _, number), (other_prefix, _, other_number) = (k.rpartition(" ") for k in (one, other))
    if prefix != other_prefix or not (number.isdecimal() and other_number.isdecimal()):
        return False
    is_zone = prefix.startswith(("BD", "CD", "CPD"))
    most = 2 if is_zone else _NEIGHBOURING_NUMBERS.get(prefix, 0)
    return arcsec > _UNRESOLVED_ARCSEC and abs(int(number) - int(other_number)) <= most
