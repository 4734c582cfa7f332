"""Reasons to doubt a score. A flagged spectrum keeps its row, but gives its star no rank."""

import math
import re
from pathlib import PurePosixPath

from pydantic import Field, NonNegativeFloat, PositiveFloat

from survey_scorer.settings import Settings
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS
from survey_scorer.spectra.measurements import Measurements

#: A file counts as noisy if its S/N in a pixel is under this.
LOW_SNR = 20.0
#: Lines with a smaller FWHM than this are never flagged as broad.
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
#: A quick first test, for SQL: `is_sunlight` is false of any name in which this pattern is not
#: found, whatever the case of its letters.
MAY_BE_SUNLIGHT = rf"(^|[^a-z])({'|'.join(sorted(SUNLIGHT))}|io|solar)([^a-z]|$)|{_SMALL_BODY}"
#: The flag of a spectrum of sunlight.
SUN = "sun"


class FlagLimits(Settings):
    """The limits beyond which a model's score is flagged.

    The defaults suit a model that was trained on good, whole spectra.
    """

    snr: NonNegativeFloat = LOW_SNR
    """The least S/N in a pixel of the file."""
    noise: PositiveFloat | None = None
    """The most noise in the model's input. A bundle that sets it has a `NoisyDomain`."""
    logg: float | None = None
    """The least log g of a dwarf. A spectrum is flagged `low_snr` if the error of its log g leaves
    a chance of 5% that it is under this."""
    coverage: float = Field(default=0.99, ge=0, le=1)
    """The least share of the model's range. A model that cannot abstain reads a gap as a lack of
    metals."""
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
    """List the flags that a scored spectrum earns.

    `model_power` is the model's resolving power, and `coverage` the share of its range that the
    spectrum has. `least_logg` is the 5th percentile of log g, from a model that gives its error.

    `noise` is the scatter that the model's domain test left unexplained. Too much of it is put down
    to noise if the file is noisy, and otherwise to the kind of star.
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
    """Whether the lines, as the model sees them, are wider than so many resolution `elements`.

    The cause is fast rotation, or a file that is coarser than it says. Either makes the lines
    shallower, which the model reads as a lack of metals.
    """
    if measured.line_fwhm_kms is None:
        return False
    model_element_kms = SPEED_OF_LIGHT_KMS / model_power
    own_element_kms = SPEED_OF_LIGHT_KMS / measured.resolving_power
    blur_squared = max(model_element_kms**2 - own_element_kms**2, 0)
    blurred_fwhm_kms = math.sqrt(measured.line_fwhm_kms**2 + blur_squared)
    return blurred_fwhm_kms > max(elements * model_element_kms, BROAD_LINES_KMS)


def with_sun_flag(flags: list[str], star: str | None, source: str = "") -> list[str]:
    """Add `sun` to a spectrum's flags if its name says that it is of sunlight.

    This is not part of `quality_flags`, because a manifest can change a name after scoring.
    """
    return [*flags, SUN] if is_sunlight(star, source) else flags


def is_sunlight(star: str | None, source: str = "") -> bool:
    """Whether the target's name, or without one the file's, says that this is sunlight.

    A target is judged by its first word: `Vesta 2011` is sunlight and `HD 10700 sky` is not.
    """
    if not star:
        words = re.findall("[a-z]+", PurePosixPath(source).name.lower())
        return any(word in SUNLIGHT and word != "sky" for word in words)
    if re.search(_SMALL_BODY, star.lower()):
        return True
    words = re.findall("[a-z]+", star.lower())
    # Alone these name sunlight; followed by more they are a variable star, or a solar twin.
    if words in (["io"], ["solar"], ["solar", "spectrum"]):
        return True
    return bool(words) and words[0] in SUNLIGHT
