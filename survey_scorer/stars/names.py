"""Star names as observers type them, reduced to keys that can be compared."""

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from pathlib import PurePosixPath

from survey_scorer.spectra.observation import PLACEHOLDER

# Each entry is the IAU abbreviation and the genitive.
_CONSTELLATIONS = """
And Andromedae; Ant Antliae; Aps Apodis; Aqr Aquarii; Aql Aquilae; Ara Arae; Ari Arietis;
Aur Aurigae; Boo Bootis; Cae Caeli; Cam Camelopardalis; Cnc Cancri; CVn Canum Venaticorum;
CMa Canis Majoris; CMi Canis Minoris; Cap Capricorni; Car Carinae; Cas Cassiopeiae; Cen Centauri;
Cep Cephei; Cet Ceti; Cha Chamaeleontis; Cir Circini; Col Columbae; Com Comae Berenices;
CrA Coronae Australis; CrB Coronae Borealis; Crv Corvi; Crt Crateris; Cru Crucis; Cyg Cygni;
Del Delphini; Dor Doradus; Dra Draconis; Equ Equulei; Eri Eridani; For Fornacis; Gem Geminorum;
Gru Gruis; Her Herculis; Hor Horologii; Hya Hydrae; Hyi Hydri; Ind Indi; Lac Lacertae; Leo Leonis;
LMi Leonis Minoris; Lep Leporis; Lib Librae; Lup Lupi; Lyn Lyncis; Lyr Lyrae; Men Mensae;
Mic Microscopii; Mon Monocerotis; Mus Muscae; Nor Normae; Oct Octantis; Oph Ophiuchi; Ori Orionis;
Pav Pavonis; Peg Pegasi; Per Persei; Phe Phoenicis; Pic Pictoris; Psc Piscium;
PsA Piscis Austrini; Pup Puppis; Pyx Pyxidis; Ret Reticuli; Sge Sagittae; Sgr Sagittarii;
Sco Scorpii; Scl Sculptoris; Sct Scuti; Ser Serpentis; Sex Sextantis; Tau Tauri; Tel Telescopii;
Tri Trianguli; TrA Trianguli Australis; Tuc Tucanae; UMa Ursae Majoris; UMi Ursae Minoris;
Vel Velorum; Vir Virginis; Vol Volantis; Vul Vulpeculae
"""
# Each entry is SIMBAD's spelling, then the others. `lamda` is Unicode's.
_GREEK = """
alf alp alpha alfa; bet beta; gam gamma; del delta; eps epsilon; zet zeta; eta; tet the theta;
iot iota; kap kappa; lam lambda lamda; mu; nu; ksi xi; omi omicron; pi; rho; sig sigma; tau;
ups upsilon; phi; chi khi; psi; ome omega
"""
_CATALOGUES = "HD HDE; HIP HIC; HR; GJ Gl Gliese; LHS; LTT; SAO; TIC; KIC; EPIC; DESI"
#: After these names a small letter is always a planet.
_SURVEYS = "WASP; HAT-P; HATS; CoRoT; Kepler; K2; KOI; TOI; KELT; NGTS; XO; TrES; Qatar; MASCARA"

#: These name a star after its position, so one star can have several names that differ a little.
_BY_POSITION = ("LAMOST", "SDSS")

#: Alpha Centauri's stars are closer together than a telescope points, and among the most observed.
_SAME_STAR = (
    ("HD 128620", "alf Cen A", "HIP 71683", "HR 5459", "GJ 559 A"),
    ("HD 128621", "alf Cen B", "HIP 71681", "HR 5460", "GJ 559 B"),
    ("GJ 551", "HIP 70890", "alf Cen C", "PROXIMA", "PROXIMACEN", "PROXIMACENTAURI"),
)
BUILT_IN_ALIASES = {name.removesuffix(" A"): same[0] for same in _SAME_STAR for name in same}
#: The constellations' abbreviations that are also common in the names of files.
_COMMON_WORDS = "and per for vel tel oct col ind cam nor del mon lib com cap ser ret"
#: As in ESO's `target_name`.
_LONGEST_NAME = 256
_PREFERENCE = ("HD", "Bayer", "Flamsteed", "variable", "GJ", "HIP", "HR")
_DECORATION = re.compile(
    r"(?i)^(?:V?\*+|NAME)\s+|(?:[\s_-](?:std|rv|standard|test))+$|'s(?: star)?$"
)


def _squash(text: str) -> str:
    return re.sub(r"[\s_-]", "", text).lower()


def _spellings(entries: str) -> dict[str, str]:
    rows = [entry.split() for entry in entries.split(";")]
    return {_squash(word): row[0] for row in rows for word in row}


