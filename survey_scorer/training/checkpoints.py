"""Keeping a finished network on disk, so that a killed training does not fit it again."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

#: This goes into the name of a checkpoint's folder, so one of another version is never read.
CHECKPOINT_VERSION = 1


@dataclass(frozen=True)
class Fitted:
    """A trained network as plain data, which a worker can send and a file can hold."""

    design: dict[str, Any]
    """Its settings, with those that the search chose."""
    weights: list[NDArray[np.float32]]
    history: dict[str, list[float]]
    """Its `loss` in each epoch, and its `val_loss` on held-out spectra."""
    outputs: NDArray[np.float32]
    """What it predicts for each spectrum, of shape (rows, `Objective.outputs`)."""

    def save(self, path: Path) -> None:
        """Write a checkpoint, whole or not at all."""
        notes = json.dumps({"design": self.design, "history": self.history})
        partial = path.with_suffix(".partial.npz")
        np.savez(partial, *self.weights, outputs=self.outputs, notes=notes)
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read what `save` wrote."""
        with np.load(path) as stored:
            count = sum(name.startswith("arr_") for name in stored.files)
            weights = [stored[f"arr_{index}"] for index in range(count)]
            notes = json.loads(str(stored["notes"]))
            return cls(notes["design"], weights, notes["history"], stored["outputs"])
