"""A probe is a digest of a few small pieces of a file, by which a moved file is recognised."""

from collections.abc import Iterable

import xxhash

from survey_scorer.spectra.content import Content

#: The first piece holds the cards that name the star, and the others fall among the data.
HEAD_BYTES, PIECE_BYTES, PIECES = 8640, 1024, 4


def probe_ranges(size: int) -> list[tuple[int, int]]:
    """The start and end of each piece of a file of `size` bytes."""
    starts = [size * number // (PIECES + 1) for number in range(1, PIECES + 1)]
    ranges = [(0, HEAD_BYTES), *((start, start + PIECE_BYTES) for start in starts)]
    return [(start, min(end, size)) for start, end in ranges if start < size]


def probe_pieces(pieces: Iterable[bytes]) -> str:
    return xxhash.xxh3_64_hexdigest(b"".join(pieces))


def probe_content(content: Content) -> str:
    return probe_pieces(content[start:end] for start, end in probe_ranges(len(content)))
