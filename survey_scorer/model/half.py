"""Half precision, which is used only once it has agreed with float32 on the device at hand."""

import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import SurveyScorerError
from survey_scorer.model.session import Outputs, Session

#: The trial: on a worker's first so many spectra, no score may move by more than this.
TRIAL_SPECTRA, TOLERANCE = 256, 1e-3
#: This follows the provider's name in a row that may have been scored in half precision.
HALF_SUFFIX = " in float16"


def to_half(graph: bytes) -> bytes:
    """Convert a graph to float16 weights and arithmetic. Inputs and outputs stay float32."""
    try:
        import onnx
        from onnxruntime.transformers.float16 import convert_float_to_float16
    except ImportError:
        raise SurveyScorerError('half precision needs the extra: pip install ".[gpu]"') from None
    model = convert_float_to_float16(onnx.load_from_string(graph), keep_io_types=True)
    return model.SerializeToString()


class HalfPrecision:
    """Runs a graph in float16, after a trial in which it is compared with float32."""

    def __init__(self, full: Session, half: Session) -> None:
        self._full, self._half = full, half
        self._agreed = 0
        self._on_trial = threading.Lock()

    def run(
        self, flux: NDArray[np.float32], score: Callable[[Outputs], NDArray[np.float64]]
    ) -> Outputs:
        """Give float32's outputs during the trial, and float16's afterwards.

        `score` turns outputs into scores. Raises an error if those differ by over `TOLERANCE`.
        """
        outputs = self._half.run(flux)
        with self._on_trial:
            if self._agreed >= TRIAL_SPECTRA and np.isfinite(score(outputs)).all():
                return outputs
            exact = self._full.run(flux)
            difference = np.abs(score(outputs) - score(exact)).max()
            if not difference <= TOLERANCE:
                raise SurveyScorerError(
                    f"half precision moves a score by {difference:.2g} on this device, and "
                    f"{TOLERANCE} is allowed; turn half_precision off"
                )
            self._agreed += len(flux)
            return exact
