"""Reasons to doubt a score. A flagged spectrum keeps its row, but gives its star no rank."""

import math
import re
from pathlib import PurePosixPath

from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS
from survey_scorer.spectra.measurements import Measurements

LOW_SNR = 20.0
#: A gap has no lines, so it looks metal-poor: in the starter, 0.01 dex for 1% and 0.2 for 9%.
FULL_COVERAGE = 0.99
#: Lines are broad beyond both. Blends alone widen a cool dwarf's to 1.25 resolution elements.
BROAD_LINES_ELEMENTS, BROAD_LINES_KMS = 1.35, 50.0

#: The Sun, and the bodies that observers point at to get its light.
SUNLIGHT = frozenset(
    "sun helios sky daysky twilight moon ganymede europa callisto titan "  # noqa: SIM905
    "vesta ceres pallas juno hebe iris asteroid venus mars jupiter saturn".split()
)
#: No name is sunlight unless it has one of these words.
SUNLIGHT_WORDS = SUNLIGHT | {"io", "solar"}
SUN = "sun"


def quality_flags(
    measured: Measurements, *, model_power: float, coverage: float, out_of_domain: bool
) -> list[str]:
    raised = {
        "out_of_domain": out_of_domain,
        "low_snr": measured.snr < LOW_SNR,
        "no_velocity": measured.rv_kms is None,
        "double_lined": measured.double_lined,
        "broad_lines": _has_broad_lines(measured, model_power),
        "partial_coverage": coverage < FULL_COVERAGE,
    }
    return [name for name, is_raised in raised.items() if is_raised]


def _has_broad_lines(measured: Measurements, model_power: float) -> bool:
    """From fast rotation, or a file coarser than it says. Shallower lines read as fewer metals."""
    if measured.line_fwhm_kms is None:
        return False
    element, own = (SPEED_OF_LIGHT_KMS / power for power in (model_power, measured.resolving_power))
    once_blurred = math.sqrt(measured.line_fwhm_kms**2 + max(element**2 - own**2, 0))
    return once_blurred > max(BROAD_LINES_ELEMENTS * element, BROAD_LINES_KMS)


def with_sun_flag(flags: list[str], star: str | None, source: str = "") -> list[str]:
    """A spectrum's flags, and `sun` if its name calls for it. Names can change after scoring."""
    return [*flags, SUN] if is_sunlight(star, source) else flags


def is_sunlight(star: str | None, source: str = "") -> bool:
    """Whether the target's name, or without one the file's, says that this is the Sun.

    A target is judged by its first word: `Vesta 2011` is sunlight and `HD 10700 sky` is not.
    """
    words = re.findall("[a-z]+", (star or PurePosixPath(source).name).lower())
    if star:
        # Alone these name sunlight; followed by more they are a variable star, or a solar twin.
        return words in (["io"], ["solar"], ["solar", "spectrum"]) or bool(SUNLIGHT & {*words[:1]})
    return bool(SUNLIGHT & ({*words} - {"sky"}))
