"""Joining the voters and their meta-learner into one function of a spectrum."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
from keras import ops

from survey_scorer.model.manifest import Logistic, occurrence
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.training.networks.objective import Objective


@dataclass(frozen=True)
class Ensemble:
    """The Keras networks of a model. Calling it computes what `ensemble.onnx` will."""

    preprocessing: Preprocessing
    objective: Objective
    voters: dict[int, keras.Model]
    """Each voter, by the number of its bin."""
    meta: keras.Model
    logistic: Logistic | None = None
    """The law that turns a voter's [Fe/H] into a vote, where there is no label."""

    def __call__(
        self, flux: Any, run: Callable[[keras.Model, Any], Any] = keras.Model.__call__
    ) -> dict[str, Any]:
        """Give the outputs that `Manifest` describes, for `flux` of shape (spectra, pixels).

        Each network is evaluated as `run(network, x)`, which the export replaces.
        """
        objective, bin_slice, voters = self.objective, self.preprocessing.bin_slice, self.voters
        by_voter = [run(voter, flux[:, bin_slice(index)]) for index, voter in voters.items()]
        side_by_side = ops.concatenate(by_voter, axis=1)
        opinions = objective.opinions(
            ops.reshape(side_by_side, (-1, len(voters), objective.outputs))
        )
        combined = run(self.meta, ops.reshape(opinions, (-1, len(voters) * objective.outputs)))
        if objective.host:
            outputs = {"votes": opinions[:, :, 0], "probability": ops.sigmoid(combined[:, 0])}
        else:
            # Each vote is the occurrence at that voter's own [Fe/H].
            feh = objective.physical(opinions)[:, :, objective.parameters.index("feh")]
            outputs = {"votes": occurrence(feh, self.logistic, ops=ops)}
        if objective.parameters:
            outputs["parameters"] = objective.physical(combined)
        if objective.errors:
            voted = opinions[:, :, -1] > 0
            outputs["votes"] = ops.where(voted, outputs["votes"], math.nan)
            outputs["errors"] = objective.physical_errors(combined)
        return outputs

    def as_keras(self) -> keras.Model:
        """Give the ensemble as one Keras model, against which the export's speed is measured."""
        flux = keras.Input((self.preprocessing.grid.pixels,), name="flux")
        return keras.Model(flux, self(flux))
