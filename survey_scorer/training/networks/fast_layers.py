"""Faster forms of Keras's dropout and batch normalisation, for long feature maps.

On a CPU, Keras's own take four fifths of a training step of the paper's basic voter.
"""

from functools import cache
from typing import Any

import numpy as np
import tensorflow as tf
from keras import layers
from numpy.typing import NDArray

#: The shape of the table of `TableDropout`, which fits in a processor's cache.
PATTERNS, PATTERN_LENGTH = 4096, 64


class TableDropout(layers.Dropout):
    """Dropout that draws one random number for each run of 64 values, in place of 64.

    The number picks a row from a table of random patterns. Each value is still dropped with the
    chance `rate`, to within 0.0002, anew at every step and all but independently of the others.
    """

    def call(self, inputs: Any, training: bool = False) -> Any:
        if not training:
            return inputs
        size = tf.size(inputs)
        seed = tf.cast(self.seed_generator.next(), tf.int32)
        runs = (size + PATTERN_LENGTH - 1) // PATTERN_LENGTH
        rows = tf.random.stateless_uniform([runs], seed, 0, PATTERNS, tf.int32)
        factors = tf.reshape(tf.gather(_patterns(self.rate), rows), [-1])[:size]
        return inputs * tf.reshape(factors, tf.shape(inputs))


class FusedNormalisation(layers.BatchNormalization):
    """Batch normalisation of (batch, pixels, filters), trained by TensorFlow's fused operation."""

    def call(self, inputs: Any, training: bool | None = None, mask: Any = None) -> Any:
        if not (training and self.trainable):
            return super().call(inputs, training=training)
        gamma, beta = tf.convert_to_tensor(self.gamma), tf.convert_to_tensor(self.beta)
        outputs, mean, variance = tf.compat.v1.nn.fused_batch_norm(
            tf.expand_dims(inputs, 1), gamma, beta, epsilon=self.epsilon
        )
        count = tf.cast(tf.size(inputs) // inputs.shape[-1], variance.dtype)
        variance *= (count - 1) / count  # Keras keeps it without Bessel's correction
        for moving, found in ((self.moving_mean, mean), (self.moving_variance, variance)):
            moving.assign(moving * self.momentum + found * (1 - self.momentum))
        return tf.squeeze(outputs, 1)


@cache
def _patterns(rate: float) -> NDArray[np.float32]:
    """Make the table of factors, 0 or 1 / (1 - rate). All its columns have equally many zeros."""
    kept = np.arange(PATTERNS) >= min(round(rate * PATTERNS), PATTERNS - 1)
    columns = np.tile((kept / kept.mean())[:, None], PATTERN_LENGTH)
    return np.random.default_rng(0).permuted(columns, axis=0).astype(np.float32)
