import keras
import numpy as np
import pytest

from survey_scorer.training.designs import Autoencoder, BasicVoter, MetaLearner, PretrainedVoter
from survey_scorer.training.networks import architectures as networks
from survey_scorer.training.networks.blocks import Projection
from survey_scorer.training.networks.fast_layers import TableDropout


def layers_of(network, kind):
    return [layer for layer in network.layers if type(layer) is kind]


def test_each_of_the_eight_hyperparameters_shapes_the_plain_voter():
    design = BasicVoter(
        compact=False, convolutions=2, kernel=7, filters_1=3, filters_2=6, pool=5,
        dense_layers=3, dense_units=40, dropout=0.25,
    )  # fmt: skip
    voter = networks.basic_voter(design, 1000, 1)
    kernels = [layer.kernel.shape for layer in layers_of(voter, keras.layers.Conv1D)]
    assert kernels == [(7, 1, 3), (7, 3, 3), (7, 3, 6), (7, 6, 6)]
    dense = [layer.kernel.shape for layer in layers_of(voter, keras.layers.Dense)]
    assert dense == [(1000 // 25 * 6, 40), (40, 20), (20, 10), (10, 1)]
    assert [layer.rate for layer in layers_of(voter, TableDropout)] == [0.25, 0.25]


def test_the_papers_autoencoder_has_its_latent_shape_and_gives_back_a_whole_bin():
    autoencoder = networks.autoencoder(Autoencoder(filters=16, l1=0.01, l2=0.001), 4174)
    assert autoencoder.get_layer("latent").output.shape == (None, 261, 256)
    assert autoencoder.output_shape == (None, 4174)
    assert networks.encoder_base(autoencoder).output_shape == (None, 522, 64)
    convolutions = layers_of(autoencoder, keras.layers.Conv1D)
    assert [layer.strides[0] for layer in convolutions] == [2, 2, 2, 2, 1]
    assert all(layer.kernel_regularizer.l1 == pytest.approx(0.01) for layer in convolutions)


def test_the_pretrained_voter_is_that_of_the_paper():
    design = PretrainedVoter(filters_1=6, filters_2=5)
    voter = networks.pretrained_voter(design, Autoencoder(filters=1), 256, 1)
    convolutions = layers_of(voter, keras.layers.Conv1D)
    assert [(layer.filters, layer.trainable) for layer in convolutions] == [
        *[(1, False), (2, False), (4, False)],
        *[(6, True), (6, True), (5, True)],
    ]
    (across,) = (layer for layer in layers_of(voter, Projection) if layer.step == 8)
    assert across.trainable
    assert len(layers_of(voter, keras.layers.AveragePooling1D)) == 2
    assert [layer.units for layer in layers_of(voter, keras.layers.Dense)] == [64, 32, 1]


def test_the_meta_learner_halves_its_layers_after_dropping_inputs():
    design = MetaLearner(dense_layers=2, dense_units=8, input_dropout=0.2)
    meta = networks.meta_learner(design, 20, 1)
    assert [layer.units for layer in layers_of(meta, keras.layers.Dense)] == [8, 4, 1]
    assert layers_of(meta, keras.layers.Dropout)[0].input.shape == (None, 20)


def test_a_projection_is_a_strided_convolution_of_kernel_one():
    x = np.random.default_rng(0).random((2, 11, 3), np.float32)
    projection, strided = Projection(4, 2), keras.layers.Conv1D(4, 1, strides=2)
    got = projection(x)
    strided.build(x.shape)
    strided.set_weights(projection.get_weights())
    np.testing.assert_allclose(got, strided(x), atol=1e-6)
