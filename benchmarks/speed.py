"""The whole job against what an astronomer would write, on full-size HARPS files.

    python -m benchmarks.speed [--spectra 2000]

The files are real if SURVEY_SCORER_TEST_DATA is set, and are in the page cache. The weights are
untrained. For a figure "per core" the client, the scheduler and the worker all share one core.
"""

import argparse
import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import astropy.units as u
import numpy as np
from astropy.io import fits
from distributed import Client
from numpy.typing import NDArray
from spectres.spectral_resampling_numba import spectres_numba
from specutils import Spectrum
from specutils.fitting import fit_generic_continuum
from specutils.manipulation import FluxConservingResampler

from benchmarks.reference import write_reference_bundle
from benchmarks.workload import distinct_archive, harps_files, peak_megabytes
from survey_scorer.runs.cluster import connect, keep_freed_memory
from survey_scorer.runs.pipeline import run
from survey_scorer.spectra.grid import PAPER_GRID, Flux, Wavelengths
from survey_scorer.spectra.kernels import rebin

if TYPE_CHECKING:
    import keras

CORES = sorted(os.sched_getaffinity(0))


@contextlib.contextmanager
def on_cores(count: int) -> Iterator[None]:
    """Holds every thread of this process, and all that it starts, to so many cores."""

    def pin(cores: Iterable[int]) -> None:
        for thread in Path("/proc/self/task").iterdir():
            with contextlib.suppress(ProcessLookupError):
                os.sched_setaffinity(int(thread.name), cores)

    pin(CORES[:count])
    try:
        yield
    finally:
        pin(CORES)


def median_ms(step: Callable[[], object], repeats: int) -> float:
    step()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    return 1000 * statistics.median(times)


def astropy_open(path: Path) -> tuple[str, Flux]:
    """Only the header, and the flux in this machine's byte order."""
    with fits.open(path) as hdus:
        header = hdus[0].header
        flux = hdus[1].data["FLUX"][0] if len(hdus) > 1 else hdus[0].data
        return header["OBJECT"], flux.astype(np.float32)


def astropy_read(path: Path) -> tuple[Wavelengths, NDArray[np.float64]]:
    with fits.open(path) as hdus:
        if len(hdus) > 1:
            return hdus[1].data["WAVE"][0].astype(float), hdus[1].data["FLUX"][0].astype(float)
        header, flux = hdus[0].header, hdus[0].data.astype(float)
        return header["CRVAL1"] + header["CDELT1"] * np.arange(flux.size), flux


def astronomers_way(path: Path, keras_model: "keras.Model") -> dict[str, np.ndarray]:
    wavelength, flux = astropy_read(path)
    spectrum = Spectrum(spectral_axis=wavelength * u.AA, flux=flux * u.adu)
    spectrum = FluxConservingResampler("zero_fill")(spectrum, PAPER_GRID.centres * u.AA)
    with warnings.catch_warnings(action="ignore"):
        continuum = fit_generic_continuum(spectrum)(spectrum.spectral_axis)
    return keras_model.predict((spectrum.flux / continuum).value[None], verbose=0)


def steady_ms(client: Client, archive: Path, out: Path, model: Path | None) -> float:
    """From the end of the first batch to the end of the run, with both tables published."""
    marks: list[float] = []

    def mark(done: int, total: int) -> None:
        if done and not marks:
            marks.extend([total - done, time.perf_counter()])

    record = run(archive, out, model=model, client=client, device="cpu", progress=mark)
    milliseconds = 1000 * (time.perf_counter() - marks[1]) / marks[0]
    assert set(record.counts) == {"scored"}
    count = record.read + record.rescored
    stages = {stage: round(1000 * s / count, 2) for stage, s in record.worker_seconds.items()}
    print(
        f"  {out.name}, {Path(model or 'starter').name}: {milliseconds:.2f} ms, of which {stages}"
    )
    return milliseconds


def command_seconds(*arguments: str | Path, before: Callable[[], object] = lambda: None) -> float:
    def step() -> None:
        before()
        command = [sys.executable, "-m", "survey_scorer", *arguments]
        subprocess.run(command, check=True, capture_output=True)

    return median_ms(step, 3) / 1000


def report(what: str, measured: float, target: str) -> None:
    print(f"{what:<68}{measured:>9.3g}   target {target}", flush=True)


def main(spectra: int, folder: Path) -> None:
    keep_freed_memory()  # the peers get the allocator that the workers have
    first, second = folder / "reference", folder / "retrained"
    keras_model = write_reference_bundle(first)[1]
    write_reference_bundle(second, seed=1)
    layouts = harps_files(folder)
    for layout, files in layouts.items():
        print(f"{layout}:")
        archive = distinct_archive(files, folder / f"{layout}-archive", spectra)
        with on_cores(1):
            baseline = median_ms(partial(astronomers_way, files[0], keras_model), 3)
            opening = statistics.mean(median_ms(partial(astropy_open, f), 50) for f in files)
            print(f"  astronomer's way {baseline:.0f} ms, astropy opening {opening:.2f} ms")
            with connect(1) as client:
                job = steady_ms(client, archive, folder / "first", first)
                rescoring = steady_ms(client, archive, folder / "first", second)
                memory = peak_megabytes(client)
                steady_ms(client, archive, folder / "starter", None)
        with on_cores(2), connect(2) as client:
            pair = steady_ms(client, archive, folder / "two-workers", first)
        report("Whole job, times the rate of astropy + specutils + Keras", baseline / job, ">= 600")
        report("Whole job, times the time of astropy opening the file", job / opening, "<= 1")
        report("Rescoring, times the rate of the first run", job / rescoring, ">= 1.8")
        report("2 workers, times the rate of 1", job / pair, ">= 1.8")
        report("Peak memory of a worker, MB", memory, "< 1000")
        for name in "first", "starter", "two-workers":
            shutil.rmtree(folder / name)

    file, out = layouts["s1d"][0], folder / "one"
    wavelength, flux = astropy_read(file)
    single = flux.astype(np.float32)
    with on_cores(1):
        peer = median_ms(
            lambda: spectres_numba(PAPER_GRID.centres, wavelength, flux, verbose=False), 30
        )
        ours = median_ms(lambda: rebin(wavelength, single, PAPER_GRID.edges), 300)
    print(f"resampling: spectres_numba {peer:.2f} ms, ours {ours:.2f} ms")
    report("Resampling, times the rate of spectres_numba", peer / ours, ">= 10")
    report("--help, s", command_seconds("--help"), "< 0.5")
    one = command_seconds("run", file, "--out", out, before=lambda: shutil.rmtree(out, True))
    report("Scoring one file with the starter, s", one, "< 5")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--spectra", type=int, default=1000)
    with tempfile.TemporaryDirectory() as scratch:
        main(parser.parse_args().spectra, Path(scratch))
