"""Probes, by which a moved file is recognised. A probe is a digest of a few pieces of a file."""

from collections.abc import Iterable

import xxhash

from survey_scorer.spectra.content import Content

#: The first piece holds the cards that name the star, and the others fall among the data.
HEAD_BYTES = 8640
SAMPLE_BYTES = 1024
SAMPLES = 4


def probe_ranges(size: int) -> list[tuple[int, int]]:
    """The start and end of each piece that is probed in a file of `size` bytes."""
    ranges = [(0, HEAD_BYTES)]
    for number in range(1, SAMPLES + 1):
        start = size * number // (SAMPLES + 1)
        ranges.append((start, start + SAMPLE_BYTES))
    return [(start, min(end, size)) for start, end in ranges if start < size]


def probe_pieces(pieces: Iterable[bytes]) -> str:
    """The probe of a file, from the bytes of each of its `probe_ranges`."""
    return xxhash.xxh3_64_hexdigest(b"".join(pieces))


def probe_content(content: Content) -> str:
    """The probe of a file, from its content."""
    return probe_pieces(content[start:end] for start, end in probe_ranges(len(content)))