def _any_of(words: Iterable[str]) -> str:
    return "|".join(sorted(words, key=len, reverse=True))


_GAP = r"[\s_-]*"
_GENITIVES = dict(entry.strip().split(" ", 1) for entry in _CONSTELLATIONS.split(";"))
_CONSTELLATION = {
    _squash(word): short for short, long in _GENITIVES.items() for word in (short, long)
}
_LETTER, _SURVEY = _spellings(_GREEK), _spellings(_SURVEYS)
PLANET_SURVEYS = frozenset(_SURVEY.values())
_CATALOGUE = _spellings(_CATALOGUES) | _SURVEY
_DESIGNATION = re.compile(
    rf"""(?ix)(?<![a-z0-9])(?:
        (?P<catalogue>HAT{_GAP}P|{_any_of(_CATALOGUE)}){_GAP}(?P<number>\d+)(?P<tenth>\.\d(?!\d))?
      | (?P<survey>{_any_of(_BY_POSITION)}){_GAP}J(?P<place>\d{{6}}\.\d+[+-]\d{{6}}(?:\.\d+)?)
      | (?P<atlas>BD|CD|CPD)\s*(?P<sign>[+-])\s*(?P<zone>\d\d?)[\s_°-]*(?P<entry>\d+)
      | (?: (?P<greek>{_any_of(_LETTER)})\.?{_GAP}0?(?P<index>[1-9])?
          | (?P<flamsteed>\d{{1,3}})
          | (?P<variable>V\d+|(?-i:[A-Z]{{1,2}}|[a-z]{{1,2}}))
        ){_GAP}
        (?P<constellation>{_any_of(w.replace(" ", _GAP) for p in _GENITIVES.items() for w in p)})
        (?=(?:AB|[A-D])?(?-i:[a-h])?(?![a-z0-9]))
    )(?:{_GAP}(?P<component>(?-i:AB|ab)|[A-D]|(?<=\d)[NS]|(?-i:(?<=\d\s)[NS]))(?-i:[a-h])?(?![a-z0-9]))?"""
)
#: A name of this form is its own and only key. Surveys write millions, which need no parsing.
OWN_KEY = (
    rf"(?:{_any_of(_spellings(_CATALOGUES).values())}) [1-9][0-9]{{0,24}}"
    rf"|(?:{_any_of(_BY_POSITION)}) J[0-9]{{6}}\.[0-9]{{1,9}}[+-][0-9]{{6}}(?:\.[0-9]{{1,9}})?"
)


def star_key(name: object) -> str | None:
    """The best designation in a name: `hd075732` and `HD-75732_std` both give `HD 75732`."""
    return next(iter(star_keys(name)), None)


def star_keys(name: object) -> tuple[str, ...]:
    """Every designation in a name, best first; none for a missing name or a placeholder.

    Text that follows no known catalogue gives one key, without its case and punctuation.
    Names may be listed as `HD 10700 = tau Cet`.
    """
    if not isinstance(name, str):
        return ()
    keys = {key for part in name.split(" = ") for key in _keys(part)}
    return tuple(sorted(keys, key=preference))


def file_stem(source: str) -> str:
    """A spectrum's file name, less its suffixes."""
    name = PurePosixPath(source).name
    return re.sub(r"(?i)(?:\.(?:fits?|fts|fz|gz|bz2|z))+$", "", name) or source


def designation_in_file(source: str) -> str | None:
    """What names a star whose header gives no name and no position."""
    stem = file_stem(source)
    text = _plain_text(stem)
    words = {_designation(m) for m in _DESIGNATION.finditer(text) if _may_be_words(m)}
    return next((key for key in star_keys(stem) if is_designation(key) and key not in words), None)


@lru_cache(maxsize=2**18)
def is_designation(key: str) -> bool:
    """Whether a key follows a known catalogue, and so is fit to be shown."""
    match = _DESIGNATION.fullmatch(key)
    return match is not None and _designation(match) == key


@lru_cache(maxsize=2**18)
def catalogue(key: str) -> str:
    """What a key is an entry of. Two different entries of one catalogue are two stars."""
    if is_designation(key) and (match := _DESIGNATION.fullmatch(key)):
        kinds = {"greek": "Bayer", "flamsteed": "Flamsteed", "variable": "variable"}
        listed = match["atlas"] or match["catalogue"] or match["survey"]
        return listed or next(kind for group, kind in kinds.items() if match[group])
    return key.split()[0] if key[0].isalpha() else " ".join(key.split()[:2])


def preference(key: str) -> tuple[bool, int, bool, str]:
    """Sorts the names of one star, the most widely used first."""
    kind = catalogue(key)
    place = _PREFERENCE.index(kind) if kind in _PREFERENCE else len(_PREFERENCE)
    return not is_designation(key), place, not component(key), key


