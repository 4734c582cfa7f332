"""Reduces star names, as observers type them, to keys that can be compared."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePosixPath

from survey_scorer.spectra.observation import PLACEHOLDER
from survey_scorer.stars.designations import (
    DESIGNATION,
    SURVEY_SPELLINGS,
    catalogue_of_match,
    key_of_match,
    may_be_words,
)

#: The catalogues that are surveys for planets, such as WASP.
PLANET_SURVEYS = frozenset(SURVEY_SPELLINGS.values())
#: Alpha Centauri's stars are closer together than a telescope points, and among the most observed.
_SAME_STAR = (
    ("HD 128620", "alf Cen A", "HIP 71683", "HR 5459", "GJ 559 A"),
    ("HD 128621", "alf Cen B", "HIP 71681", "HR 5460", "GJ 559 B"),
    ("GJ 551", "HIP 70890", "alf Cen C", "PROXIMA", "PROXIMACEN", "PROXIMACENTAURI"),
)
#: The identity of each key of those stars.
BUILT_IN_ALIASES = {name.removesuffix(" A"): same[0] for same in _SAME_STAR for name in same}
#: A name is cut to this many characters, which is the most that ESO's `target_name` holds.
_LONGEST_NAME = 256
#: The catalogues by which a star is named, the most widely used first.
_PREFERENCE = ("HD", "Bayer", "Flamsteed", "variable", "GJ", "HIP", "HR")
#: What SIMBAD puts before a name, and what observers put after one.
_DECORATION = re.compile(
    r"(?i)^(?:V?\*+|NAME)\s+|(?:[\s_-](?:std|rv|standard|test))+$|'s(?: star)?$"
)


def star_key(name: object) -> str | None:
    """The best key in a name: `hd075732` and `HD-75732_std` both give `HD 75732`."""
    return next(iter(star_keys(name)), None)


def star_keys(name: object) -> tuple[str, ...]:
    """Every key in a name, best first. A missing name or a placeholder has none.

    Text that follows no known catalogue gives one key, without its case and punctuation.
    Names may be listed as `HD 10700 = tau Cet`.
    """
    if not isinstance(name, str):
        return ()
    keys = {key for part in name.split(" = ") for key in _keys(part)}
    return tuple(sorted(keys, key=preference))


def file_stem(source: str) -> str:
    """The name of a spectrum's file, without its folder and its suffixes."""
    name = PurePosixPath(source).name
    return re.sub(r"(?i)(?:\.(?:fits?|fts|fz|gz|bz2|z))+$", "", name) or source


def designation_in_file(source: str) -> str | None:
    """The best designation in a file's name, if it has one that cannot be ordinary words."""
    stem = file_stem(source)
    matches = DESIGNATION.finditer(_plain_text(stem))
    doubtful = {key_of_match(match) for match in matches if may_be_words(match)}
    for key in star_keys(stem):
        if is_designation(key) and key not in doubtful:
            return key
    return None


@lru_cache(maxsize=2**18)
def is_designation(key: str) -> bool:
    """Whether a key follows a known catalogue, and so is fit to be shown."""
    match = DESIGNATION.fullmatch(key)
    return match is not None and key_of_match(match) == key


@lru_cache(maxsize=2**18)
def catalogue(key: str) -> str:
    """The catalogue that a key is an entry of, such as `HD` or `Bayer`.

    For a catalogue that is not known here, it is the key's first word. If that is a number, as in
    `2 MASS`, it is the first two.
    """
    match = DESIGNATION.fullmatch(key)
    if match and is_designation(key):
        return catalogue_of_match(match)
    words = key.split()
    return words[0] if key[0].isalpha() else " ".join(words[:2])


def preference(key: str) -> tuple[bool, int, bool, str]:
    """A value by which to sort the keys of one star, so that the most widely used is first."""
    kind = catalogue(key)
    place = _PREFERENCE.index(kind) if kind in _PREFERENCE else len(_PREFERENCE)
    return not is_designation(key), place, not component(key), key


def component(key: str) -> str:
    """The letter of a star within a multiple system, or an empty string."""
    last = key.rpartition(" ")[2]
    return last if last != key and last in ("A", "AB", "B", "C", "D", "N", "S") else ""


def system(key: str) -> str:
    """The key of a star's multiple system, which is its own without the component's letter."""
    return key.rpartition(" ")[0] if component(key) else key


def identity(key: str) -> str:
    """The text that two keys share if they name one star. A key with no letter is the primary."""
    primary = key.removesuffix(" AB").removesuffix(" A")
    return BUILT_IN_ALIASES.get(primary, primary)


def is_companion(keys: Iterable[str]) -> bool:
    """Whether a star's keys say that it is not the primary of its system."""
    return any(component(key)[:1] not in ("", "A") for key in keys)


@lru_cache(maxsize=2**16)
def _keys(name: str) -> tuple[str, ...]:
    """The keys in one name, in the order in which they are written."""
    text = _plain_text(name)
    if PLACEHOLDER.fullmatch(text):
        return ()
    found = [key_of_match(match) for match in DESIGNATION.finditer(text)]
    if not any(found):
        found = [_key_of_free_text(text)]
    return tuple(key for key in found if key)


def _key_of_free_text(text: str) -> str:
    """The key of a name that follows no catalogue: `My_star-007B` gives `MYSTAR 7 B`."""
    letter = re.search(r"(?:[\s_-]|(?<=[a-z0-9])(?=[A-D]))(AB|[A-Da-d])$", text)
    if letter:
        text = text[: letter.start()]
    # Punctuation between two letters is dropped, so those make one word however it is typed.
    text = re.sub(r"(?<=[^\W\d])[\W_]+(?=[^\W\d])", "", text)
    words = re.findall(r"\d+(?:\.\d+)?|[^\W\d_]+|\+", text.upper())
    words = [re.sub(r"^0+(?=\d)", "", word) for word in words]
    if letter:
        words.append(letter[1].upper())
    return " ".join(words)


def _plain_text(name: str) -> str:
    """A name in Latin letters, without what observers and SIMBAD put around it."""
    text = name[:_LONGEST_NAME]
    if not text.isascii():
        text = "".join(map(_latin, unicodedata.normalize("NFKD", text)))
    return _DECORATION.sub("", text.strip())


def _latin(character: str) -> str:
    """Spell out a Greek letter, make any dash a hyphen, and drop an accent."""
    name = unicodedata.name(character, "")
    if name.startswith("GREEK") and "LETTER" in name:
        return name.split()[-1].lower()
    if unicodedata.category(character) == "Pd" or name == "MINUS SIGN":
        return "-"
    is_accent = "\u0300" <= character <= "\u036f"
    return "" if is_accent else character
