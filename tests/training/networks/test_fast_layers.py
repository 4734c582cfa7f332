import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from survey_scorer.training.designs import BasicVoter
from survey_scorer.training.networks.architectures import basic_voter
from survey_scorer.training.networks.fast_layers import FusedNormalisation, TableDropout


def test_the_fused_normalisation_gives_keras_its_outputs_gradients_and_statistics():
    rng = np.random.default_rng(0)
    x, slope = tf.constant(rng.normal(2, 3, (2, 3, 7, 5)), tf.float32)
    weights = list(rng.uniform(0.5, 2, (4, 5)))
    results = []
    for kind in (FusedNormalisation, layers.BatchNormalization):
        layer = kind(momentum=0.9)
        layer.build(x.shape)
        layer.set_weights(weights)
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x, training=True)
        gradients = tape.gradient(y, [x, *layer.trainable_variables], slope)
        results.append([y, *gradients, *layer.get_weights(), layer(x)])
    for ours, theirs in zip(*results, strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5, rtol=1e-5)


@pytest.mark.parametrize("rate", [0.1, 0.3])
def test_dropout_takes_each_value_at_its_rate_whatever_befalls_the_others(rate):
    layer, x = TableDropout(rate, seed=0), np.ones((2000, 13, 7), np.float32)
    first, second = (np.reshape(layer(x, training=True), (len(x), -1)) for _ in range(2))
    assert np.unique(first) == pytest.approx([0, 1 / (1 - rate)], abs=1e-3)
    assert (first == 0).mean(axis=0) == pytest.approx(rate, abs=0.04)
    assert first.mean() == pytest.approx(1, abs=0.005)
    correlation = np.corrcoef(np.hstack([first, second]).T)
    assert np.abs(correlation - np.eye(len(correlation))).max() < 0.12
    assert np.array_equal(layer(x), x)


def test_the_basic_voter_is_the_papers_order_of_plain_keras_layers():
    design = BasicVoter(compact=False, convolutions=2, pool=2, dropout=0.2)
    plain = [keras.Input((40,)), layers.Reshape((40, 1))]
    for _ in range(2):
        for _ in range(2):
            convolution = layers.Conv1D(8, 5, padding="same", use_bias=False)
            plain += [convolution, layers.BatchNormalization(), layers.ReLU()]
        plain += [layers.Dropout(0.2), layers.MaxPooling1D(2)]
    expected = keras.Sequential([*plain, layers.Permute((2, 1)), layers.Flatten(), layers.Dense(1)])
    voter, rng = basic_voter(design, 40, 1), np.random.default_rng(0)
    voter.set_weights([w + rng.uniform(-0.3, 0.3, w.shape) for w in voter.get_weights()])
    expected.set_weights(voter.get_weights())
    flux = rng.random((5, 40), np.float32)
    np.testing.assert_allclose(voter(flux), expected(flux), atol=1e-5)
