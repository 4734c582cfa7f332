"""Voters and their meta-learner, wired together."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import keras
from keras import ops

from survey_scorer.model.manifest import Logistic, occurrence
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.training.networks.targets import Targets


@dataclass(frozen=True)
class Ensemble:
    preprocessing: Preprocessing
    targets: Targets
    voters: dict[int, keras.Model]
    """By bin."""
    meta: keras.Model
    logistic: Logistic | None = None
    """The law that turns a voter's [Fe/H] into a vote, where there is no label."""

    def __call__(
        self, flux: Any, run: Callable[[keras.Model, Any], Any] = keras.Model.__call__
    ) -> dict[str, Any]:
        """The outputs that `Manifest` describes, with each network evaluated by `run`."""
        targets, bin_slice = self.targets, self.preprocessing.bin_slice
        said = [run(voter, flux[:, bin_slice(index)]) for index, voter in self.voters.items()]
        opinions = targets.opinions(
            ops.reshape(ops.concatenate(said, axis=1), (-1, len(said), targets.outputs))
        )
        verdict = run(self.meta, ops.reshape(opinions, (-1, len(said) * targets.outputs)))
        if targets.host:
            outputs = {"votes": opinions[:, :, 0], "probability": ops.sigmoid(verdict[:, 0])}
        else:
            # Each vote is the occurrence at that voter's own [Fe/H].
            feh = targets.physical(opinions)[:, :, targets.parameters.index("feh")]
            outputs = {"votes": occurrence(feh, self.logistic, ops=ops)}
        if targets.parameters:
            outputs["parameters"] = targets.physical(verdict)
        if targets.errors:
            outputs["votes"] = ops.where(opinions[:, :, -1] > 0, outputs["votes"], math.nan)
            outputs["errors"] = targets.physical_errors(verdict)
        return outputs

    def as_keras(self) -> keras.Model:
        flux = keras.Input((self.preprocessing.grid.pixels,), name="flux")
        return keras.Model(flux, self(flux))
