"""The sections of a recipe that give each network's shape and say how it is fitted."""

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
    """How the learning rate falls. `cosine` reaches zero after `epochs`, and `exponential` falls
    tenfold in every `decay_epochs`."""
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
    """The values to try for any of the other settings, by the setting's name."""
    candidates: PositiveInt = 10
    """How many combinations of them the search draws."""
    search_share: float = Field(default=1.0, gt=0, le=1)
    """Under 1, the search drops the worse half of its candidates again and again, so that it takes
    at most this share of the epochs that fitting each to its end would."""

    @model_validator(mode="after")
    def _check_search(self) -> Self:
        for name, values in self.search.items():
            for value in values:
                self.with_values({name: value})  # which raises if the name or the value is wrong
        return self

    def __hash__(self) -> int:
        # Trainers are cached by their design, and pydantic cannot hash the dictionary `search`.
        return hash(self.model_dump_json())

    @property
    def fewest_epochs(self) -> int:
        """The fewest epochs after which a fit can end."""
        return min(self.patience + 1, self.epochs) if self.patience else self.epochs

    def rate_at(self, epoch: int) -> float:
        """Give the learning rate in an epoch, counted from 0."""
        factors = {
            "constant": 1.0,
            "cosine": (1 + math.cos(math.pi * epoch / self.epochs)) / 2,
            "exponential": 0.1 ** (epoch / self.decay_epochs),  # section 5.2.3
        }
        return self.learning_rate * factors[self.schedule]

    def with_values(self, values: dict[str, Any]) -> Self:
        """Give this design with some settings changed, and with no search."""
        return self.parse(self.model_dump() | {"search": {}} | values, origin="search")


class BasicVoter(Design):
    """The voter of section 4.1.1: two packs of convolutions, then dense layers."""

    compact: bool = True
    """Whether to subtract the mean training spectrum, and to stride where the paper pools."""
    convolutions: PositiveInt = 1
    """How many convolutions each pack has."""
    kernel: PositiveInt = 5
    """The width of a convolution, in pixels."""
    filters_1: PositiveInt = 8
    """How many filters the first pack has. `filters_2` is for the second."""
    filters_2: PositiveInt = 8
    pool: PositiveInt = 4
    """The factor by which each pack shortens the bin."""
    dense_layers: NonNegativeInt = 0
    dense_units: PositiveInt = 16
    """The width of the first dense layer. Each later one has half the width of the one before."""
    dropout: Rate = 0.0
    epochs: PositiveInt = 10


class Autoencoder(Design):
    """The autoencoder of section 5.2.2.

    It has four residual blocks that each halve the length, a latent block, and four that mirror
    the first.
    """

    filters: PositiveInt = 2
    """How many filters the first block has. They double with each block, so 16 gives the paper's
    latent depth of 256."""
    l1: NonNegativeFloat = 0.0
    l2: NonNegativeFloat = 0.0
    learning_rate: PositiveFloat = 0.01
    epochs: PositiveInt = 5
    batch_part: PositiveInt = 64


class PretrainedVoter(Design):
    """The voter of section 5.2.3: a frozen encoder, two trainable blocks, and two dense layers."""

    filters_1: PositiveInt = 8
    """How many filters the first trainable block has. `filters_2` is for the second."""
    filters_2: PositiveInt = 4
    convolution_l1: NonNegativeFloat = 0.0
    convolution_l2: NonNegativeFloat = 0.0
    l1: NonNegativeFloat = 0.0
    """`l1` and `l2` are the penalties on the weights of the dense layers."""
    l2: NonNegativeFloat = 0.0


class MetaLearner(Design):
    """The meta-learner of sections 4.1.2 and 5.2.4. With no dense layers, it is linear."""

    dense_layers: NonNegativeInt = 0
    dense_units: PositiveInt = 16
    """The width of the first dense layer. Each later one has half the width of the one before."""
    activation: Literal["relu", "elu", "selu", "tanh", "softsign"] = "relu"
    input_dropout: Rate = 0.0
    l1: NonNegativeFloat = 0.0
    l2: NonNegativeFloat = 0.01
    learning_rate: PositiveFloat = 0.01
    epochs: PositiveInt = 40
