"""The grammar of stellar designations, such as `HD 10700`, `BD-10 3166` and `tau Cet`."""

import re
from collections.abc import Iterable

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
# Each entry is a catalogue's usual prefix, then its other spellings.
_CATALOGUES = "HD HDE; HIP HIC; HR; GJ Gl Gliese; LHS; LTT; SAO; TIC; KIC; EPIC; DESI"
#: Surveys for planets. After one of their names, a small letter is always a planet.
_SURVEYS = "WASP; HAT-P; HATS; CoRoT; Kepler; K2; KOI; TOI; KELT; NGTS; XO; TrES; Qatar; MASCARA"
#: Surveys that name a star after its position, so one star can have names that differ a little.
_BY_POSITION = ("LAMOST", "SDSS")
#: The constellations' abbreviations that are also common in the names of files.
_COMMON_WORDS = "and per for vel tel oct col ind cam nor del mon lib com cap ser ret"


def _squash(text: str) -> str:
    """The text in small letters, without spaces, underscores or hyphens."""
    return re.sub(r"[\s_-]", "", text).lower()


def _spellings(entries: str) -> dict[str, str]:
    """Map each squashed word of some entries to the first word of its entry."""
    rows = [entry.split() for entry in entries.split(";")]
    return {_squash(word): row[0] for row in rows for word in row}


def _any_of(words: Iterable[str]) -> str:
    """A pattern that matches any of the words, and tries the longest first."""
    return "|".join(sorted(words, key=len, reverse=True))


_GAP = r"[\s_-]*"
_GENITIVES = dict(entry.strip().split(" ", 1) for entry in _CONSTELLATIONS.split(";"))
_CONSTELLATION_PATTERNS = [
    word.replace(" ", _GAP) for short, long in _GENITIVES.items() for word in (short, long)
]
# Each of these maps a squashed spelling to the usual one.
_CONSTELLATION = {
    _squash(word): short for short, long in _GENITIVES.items() for word in (short, long)
}
_LETTER = _spellings(_GREEK)
SURVEY_SPELLINGS = _spellings(_SURVEYS)
_CATALOGUE = _spellings(_CATALOGUES) | SURVEY_SPELLINGS

#: Matches a designation of one of four forms, and then any letter of a component or a planet:
#: `HD 10700`, `LAMOST J010203.04+050607.8`, `BD-10 3166`, or a star of a constellation, which is
#: a Bayer (`tau Cet`), a Flamsteed (`51 Peg`) or a variable star's (`V376 Peg`) name.
DESIGNATION = re.compile(
    rf"""(?ix)(?<![a-z0-9])(?:
        (?P<catalogue>HAT{_GAP}P|{_any_of(_CATALOGUE)}){_GAP}(?P<number>\d+)(?P<tenth>\.\d(?!\d))?
      | (?P<survey>{_any_of(_BY_POSITION)}){_GAP}J(?P<place>\d{{6}}\.\d+[+-]\d{{6}}(?:\.\d+)?)
      | (?P<atlas>BD|CD|CPD)\s*(?P<sign>[+-])\s*(?P<zone>\d\d?)[\s_°-]*(?P<entry>\d+)
      | (?: (?P<greek>{_any_of(_LETTER)})\.?{_GAP}0?(?P<index>[1-9])?
          | (?P<flamsteed>\d{{1,3}})
          | (?P<variable>V\d+|(?-i:[A-Z]{{1,2}}|[a-z]{{1,2}}))
        ){_GAP}
        (?P<constellation>{_any_of(_CONSTELLATION_PATTERNS)})
        (?=(?:AB|[A-D])?(?-i:[a-h])?(?![a-z0-9]))
    )(?:{_GAP}(?P<component>(?-i:AB|ab)|[A-D]|(?<=\d)[NS]|(?-i:(?<=\d\s)[NS]))(?-i:[a-h])?(?![a-z0-9]))?"""
)
#: Matches a name that is already its own and only key. Surveys write millions of these, and they
#: need no parsing.
ALREADY_A_KEY = (
    rf"(?:{_any_of(_spellings(_CATALOGUES).values())}) [1-9][0-9]{{0,24}}"
    rf"|(?:{_any_of(_BY_POSITION)}) J[0-9]{{6}}\.[0-9]{{1,9}}[+-][0-9]{{6}}(?:\.[0-9]{{1,9}})?"
)


def key_of_match(match: re.Match[str]) -> str | None:
    """The normal form of a match of `DESIGNATION`, or None if it only looks like a designation."""
    letter = match["component"] or ""
    word = match[0]
    if match["variable"] and word.isalpha() and (word.istitle() or (letter and word.isupper())):
        return None  # Spica is not S Pic A.
    is_planet_survey = _squash(match["catalogue"] or "") in SURVEY_SPELLINGS
    # A name that is all in small letters may have its component's letter in small letters too.
    if letter.islower() and letter != "a" and (is_planet_survey or not match.string.islower()):
        letter = ""  # `HD 189733 b` is how an observer names the star during a transit.

    if match["catalogue"]:
        prefix = _CATALOGUE[_squash(match["catalogue"])]
        separator = "-" if is_planet_survey else " "
        tenth = match["tenth"] if prefix == "GJ" and match["tenth"] else ""
        name = f"{prefix}{separator}{int(match['number'])}{tenth}"
    elif match["survey"]:
        name = f"{match['survey'].upper()} J{match['place']}"
    elif match["atlas"]:
        name = f"{match['atlas'].upper()}{match['sign']}{match['zone']:0>2} {int(match['entry'])}"
    elif not letter and re.match(rf"{_GAP}\d", match.string[match.end() :]):
        return None  # `eta Cha 5` is a member of the cluster around eta Cha.
    else:
        name = _name_in_constellation(match)
    return f"{name} {letter.upper()}".strip()


def catalogue_of_match(match: re.Match[str]) -> str:
    """The prefix of a match of `DESIGNATION`, or else `Bayer`, `Flamsteed` or `variable`."""
    prefix = match["atlas"] or match["catalogue"] or match["survey"]
    if prefix:
        return prefix
    if match["greek"]:
        return "Bayer"
    return "Flamsteed" if match["flamsteed"] else "variable"


def may_be_words(match: re.Match[str]) -> bool:
    """Whether a designation in a file's name may be ordinary words: `gaps` is not G Aps."""
    constellation, letters = match["constellation"], match["variable"] or ""
    if not constellation or _squash(constellation) not in map(_squash, _GENITIVES):
        return False  # Only the abbreviations are short enough to be mistaken.
    if constellation == _CONSTELLATION[_squash(constellation)] and not letters.islower():
        return False  # Only a star's name is spelt with those capitals.
    is_whole = match[0] == match.string
    is_common = constellation.lower() in _COMMON_WORDS.split()
    if letters.isalpha():
        is_one_word = match.end("variable") == match.start("constellation")
        return is_one_word or is_common or not (match.start() == 0 or letters.isupper())
    return is_common and not is_whole


def _name_in_constellation(match: re.Match[str]) -> str:
    """The normal form of a Bayer, Flamsteed or variable star's name, without its component."""
    if match["greek"]:
        first = _LETTER[match["greek"].lower()] + (match["index"] or "")
    else:
        written = match["flamsteed"] or match["variable"].upper()
        first = re.sub(r"(?<!\d)0+(?=\d)", "", written)  # without leading zeros
    return f"{first} {_CONSTELLATION[_squash(match['constellation'])]}"
