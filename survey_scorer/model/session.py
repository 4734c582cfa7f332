"""ONNX Runtime sessions that run a graph on any number of spectra, in batches.

In a run the last batch is padded, so that not even the rounding of a score depends on which
spectra it was run with.
"""

import contextlib
import io
import logging
import threading
from importlib.metadata import distributions
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import SurveyScorerError
from survey_scorer.model.cuda_needs import installed_needs
from survey_scorer.model.driver import ask_driver

if TYPE_CHECKING:  # it is imported where it is used, since many commands score nothing
    import onnxruntime as ort

logger = logging.getLogger(__name__)

Device = Literal["auto", "cpu", "cuda"]
Outputs = dict[str, NDArray[np.float32]]

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
CUDA_OPTIONS = {
    "use_tf32": "0",  # on by default, and keeps only 10 bits of each factor
    "arena_extend_strategy": "kSameAsRequested",  # doubling would strand memory that a batch needs
}
#: Phrases by which an error shows that the GPU's memory is full.
OUT_OF_MEMORY = (
    "failed to allocate",  # by ONNX Runtime's allocator
    "available memory of",
    "out of memory",  # by CUDA
    "alloc_failed",  # by cuBLAS and cuDNN 8
    "allocation_failed",  # by cuDNN 9
)
#: What CUDA says of a GPU in exclusive mode that another process has.
BUSY = "busy or unavailable"
#: In a multiple of this many rows, every row goes through the same vector instructions.
CPU_ROWS = 16
#: A batch on the CPU has up to this many pixels. A small model's time goes into starting its
#: operations, so it gains from many rows, while a large one's data would outgrow the cache.
CPU_BATCH_PIXELS = 400_000
GPU_BATCH_SIZE = 64
#: `auto` leaves a smaller graph on the CPU. Every core can run such a graph in less time than it
#: takes to read a spectrum, so passing all spectra through a GPU's one worker only slows a run.
SMALLEST_GRAPH_FOR_GPU = 10 * 10**6


class CudaError(SurveyScorerError):
    """No session can be opened on a GPU."""


