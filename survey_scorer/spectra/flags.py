"""Reasons to doubt a score. A flagged spectrum keeps its row, but gives its star no rank."""

import math
import re
from pathlib import PurePosixPath

from pydantic import Field, NonNegativeFloat, PositiveFloat

from survey_scorer.settings import Settings
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS
from survey_scorer.spectra.measurements import Measurements

#: A file is noisy under this S/N in a pixel.
LOW_SNR = 20.0
#: Lines narrower than this are never broad.
BROAD_LINES_KMS = 50.0

#: The Sun, and the bodies that observers point at to get its light.
SUNLIGHT = frozenset(
    "sun helios sky daysky twilight moon earthshine asteroid comet "  # noqa: SIM905
    "mercury venus mars jupiter saturn uranus neptune pluto "
    "ganymede europa callisto titan enceladus tethys dione rhea iapetus titania oberon triton "
    "vesta ceres pallas juno hebe iris astraea hygiea parthenope eunomia psyche melpomene "
    "massalia lutetia euterpe amphitrite bamberga".split()
)
#: The number of a minor planet, as in `(433) Eros`, and the names of comets, as in `67P/`.
_SMALL_BODY = r"^\(\d+\)[ _]?[a-z]{3}|^\d+[pi]/|^[cp]/\d{4}"
#: No name is sunlight unless this is found in it, whatever the case of its letters.
MAY_BE_SUNLIGHT = rf"(^|[^a-z])({'|'.join(sorted(SUNLIGHT))}|io|solar)([^a-z]|$)|{_SMALL_BODY}"
SUN = "sun"


class FlagLimits(Settings):
    """What a model can bear. The defaults suit one that was trained on good, whole spectra."""

    snr: NonNegativeFloat = LOW_SNR
    """The least S/N in a pixel of the file."""
    noise: PositiveFloat | None = None
    """The most noise in the model's input. A bundle that sets it has a `NoisyDomain`."""
    logg: float | None = None
    """A spectrum is too poor if its error leaves a chance of 5% that log g is under this."""
    coverage: float = Field(default=0.99, ge=0, le=1)
    """The least share of the range. To a model that cannot abstain, a gap looks metal-poor."""
    line_width: PositiveFloat = 1.35
    """The widest lines, in the model's resolution elements. Blends alone widen a cool dwarf's to
    1.25 of those of MILES."""


def quality_flags(
    measured: Measurements,
    *,
    model_power: float,
    coverage: float,
    out_of_domain: bool,
    noise: float | None = None,
    least_logg: float | None = None,
    limits: FlagLimits | None = None,
) -> list[str]:
    """The flags of a spectrum. `noise` is what the model's domain test left unexplained.

    Too much of that is put down to noise if the file is noisy, and otherwise to the kind of star.
    `least_logg` is the 5th percentile of log g, from a model that gives its error.
    """
    limits = limits or FlagLimits()
    unexplained = noise is not None and limits.noise is not None and noise > limits.noise
    noisy_file = measured.snr < LOW_SNR
    may_be_giant = least_logg is not None and limits.logg is not None and least_logg < limits.logg
    too_poor = (unexplained and noisy_file) or (may_be_giant and not out_of_domain)
    raised = {
        "out_of_domain": out_of_domain or (unexplained and not noisy_file),
        "low_snr": measured.snr < limits.snr or too_poor,
        "no_velocity": measured.rv_kms is None,
        "double_lined": measured.double_lined,
        "broad_lines": _has_broad_lines(measured, model_power, limits.line_width),
        "partial_coverage": coverage < limits.coverage,
    }
    return [name for name, is_raised in raised.items() if is_raised]


def _has_broad_lines(measured: Measurements, model_power: float, elements: float) -> bool:
    """From fast rotation, or a file coarser than it says. Shallower lines read as fewer metals."""
    if measured.line_fwhm_kms is None:
        return False
    element, own = (SPEED_OF_LIGHT_KMS / power for power in (model_power, measured.resolving_power))
    once_blurred = math.sqrt(measured.line_fwhm_kms**2 + max(element**2 - own**2, 0))
    return once_blurred > max(elements * element, BROAD_LINES_KMS)


def with_sun_flag(flags: list[str], star: str | None, source: str = "") -> list[str]:
    """A spectrum's flags, and `sun` if its name calls for it. Names can change after scoring."""
    return [*flags, SUN] if is_sunlight(star, source) else flags


def is_sunlight(star: str | None, source: str = "") -> bool:
    """Whether the target's name, or without one the file's, says that this is sunlight.

    A target is judged by its first word: `Vesta 2011` is sunlight and `HD 10700 sky` is not.
    """
    words = re.findall("[a-z]+", (star or PurePosixPath(source).name).lower())
    if star and re.search(_SMALL_BODY, star.lower()):
        return True
    if star:
        # Alone these name sunlight; followed by more they are a variable star, or a solar twin.
        return words in (["io"], ["solar"], ["solar", "spectrum"]) or bool(SUNLIGHT & {*words[:1]})
    return bool(SUNLIGHT & ({*words} - {"sky"}))