def component(key: str) -> str:
    """The letter of a star within a multiple system, or an empty string."""
    last = key.rpartition(" ")[2]
    return last if last != key and last in ("A", "AB", "B", "C", "D", "N", "S") else ""


def system(key: str) -> str:
    """A key without its component's letter."""
    return key.rpartition(" ")[0] if component(key) else key


def identity(key: str) -> str:
    """What two keys share if they name one star. A name with no letter means the primary."""
    primary = key.removesuffix(" AB").removesuffix(" A")
    return BUILT_IN_ALIASES.get(primary, primary)


def is_companion(keys: Iterable[str]) -> bool:
    """Whether the names say that a star is not the primary of its system."""
    return any(component(key)[:1] not in ("", "A") for key in keys)


@lru_cache(maxsize=2**16)
def _keys(name: str) -> tuple[str, ...]:
    text = _plain_text(name)
    if PLACEHOLDER.fullmatch(text):
        return ()
    if keys := tuple(filter(None, map(_designation, _DESIGNATION.finditer(text)))):
        return keys
    letter = re.search(r"(?:[\s_-]|(?<=[a-z0-9])(?=[A-D]))(AB|[A-Da-d])$", text)
    stem = re.sub(r"(?<=[^\W\d])[\W_]+(?=[^\W\d])", "", text[: letter.start()] if letter else text)
    words = re.findall(r"\d+(?:\.\d+)?|[^\W\d_]+|\+", stem.upper())
    words = [re.sub(r"^0+(?=\d)", "", word) for word in words]
    key = " ".join([*words, letter[1].upper()] if letter else words)
    return (key,) if key else ()


def _plain_text(name: str) -> str:
    """A name in Latin letters, without what observers and SIMBAD put around it."""
    text = name[:_LONGEST_NAME]
    if not text.isascii():
        text = "".join(map(_latin, unicodedata.normalize("NFKD", text)))
    return _DECORATION.sub("", text.strip())


def _may_be_words(match: re.Match[str]) -> bool:
    """Whether a designation in a file's name may be ordinary words: `gaps` is not G Aps."""
    constellation, letters = match["constellation"], match["variable"] or ""
    if not constellation or _squash(constellation) not in map(_squash, _GENITIVES):
        return False
    if constellation == _CONSTELLATION[_squash(constellation)] and not letters.islower():
        return False  # Only a star's name is spelt with those capitals.
    is_whole = match[0] == match.string
    is_common = constellation.lower() in _COMMON_WORDS.split()
    if letters.isalpha():
        is_one_word = match.end("variable") == match.start("constellation")
        return is_one_word or is_common or not (match.start() == 0 or letters.isupper())
    return is_common and not is_whole


def _latin(character: str) -> str:
    name = unicodedata.name(character, "")
    if name.startswith("GREEK") and "LETTER" in name:
        return name.split()[-1].lower()
    if unicodedata.category(character) == "Pd" or name == "MINUS SIGN":
        return "-"
    return "" if "\u0300" <= character <= "\u036f" else character


def _designation(match: re.Match[str]) -> str | None:
    letter = match["component"] or ""
    word = match[0]
    if match["variable"] and word.isalpha() and (word.istitle() or (letter and word.isupper())):
        return None  # Spica is not S Pic A.
    survey = _squash(match["catalogue"] or "") in _SURVEY
    if letter.islower() and letter != "a" and (survey or not match.string.islower()):
        letter = ""  # `HD 189733 b` is how an observer names the star during a transit.
    if match["catalogue"]:
        prefix = _CATALOGUE[_squash(match["catalogue"])]
        tenth = match["tenth"] if prefix == "GJ" and match["tenth"] else ""
        name = f"{prefix}{'-' if survey else ' '}{int(match['number'])}{tenth}"
    elif match["survey"]:
        name = f"{match['survey'].upper()} J{match['place']}"
    elif match["atlas"]:
        name = f"{match['atlas'].upper()}{match['sign']}{match['zone']:0>2} {int(match['entry'])}"
    elif not letter and re.match(rf"{_GAP}\d", match.string[match.end() :]):
        return None  # `eta Cha 5` is a member of the cluster around eta Cha.
    else:
        if match["greek"]:
            first = _LETTER[match["greek"].lower()] + (match["index"] or "")
        else:
            first = re.sub(r"(?<!\d)0+(?=\d)", "", match["flamsteed"] or match["variable"].upper())
        name = f"{first} {_CONSTELLATION[_squash(match['constellation'])]}"
    return f"{name} {letter.upper()}".strip()
