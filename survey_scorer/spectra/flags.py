"""Reasons to doubt a score. A flagged spectrum keeps its row, but gives its star no rank."""

import re
from pathlib import PurePosixPath

from survey_scorer.spectra.measurements import Measurements

LOW_SNR = 20.0
#: A gap has no lines, so it looks metal-poor: in the starter, 0.01 dex for 1% and 0.2 for 9%.
FULL_COVERAGE = 0.99

#: The Sun, and the bodies that observers point at to get its light.
SUNLIGHT = frozenset(
    "sun helios sky daysky twilight moon ganymede europa callisto titan "  # noqa: SIM905
    "vesta ceres pallas juno hebe iris asteroid venus mars jupiter saturn".split()
)


def quality_flags(measured: Measurements, *, coverage: float, out_of_domain: bool) -> list[str]:
    raised = {
        "out_of_domain": out_of_domain,
        "low_snr": measured.snr < LOW_SNR,
        "no_velocity": measured.rv_kms is None,
        "double_lined": measured.double_lined,
        "partial_coverage": coverage < FULL_COVERAGE,
    }
    return [name for name, is_raised in raised.items() if is_raised]


def is_sunlight(star: str | None, source: str = "") -> bool:
    """Whether the target's name, or without one the file's, says that this is the Sun.

    A target is judged by its first word: `Vesta 2011` is sunlight and `HD 10700 sky` is not.
    """
    words = re.findall("[a-z]+", (star or PurePosixPath(source).name).lower())
    if star:
        # Alone these name sunlight; followed by more they are a variable star, or a solar twin.
        return words in (["io"], ["solar"], ["solar", "spectrum"]) or bool(SUNLIGHT & {*words[:1]})
    return bool(SUNLIGHT & ({*words} - {"sky"}))
