"""Voters and their meta-learner, wired together."""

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
    preprocessing: Preprocessing
    objective: Objective
    voters: dict[int, keras.Model]
    """By bin."""
    meta: keras.Model
    logistic: Logistic | None = None
    """The law that turns a voter's [Fe/H] into a vote, where there is no label."""

    def __call__(
        self, flux: Any, run: Callable[[keras.Model, Any], Any] = keras.Model.__call__
    ) -> dict[str, Any]:
        """The outputs that `Manifest` describes, with each network evaluated by `run`."""
        objective, bin_slice = self.objective, self.preprocessing.bin_slice
        said = [run(voter, flux[:, bin_slice(index)]) for index, voter in self.voters.items()]
        opinions = objective.opinions(
            ops.reshape(ops.concatenate(said, axis=1), (-1, len(said), objective.outputs))
        )
        verdict = run(self.meta, ops.reshape(opinions, (-1, len(said) * objective.outputs)))
        if objective.host:
            outputs = {"votes": opinions[:, :, 0], "probability": ops.sigmoid(verdict[:, 0])}
        else:
            # Each vote is the occurrence at that voter's own [Fe/H].
            feh = objective.physical(opinions)[:, :, objective.parameters.index("feh")]
            outputs = {"votes": occurrence(feh, self.logistic, ops=ops)}
        if objective.parameters:
            outputs["parameters"] = objective.physical(verdict)
        if objective.errors:
            outputs["votes"] = ops.where(opinions[:, :, -1] > 0, outputs["votes"], math.nan)
            outputs["errors"] = objective.physical_errors(verdict)
        return outputs

    def as_keras(self) -> keras.Model:
        flux = keras.Input((self.preprocessing.grid.pixels,), name="flux")
        return keras.Model(flux, self(flux))
