"""The training loop.

An ensemble fits the same small network hundreds of times, over bins, folds and searches. Tracing
it for each, as `keras.Model.fit` does, would take longer than the fitting, so a `Trainer` traces
once and starts its weights afresh.
"""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from threading import get_ident
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from survey_scorer.errors import SurveyScorerError
from survey_scorer.training.designs import Autoencoder
from survey_scorer.training.networks import Blueprint, Standardise, encoder_base

Array = NDArray[np.float32]
History = dict[str, list[float]]
Augment = Callable[[Array, np.random.Generator], Array]


@dataclass(frozen=True)
class Examples:
    x: Array
    truth: Array
    weight: Array

    def __getitem__(self, rows: NDArray[Any]) -> "Examples":
        return Examples(self.x[rows], self.truth[rows], self.weight[rows])


class Trainer:
    """One network, and its traced steps. Get it from `trainer_for`."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.design = design = blueprint.design
        self.network = blueprint.build()
        self._loss = (
            keras.losses.mean_squared_logarithmic_error
            if isinstance(design, Autoencoder)
            else blueprint.targets.loss
        )
        self._optimizer = keras.optimizers.get(
            {
                "class_name": design.optimizer,
                "config": {"weight_decay": design.weight_decay or None},
            }
        )
        self._optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
        self._optimizer.build(self.network.trainable_variables)
        variables = [*self.network.variables, *self._optimizer.variables]
        self._start = [(variable, variable.numpy()) for variable in variables]

        x, truth = tf.TensorSpec((None, blueprint.inputs)), tf.TensorSpec(self.network.output_shape)
        batch = (x, truth, tf.TensorSpec((None,)), tf.TensorSpec(()))
        self._traced_step = tf.function(self._step, batch, autograph=False)
        self._traced_gradients = tf.function(self._gradients, batch, autograph=False)
        self._traced_apply = tf.function(lambda g: self._optimizer.apply(g), autograph=False)
        self._traced_network = tf.function(lambda x: self.network(x), (x,), autograph=False)

    def fit(
        self,
        examples: Examples,
        validation: Examples | None,
        rng: np.random.Generator,
        *,
        augment: Augment | None = None,
        base: list[Array] | None = None,
    ) -> History:
        """Fit from new weights. Without `patience`, `validation` is only watched."""
        design = self.design
        self._restart(examples, rng, base)
        history: History = defaultdict(list)
        best = None
        for epoch in range(design.epochs):
            self._optimizer.learning_rate = design.rate_at(epoch)
            x = augment(examples.x, rng) if augment else examples.x
            seen = Examples(x, examples.truth, examples.weight)
            # Batches of even size: one of a single row would leave nothing to normalise by.
            batches = _split(rng.permutation(len(x)), design.batch)
            loss = float(np.mean([self._learn(seen[batch], examples.weight) for batch in batches]))
            if not np.isfinite(loss):
                raise SurveyScorerError(f"the loss is {loss} in epoch {epoch}; lower learning_rate")
            history["loss"].append(loss)
            if validation is None:
                continue
            history["val_loss"].append(self.loss(validation))
            if design.patience:
                stale = epoch - int(np.argmin(history["val_loss"]))
                if stale == 0:
                    best = self.network.get_weights()
                if stale >= design.patience:
                    break
        if best:
            self.network.set_weights(best)
        return dict(history)

    def predict(self, x: Array) -> Array:
        return np.concatenate([self._traced_network(p) for p in _split(x, self.design.batch_part)])

    def loss(self, examples: Examples) -> float:
        """The weighted mean loss, without the penalties."""
        losses = self._loss(examples.truth, self.predict(examples.x))
        return float(np.average(losses, weights=examples.weight))

    def _restart(self, examples: Examples, rng: np.random.Generator, base: Any) -> None:
        # Seeds go to each layer, since the global generator is shared with Dask's own threads.
        for variable, value in self._start:
            variable.assign(value)
        for layer in self.network.layers:
            seed = int(rng.integers(2**31))
            initializer = getattr(layer, "kernel_initializer", None)
            if isinstance(initializer, keras.initializers.GlorotUniform):
                layer.kernel.assign(type(initializer)(seed)(layer.kernel.shape))
            elif isinstance(layer, keras.layers.Dropout):
                layer.seed_generator.state.assign([seed, 0])
            elif isinstance(layer, Standardise):
                layer.adapt(examples.x)
        if base:
            encoder_base(self.network).set_weights(base)

    def _learn(self, batch: Examples, all_weights: Array) -> float:
        """One step. Weights are relative to the whole set's, so a batch of light rows is light."""
        weight = batch.weight / (all_weights.mean() * len(batch.x))
        parts = _split(np.arange(len(batch.x)), self.design.batch_part)
        if len(parts) == 1:
            return float(self._traced_step(batch.x, batch.truth, weight, _ONE))
        loss, total = 0.0, None
        for part in parts:
            share = np.float32(1 / len(parts))
            more, found = self._traced_gradients(
                batch.x[part], batch.truth[part], weight[part], share
            )
            total = found if total is None else [a + b for a, b in zip(total, found, strict=True)]
            loss += float(more)
        self._traced_apply(total)
        return loss

    def _gradients(self, x: Any, truth: Any, weight: Any, share: Any) -> tuple[Any, list[Any]]:
        with tf.GradientTape() as tape:
            loss = tf.reduce_sum(weight * self._loss(truth, self.network(x, training=True)))
            penalised = loss + share * sum(self.network.losses)
        return loss, tape.gradient(penalised, self.network.trainable_variables)

    def _step(self, x: Any, truth: Any, weight: Any, share: Any) -> Any:
        loss, gradients = self._gradients(x, truth, weight, share)
        self._optimizer.apply(gradients)
        return loss


_ONE = np.float32(1)


def trainer_for(blueprint: Blueprint) -> Trainer:
    """This thread's trainer for a network, which holds the weights of its last fit."""
    return _cached_trainer(blueprint, get_ident())


@lru_cache(maxsize=3)
def _cached_trainer(blueprint: Blueprint, thread: int) -> Trainer:
    return Trainer(blueprint)


def _split(rows: NDArray[Any], most: int) -> list[NDArray[Any]]:
    return np.array_split(rows, -(-len(rows) // most))