class Session:
    """A graph that is loaded on the CPU.

    With `padded`, each batch is filled up to a multiple of `CPU_ROWS`. Without it a few spectra
    take less time, but the last digits of a score may depend on the size of its batch.
    """

    def __init__(self, session: "ort.InferenceSession", *, padded: bool = True) -> None:
        self._session, self._padded = session, padded
        pixels = session.get_inputs()[0].shape[1]
        rows = CPU_BATCH_PIXELS // pixels if isinstance(pixels, int) else 0  # it may be left open
        self.batch_size = CPU_ROWS * max(rows // CPU_ROWS, 1)
        self.provider: str = session.get_providers()[0]
        """The execution provider that the session got, which may not be the one it asked for."""
        self._names = [output.name for output in session.get_outputs()]

    def run(self, flux: NDArray[np.float32]) -> Outputs:
        """Give the graph's outputs for `flux`, of shape (spectra, pixels) and not empty."""
        results = []
        for start in range(0, len(flux), self.batch_size):
            batch = np.ascontiguousarray(flux[start : start + self.batch_size], dtype=np.float32)
            spare = self._spare_rows(len(batch))
            if spare:
                batch = np.concatenate([batch, np.ones((spare, batch.shape[1]), np.float32)])
            results.append(self._run_batch(batch))
        outputs = {}
        for place, name in enumerate(self._names):
            with_padding = np.concatenate([result[place] for result in results])
            outputs[name] = with_padding[: len(flux)]
        return outputs

    def _spare_rows(self, rows: int) -> int:
        """Count the rows of padding for a batch of so many spectra."""
        return -rows % CPU_ROWS if self._padded else 0

    def _run_batch(self, batch: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        return self._session.run(self._names, {"flux": batch})


class BoundSession(Session):
    """A graph that is loaded on a GPU, with one input buffer that stays on the device."""

    def __init__(self, session: "ort.InferenceSession", device_type: str = "cuda") -> None:
        super().__init__(session)
        self.batch_size = GPU_BATCH_SIZE
        self._device_type = device_type
        self._buffer: ort.OrtValue | None = None
        self._in_use = threading.Lock()  # a worker's other threads read from Zarr meanwhile

    def run(self, flux: NDArray[np.float32]) -> Outputs:
        """Give the graph's outputs. The batch is halved for as long as memory runs out."""
        with self._in_use:
            while True:
                try:
                    return super().run(flux)
                except Exception as error:  # ONNX Runtime's have no narrower base in common
                    if not _mentions(str(error), OUT_OF_MEMORY) or self.batch_size == 1:
                        raise
                    self.batch_size //= 2
                    self._buffer = None

    def _spare_rows(self, rows: int) -> int:
        """Pad every batch to one shape, so that cuDNN chooses its algorithms only once."""
        return self.batch_size - rows

    def _run_batch(self, batch: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        import onnxruntime as ort

        if self._buffer is None:
            self._buffer = ort.OrtValue.ortvalue_from_shape_and_type(
                batch.shape, np.float32, self._device_type, 0
            )
        self._buffer.update_inplace(batch)
        binding = self._session.io_binding()
        binding.bind_ortvalue_input("flux", self._buffer)
        for name in self._names:
            binding.bind_output(name, "cpu")
        self._session.run_with_iobinding(binding)
        return binding.copy_outputs_to_cpu()


def open_session(
    graph: bytes, device: Device = "auto", *, threads: int = 1, padded: bool = True
) -> Session:
    """Open a graph on the CPU or on the first visible GPU, as `device_for` decides.

    If CUDA does not load, `cuda` raises `CudaError`, and `auto` warns and uses the CPU.
    """
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if usable_gpus(device_for(graph, device)):
        try:
            return BoundSession(_cuda_session(graph, options))
        except CudaError as error:
            if device == "cuda":
                raise
            logger.warning("Scoring on the CPU. %s", error)
    return Session(ort.InferenceSession(graph, options, providers=[CPU]), padded=padded)


def device_for(graph: bytes, device: Device) -> Device:
    """Turn `auto` into `cpu` if the graph is too small to gain from a GPU."""
    if device == "auto" and len(graph) < SMALLEST_GRAPH_FOR_GPU:
        return "cpu"
    return device


def usable_gpus(device: Device) -> int:
    """Count this machine's GPUs, or none for `cpu`. If there are none, `cuda` raises `CudaError`.

    It asks only the driver, because a session would keep a worker out of a GPU in exclusive mode.
    """
    if device == "cpu":
        return 0
    driver = ask_driver()
    if device == "cuda" and not driver.gpus:
        why = driver.fault or "there is no NVIDIA driver, or it shows no GPU"
        raise CudaError(f"CUDA does not load: {why}. Check `nvidia-smi`.")
    if driver.fault:
        logger.warning("Scoring on the CPU: %s. Check `nvidia-smi`.", driver.fault)
    return len(driver.gpus)


def _cuda_session(graph: bytes, options: "ort.SessionOptions") -> "ort.InferenceSession":
    """Open a graph with CUDA and run one spectrum through it, or raise `CudaError`."""
    import onnxruntime as ort

    if CUDA not in ort.get_available_providers():
        raise CudaError(
            "CUDA does not load: this ONNX Runtime is a CPU build. Replace it with onnxruntime-gpu."
        )
    # After some failures ONNX Runtime raises. After others it prints, and carries on with the CPU.
    printed = io.StringIO()
    try:
        with contextlib.redirect_stdout(printed):
            ort.preload_dlls()
            session = ort.InferenceSession(graph, options, providers=[(CUDA, CUDA_OPTIONS), CPU])
        if session.get_providers()[0] == CUDA:
            session.disable_fallback()  # or an error in a run would move it to the CPU, silently
            # cuDNN and the code for this GPU are not looked for until they are needed.
            pixels = session.get_inputs()[0].shape[1]
            if isinstance(pixels, int):  # a graph may leave it open
                session.run(None, {"flux": np.ones((1, pixels), np.float32)})
            return session
    except Exception as error:  # ONNX Runtime's have no narrower base in common
        raise _explain(f"{printed.getvalue()} {error}") from error
    raise _explain(printed.getvalue())


def _explain(report: str) -> CudaError:
    """Turn what ONNX Runtime said into an error that names the cause and what mends it."""
    needs = installed_needs()
    unmet = needs.unmet_by(ask_driver()) if needs else []
    if unmet:
        return CudaError(f"CUDA does not load: {' '.join(unmet)}")
    if _mentions(report, (*OUT_OF_MEMORY, BUSY)):
        cause = "another process holds the GPU, or its memory. Check `nvidia-smi`."
    elif needs and needs.cuda > 12 and any(distributions(name="nvidia-cudnn-cu12")):
        cause = (
            f"ONNX Runtime needs CUDA {needs.cuda}, and this environment has CUDA 12, as the extra "
            "train-gpu does. To score on a GPU, install the extra gpu in another environment."
        )
    else:
        cause = 'its libraries may be missing: pip install ".[gpu]".'
    said = " ".join(report.split()) or "nothing"
    return CudaError(f"CUDA does not load: {cause} ONNX Runtime said: {said}")


def _mentions(report: str, phrases: tuple[str, ...]) -> bool:
    return any(phrase in report.lower() for phrase in phrases)
