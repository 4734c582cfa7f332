"""Tells which spectrograph an instrument's label names, and when its zero point moved."""

import re

#: The label of velocities whose table does not name their instrument.
UNKNOWN = "unknown"
#: For each well-known spectrograph, a pattern for the ways in which it is written.
_SPELLINGS = {
    "HARPS-N": r"HARPS?[\s_-]?N(?:ORTH)?(?![A-Z])",
    "HARPS": r"HARPS|EGGS",
    "ESPRESSO": r"ESPRESSO",
    "CORALIE": r"CORALIE|COR(?=\d\d)",
    "KPF": r"KPF",
    "HIRES": r"HIRES|KECK",
    "SOPHIE": r"SOPHIE",
    "PFS": r"PFS",
    **{name: f"{name}(?![A-Z])" for name in ("FEROS", "UVES", "ELODIE", "FIES", "NEID", "EXPRES")},
    **{name: f"{name}(?![A-Z])" for name in ("APF", "LAMOST", "SDSS", "BOSS", "DESI")},
}
#: Matches any of those at the start of a word. It has one group for each, in their order.
_MENTION = re.compile("|".join(f"(?<![A-Z])({pattern})" for pattern in _SPELLINGS.values()))
#: The MJD of each change, at a time when the spectrograph was not observing, and its year.
ZERO_POINT_CHANGES = {
    "HARPS": ((57168.5, 2015), (59000.5, 2020)),  # new fibres; warmed up during the shutdown
    "ESPRESSO": ((58654.5, 2019),),  # a new fibre link
    "CORALIE": ((54225.5, 2007), (56970.5, 2014), (60598.6, 2024)),
    "HIRES": ((53230.0, 2004),),  # a new detector
    "SOPHIE": ((55725.5, 2011),),  # octagonal fibres
    "PFS": ((58150.5, 2018),),  # a new detector
}


def known_spectrograph(text: str) -> str | None:
    """The first well-known spectrograph that a label or a file's name mentions, if any."""
    match = _MENTION.search(text.upper())
    return list(_SPELLINGS)[match.lastindex - 1] if match and match.lastindex else None


def spectrograph(label: str) -> str:
    """The spectrograph of a label: `HARPS03 3.5` and `harps_pre` both give `HARPS`.

    One that is not well known is named by its label, without a suffix such as ` (3.5)` or ` #2`.
    """
    if label.partition(" ")[0] == UNKNOWN:
        return UNKNOWN
    return known_spectrograph(label) or re.sub(r" [(#].*", "", label).casefold()
