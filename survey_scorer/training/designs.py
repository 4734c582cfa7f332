"""The hyperparameters of each network, and of its fitting. The defaults are the default recipe."""

import math
from typing import Annotated, Any, Literal, Self

from pydantic import (
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from survey_scorer.settings import Settings

Rate = Annotated[float, Field(ge=0, lt=1)]


class Design(Settings):
    """How a network is fitted, and which of its settings are searched."""

    optimizer: Literal["adam", "nadam", "rmsprop", "sgd"] = "adam"
    learning_rate: PositiveFloat = 0.003
    schedule: Literal["constant", "cosine", "exponential"] = "cosine"
    """`cosine` falls to zero over `epochs`; `exponential`, tenfold every `decay_epochs`."""
    decay_epochs: PositiveInt = 300
    weight_decay: NonNegativeFloat = 0.0
    """The share of each kernel that a step takes away, in units of the learning rate."""
    epochs: PositiveInt = 20
    patience: PositiveInt | None = None
    """Stop after this many epochs with no lower validation loss, and keep the best weights."""
    batch: PositiveInt = 32
    batch_part: PositiveInt = 128
    """A larger batch is taken in parts of this size and their gradients summed, to save memory."""
    search: dict[str, Annotated[tuple[Any, ...], Field(min_length=1)]] = Field(default_factory=dict)
    """Values to try for any of the other settings."""
    candidates: PositiveInt = 10
    """How many combinations of them the search draws."""
    search_share: float = Field(default=1.0, gt=0, le=1)
    """Under 1, the search drops the worse half of its candidates again and again, so that it takes
    at most this share of the epochs that fitting each to its end would."""

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        for name, values in self.search.items():
            for value in values:
                self.with_values({name: value})
        return self

    def __hash__(self) -> int:
        return hash(self.model_dump_json())

    @property
    def fewest_epochs(self) -> int:
        """How soon a fit can end."""
        return min(self.patience + 1, self.epochs) if self.patience else self.epochs

    def rate_at(self, epoch: int) -> float:
        """The learning rate in an epoch, counted from 0."""
        factors = {
            "constant": 1.0,
            "cosine": (1 + math.cos(math.pi * epoch / self.epochs)) / 2,
            "exponential": 0.1 ** (epoch / self.decay_epochs),  # section 5.2.3
        }
        return self.learning_rate * factors[self.schedule]

    def with_values(self, values: dict[str, Any]) -> Self:
        """One point of the search."""
        return self.parse(self.model_dump() | {"search": {}} | values, origin="search")


class BasicVoter(Design):
    """Section 4.1.1: two packs of convolutions, then dense layers that halve in width."""

    compact: bool = True
    """Subtract the mean training spectrum, and stride where the paper pools."""
    convolutions: PositiveInt = 1
    """In each pack."""
    kernel: PositiveInt = 5
    filters_1: PositiveInt = 8
    filters_2: PositiveInt = 8
    pool: PositiveInt = 4
    dense_layers: NonNegativeInt = 0
    dense_units: PositiveInt = 16
    """In the first dense layer."""
    dropout: Rate = 0.0
    epochs: PositiveInt = 10


class Autoencoder(Design):
    """Section 5.2.2: four residual blocks that halve the length, a latent one, and their mirror."""

    filters: PositiveInt = 2
    """In the first block. They double with each, so 16 gives the paper's latent depth of 256."""
    l1: NonNegativeFloat = 0.0
    l2: NonNegativeFloat = 0.0
    learning_rate: PositiveFloat = 0.01
    epochs: PositiveInt = 5
    batch_part: PositiveInt = 64


class PretrainedVoter(Design):
    """Section 5.2.3: a frozen encoder, two trainable blocks, and softsign layers of 64 and 32."""

    filters_1: PositiveInt = 8
    filters_2: PositiveInt = 4
    convolution_l1: NonNegativeFloat = 0.0
    convolution_l2: NonNegativeFloat = 0.0
    l1: NonNegativeFloat = 0.0
    """Of the dense layers, as is `l2`."""
    l2: NonNegativeFloat = 0.0


class MetaLearner(Design):
    """Sections 4.1.2 and 5.2.4: dense layers that halve in width."""

    dense_layers: NonNegativeInt = 0
    dense_units: PositiveInt = 16
    """In the first dense layer."""
    activation: Literal["relu", "elu", "selu", "tanh", "softsign"] = "relu"
    input_dropout: Rate = 0.0
    l1: NonNegativeFloat = 0.0
    l2: NonNegativeFloat = 0.01
    learning_rate: PositiveFloat = 0.01
    epochs: PositiveInt = 40
