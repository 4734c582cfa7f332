"""The cards of a FITS header. A card that cannot be parsed counts as absent."""

import math
import re

import numpy as np

CARD_BYTES = 80

_VALUE = re.compile(
    r"""[^=]*=\s*
    (?: '(?P<string>(?:[^']|'')*)'
      | (?P<truth>[TF])
      | (?P<number>[+-]?(?:\d+\.?\d*|\.\d+)(?:[DEde][+-]?\d+)?)
    )\s*(?:/(?P<comment>.*))?""",
    re.VERBOSE | re.DOTALL,
)


def keywords(cards: bytes | memoryview) -> np.ndarray:
    """The first eight bytes of each whole card."""
    return np.ndarray(len(cards) // CARD_BYTES, "S8", cards, strides=CARD_BYTES)


class Header:
    """The cards of an HDU, and under them any that it inherits.

    A HARPS header has 3,000 cards and we want a dozen, so only those asked for are parsed.
    A keyword of over eight letters, or with a space, is looked for among the HIERARCH cards.
    """

    def __init__(self, cards: bytes, *, inherit: "Header | None" = None) -> None:
        self._cards, self._inherit = cards, inherit
        names = keywords(cards)
        self._count = names.size
        plain = np.flatnonzero(names != b"HIERARCH")[::-1]  # so that the first of a name counts
        self._places = dict(zip(names[plain].tolist(), (plain * CARD_BYTES).tolist(), strict=True))

    def text(self, keyword: str) -> str | None:
        """The value as text, without the spaces around it. A truth value is `True` or `False`."""
        card = self._parse(keyword)
        if card is None:
            return None
        if card["truth"]:
            return str(card["truth"] == "T")
        return card["number"] or card["string"].replace("''", "'").strip() or None

    def upper(self, keyword: str) -> str:
        """The value in capitals, or an empty string."""
        return (self.text(keyword) or "").upper()

    def number(self, keyword: str) -> float | None:
        """The value as a finite number, also where the file has put it in quotes."""
        try:
            value = float(self.upper(keyword).replace("D", "E"))
        except ValueError:
            return None
        return value if math.isfinite(value) else None

    def comment(self, keyword: str) -> str:
        """What follows the value, which often gives its unit."""
        card = self._parse(keyword)
        return (card["comment"] or "") if card else ""

    def continued(self, prefix: str) -> str:
        """The long text that IRAF spreads over numbered cards, as `WAT2_001` and `WAT2_002`."""
        parts: list[str] = []
        while card := self._parse(f"{prefix}{len(parts) + 1:03}"):
            parts.append((card["string"] or "").ljust(68))
        return "".join(parts)

    def _parse(self, keyword: str) -> re.Match[str] | None:
        start = self._find(keyword.encode())
        if start is None:
            return self._inherit._parse(keyword) if self._inherit else None
        return _VALUE.fullmatch(self._cards[start : start + CARD_BYTES].decode("latin-1"))

    def _find(self, keyword: bytes) -> int | None:
        if len(keyword) <= 8 and b" " not in keyword:
            return self._places.get(keyword.ljust(8))
        # Comparing one word of every card is much faster than searching all the text.
        card = b"HIERARCH " + keyword
        start = min(len(card), CARD_BYTES) - 8
        words = np.ndarray(self._count, "u8", self._cards, start if self._count else 0, CARD_BYTES)
        (likely,) = np.nonzero(words == np.frombuffer(card, "u8", 1, start))
        for place in (likely * CARD_BYTES).tolist():
            if self._cards[place : place + CARD_BYTES].partition(b"=")[0].rstrip() == card:
                return place
        return None
