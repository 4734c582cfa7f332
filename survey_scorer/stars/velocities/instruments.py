"""The spectrograph that an instrument's label names, and the dates when its zero point moved."""

import re

#: The label of velocities whose table does not name their instrument.
UNKNOWN = "unknown"
#: How each spectrograph is written.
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
_MENTION = re.compile(f"(?<![A-Z])(?:({')|('.join(_SPELLINGS.values())}))")
#: The MJD of each change, at a time when the spectrograph was not observing, and its year.
BREAKS = {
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
    """What labels of one spectrograph share: `HARPS03 3.5` and `harps_pre` both give `HARPS`."""
    if label.partition(" ")[0] == UNKNOWN:
        return UNKNOWN
    return known_spectrograph(label) or re.sub(r" [(#].*", "", label).casefold()
