"""What NVIDIA's driver shows this process, given `CUDA_VISIBLE_DEVICES`.

Nothing here makes a CUDA context, so asking does not take a GPU that is in exclusive mode.
"""

import ctypes
import sys
from dataclasses import dataclass

#: The answers of `cuInit` that only mean that there is no GPU: a stub library, and no device.
NO_GPU = (34, 100)
CAPABILITY_MAJOR, CAPABILITY_MINOR = 75, 76

Version = tuple[int, int]


@dataclass(frozen=True)
class Gpu:
    name: str
    capability: Version
    """Its compute capability, which tells its generation."""


@dataclass(frozen=True)
class Driver:
    """What NVIDIA's driver reports. If there is no driver, every field is empty."""

    gpus: tuple[Gpu, ...] = ()
    cuda: Version | None = None
    """The latest version of CUDA that it supports."""
    fault: str | None = None
    """Why it does not start, if it is installed and does not."""


def ask_driver() -> Driver:
    """Ask NVIDIA's driver for its version and its GPUs."""
    try:
        library = _load_library()
    except OSError:
        return Driver()
    status = library.cuInit(0)
    if status in NO_GPU:
        return Driver()
    if status:
        return Driver(fault=f"NVIDIA's driver does not start (CUDA error {status})")
    count, version = ctypes.c_int(), ctypes.c_int()
    library.cuDeviceGetCount(ctypes.byref(count))
    library.cuDriverGetVersion(ctypes.byref(version))
    gpus = tuple(_describe(library, number) for number in range(count.value))
    major, minor = divmod(version.value // 10, 100)  # version 12.4 is given as 12040
    return Driver(gpus, cuda=(major, minor))


def count_gpus() -> int:
    return len(ask_driver().gpus)


def dotted(version: Version) -> str:
    """Write a version as `12.4`."""
    return f"{version[0]}.{version[1]}"


def _load_library() -> ctypes.CDLL:
    return ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")


def _describe(library: ctypes.CDLL, number: int) -> Gpu:
    device, major, minor = ctypes.c_int(), ctypes.c_int(), ctypes.c_int()
    name = ctypes.create_string_buffer(256)
    library.cuDeviceGet(ctypes.byref(device), number)
    library.cuDeviceGetName(name, len(name), device)
    library.cuDeviceGetAttribute(ctypes.byref(major), CAPABILITY_MAJOR, device)
    library.cuDeviceGetAttribute(ctypes.byref(minor), CAPABILITY_MINOR, device)
    return Gpu(name.value.decode(errors="replace"), (major.value, minor.value))
