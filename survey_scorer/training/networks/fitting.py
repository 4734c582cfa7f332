"""The training loop.

An ensemble fits the same small network hundreds of times, over bins, folds and searches. Tracing
it for each, as `keras.Model.fit` does, would take longer than the fitting, so a `Trainer` traces
once and starts its weights afresh.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache, partial
from threading import get_ident
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from numpy.typing import NDArray

from survey_scorer.errors import SurveyScorerError
from survey_scorer.training.designs import Autoencoder
from survey_scorer.training.networks.abstaining import InspectBin
from survey_scorer.training.networks.architectures import Blueprint, encoder_base
from survey_scorer.training.networks.blocks import Standardise

# A trainer traces once, but TensorFlow counts the traces of all trainers together and warns.
tf.get_logger().addFilter(lambda record: "tf.function retracing" not in record.getMessage())

Array = NDArray[np.float32]
History = dict[str, list[float]]
Augment = Callable[[Array, np.random.Generator], Array]


@dataclass(frozen=True)
class Examples:
    """A network's inputs `x`, with the true values and the weight of each row."""

    x: Array
    truth: Array
    weight: Array

    def __getitem__(self, rows: NDArray[Any]) -> "Examples":
        return Examples(self.x[rows], self.truth[rows], self.weight[rows])


class DivergedError(SurveyScorerError):
    """A fit's loss is no longer a number."""


@dataclass
class FitState:
    """How far a fit has come, so that it can be paused while its trainer does other fits."""

    until: int | None = None
    """The fit pauses once it has had this many epochs. With None, it runs to its end."""
    history: History = field(default_factory=dict)
    """The `loss` and any `val_loss` of each epoch so far."""
    best: list[Array] | None = None
    """With `patience`, the weights of the best epoch so far."""
    paused: list[Array] | None = None
    """Every variable of the network and of its optimizer, or None unless it is paused."""


