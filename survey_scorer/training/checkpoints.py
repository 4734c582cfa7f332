"""A finished network on disk, so that a killed training does not fit it again."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

#: Part of each checkpoint's name, so one of another version is never read.
CHECKPOINT_VERSION = 1


@dataclass(frozen=True)
class Fitted:
    design: dict[str, Any]
    """Its settings, as the search left them."""
    weights: list[NDArray[np.float32]]
    history: dict[str, list[float]]
    outputs: NDArray[np.float32]
    """Of shape (rows, targets)."""

    def save(self, path: Path) -> None:
        """Write it whole or not at all."""
        notes = json.dumps({"design": self.design, "history": self.history})
        partial = path.with_suffix(".partial.npz")
        np.savez(partial, *self.weights, outputs=self.outputs, notes=notes)
        partial.replace(path)

    @classmethod
    def load(cls, path: Path) -> Self:
        with np.load(path) as stored:
            weights = [stored[f"arr_{index}"] for index in range(len(stored.files) - 2)]
            return cls(
                weights=weights, outputs=stored["outputs"], **json.loads(str(stored["notes"]))
            )
