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

#: A stellar parameter that a model may give.
Parameter = Literal["teff", "logg", "feh"]

#: The share of stars with the Sun's [Fe/H] that host a giant planet (Fischer & Valenti 2005).
SOLAR_OCCURRENCE = 0.03
#: That share rises by this many dex for each dex of [Fe/H].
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
    """The calibration of a classifier, whose score is ``sigmoid(slope * logit(p) + intercept)``."""

    kind: Literal["calibrated"] = "calibrated"
    slope: float = 1.0
    intercept: float = 0.0
    logit_error: float | None = None
    """The model's own 1-sigma error in the logit of a score, from stars it did not train on."""

    def __call__(self, probability: ArrayLike) -> NDArray[np.float64]:
        """Turn the graph's `probability` into a score."""
        clipped = np.clip(np.asarray(probability, dtype=np.float64), 1e-7, 1 - 1e-7)
        logit = self.slope * np.log(clipped / (1 - clipped)) + self.intercept
        return 0.5 + 0.5 * np.tanh(logit / 2)


class FehPrior(Settings):
    """The mean and standard deviation of [Fe/H] among searched stars.

    This is all that is known of a star whose spectrum is mostly noise.
    """

    mean: float
    spread: PositiveFloat


class OccurrenceLaw(Settings):
    """The score of a model that measures [Fe/H]: the occurrence of giant planets at that value."""

    kind: Literal["occurrence"] = "occurrence"
    feh_error: float
    """The model's own 1-sigma error in [Fe/H], in dex, from stars it did not train on.

    If the graph gives `errors`, this is only the part that they miss; see `total_error`."""
    logistic: Logistic | None = None
    """The law. Without it, as in every bundle of version 1, Fischer & Valenti's (2005) is used."""
    population: FehPrior | None = None
    """The prior that [Fe/H] is drawn towards, in a spectrum with more noise than
    `Manifest.flag_limits` allows."""

    def __call__(self, feh: ArrayLike) -> NDArray[np.float64]:
        """Turn [Fe/H] into a score."""
        return occurrence(np.asarray(feh, dtype=np.float64), self.logistic)

    def total_error(self, own_error: ArrayLike, voting: ArrayLike) -> NDArray[np.float64]:
        """Combine the graph's error in [Fe/H] for a spectrum, `own_error`, with the model's.

        `voting` is the share of voters that did not abstain. The model's error is that of a mean
        over all the bins, so it grows as they abstain.
        """
        with np.errstate(divide="ignore"):
            return np.hypot(own_error, self.feh_error / np.sqrt(voting))


class Shortfall(Settings):
    """A model's ROC AUC and that of [Fe/H] alone, on the same held-out stars."""

    roc_auc: float
    feh_roc_auc: float
    stars: int


class TrainingStar(Settings):
    """A star that the model was trained on, with its position in degrees if that is known."""

    name: str
    ra: float | None = None
    dec: float | None = None


class Manifest(Settings):
    """What a bundle's `ensemble.onnx` takes and gives, and what its scores mean.

    The graph takes `flux`, float32 of shape (batch, pixels). It gives `votes` (batch, voters),
    `probability` (batch,) where the score is calibrated, and `parameters` (batch, parameters) where
    there are any, in K and dex. If its voters can abstain, it also gives the parameters' 1-sigma
    `errors`, and the vote of one that abstains is NaN.
    """

    format_version: int = FORMAT_VERSION
    name: str = Field(pattern=r"^\w[^/\\]*$")
    """The model's name, with which its `model_id` begins."""
    meaning: str
    """What a score means, in a sentence or two. Every run prints it."""
    trained_on: Literal["real", "simulated", "nothing"]
    """The kind of spectra that it learned from."""
    preprocessing: Preprocessing
    """How its input is made from a stored spectrum."""
    voters: tuple[int, ...] = Field(min_length=1)
    """The bin of each vote, counted from 0."""
    parameters: tuple[Parameter, ...] = ()
    """The stellar parameters that the graph gives, in its order."""
    score: Annotated[PlattScaling | OccurrenceLaw, Field(discriminator="kind")] = PlattScaling()
    """How the graph's output becomes a score."""
    has_skill: bool = True
    """Whether any voter responded in training."""
    shortfall: Shortfall | None = None
    """The evidence, if the model ranked held-out stars measurably worse than [Fe/H] alone."""
    threshold: float | None = None
    """The score at which precision equals recall."""
    base_rate: float | None = None
    """The share of hosts among the stars that the score was calibrated on."""
    parameter_limits: dict[Parameter, tuple[float, float]] = Field(default_factory=dict)
    """The range of each parameter, outside which a spectrum is flagged `out_of_domain`."""
    flag_limits: FlagLimits = FlagLimits()
    """The limits of the other flags."""
    training_stars: tuple[TrainingStar, ...] = ()
    """The stars that it was trained on, so that their scores can be marked as such."""
    files: dict[Annotated[str, Field(pattern=r"^\w+\.\w+$")], str] = Field(default_factory=dict)
    """The SHA-256 of each file that scoring reads. `seal_bundle` fills it in."""

    @model_validator(mode="after")
    def _check_outputs(self) -> Self:
        if not all(0 <= voter < self.preprocessing.bins for voter in self.voters):
            raise ValueError(f"voters must be bins from 0 to {self.preprocessing.bins - 1}")
        if isinstance(self.score, OccurrenceLaw) and "feh" not in self.parameters:
            raise ValueError("the occurrence law needs `feh` among the parameters")
        unknown = set(self.parameter_limits) - set(self.parameters)
        if unknown:
            raise ValueError(f"limits on {sorted(unknown)}, which the model does not give")
        return self

    @property
    def caveats(self) -> list[str]:
        """The warnings that must go with this model's scores wherever they are shown."""
        caveats = []
        if self.trained_on == "simulated":
            caveats.append("Trained on simulated spectra: its scores say nothing of real stars.")
        if self.trained_on == "nothing":
            caveats.append("Its weights are untrained: its scores mean nothing.")
        if not self.has_skill:
            caveats.append("No voter responded in training: this model has no skill.")
        short = self.shortfall
        if short:
            caveats.append(
                f"This model ranked {short.stars:,} held-out stars measurably worse than [Fe/H] "
                f"alone (ROC AUC {short.roc_auc:.2f} against {short.feh_roc_auc:.2f}), so the "
                "starter is likely to serve you better."
            )
        return caveats
