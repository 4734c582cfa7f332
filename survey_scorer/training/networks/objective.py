"""What the networks predict, and the loss that they are fitted by."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from keras import ops
from numpy.typing import NDArray

from survey_scorer.model.manifest import Parameter

#: In standard deviations of a parameter. Published values have outliers, which beyond this
#: pull no harder.
HUBER_DELTA = 0.2
#: Of the errors in the loss. At this weight they take little of a network from the parameters.
ERROR_WEIGHT = 0.1
_SIGMA_PER_MEAN_ERROR = (np.pi / 2) ** 0.5  # of a Gaussian


@dataclass(frozen=True)
class Objective:
    """A network's outputs: the logit of being a host, if any, then standardised parameters.

    With `errors`, the logarithm of each parameter's error follows, and last a 1 or, where the
    network abstains, a 0.
    """

    host: bool = True
    parameters: tuple[Parameter, ...] = ()
    # No network depends on these, so one traced network serves any set of stars.
    mean: tuple[float, ...] = field(default=(), compare=False)
    scale: tuple[float, ...] = field(default=(), compare=False)
    errors: bool = False

    @classmethod
    def of(
        cls, rows: pd.DataFrame, parameters: tuple[Parameter, ...], *, errors: bool = False
    ) -> Self:
        """The label if `rows` has one, and those of `parameters` that it gives."""
        given = tuple(name for name in parameters if name in rows and rows[name].nunique() > 1)
        values = rows[list(given)]
        return cls("host" in rows, given, tuple(values.mean()), tuple(values.std()), errors)

    def __len__(self) -> int:
        return self.host + len(self.parameters)

    @property
    def outputs(self) -> int:
        """How many numbers a network gives."""
        return len(self) + (len(self.parameters) + 1 if self.errors else 0)

    def encode(self, rows: pd.DataFrame) -> NDArray[np.float32]:
        """The truth, of shape (rows, targets), with NaN where it is unknown."""
        values = (rows[list(self.parameters)].to_numpy(float) - self.mean) / self.scale
        columns = [rows["host"].to_numpy(float), values] if self.host else [values]
        return np.column_stack(columns).astype(np.float32)

    def opinions(self, outputs: Any) -> Any:
        """What a meta-learner is shown: outputs (..., targets), with the logit as a vote."""
        if not self.parameters:
            return ops.sigmoid(outputs)
        if not self.host:
            return outputs
        return ops.concatenate([ops.sigmoid(outputs[..., :1]), outputs[..., 1:]], axis=-1)

    def physical(self, outputs: Any) -> Any:
        """The parameters among outputs (..., targets), in K and dex."""
        mean, scale = np.array([self.mean, self.scale], dtype=np.float32)
        return outputs[..., int(self.host) : len(self)] * scale + mean

    def physical_errors(self, outputs: Any) -> Any:
        """The 1-sigma errors of those parameters, in K and dex.

        Not to know a parameter at all is an error of its spread over the stars, so none is larger.
        """
        return ops.exp(ops.minimum(outputs[..., len(self) : -1], 0.0)) * np.array(
            self.scale, dtype=np.float32
        )

    def loss(self, truth: Any, outputs: Any) -> Any:
        """For each row, binary cross-entropy plus the Huber loss of each known parameter.

        An error is fitted by a Laplace likelihood, which cannot move the parameter itself.
        """
        first, last = int(self.host), len(self)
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
            loss *= outputs[:, -1]
        return loss
