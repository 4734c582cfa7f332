"""What the networks predict, and the loss that they are fitted by."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from keras import ops
from numpy.typing import NDArray

from survey_scorer.model.manifest import Parameter

#: Where the Huber loss turns from square to linear, in standard deviations of a parameter.
#: Published values have outliers, which beyond this pull no harder.
HUBER_DELTA = 0.2
#: The weight in the loss of the predicted errors. It is small, so that the network spends little
#: of its capacity on them and most on the parameters.
ERROR_WEIGHT = 0.1
_SIGMA_PER_MEAN_ERROR = (np.pi / 2) ** 0.5  # of a Gaussian


@dataclass(frozen=True)
class Objective:
    """What a network predicts, and in which order its outputs come.

    The first outputs are its estimates: the logit of being a host, if there is a label, and then
    each parameter, standardised. With `errors`, the logarithm of each parameter's error follows,
    and last a 1 or, where the network abstains, a 0.
    """

    host: bool = True
    """Whether the network predicts the label."""
    parameters: tuple[Parameter, ...] = ()
    # No network depends on these two, so they are not compared, and one traced network serves any
    # set of stars.
    mean: tuple[float, ...] = field(default=(), compare=False)
    """Each parameter's mean over the training spectra."""
    scale: tuple[float, ...] = field(default=(), compare=False)
    """Each parameter's standard deviation over them."""
    errors: bool = False
    """Whether the network predicts each parameter's error too, and may abstain."""

    @classmethod
    def of(
        cls, rows: pd.DataFrame, parameters: tuple[Parameter, ...], *, errors: bool = False
    ) -> Self:
        """Predict the label if `rows` has one, and those of `parameters` that vary in it."""
        given = tuple(name for name in parameters if name in rows and rows[name].nunique() > 1)
        values = rows[list(given)]
        return cls("host" in rows, given, tuple(values.mean()), tuple(values.std()), errors)

    @property
    def estimates(self) -> int:
        """How many quantities a network estimates: the label, if any, and the parameters."""
        return int(self.host) + len(self.parameters)

    @property
    def outputs(self) -> int:
        """How many numbers a network gives in all."""
        if self.errors:
            return self.estimates + len(self.parameters) + 1
        return self.estimates

    def encode(self, rows: pd.DataFrame) -> NDArray[np.float32]:
        """Give the true values, of shape (rows, estimates), with NaN where one is unknown."""
        values = (rows[list(self.parameters)].to_numpy(float) - self.mean) / self.scale
        columns = [rows["host"].to_numpy(float), values] if self.host else [values]
        return np.column_stack(columns).astype(np.float32)

    def opinions(self, outputs: Any) -> Any:
        """Turn a network's outputs into its opinions, which are what the meta-learner is shown.

        They are the same numbers along the last axis, but with the logit as a probability.
        """
        if not self.parameters:
            return ops.sigmoid(outputs)
        if not self.host:
            return outputs
        return ops.concatenate([ops.sigmoid(outputs[..., :1]), outputs[..., 1:]], axis=-1)

    def physical(self, outputs: Any) -> Any:
        """Give the parameters in K and dex, from a network's outputs along the last axis."""
        mean, scale = np.array([self.mean, self.scale], dtype=np.float32)
        return outputs[..., int(self.host) : self.estimates] * scale + mean

    def physical_errors(self, outputs: Any) -> Any:
        """Give the 1-sigma errors of those parameters, in K and dex.

        None is larger than the parameter's spread over the stars, which is the error of a guess.
        """
        standardised = ops.exp(ops.minimum(outputs[..., self.estimates : -1], 0.0))
        return standardised * np.array(self.scale, dtype=np.float32)

    def loss(self, truth: Any, outputs: Any) -> Any:
        """Give each row's loss: binary cross-entropy, plus a Huber loss for each known parameter.

        A predicted error is fitted by a Laplace likelihood, which cannot move the parameter.
        """
        first, last = int(self.host), self.estimates
        known = ops.logical_not(ops.isnan(truth[:, first:]))
        error = ops.abs(ops.where(known, outputs[:, first:last] - truth[:, first:], 0.0))
        near = ops.minimum(error, HUBER_DELTA)
        loss = ops.sum(near * near / (2 * HUBER_DELTA) + error - near, axis=1)
        if self.host:
            loss += ops.binary_crossentropy(truth[:, 0], outputs[:, 0], from_logits=True)
        if self.errors:
            log_sigma = outputs[:, last:-1]
            misfit = _SIGMA_PER_MEAN_ERROR * ops.stop_gradient(error) * ops.exp(-log_sigma)
            loss += ERROR_WEIGHT * ops.sum(ops.where(known, log_sigma + misfit, 0.0), axis=1)
            loss *= outputs[:, -1]  # a row on which the network abstains teaches it nothing
        return loss
