"""Half precision, which is used only once it has agreed with float32 on the device at hand."""

import threading
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import SurveyScorerError
from survey_scorer.model.session import Outputs, Session

#: On the first so many spectra of a run, no score may move by more than this.
TRIAL_SPECTRA, TOLERANCE = 256, 1e-3
#: Follows the provider's name in a row that may have been scored so.
HALF_SUFFIX = " in float16"


def to_half(graph: bytes) -> bytes:
    """The same graph with float16 weights and arithmetic, and float32 inputs and outputs."""
    try:
        import onnx
        from onnxruntime.transformers.float16 import convert_float_to_float16
    except ImportError:
        raise SurveyScorerError('half precision needs the extra: pip install ".[gpu]"') from None
    model = convert_float_to_float16(onnx.load_from_string(graph), keep_io_types=True)
    return model.SerializeToString()


class HalfPrecision:
    """Gives float32's results during the trial, and float16's once it has passed."""

    def __init__(self, full: Session, half: Session) -> None:
        self._full, self._half = full, half
        self._agreed = 0
        self._on_trial = threading.Lock()

    def run(
        self, flux: NDArray[np.float32], score: Callable[[Outputs], NDArray[np.float64]]
    ) -> Outputs:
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
