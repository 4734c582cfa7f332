"""Building the Keras networks. A voter or a meta-learner gives the outputs of its `Objective`."""

import math
from dataclasses import dataclass
from typing import Any

import keras
import numpy as np
from keras import KerasTensor, layers
from numpy.typing import NDArray

from survey_scorer.training.designs import (
    Autoencoder,
    BasicVoter,
    Design,
    MetaLearner,
    PretrainedVoter,
)
from survey_scorer.training.networks.abstaining import InspectBin, WeightedMeans
from survey_scorer.training.networks.blocks import (
    KERNEL,
    MOMENTUM,
    Projection,
    Standardise,
    batch_normalised,
    convolution_block,
    flattened,
    residual_block,
    weight_penalty,
    with_dropout,
)
from survey_scorer.training.networks.fast_layers import FusedNormalisation, TableDropout
from survey_scorer.training.networks.objective import Objective

#: How many blocks of an autoencoder halve the length.
ENCODER_BLOCKS = 4
#: How many of those a pretrained voter keeps. Section 5.2.3 drops the fourth and the latent one.
KEPT_BLOCKS = 3
#: How many weighted means of each estimate the meta-learner of abstaining voters takes.
MEANS_PER_ESTIMATE = 3


@dataclass(frozen=True)
class Blueprint:
    """All that it takes to build a network, in any process."""

    design: Design
    inputs: int
    """How many numbers it takes: a bin's pixels, or the opinions of all the voters."""
    objective: Objective
    encoder: Autoencoder | None = None
    """The design of the autoencoder that a pretrained voter is built on."""

    def build(self, weights: list[NDArray[np.float32]] | None = None) -> keras.Model:
        """Build the network, with these `weights` or else with new ones."""
        outputs = self.objective.outputs
        match self.design, self.encoder:
            case BasicVoter() as design, _ if self.objective.errors:
                network = abstaining_voter(design, self.inputs, self.objective)
            case MetaLearner() as design, _ if self.objective.errors:
                network = averaging_meta_learner(design, self.inputs // outputs, self.objective)
            case BasicVoter() as design, _:
                network = basic_voter(design, self.inputs, outputs)
            case Autoencoder() as design, _:
                network = autoencoder(design, self.inputs)
            case PretrainedVoter() as design, Autoencoder() as encoder:
                network = pretrained_voter(design, encoder, self.inputs, outputs)
            case MetaLearner() as design, _:
                network = meta_learner(design, self.inputs // outputs, outputs)
        if weights:
            network.set_weights(weights)
        return network


def basic_voter(design: BasicVoter, pixels: int, outputs: int) -> keras.Model:
    """Build the voter of section 4.1.1, or its compact form."""
    flux = keras.Input((pixels,))
    x = _packs(Standardise(each=False)(flux) if design.compact else flux, design)
    return keras.Model(flux, layers.Dense(outputs)(_dense_layers(x, design)))


def abstaining_voter(design: BasicVoter, pixels: int, objective: Objective) -> keras.Model:
    """Build a basic voter that may abstain, and whose dense layers are told of noise and gaps."""
    flux = keras.Input((pixels,))
    centred, condition, voted = InspectBin()(flux)
    x = _dense_layers(layers.Concatenate()([_packs(centred, design), condition]), design)
    predicted = layers.Dense(objective.outputs - 1)(x)
    return keras.Model(flux, layers.Concatenate()([predicted, voted]))


def _packs(flux: KerasTensor, design: BasicVoter) -> KerasTensor:
    """Apply a basic voter's two packs of convolutions, and flatten the result."""
    x = layers.Reshape((flux.shape[1], 1))(flux)
    for filters in (design.filters_1, design.filters_2):
        x = _compact_pack(x, filters, design) if design.compact else _pack(x, filters, design)
    return flattened(x)


def _pack(x: KerasTensor, filters: int, design: BasicVoter) -> KerasTensor:
    """Apply convolutions, dropout and pooling, as in section 4.1.1."""
    for done in range(design.convolutions):
        if done:
            x = layers.ReLU()(x)
        x = layers.Conv1D(filters, design.kernel, padding="same", use_bias=False)(x)
        x = FusedNormalisation(momentum=MOMENTUM)(x)
    if design.dropout:
        x = TableDropout(design.dropout)(x)
    # The last ReLU gives the same after the pooling as before it, and has less to do there.
    return layers.ReLU()(layers.MaxPooling1D(design.pool)(x))


def _compact_pack(x: KerasTensor, filters: int, design: BasicVoter) -> KerasTensor:
    for _ in range(design.convolutions - 1):
        x = convolution_block(x, filters, design.kernel)
    # One strided convolution sees what a convolution and its pooling do, with far less work.
    x = convolution_block(x, filters, design.kernel + design.pool - 1, design.pool)
    return with_dropout(x, design.dropout)


def _dense_layers(x: KerasTensor, design: BasicVoter) -> KerasTensor:
    for units in _dense_widths(design):
        x = layers.ReLU()(batch_normalised(layers.Dense(units, use_bias=False)(x)))
    return x


def autoencoder(design: Autoencoder, pixels: int) -> keras.Model:
    """Build the autoencoder of section 5.2.2, which takes a bin's flux and gives it back."""
    penalty = weight_penalty(design.l1, design.l2)
    flux = keras.Input((pixels,))
    x = _base(layers.Reshape((pixels, 1))(flux), design.filters, penalty)
    x = residual_block(x, design.filters * 2**KEPT_BLOCKS, 2, penalty)
    x = residual_block(x, design.filters * 2**ENCODER_BLOCKS, 1, penalty)
    x = layers.Identity(name="latent")(x)
    for block in reversed(range(ENCODER_BLOCKS)):
        filters = design.filters * 2**block
        main = layers.Conv1DTranspose(
            filters, KERNEL, strides=2, padding="same", use_bias=False, kernel_regularizer=penalty
        )(x)
        bypass = layers.UpSampling1D(2)(Projection(filters, 1, kernel_regularizer=penalty)(x))
        x = layers.Add()([layers.ReLU()(batch_normalised(main)), bypass])
        # Halving rounded an odd length up, so doubling it again gives a pixel too many.
        excess = x.shape[1] - math.ceil(pixels / 2**block)
        if excess:
            x = layers.Cropping1D((0, excess))(x)
    # The output starts at the continuum, since below zero the logarithmic loss has no gradient.
    x = Projection(1, 1, kernel_initializer="zeros", bias_initializer="ones")(x)
    return keras.Model(flux, layers.Reshape((pixels,))(x))


def encoder_base(network: keras.Model) -> keras.Model:
    """Give the layers that an autoencoder and a pretrained voter have in common, from either."""
    return keras.Model(network.inputs[0], network.get_layer("base").output)


def pretrained_voter(
    design: PretrainedVoter, encoder: Autoencoder, pixels: int, outputs: int
) -> keras.Model:
    """Build the voter of section 5.2.3.

    Its `encoder_base` is frozen, and is to be given the weights of the autoencoder's.
    """
    penalty = weight_penalty(design.convolution_l1, design.convolution_l2)
    flux = keras.Input((pixels,))
    spectrum = layers.Reshape((pixels, 1))(flux)
    x = _base(spectrum, encoder.filters, None)
    # This also holds batch normalisation at its stored statistics.
    keras.Model(flux, x).trainable = False
    bypass = Projection(x.shape[-1], 2**KEPT_BLOCKS, kernel_regularizer=penalty)(spectrum)
    x = layers.Add()([x, bypass])
    for filters, convolutions in ((design.filters_1, 2), (design.filters_2, 1)):
        for _ in range(convolutions):
            x = residual_block(x, filters, 1, penalty)
        x = layers.AveragePooling1D(2)(layers.Dropout(0.1)(x))
    x = flattened(x)
    for units in (64, 32):
        x = layers.Dense(units, kernel_regularizer=weight_penalty(design.l1, design.l2))(x)
        x = layers.Dropout(0.05)(layers.Activation("softsign")(x))
    return keras.Model(flux, layers.Dense(outputs)(x))


def with_averaging(voter: keras.Model, pixels: int, averaging: int) -> keras.Model:
    """Make a voter take a bin's `pixels` as they are, and average them in runs itself.

    In training that is done once, as the bin is read. The exported graph has to include it.
    """
    if averaging == 1:
        return voter
    flux = keras.Input((pixels,))
    averaged = flattened(layers.AveragePooling1D(averaging)(layers.Reshape((pixels, 1))(flux)))
    return keras.Sequential([keras.Input((pixels,)), keras.Model(flux, averaged), voter])


def meta_learner(design: MetaLearner, voters: int, outputs: int) -> keras.Model:
    """Build a meta-learner, which takes the opinions of all the voters side by side."""
    penalty = weight_penalty(design.l1, design.l2)
    opinions = keras.Input((voters * outputs,))
    x = with_dropout(Standardise(each=True)(opinions), design.input_dropout)
    for units in _dense_widths(design):
        x = layers.Dense(units, kernel_regularizer=penalty)(x)
        x = layers.Activation(design.activation)(x)
    if design.dense_layers:
        return keras.Model(opinions, layers.Dense(outputs)(x))
    linear = layers.Dense(outputs, kernel_initializer="zeros", kernel_regularizer=penalty)
    return keras.Model(opinions, linear(x))


def averaging_meta_learner(design: MetaLearner, voters: int, objective: Objective) -> keras.Model:
    """Build the meta-learner of voters that may abstain: weighted means, then dense layers."""
    penalty = weight_penalty(design.l1, design.l2)
    opinions = keras.Input((voters * objective.outputs,))
    channels = MEANS_PER_ESTIMATE * objective.estimates
    weighted_means = WeightedMeans(voters, objective.estimates, channels, penalty)
    means, log_errors, any_voted = weighted_means(opinions)
    x = layers.Concatenate()([means, log_errors])
    features = [x]
    for units in _dense_widths(design):
        x = layers.Activation(design.activation)(layers.Dense(units, kernel_regularizer=penalty)(x))
        features.append(x)
    linear = layers.Dense(objective.outputs - 1, kernel_initializer="zeros")
    predicted = linear(layers.Concatenate()(features))
    return keras.Model(opinions, layers.Concatenate()([predicted, any_voted]))


def _base(x: KerasTensor, filters: int, penalty: Any) -> KerasTensor:
    """Apply the blocks of the encoder that a pretrained voter keeps."""
    for block in range(KEPT_BLOCKS):
        x = residual_block(x, filters * 2**block, 2, penalty)
    return layers.Identity(name="base")(x)


def _dense_widths(design: BasicVoter | MetaLearner) -> list[int]:
    """Give the width of each dense layer, which is half that of the one before."""
    return [max(design.dense_units // 2**layer, 1) for layer in range(design.dense_layers)]
