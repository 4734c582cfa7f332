"""Restating a trained network in the TensorFlow operations that ONNX Runtime runs fastest.

Left to itself tf2onnx wraps each `Conv1D` in reshapes and keeps batch normalisation apart. Here
a feature map stays (batch, filters, 1, pixels) throughout, and each normalisation is folded into
the weights before it. The result is only traced for tf2onnx, never run.
"""

from typing import Any

import keras
import numpy as np
import tensorflow as tf
from keras import layers

from survey_scorer.training.networks.abstaining import InspectBin, WeightedMeans
from survey_scorer.training.networks.blocks import Projection, Standardise


def run_folded(network: keras.Model, x: tf.Tensor) -> tf.Tensor:
    """Compute `network(x)` layer by layer, in folded operations with constant weights."""
    if isinstance(network, keras.Sequential):
        for stage in network.layers:
            x = run_folded(stage, x)
        return x
    normalisations = {
        layer.input.name: layer
        for layer in network.layers
        if isinstance(layer, layers.BatchNormalization)
    }
    values = {network.inputs[0].name: x}
    for layer in network.layers[1:]:
        inputs = [values[tensor.name] for tensor in keras.tree.flatten(layer.input)]
        if isinstance(layer, InspectBin | WeightedMeans):
            names = [tensor.name for tensor in layer.output]
            values.update(zip(names, layer.compute(*inputs, *_weights(layer)), strict=True))
            continue
        normalisation = normalisations.get(layer.output.name)
        values[layer.output.name] = _operation(layer, normalisation, *inputs)
    return values[network.outputs[0].name]


def _operation(layer: Any, normalisation: Any, x: tf.Tensor, *others: tf.Tensor) -> tf.Tensor:
    """Apply one layer, together with the batch `normalisation` that follows it, if any does."""
    match layer:
        case layers.Conv1D():
            kernel, bias = folded_weights(layer, normalisation)
            stride = layer.step if isinstance(layer, Projection) else layer.strides[0]
            x = tf.nn.conv2d(x, kernel[None], (1, stride), "SAME", data_format="NCHW")
            return tf.nn.bias_add(x, bias, data_format="NCHW")
        case layers.Dense():
            kernel, bias = folded_weights(layer, normalisation)
            return tf.nn.bias_add(tf.matmul(x, kernel), bias)
        case layers.MaxPooling1D() | layers.AveragePooling1D():
            pool = tf.nn.max_pool2d if isinstance(layer, layers.MaxPooling1D) else tf.nn.avg_pool2d
            size = (1, layer.pool_size[0])
            return pool(x, size, size, "VALID", data_format="NCHW")
        case layers.Reshape():
            return tf.reshape(x, (-1, 1, 1, layer.target_shape[0]))
        case layers.Flatten():
            return tf.reshape(x, (-1, layer.output.shape[1]))
        case layers.BatchNormalization() | layers.Dropout() | layers.Permute() | layers.Identity():
            # The first is folded in already, and this layout has its filters first with no Permute.
            return x
        case Standardise():
            mean, scale = _weights(layer)
            return (x - mean) * (1 / scale)
        case layers.Add():
            return x + others[0]
        case layers.Concatenate():
            return tf.concat([x, *others], axis=1)
        case layers.ReLU():
            return tf.nn.relu(x)
        case layers.Activation():
            return layer.activation(x)
    raise NotImplementedError(f"no folded form of {type(layer).__name__}")


def folded_weights(layer: Any, normalisation: Any) -> tuple[np.ndarray, np.ndarray]:
    """Give the kernel and bias that do the work of a layer and of the normalisation after it."""
    if normalisation is None:
        kernel, bias = _weights(layer)
        return kernel, bias
    (kernel,) = _weights(layer)
    gamma, beta, mean, variance = _weights(normalisation)
    gain = gamma / np.sqrt(variance + normalisation.epsilon)
    return kernel * gain, beta - mean * gain


def _weights(layer: keras.Layer) -> list[np.ndarray]:
    """Give a layer's weights as arrays, even while a graph is being traced."""
    with tf.init_scope():
        return layer.get_weights()
