"""The layers that let a voter weigh its own evidence or abstain, and a meta-learner heed that."""

from typing import Any

import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

#: A voter abstains when it has less than this share of its bin, blanked pixels aside.
LEAST_SHARE = 0.5
#: The principal components that stand for a bin's stars. What they leave is taken for noise.
COMPONENTS = 10
_MOST_SPECTRA = 20_000
_TINY = 1e-4  # half precision can still hold it


class InspectBin(layers.Layer):
    """Standardises a bin of flux that may have gaps, which are pixels of exactly 1.

    It gives three things. The first is the flux less the mean training spectrum, with zero in the
    gaps. The second is its condition: the logarithm of its noise, and the share that is missing.
    The third is 1 if there is enough of it to vote on, and otherwise 0.
    """

    def build(self, input_shape: tuple[int, ...]) -> None:
        pixels = input_shape[1]
        self.mean = self.add_weight(shape=(pixels,), initializer="ones", trainable=False)
        self.scale = self.add_weight(shape=(), initializer="ones", trainable=False)
        self.shares = self.add_weight(shape=(pixels, 1), initializer="ones", trainable=False)
        self.components = self.add_weight(
            shape=(pixels, min(COMPONENTS, pixels // 2)), initializer="zeros", trainable=False
        )

    def call(self, flux: Any) -> tuple[Any, Any, Any]:
        return self.compute(flux, *self.weights)

    def compute(
        self, flux: Any, mean: Any, scale: Any, shares: Any, components: Any
    ) -> tuple[Any, Any, Any]:
        """The layer's function of its weights, which the export gives as constants."""
        present = ops.cast(ops.not_equal(flux, 1.0), flux.dtype)
        centred = present * (flux - mean) / scale
        explained = ops.matmul(ops.matmul(centred, components), ops.transpose(components))
        share = ops.matmul(present, shares)
        misfit = ops.matmul(present * ops.abs(centred - explained), shares)
        noise = ops.log(misfit / (share + _TINY) + 0.01)
        votes = ops.cast(ops.greater(share, LEAST_SHARE + _TINY), flux.dtype)
        return centred, ops.concatenate([noise + 1, 4 * (1 - share)], axis=1), votes

    def adapt(self, flux: NDArray[np.float32]) -> None:
        flux = flux[:: -(-len(flux) // _MOST_SPECTRA)].astype(np.float64)
        present = flux != 1
        counts = present.sum(axis=0)
        mean = (flux * present).sum(axis=0) / np.maximum(counts, 1)
        centred = present * (flux - mean)
        scale = np.sqrt((centred**2).sum() / max(counts.sum(), 1)) or 1.0
        vectors = np.linalg.eigh(centred.T @ centred)[1]
        self.mean.assign(mean)
        self.scale.assign(scale)
        self.shares.assign((counts > 0)[:, None] / max(np.count_nonzero(counts), 1))
        self.components.assign(vectors[:, ::-1][:, : self.components.shape[1]])


class WeightedMeans(layers.Layer):
    """Weighted means of what the voters say, in which one that abstains has no part.

    Its input is flat: for each voter its estimates, the logarithms of their errors, and whether it
    votes. Each of the `channels` starts as the inverse-variance mean of one estimate. Training
    then corrects each voter's estimate and weight from the rest of what that voter says.

    It gives the means, the logarithms of the errors that the weights imply, and whether any voted.
    """

    def __init__(self, voters: int, estimates: int, channels: int, penalty: Any) -> None:
        super().__init__()
        self.voters, self.estimates, self.channels = voters, estimates, channels
        self.penalty = penalty

    def build(self, input_shape: tuple[int, ...]) -> None:
        said = input_shape[1] // self.voters - 1
        errors, channel = said - self.estimates, np.arange(self.channels)
        # Estimates that have no error, such as a label's, come first and start with equal weights.
        own_error = channel % self.estimates + errors
        start = np.zeros((said, 2 * self.channels), np.float32)
        start[channel % self.estimates, channel] = 1
        start[own_error, self.channels + channel] = -2 * (own_error >= self.estimates)
        self.start = start
        self.shared = self.add_weight(shape=start.shape, initializer="zeros")
        self.kernel = self.add_weight(
            shape=(self.voters, *start.shape), initializer="zeros", regularizer=self.penalty
        )
        self.bias = self.add_weight(shape=(self.voters, 1, start.shape[1]), initializer="zeros")

    def call(self, opinions: Any) -> tuple[Any, Any, Any]:
        return self.compute(opinions, *self.weights)

    def compute(self, opinions: Any, shared: Any, kernel: Any, bias: Any) -> tuple[Any, Any, Any]:
        """The layer's function of its weights, which the export gives as constants."""
        by_voter = ops.reshape(opinions, (-1, self.voters, self.start.shape[0] + 1))
        by_voter = ops.transpose(by_voter, (1, 0, 2))
        said, votes = by_voter[:, :, :-1], by_voter[:, :, -1:]
        mapped = ops.matmul(said, kernel + shared + self.start) + bias
        values, log_weights = mapped[:, :, : self.channels], mapped[:, :, self.channels :]
        weights = votes * ops.exp(ops.clip(log_weights, -6.0, 9.0) - 2)
        total = ops.sum(weights, axis=0) + _TINY
        means = ops.sum(weights / total * values, axis=0)
        return means, 2 - 0.5 * ops.log(total), ops.max(votes, axis=0)
