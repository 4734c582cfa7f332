"""The layers and blocks that several of the networks are built from."""

import math
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, layers
from numpy.typing import NDArray

#: The width of the convolutions in a residual block, in pixels (section 5.2.2).
KERNEL = 5
#: The momentum of batch normalisation. Keras's 0.99 needs a thousand steps to converge, which is
#: more than a small training set gives.
MOMENTUM = 0.9


class Standardise(layers.Layer):
    """Subtracts each feature's mean over the training set, and divides by a standard deviation.

    With `each`, that is the feature's own. Otherwise all the features share one.
    """

    def __init__(self, *, each: bool) -> None:
        super().__init__()
        self.each = each

    def build(self, input_shape: tuple[int, ...]) -> None:
        self.mean = self.add_weight(shape=input_shape[1:], initializer="ones", trainable=False)
        self.scale = self.add_weight(shape=input_shape[1:], initializer="ones", trainable=False)

    def call(self, x: Any) -> Any:
        return (x - self.mean) / self.scale

    def adapt(self, x: NDArray[np.float32]) -> None:
        """Set the mean and the scale from the training set."""
        variance = x.var(axis=0)
        scatter = np.sqrt(variance if self.each else np.full_like(variance, variance.mean()))
        self.mean.assign(x.mean(axis=0))
        self.scale.assign(np.where(scatter > 1e-6, scatter, 1))


class Projection(layers.Conv1D):
    """The kernel-1 convolution of a residual path, taken at every `step`-th pixel.

    A stride would be the same function, but training it corrupts the heap under oneDNN.
    """

    def __init__(self, filters: int, step: int, **options: Any) -> None:
        super().__init__(filters, 1, **options)
        self.step = step

    def call(self, x: Any) -> Any:
        return super().call(x[:, :: self.step] if self.step > 1 else x)

    def compute_output_shape(self, input_shape: tuple[int, ...]) -> tuple[int, ...]:
        return input_shape[0], math.ceil(input_shape[1] / self.step), self.filters


def convolution_block(
    x: KerasTensor, filters: int, kernel: int, stride: int = 1, penalty: Any = None
) -> KerasTensor:
    """Apply a convolution, batch normalisation and a ReLU."""
    convolution = layers.Conv1D(
        filters, kernel, strides=stride, padding="same", use_bias=False, kernel_regularizer=penalty
    )
    return layers.ReLU()(batch_normalised(convolution(x)))


def residual_block(x: KerasTensor, filters: int, stride: int, penalty: Any) -> KerasTensor:
    """Apply a convolution block, and add a projection of its input to the result."""
    bypass = Projection(filters, stride, kernel_regularizer=penalty)(x)
    return layers.Add()([convolution_block(x, filters, KERNEL, stride, penalty), bypass])


def batch_normalised(x: KerasTensor) -> KerasTensor:
    """Apply batch normalisation, with a momentum that suits a small training set."""
    return layers.BatchNormalization(momentum=MOMENTUM)(x)


def with_dropout(x: KerasTensor, rate: float) -> KerasTensor:
    """Apply dropout, or add no layer at all if `rate` is 0."""
    return layers.Dropout(rate)(x) if rate else x


def flattened(x: KerasTensor) -> KerasTensor:
    """Flatten a feature map filter by filter, the order in which the exported graph has it."""
    return layers.Flatten()(layers.Permute((2, 1))(x))


def weight_penalty(l1: float, l2: float) -> keras.Regularizer | None:
    """Give the L1 and L2 penalty on a layer's kernel, or None if both are 0."""
    return keras.regularizers.L1L2(l1, l2) if l1 or l2 else None
