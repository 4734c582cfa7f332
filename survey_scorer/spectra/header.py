"""The cards of a FITS header. A card that cannot be parsed counts as absent."""

import math
import re
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

CARD_BYTES = 80

_VALUE = re.compile(
    r"""[^=]*=\s*
    (?: '(?P<string>[^']*(?:''[^']*)*)'
      | (?P<truth>[TF])
      | (?P<number>[+-]?(?:\d+\.?\d*|\.\d+)(?:[DEde][+-]?\d+)?)
    )\s*(?:/(?P<comment>.*))?""",
    re.VERBOSE | re.DOTALL,
)


def keywords(cards: bytes | memoryview) -> NDArray[np.uint64]:
    """The first eight bytes of each whole card, as a number, which compares faster than text."""
    return np.ndarray(len(cards) // CARD_BYTES, "<u8", cards, strides=CARD_BYTES)


def as_word(eight_bytes: bytes) -> int:
    """Turn eight bytes into the number that `keywords` gives for them."""
    return int.from_bytes(eight_bytes, "little")


class Header:
    """The cards of an HDU, with any that it inherits from the primary header.

    A HARPS header has 3,000 cards and we want a dozen, so only those asked for are parsed. A
    keyword of over eight letters, or with a space, is looked for among the HIERARCH cards.
    """

    def __init__(self, cards: bytes) -> None:
        self._cards = cards
        self._inherited: Header | None = None
        self._texts: dict[str, str | None] = {}
        names = keywords(cards)
        self._count = names.size
        (plain,) = (names != as_word(b"HIERARCH")).nonzero()
        plain = plain[::-1]  # so that of two cards with one keyword, the first is kept
        self._places = dict(zip(names[plain].tolist(), plain.tolist(), strict=True))
        """The index of each card that is not HIERARCH, by its keyword as a number."""

    def over(self, inherited: "Header") -> "Header":
        """Make a header of these cards that looks in `inherited` for any keyword it lacks."""
        header = object.__new__(Header)  # this shares the index of cards, and so is quick
        vars(header).update(vars(self), _inherited=inherited, _texts={})
        return header

    def text(self, keyword: str) -> str | None:
        """A card's value as stripped text, or None. A truth value is `True` or `False`."""
        if keyword not in self._texts:
            card = self._card(keyword)
            self._texts[keyword] = _text_of(card) if card else None
        return self._texts[keyword]

    def upper(self, keyword: str) -> str:
        """A card's value in capitals, or an empty string if there is none."""
        return (self.text(keyword) or "").upper()

    def number(self, keyword: str) -> float | None:
        """A card's value as a finite number, even if it is in quotes, or else None."""
        text = self.text(keyword)
        if text is None:
            return None
        try:
            value = float(text.upper().replace("D", "E"))
        except ValueError:
            return None
        return value if math.isfinite(value) else None

    def comment(self, keyword: str) -> str:
        """A card's comment, which often gives its unit, or an empty string."""
        card = self._parse(keyword)
        return (card["comment"] or "") if card else ""

    def continued(self, prefix: str) -> str:
        """The long text that IRAF spreads over numbered cards, as `WAT2_001` and `WAT2_002`."""
        parts: list[str] = []
        while card := self._parse(f"{prefix}{len(parts) + 1:03}"):
            parts.append((card["string"] or "").ljust(68))
        return "".join(parts)

    def _parse(self, keyword: str) -> re.Match[str] | None:
        return _match(self._card(keyword) or b"")

    def _card(self, keyword: str) -> bytes | None:
        """The bytes of a keyword's card, from this header or the inherited one."""
        word = _plain_word(keyword)
        place = self._find_hierarch(keyword) if word is None else self._places.get(word)
        if place is None:
            return self._inherited._card(keyword) if self._inherited else None
        return self._cards[place * CARD_BYTES : (place + 1) * CARD_BYTES]

    def _find_hierarch(self, keyword: str) -> int | None:
        """The index of the HIERARCH card with a keyword, or None."""
        if len(self._places) == self._count:  # there is no HIERARCH card
            return None
        # Comparing the keyword's last eight bytes with every card's is much faster than searching
        # all the text. Only the cards that agree there are compared in full.
        card = b"HIERARCH " + keyword.encode()
        offset = min(len(card), CARD_BYTES) - 8
        words = np.ndarray(self._count, "<u8", self._cards, offset, CARD_BYTES)
        (candidates,) = (words == as_word(card[offset : offset + 8])).nonzero()
        for place in candidates.tolist():
            start = place * CARD_BYTES
            if self._cards[start : start + CARD_BYTES].partition(b"=")[0].rstrip() == card:
                return place
        return None


@lru_cache(maxsize=1024)
def _plain_word(keyword: str) -> int | None:
    """What `keywords` gives for a keyword's card, or None if that would be a HIERARCH card."""
    name = keyword.encode()
    return as_word(name.ljust(8)) if len(name) <= 8 and b" " not in name else None


def _match(card: bytes) -> re.Match[str] | None:
    return _VALUE.fullmatch(card.decode("latin-1"))


@lru_cache(maxsize=1024)
def _text_of(card: bytes) -> str | None:
    """A card's value as text. It is cached, since the files of one survey share most cards."""
    parts = _match(card)
    if not parts:
        return None
    string, truth, number, _ = parts.groups()
    if truth:
        return str(truth == "T")
    return number or string.replace("''", "'").strip() or None
