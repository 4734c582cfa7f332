"""The layers of an ensemble whose voters state their errors, and abstain on missing data."""

import math
from typing import Any

import numpy as np
from keras import layers, ops
from numpy.typing import NDArray

#: A voter abstains when it has less than this share of its bin, blanked pixels aside.
LEAST_SHARE = 0.5
#: How many principal components describe a bin's spectra. What they leave is taken for noise.
COMPONENTS = 10
#: Those components are found from at most this many spectra.
_MOST_SPECTRA = 20_000
#: Added to what might be zero before dividing by it. Half precision can still hold it.
_TINY = 1e-4


class InspectBin(layers.Layer):
    """Standardises a bin of flux that may have gaps, which are pixels of exactly 1.

    It gives three things. The first is the flux less the mean training spectrum, with zero in the
    gaps. The second is its condition: the logarithm of its noise, and the share that is missing.
    The third is 1 if there is enough of it to vote on, and otherwise 0.

    Its weights are set by `adapt`, and are not trained. `shares` is each pixel's part in a mean
    over the bin, which is zero for a pixel that is blank in every training spectrum.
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
        """Apply the layer with the weights given, so that the export can give it constants."""
        present = ops.cast(ops.not_equal(flux, 1.0), flux.dtype)
        centred = present * (flux - mean) / scale
        explained = ops.matmul(ops.matmul(centred, components), ops.transpose(components))
        share = ops.matmul(present, shares)
        misfit = ops.matmul(present * ops.abs(centred - explained), shares)
        noise = ops.log(misfit / (share + _TINY) + 0.01)
        voted = ops.cast(ops.greater(share, LEAST_SHARE + _TINY), flux.dtype)
        # The constants bring both numbers to about the size of the network's other features.
        return centred, ops.concatenate([noise + 1, 4 * (1 - share)], axis=1), voted

    def adapt(self, flux: NDArray[np.float32]) -> None:
        """Set the weights from training spectra, of shape (spectra, pixels)."""
        flux = flux[:: math.ceil(len(flux) / _MOST_SPECTRA)].astype(np.float64)
        present = flux != 1
        counts = present.sum(axis=0)
        mean = (flux * present).sum(axis=0) / np.maximum(counts, 1)
        centred = present * (flux - mean)
        scale = np.sqrt((centred**2).sum() / max(counts.sum(), 1)) or 1.0
        strongest_first = np.linalg.eigh(centred.T @ centred).eigenvectors[:, ::-1]
        self.mean.assign(mean)
        self.scale.assign(scale)
        self.shares.assign((counts > 0)[:, None] / max(np.count_nonzero(counts), 1))
        self.components.assign(strongest_first[:, : self.components.shape[1]])


class WeightedMeans(layers.Layer):
    """Takes weighted means of the voters' estimates, leaving out any voter that abstains.

    Its input is flat: for each voter its estimates, the logarithms of their errors, and whether it
    votes. Each of the `channels` starts as the inverse-variance mean of one estimate. Training
    then corrects each voter's estimate and weight from that voter's other outputs.

    It gives the means, the logarithms of the errors that the weights imply, and whether any voted.
    """

    def __init__(self, voters: int, estimates: int, channels: int, penalty: Any) -> None:
        super().__init__()
        self.voters, self.estimates, self.channels = voters, estimates, channels
        self.penalty = penalty

    def build(self, input_shape: tuple[int, ...]) -> None:
        numbers = input_shape[1] // self.voters - 1  # a voter's estimates and log errors
        channel = np.arange(self.channels)
        estimate = channel % self.estimates
        # `start` maps those numbers to each channel's value and then to its log weight, which is
        # -2 times the log error. The label comes first and has no error, so its weights are equal.
        log_error = estimate + numbers - self.estimates
        has_error = log_error >= self.estimates
        start = np.zeros((numbers, 2 * self.channels), np.float32)
        start[estimate, channel] = 1
        start[log_error[has_error], self.channels + channel[has_error]] = -2
        self.start = start
        # Training adds a correction that all voters share, and a penalised one for each voter.
        self.shared = self.add_weight(shape=start.shape, initializer="zeros")
        self.kernel = self.add_weight(
            shape=(self.voters, *start.shape), initializer="zeros", regularizer=self.penalty
        )
        self.bias = self.add_weight(shape=(self.voters, 1, start.shape[1]), initializer="zeros")

    def call(self, opinions: Any) -> tuple[Any, Any, Any]:
        return self.compute(opinions, *self.weights)

    def compute(self, opinions: Any, shared: Any, kernel: Any, bias: Any) -> tuple[Any, Any, Any]:
        """Apply the layer with the weights given, so that the export can give it constants."""
        by_voter = ops.reshape(opinions, (-1, self.voters, self.start.shape[0] + 1))
        by_voter = ops.transpose(by_voter, (1, 0, 2))
        numbers, voted = by_voter[:, :, :-1], by_voter[:, :, -1:]
        mapped = ops.matmul(numbers, kernel + shared + self.start) + bias
        values, log_weights = mapped[:, :, : self.channels], mapped[:, :, self.channels :]
        # The limits and the factor exp(-2) keep the weights within the range of half precision.
        weights = voted * ops.exp(ops.clip(log_weights, -6.0, 9.0) - 2)
        total = ops.sum(weights, axis=0) + _TINY
        means = ops.sum(weights / total * values, axis=0)
        return means, 2 - 0.5 * ops.log(total), ops.max(voted, axis=0)
