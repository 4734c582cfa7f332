"""What each worker really runs on, and how fast, measured on simulated HARPS spectra."""

import math
import platform
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np
import onnxruntime

from survey_scorer import __version__
from survey_scorer.errors import SurveyScorerError
from survey_scorer.model.bundle import Bundle, load_bundle
from survey_scorer.model.cuda_needs import installed_needs
from survey_scorer.model.driver import Driver, ask_driver, dotted
from survey_scorer.model.scorer import Scorer
from survey_scorer.model.session import GPU_BATCH_SIZE, CudaError, device_for, usable_gpus
from survey_scorer.results.output import Output
from survey_scorer.results.rows import SpectrumRow
from survey_scorer.results.store import Store, flux_digest
from survey_scorer.results.verification import TOLERANCE
from survey_scorer.runs.cluster import GPU, THREADS_PER_GPU, connect, keep_freed_memory
from survey_scorer.simulation import Population, draw_stars, observe, write_fits
from survey_scorer.spectra.exposure import Observation
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import to_stored
from survey_scorer.timing import timing

T = TypeVar("T")

STARS = 8
#: The stages of a worker that only prepares, and those of a GPU worker's threads.
PREPARING, FEEDING = ("read", "measure", "store"), ("load", "normalise")


@dataclass(frozen=True)
class Diagnosis:
    """What `doctor` found on one worker."""

    host: str
    version: str
    onnxruntime: str
    provider: str
    why_no_gpu: str | None
    """Why it does not score on a GPU. It is None if it does."""
    milliseconds: dict[str, float]
    """The time of each stage, for one spectrum. `cpu` and `gpu` are the model's own times."""
    gpu_difference: float | None = None
    """The most that a score on the GPU differs from the CPU's."""
    marked: bool = False
    """Whether it has the resource `GPU`, without which a run scores on its CPU."""
    needs: str | None = None
    """What its ONNX Runtime needs of a driver and a GPU, if that is built for CUDA."""
    driver: Driver = field(default_factory=Driver)
    model_is_small: bool = False
    """Whether the model is so small that a run gives it to a GPU only with `device="cuda"`."""

    @property
    def hardware(self) -> str | None:
        """The driver and the GPUs that it sees, if it sees any."""
        if not self.driver.cuda:
            return None
        gpus = (f"{gpu.name} (capability {dotted(gpu.capability)})" for gpu in self.driver.gpus)
        return f"Its driver is for CUDA {dotted(self.driver.cuda)}, and shows {', '.join(gpus)}"

    @property
    def cpu_workers_per_gpu(self) -> int | None:
        """How many workers like this one must prepare spectra to keep its GPU busy."""
        if "gpu" not in self.milliseconds:
            return None
        feeding = sum(self.milliseconds[stage] for stage in FEEDING) / THREADS_PER_GPU
        preparing = sum(self.milliseconds[stage] for stage in PREPARING)
        return math.ceil(preparing / max(self.milliseconds["gpu"], feeding))

    @property
    def faults(self) -> list[str]:
        """What is wrong with the worker, in a phrase for each fault."""
        faults = []
        if self.marked and self.why_no_gpu:
            faults.append("it is marked GPU=1 but scores on the CPU")
        if self.version != __version__:
            faults.append(f"it has survey-scorer {self.version}, and the client {__version__}")
        if self.gpu_difference is not None and not self.gpu_difference <= TOLERANCE:
            faults.append(f"its GPU and CPU scores differ by {self.gpu_difference:.2g}")
        return faults


def doctor(
    *, model: str | Path | None = None, workers: int | None = None, scheduler: str | None = None
) -> dict[str, Diagnosis]:
    """Find out what each worker of a cluster runs on, and how fast it is.

    Parameters
    ----------
    model
        The folder of the bundle to time. By default it is the starter.
    workers
        How many CPU workers to start on this machine, beside one for each GPU. By default, one.
    scheduler
        The address of an existing Dask cluster, to examine in place of those workers.

    Returns
    -------
    dict
        A `Diagnosis` for the address of each worker.

    Raises
    ------
    SurveyScorerError
        If the cluster cannot be reached, has no workers, or lacks this package.
    """
    bundle = load_bundle(model)
    gpus = 0 if scheduler else usable_gpus("auto")
    with connect(workers or 1, scheduler, gpus=gpus) as client:
        found = client.scheduler_info(n_workers=-1)["workers"]
        marked = {address: bool(found[address]["resources"].get(GPU)) for address in sorted(found)}
        if not marked:
            raise SurveyScorerError(f"the scheduler {scheduler} has no workers")
        (shared,) = client.scatter([bundle], broadcast=True)
        futures = [
            client.submit(examine, shared, marked=has_gpu, workers=address, pure=False)
            for address, has_gpu in marked.items()
        ]
        try:
            return dict(zip(marked, client.gather(futures), strict=True))
        except ImportError as error:
            raise SurveyScorerError(f"a worker lacks this survey-scorer: {error}") from error


def examine(bundle: Bundle, *, marked: bool) -> Diagnosis:
    """Time simulated spectra through every stage, on this worker. `marked` is as in `Diagnosis`."""
    keep_freed_memory()
    milliseconds = {}

    def timed(stage: str, count: int, step: Callable[[], T]) -> T:
        step()  # to compile, and to fill caches
        seconds: dict[str, float] = {}
        with timing(seconds, stage):
            result = step()
        milliseconds[stage] = 1000 * seconds[stage] / count
        return result

    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"{number}.fits") for number in range(STARS)]
        stars = draw_stars(Population(stars=STARS, feros_fraction=0))
        for star, path in zip(stars, paths, strict=True):
            write_fits(observe(star), path)
        exposures = timed("read", STARS, lambda: [read_exposure(path) for path in paths])
        spectra = timed("measure", STARS, lambda: [to_stored(exposure) for exposure in exposures])
        store, size = Store(Output(folder)), GPU_BATCH_SIZE
        store.create()
        # The store keeps equal spectra once, so each copy gets a scale of its own.
        batch = [
            replace(spectra[row % STARS], flux=spectra[row % STARS].flux * (1 + row / size))
            for row in range(size)
        ]
        rows = [SpectrumRow("", 0, Observation(), s.measured, flux_digest(s.flux)) for s in batch]
        placed = timed("store", size, lambda: store.write(rows, batch))
        timed("load", size, lambda: store.load(placed))
    preprocessing = bundle.manifest.preprocessing
    inputs = timed("normalise", STARS, lambda: [normalise(s, preprocessing).flux for s in spectra])
    flux = np.stack([inputs[row % STARS] for row in range(size)])

    cpu = Scorer(bundle, "cpu")
    expected = timed("cpu", size, lambda: cpu.predict(flux).score)
    needs = installed_needs()
    found = Diagnosis(
        host=platform.node(),
        version=__version__,
        onnxruntime=onnxruntime.__version__,
        provider=cpu.provider,
        why_no_gpu="Only workers with --resources GPU=1 score on a GPU.",
        milliseconds=milliseconds,
        marked=marked,
        needs=str(needs) if needs else None,
        driver=ask_driver(),
        model_is_small=device_for(bundle.graph, "auto") == "cpu",
    )
    if found.driver.gpus and not marked:
        return found
    try:
        gpu = Scorer(bundle, "cuda")
    except CudaError as error:
        return replace(found, why_no_gpu=str(error))
    difference = np.abs(timed("gpu", size, lambda: gpu.predict(flux).score) - expected).max()
    return replace(found, provider=gpu.provider, why_no_gpu=None, gpu_difference=float(difference))
