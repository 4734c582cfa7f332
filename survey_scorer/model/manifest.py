"""What a bundle says about itself, in `manifest.json`."""

import math
from types import ModuleType
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from pydantic import Field, PositiveFloat, model_validator

from survey_scorer.settings import Settings
from survey_scorer.spectra.flags import FlagLimits
from survey_scorer.spectra.preprocessing import Preprocessing

FORMAT_VERSION = 2

Parameter = Literal["teff", "logg", "feh"]

#: The share of stars with the Sun's [Fe/H] that host a giant planet (Fischer & Valenti 2005).
SOLAR_OCCURRENCE = 0.03
#: By how many dex that share rises for each dex of [Fe/H].
OCCURRENCE_SLOPE = 2
#: Hardly a searched star is richer than this, so every law is held flat beyond it.
OCCURRENCE_MAX_FEH = 0.5


class Logistic(Settings):
    """A law of occurrence: ``logit(share) = intercept + slope * [Fe/H]``."""

    intercept: float
    slope: PositiveFloat


def occurrence(feh: Any, logistic: Logistic | None = None, *, ops: ModuleType = np) -> Any:
    """The share of stars with a given [Fe/H] that host a giant planet.

    The law is `logistic`, or without one Fischer & Valenti's. `ops` supplies `exp` and `minimum`:
    NumPy for arrays, or `keras.ops` for a network's tensors.
    """
    held = ops.minimum(feh, OCCURRENCE_MAX_FEH)
    if logistic:
        return 1 / (1 + ops.exp(-logistic.intercept - logistic.slope * held))
    return SOLAR_OCCURRENCE * ops.exp(OCCURRENCE_SLOPE * math.log(10) * held)


class PlattScaling(Settings):
    """Platt scaling: the score is ``sigmoid(slope * logit(probability) + intercept)``."""

    kind: Literal["calibrated"] = "calibrated"
    slope: float = 1.0
    intercept: float = 0.0
    logit_error: float | None = None
    """The model's own 1-sigma error in the logit of a score, from stars it did not train on."""

    def __call__(self, probability: ArrayLike) -> NDArray[np.float64]:
        clipped = np.clip(np.asarray(probability, dtype=np.float64), 1e-7, 1 - 1e-7)
        logit = self.slope * np.log(clipped / (1 - clipped)) + self.intercept
        return 0.5 + 0.5 * np.tanh(logit / 2)


class FehPrior(Settings):
    """The [Fe/H] of the searched stars, which is all that is known of a star with no spectrum."""

    mean: float
    spread: PositiveFloat


class OccurrenceLaw(Settings):
    """The occurrence of giant planets at a given [Fe/H]."""

    kind: Literal["occurrence"] = "occurrence"
    feh_error: float
    """The model's own 1-sigma error in [Fe/H], in dex, from stars it did not train on.

    If the graph gives `errors`, this is the part that they miss; see `whole_error`."""
    logistic: Logistic | None = None
    """Without one, as in every bundle of version 1, the law is Fischer & Valenti's (2005)."""
    population: FehPrior | None = None
    """What [Fe/H] leans to in a spectrum with more noise than `Manifest.flag_limits` allows."""

    def __call__(self, feh: ArrayLike) -> NDArray[np.float64]:
        return occurrence(np.asarray(feh, dtype=np.float64), self.logistic)

    def whole_error(self, own_error: ArrayLike, voting: ArrayLike) -> NDArray[np.float64]:
        """A spectrum's error in [Fe/H], from the graph's and from the share of voters that vote.

        The model's own error is that of a mean over all the bins, so it grows as they abstain.
        """
        with np.errstate(divide="ignore"):
            return np.hypot(own_error, self.feh_error / np.sqrt(voting))


class Shortfall(Settings):
    """A model's ROC AUC and that of [Fe/H] alone, on the same held-out stars."""

    roc_auc: float
    feh_roc_auc: float
    stars: int


class TrainingStar(Settings):
    name: str
    ra: float | None = None
    dec: float | None = None


class Manifest(Settings):
    """The contract of `ensemble.onnx`, and the meaning of what it gives.

    The graph takes `flux`, float32 of shape (batch, pixels). It gives `votes` (batch, voters),
    `probability` (batch,) where the score is calibrated, and `parameters` (batch, parameters)
    where there are any, in K and dex. If its voters can abstain, it also gives the parameters'
    1-sigma `errors`, and the vote of one that abstains is NaN.
    """

    format_version: int = FORMAT_VERSION
    name: str = Field(pattern=r"^\w[^/\\]*$")
    meaning: str
    """What a score means, in a sentence or two. Every run prints it."""
    trained_on: Literal["real", "simulated", "nothing"]
    preprocessing: Preprocessing
    voters: tuple[int, ...] = Field(min_length=1)
    """The bin of each vote, counted from 0."""
    parameters: tuple[Parameter, ...] = ()
    score: Annotated[PlattScaling | OccurrenceLaw, Field(discriminator="kind")] = PlattScaling()
    has_skill: bool = True
    """False when no voter responded in training."""
    shortfall: Shortfall | None = None
    """Given when the model ranked held-out stars measurably worse than [Fe/H] alone."""
    threshold: float | None = None
    """The score at which precision equals recall."""
    base_rate: float | None = None
    """The share of hosts among the stars that the score was calibrated on."""
    parameter_limits: dict[Parameter, tuple[float, float]] = Field(default_factory=dict)
    """A spectrum whose parameters fall outside these is flagged `out_of_domain`."""
    flag_limits: FlagLimits = FlagLimits()
    training_stars: tuple[TrainingStar, ...] = ()
    files: dict[Annotated[str, Field(pattern=r"^\w+\.\w+$")], str] = Field(default_factory=dict)
    """SHA-256 of each file that scoring reads. `seal_bundle` fills it in."""

    @model_validator(mode="after")
    def _check_outputs(self) -> Self:
        if not all(0 <= voter < self.preprocessing.bins for voter in self.voters):
            raise ValueError(f"voters must be bins from 0 to {self.preprocessing.bins - 1}")
        if isinstance(self.score, OccurrenceLaw) and "feh" not in self.parameters:
            raise ValueError("the occurrence law needs `feh` among the parameters")
        if unknown := set(self.parameter_limits) - set(self.parameters):
            raise ValueError(f"limits on {sorted(unknown)}, which the model does not give")
        return self

    @property
    def caveats(self) -> list[str]:
        """What anyone must be told who is shown this model's scores."""
        caveats = []
        if self.trained_on == "simulated":
            caveats.append("Trained on simulated spectra: its scores say nothing of real stars.")
        if self.trained_on == "nothing":
            caveats.append("Its weights are untrained: its scores mean nothing.")
        if not self.has_skill:
            caveats.append("No voter responded in training: this model has no skill.")
        if short := self.shortfall:
            caveats.append(
                f"This model ranked {short.stars:,} held-out stars measurably worse than [Fe/H] "
                f"alone (ROC AUC {short.roc_auc:.2f} against {short.feh_roc_auc:.2f}), so the "
                "starter is likely to serve you better."
            )
        return caveats
