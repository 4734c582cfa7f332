"""Stand-ins for NVIDIA's driver and for ONNX Runtime's CUDA provider, which computes on the CPU."""

from functools import partial

import onnxruntime as ort

from survey_scorer.model import driver, session
from survey_scorer.model.cuda_needs import GpuCode, Needs
from survey_scorer.model.session import CPU, CUDA

BUSY = "CUDA failure 46: CUDA-capable device(s) is/are busy or unavailable"
NO_CODE = "CUDA failure 209: no kernel image is available for execution on the device"


class DriverLibrary:
    """The functions of libcuda that only ask, with the numbers of cuda.h. It has no others."""

    def __init__(self, gpus=1, cuda=13000, capability=(8, 6), status=0):
        self.gpus, self.cuda, self.capability, self.status = gpus, cuda, capability, status

    def cuInit(self, flags):
        return self.status if self.gpus else 100

    def cuDeviceGetCount(self, count):
        count._obj.value = self.gpus

    def cuDriverGetVersion(self, version):
        version._obj.value = self.cuda

    def cuDeviceGet(self, device, number):
        device._obj.value = number

    def cuDeviceGetName(self, name, length, device):
        name.value = b"Stand-in"

    def cuDeviceGetAttribute(self, value, attribute, device):
        value._obj.value = {75: self.capability[0], 76: self.capability[1]}[attribute]


def install_driver(monkeypatch, **machine):
    """A driver for such a machine, on which `auto` offers the GPU even the tests' small models."""
    monkeypatch.setattr(session, "SMALLEST_GRAPH_FOR_GPU", 0)
    monkeypatch.setattr(driver, "_load_library", lambda: DriverLibrary(**machine))


def install_cuda(monkeypatch, *, opening=None, running=None):
    """A provider that raises these errors, if any. Gives the list of attempts to open it."""
    attempts = []

    class Session(ort.InferenceSession):
        def __init__(self, graph, options, providers):
            self.on_gpu = providers != [CPU]
            if self.on_gpu:
                attempts.append(providers)
                if opening:
                    raise opening
            super().__init__(graph, options, providers=[CPU])

        def get_providers(self):
            return [CUDA, CPU] if self.on_gpu else [CPU]

        def run(self, *arguments):
            if self.on_gpu and running:
                raise running
            return super().run(*arguments)

    needs = Needs("ONNX Runtime", 13, frozenset({GpuCode((7, 5)), GpuCode((8, 0))}))
    monkeypatch.setattr(session, "installed_needs", lambda: needs)
    monkeypatch.setattr(session, "BoundSession", partial(session.BoundSession, device_type="cpu"))
    monkeypatch.setattr(ort, "InferenceSession", Session)
    monkeypatch.setattr(ort, "get_available_providers", lambda: [CUDA, CPU])
    monkeypatch.setattr(ort, "preload_dlls", lambda: None)
    return attempts
