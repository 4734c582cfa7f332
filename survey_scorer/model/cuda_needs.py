"""What the installed ONNX Runtime needs of a driver and a GPU, read from its own files.

This only explains a failure. Whether CUDA works is always found out by trying it.
"""

import contextlib
import mmap
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from survey_scorer.model.driver import Driver, Version, dotted

#: The oldest driver for each major version of CUDA, from NVIDIA's release notes.
OLDEST_DRIVER = {12: 525, 13: 580}

#: nvcc packs a source file's GPU code into a "fat binary", which begins with these bytes and then
#: its size. Inside, the code for each generation has a header: its kind, the sizes of that header
#: and of the code, the compute capability, and flags.
FAT_BINARY = struct.pack("<IHH", 0xBA55ED50, 1, 16)
CODE_HEADER = struct.Struct("<H2xIQ12xI8xQ")
PTX, ONE_CAPABILITY_ONLY = 1, 0x100000


@dataclass(frozen=True, order=True)
class GpuCode:
    """Code that was compiled for one generation of GPUs."""

    capability: Version
    portable: bool = False
    """It is PTX, which the driver compiles for any later GPU."""
    exact: bool = False
    """It uses features that no other GPU has."""

    def runs_on(self, capability: Version) -> bool:
        if self.exact:
            return capability == self.capability
        same_generation = capability[0] == self.capability[0]
        return capability >= self.capability and (same_generation or self.portable)


@dataclass(frozen=True)
class Needs:
    """What a build of ONNX Runtime needs of the driver and the GPU."""

    wheel: str
    """The build's name and version."""
    cuda: int
    """The major version of CUDA."""
    compiled: frozenset[GpuCode]
    """The GPU code that the build holds. It is empty if that could not be read."""

    def __str__(self) -> str:
        gpu = f", and a GPU of {self._capabilities}" if self.compiled else ""
        return f"{self.wheel} needs {self._driver}{gpu}"

    def unmet_by(self, driver: Driver) -> list[str]:
        """A sentence for each need that the driver or its first GPU does not meet."""
        wheel, unmet = self.wheel, []
        if driver.cuda and driver.cuda[0] < self.cuda:
            unmet.append(
                f"{wheel} needs {self._driver}, and this one stops at CUDA {dotted(driver.cuda)}. "
                "Update the driver, or install an older onnxruntime-gpu."
            )
        if driver.gpus and self.compiled:
            gpu = driver.gpus[0]
            if not any(code.runs_on(gpu.capability) for code in self.compiled):
                unmet.append(
                    f"{wheel} has code for {self._capabilities}, and the {gpu.name} has "
                    f"{dotted(gpu.capability)}. Install an onnxruntime-gpu that has code for it."
                )
        return unmet

    @property
    def _driver(self) -> str:
        oldest = f" ({OLDEST_DRIVER[self.cuda]} or later)" if self.cuda in OLDEST_DRIVER else ""
        return f"a driver for CUDA {self.cuda}{oldest}"

    @property
    def _capabilities(self) -> str:
        capabilities = {code.capability for code in self.compiled}
        listed = [dotted(capability) for capability in sorted(capabilities)]
        if any(code.portable and not code.exact for code in self.compiled):
            listed.append("later")
        *others, last = listed
        return "compute capability " + (f"{', '.join(others)} or {last}" if others else last)


def installed_needs() -> Needs | None:
    """Read the needs of the installed ONNX Runtime. Gives None if it is not built for CUDA."""
    import onnxruntime as ort

    cuda = getattr(ort, "cuda_version", None)
    if not cuda:
        return None
    folder, compiled = Path(ort.__file__).parent / "capi", set()
    for library in folder.glob("*onnxruntime_providers_cuda.*"):
        compiled |= read_gpu_code(library)
    return Needs(f"ONNX Runtime {ort.__version__}", int(cuda.split(".")[0]), frozenset(compiled))


def read_gpu_code(library: Path) -> set[GpuCode]:
    """Find the GPU code in a library. None is found if its format is not the known one."""
    with (
        contextlib.suppress(OSError, ValueError, struct.error),
        library.open("rb") as stream,
        mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content,
    ):
        return set(_gpu_code_in(content))
    return set()


def _gpu_code_in(content: mmap.mmap) -> Iterator[GpuCode]:
    start = content.find(FAT_BINARY)
    while start >= 0:
        (size,) = struct.unpack_from("<Q", content, start + len(FAT_BINARY))
        place, end = start + 16, start + 16 + size
        while place < end:
            kind, header, body, capability, flags = CODE_HEADER.unpack_from(content, place)
            place += header + body
            if header < CODE_HEADER.size or place > end:
                raise ValueError("not a fat binary")
            yield GpuCode(divmod(capability, 10), kind == PTX, bool(flags & ONE_CAPABILITY_ONLY))
        start = content.find(FAT_BINARY, end)