class Trainer:
    """Fits one network again and again, with steps that are traced once. Use `trainer_for`."""

    def __init__(self, blueprint: Blueprint) -> None:
        self.design = design = blueprint.design
        self.network = blueprint.build()
        self._loss = (
            keras.losses.mean_squared_logarithmic_error
            if isinstance(design, Autoencoder)
            else blueprint.objective.loss
        )
        self._optimizer = keras.optimizers.get(
            {
                "class_name": design.optimizer,
                "config": {"weight_decay": design.weight_decay or None},
            }
        )
        self._optimizer.exclude_from_weight_decay(var_names=["bias", "beta", "gamma"])
        self._optimizer.build(self.network.trainable_variables)
        self._variables = [*self.network.variables, *self._optimizer.variables]
        self._first_values = [variable.numpy() for variable in self._variables]

        x, truth = tf.TensorSpec((None, blueprint.inputs)), tf.TensorSpec((None, None))
        weight, order = tf.TensorSpec((None,)), tf.TensorSpec((None,), tf.int32)
        self._traced_epoch = tf.function(self._epoch, (x, truth, weight, order), autograph=False)
        self._traced_network = tf.function(lambda x: self.network(x), (x,), autograph=False)

    def fit(
        self,
        examples: Examples,
        validation: Examples | None,
        rng: np.random.Generator,
        *,
        augment: Augment | None = None,
        base: list[Array] | None = None,
        state: FitState | None = None,
    ) -> History:
        """Fit from new weights, or from where `state` paused, and give the loss of each epoch.

        The loss on `validation` is recorded too, and with `patience` it decides when to stop.
        `augment` varies the inputs in each epoch, and `base` has a pretrained voter's encoder.
        """
        design, state = self.design, state or FitState()
        if state.paused:
            self._assign(state.paused)
        else:
            self._restart(examples, rng, base)
        state.paused = None
        history = state.history
        history.setdefault("loss", [])
        weight = examples.weight / examples.weight.mean()
        # An autoencoder's input is its truth, and large, so one tensor serves as both.
        truth = tf.constant(examples.truth)
        plain = truth if examples.x is examples.truth else tf.constant(examples.x)
        for epoch in range(len(history["loss"]), design.epochs):
            if epoch == state.until:
                state.paused = [variable.numpy() for variable in self._variables]
                break
            self._optimizer.learning_rate = design.rate_at(epoch)
            x = augment(examples.x, rng) if augment else plain
            order = rng.permutation(len(weight)).astype(np.int32)
            loss = float(self._traced_epoch(x, truth, weight, order))
            if not np.isfinite(loss):
                raise DivergedError(f"the loss is {loss} in epoch {epoch}; lower learning_rate")
            history["loss"].append(loss)
            if validation is None:
                continue
            history.setdefault("val_loss", []).append(self.loss(validation))
            if design.patience:
                since_best = epoch - int(np.argmin(history["val_loss"]))
                if since_best == 0:
                    state.best = self.network.get_weights()
                if since_best >= design.patience:
                    break
        if state.best:
            self.network.set_weights(state.best)
        return history

    def predict(self, x: Array) -> Array:
        """Give the outputs of the network as it was last fitted."""
        parts = np.array_split(x, math.ceil(len(x) / self.design.batch_part))
        return np.concatenate([self._traced_network(part) for part in parts])

    def loss(self, examples: Examples) -> float:
        """Give the weighted mean loss, without the penalties."""
        losses = self._loss(examples.truth, self.predict(examples.x))
        return float(np.average(losses, weights=examples.weight))

    def _assign(self, values: list[Array]) -> None:
        for variable, value in zip(self._variables, values, strict=True):
            variable.assign(value)

    def _restart(self, examples: Examples, rng: np.random.Generator, base: Any) -> None:
        """Give the network new random weights, and make the optimizer forget its last fit."""
        self._assign(self._first_values)
        # Seeds go to each layer, since the global generator is shared with Dask's own threads.
        for layer in self.network.layers:
            seed = int(rng.integers(2**31))
            initializer = getattr(layer, "kernel_initializer", None)
            if isinstance(initializer, keras.initializers.GlorotUniform):
                layer.kernel.assign(type(initializer)(seed)(layer.kernel.shape))
            elif isinstance(layer, keras.layers.Dropout):
                layer.seed_generator.state.assign([seed, 0])
            elif isinstance(layer, Standardise | InspectBin):
                layer.adapt(examples.x)
        if base:
            encoder_base(self.network).set_weights(base)

    def _epoch(self, x: Any, truth: Any, weight: Any, order: Any) -> Any:
        """Take a step for each batch of the rows in `order`, and give the mean loss."""
        design, variables = self.design, self.network.trainable_variables

        def gradients(rows: Any, batch_size: Any) -> list[Any]:
            """Give these rows' share of a batch's loss, followed by that of each gradient."""
            with tf.GradientTape() as tape:
                outputs = self.network(tf.gather(x, rows), training=True)
                losses = tf.gather(weight, rows) * self._loss(tf.gather(truth, rows), outputs)
                loss = tf.reduce_sum(losses) / batch_size
                penalised = loss + _size(rows) / batch_size * sum(self.network.losses)
            return [loss, *tape.gradient(penalised, variables)]

        def step(rows: Any) -> list[Any]:
            """Train on one batch, and give its summed loss, without the penalties."""
            of_part = partial(gradients, batch_size=_size(rows))
            if design.batch > design.batch_part:
                shapes = [(), *(variable.shape for variable in variables)]
                loss, *of_variables = _sum_over_parts(of_part, rows, design.batch_part, shapes)
            else:
                loss, *of_variables = of_part(rows)
            self._optimizer.apply(of_variables)
            return [loss * _size(rows)]

        (total,) = _sum_over_parts(step, order, design.batch, [()])
        return total / _size(order)


def trainer_for(blueprint: Blueprint) -> Trainer:
    """Give this thread's trainer for a network. It holds the weights of its last fit."""
    return _cached_trainer(blueprint, get_ident())


@lru_cache(maxsize=12)  # a halving search comes back to its candidates
def _cached_trainer(blueprint: Blueprint, thread: int) -> Trainer:
    return Trainer(blueprint)


def _sum_over_parts(
    function: Callable[[Any], list[Any]], rows: Any, most: int, shapes: list[Any]
) -> list[Any]:
    """Call `function` on parts of `rows` in turn, within the graph, and add up what it gives.

    A part has at most `most` rows. `function` gives a list of tensors with these `shapes`.
    """
    # The parts are of even size: a last one of a single row would leave nothing to normalise by.
    count = (tf.size(rows) + most - 1) // most

    def add(part: Any, totals: list[Any]) -> tuple[Any, list[Any]]:
        these = tf.ensure_shape(rows[part::count], [None])
        return part + 1, [a + b for a, b in zip(totals, function(these), strict=True)]

    start = (0, [tf.zeros(shape) for shape in shapes])
    _, totals = tf.while_loop(lambda part, _: part < count, add, start, parallel_iterations=1)
    return totals


def _size(rows: Any) -> Any:
    return tf.cast(tf.size(rows), tf.float32)
