"""ONNX Runtime sessions that run a graph on any number of spectra, in batches.

The last batch is padded, so that not even the rounding of a score depends on which spectra it
was run with.
"""

import contextlib
import ctypes
import io
import logging
import sys
import threading
from typing import Literal

import numpy as np
import onnxruntime as ort
from numpy.typing import NDArray

from survey_scorer.errors import SurveyScorerError

logger = logging.getLogger(__name__)

Device = Literal["auto", "cpu", "cuda"]
Outputs = dict[str, NDArray[np.float32]]

CPU, CUDA = "CPUExecutionProvider", "CUDAExecutionProvider"
CUDA_OPTIONS = {
    "use_tf32": "0",  # on by default, and keeps only 10 bits of each factor
    "arena_extend_strategy": "kSameAsRequested",  # doubling would strand memory that a batch needs
}
#: What the allocator, cuDNN and cuBLAS say when the device is full.
OUT_OF_MEMORY = ("failed to allocate", "out of memory", "alloc_failed", "available memory of")
#: In a multiple of this many rows, every row goes through the same vector instructions.
CPU_ROWS = 16
#: A batch on the CPU has up to this many pixels. A small model's time goes into starting its
#: operations, so it gains from many rows, while a large one's data would outgrow the cache.
CPU_BATCH_PIXELS = 400_000
GPU_BATCH_SIZE = 64


class Session:
    """Runs on the CPU.

    With `padded`, each batch is filled up to a multiple of `CPU_ROWS`. Without it a few spectra
    take less time, but the last digits of a score may depend on the size of its batch.
    """

    def __init__(self, session: ort.InferenceSession, *, padded: bool = True) -> None:
        self._session, self._padded = session, padded
        pixels = session.get_inputs()[0].shape[1]
        rows = CPU_BATCH_PIXELS // pixels if isinstance(pixels, int) else 0  # it may be left open
        self.batch_size = CPU_ROWS * max(rows // CPU_ROWS, 1)
        self.provider: str = session.get_providers()[0]
        """The one that the session really got, which need not be the one it asked for."""
        self._names = [output.name for output in session.get_outputs()]

    def run(self, flux: NDArray[np.float32]) -> Outputs:
        """`flux` has shape (spectra, pixels), with at least one spectrum."""
        results = []
        for start in range(0, len(flux), self.batch_size):
            batch = np.ascontiguousarray(flux[start : start + self.batch_size], dtype=np.float32)
            spare = self._spare_rows(len(batch))
            if spare:
                batch = np.concatenate([batch, np.ones((spare, batch.shape[1]), np.float32)])
            results.append(self._run_batch(batch))
        columns = zip(self._names, zip(*results, strict=True), strict=True)
        return {name: np.concatenate(parts)[: len(flux)] for name, parts in columns}

    def _spare_rows(self, rows: int) -> int:
        return -rows % CPU_ROWS if self._padded else 0

    def _run_batch(self, batch: NDArray[np.float32]) -> list[NDArray[np.float32]]:
        return self._session.run(self._names, {"flux": batch})


class BoundSession(Session):
    """Runs on a GPU, through one input buffer that stays on the device."""

    def __init__(self, session: ort.InferenceSession, device_type: str = "cuda") -> None:
        super().__init__(session)
        self.batch_size = GPU_BATCH_SIZE
        self._device_type = device_type
        self._buffer: ort.OrtValue | None = None
        self._in_use = threading.Lock()  # a worker's other threads read from Zarr meanwhile

    def run(self, flux: NDArray[np.float32]) -> Outputs:
        with self._in_use:
            while True:
                try:
                    return super().run(flux)
                except Exception as error:  # ONNX Runtime's have no narrower base in common
                    full = any(words in str(error).lower() for words in OUT_OF_MEMORY)
                    if not full or self.batch_size == 1:
                        raise
                    self.batch_size //= 2
                    self._buffer = None

    def _spare_rows(self, rows: int) -> int:
        """Every batch has one shape, so that cuDNN searches for its algorithms only once."""
        return self.batch_size - rows

    def _run_batch(self, batch: NDArray[np.float32]) -> list[NDArray[np.float32]]:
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
    """Use the first visible GPU if CUDA loads; otherwise the CPU, unless `device` is `cuda`."""
    options = ort.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    if device != "cpu":
        try:
            return BoundSession(_cuda_session(graph, options))
        except SurveyScorerError:
            if device == "cuda":
                raise
    return Session(ort.InferenceSession(graph, options, providers=[CPU]), padded=padded)


def usable_gpus(graph: bytes, device: Device) -> int:
    """This machine's GPUs, if CUDA loads. Raises if it does not and `device` is `cuda`."""
    if device == "cpu" or (device == "auto" and not count_gpus()):
        return 0
    if open_session(graph, device).provider == CUDA:
        return count_gpus()
    logger.warning("There is a GPU, but CUDA does not load; `survey-scorer doctor` says why.")
    return 0


def count_gpus() -> int:
    """The devices that NVIDIA's driver shows this process, given `CUDA_VISIBLE_DEVICES`."""
    try:
        driver = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
    except OSError:
        return 0
    count = ctypes.c_int(0)
    failed = driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count))
    return 0 if failed else count.value


def _cuda_session(graph: bytes, options: ort.SessionOptions) -> ort.InferenceSession:
    def refuse(why: str) -> SurveyScorerError:
        return SurveyScorerError(f"CUDA does not load: {why}.")

    if not count_gpus():
        raise refuse("there is no NVIDIA driver, or it shows no GPU. Check `nvidia-smi`")
    if CUDA not in ort.get_available_providers():
        raise refuse("this ONNX Runtime is a CPU build. Replace it with onnxruntime-gpu")
    # Where a library is missing, ONNX Runtime prints its name and carries on with the CPU.
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        ort.preload_dlls()
        session = ort.InferenceSession(graph, options, providers=[(CUDA, CUDA_OPTIONS), CPU])
    if session.get_providers()[0] != CUDA:
        raise refuse(f'{printed.getvalue().strip()} Install its libraries: pip install ".[gpu]"')
    session.disable_fallback()  # or an error in a run would move the session to the CPU, silently
    try:  # cuDNN is not looked for until a convolution runs
        session.run(None, {"flux": np.ones((1, session.get_inputs()[0].shape[1]), np.float32)})
    except Exception as error:
        raise refuse(f'{error} Check its libraries: pip install ".[gpu]"') from error
    return session
