"""Full-size files of HARPS, LAMOST and DESI for the benchmarks, and archives of them."""

import gzip
import io
import os
import re
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import cast

import numpy as np
from astropy.io import fits
from distributed import Client

from survey_scorer.simulation import Star, observe, write_fits
from survey_scorer.simulation.layouts import LayoutName
from survey_scorer.spectra.reading import read_exposure
from tests import survey_files
from tests.files import phase3_bytes

REAL = (
    "HARPS.2012-03-24T08:37:45.581_s1d_A.fits",
    "HARPS.2007-08-29T00:02:50.897_s1d_A.fits",
    "HARPS.2006-09-08T02:12:38.604_s1d_A.fits",
    "HARPS.2010-09-18T23:42:36.178_s1d_A.fits",
)


def harps_files(folder: Path) -> dict[str, list[Path]]:
    """Write a few HARPS files in each layout, with headers of 3,000 cards."""
    data = os.environ.get("SURVEY_SCORER_TEST_DATA")
    print("Real spectra." if data else "Simulated spectra: SURVEY_SCORER_TEST_DATA is not set.")
    files = {name: [folder / f"{name}-{i}.fits" for i in range(4)] for name in ("s1d", "phase3")}
    for number, (s1d, phase3) in enumerate(zip(*files.values(), strict=True)):
        if data:
            shutil.copyfile(Path(data, "spectra/harps_s1d", REAL[number]), s1d)
            phase3.write_bytes(phase3_bytes(Path(data), s1d))
            continue
        for layout, path in ("s1d", s1d), ("phase3", phase3):
            write_fits(
                observe(Star(name=f"HD {number + 1}"), seed=number), path, cast(LayoutName, layout)
            )
            with fits.open(path, mode="update") as hdus:
                hdus[0].header.extend((f"HIERARCH ESO DRS COEFF X{i}", i / 7) for i in range(3000))
    return files


def distinct_archive(files: Sequence[Path], folder: Path, count: int) -> Path:
    """Write `count` copies of a few files, each with noise of its own in some pixels.

    True copies would be stored and rescored only once.
    """
    rng = np.random.default_rng(0)
    for first, file in enumerate(files):
        content = bytearray(file.read_bytes())
        pixels = read_exposure(file).flux[100_000:100_016].astype(">f4")
        start = content.index(pixels.tobytes())
        for number in range(first, count, len(files)):
            noisy = pixels * rng.normal(1, 0.01, pixels.size)
            content[start : start + pixels.nbytes] = noisy.astype(">f4").tobytes()
            _new_path(folder, number).write_bytes(content)
    return _cached(folder)


def lamost_archive(folder: Path, count: int) -> Path:
    """Write `count` gzipped files, each with a name, a position and some noise of its own."""
    data, rng = os.environ.get("SURVEY_SCORER_TEST_DATA"), np.random.default_rng(0)
    print(f"{count:,} LAMOST files, {'from real spectra' if data else 'simulated'}.")
    if data:
        paths = sorted(Path(data, "surveys/lamost_dr10").glob("*.fits.gz"))
        originals = [gzip.decompress(path.read_bytes()) for path in paths]
    else:
        originals = [survey_files.lamost(seed=seed) for seed in range(16)]
    for first, original in enumerate(originals[:count]):
        with fits.open(io.BytesIO(original)) as hdus:
            assert hdus[1].columns.names[0] == "FLUX"
            flux_start = hdus.fileinfo(1)["datLoc"]
        for number in range(first, count, len(originals)):
            content = bytearray(original)
            pixels = np.frombuffer(content, ">f4", 16, flux_start + 4 * 1500)
            pixels *= rng.normal(1, 0.01, pixels.size)
            for keyword, value in ("DESIG", f"Star {number}"), ("RA", rng.uniform(0, 360)):
                start = content.index(f"{keyword:<8}=".encode())
                content[start : start + 80] = fits.Card(keyword, value).image.encode()
            path = _new_path(folder, number).with_name(f"spec-{number:07d}.fits.gz")
            path.write_bytes(gzip.compress(content, compresslevel=6))
    return _cached(folder)


def desi_archive(folder: Path, files: int, rows: int) -> Path:
    """Write simulated coadds of `rows` stars each, with three arms and resolution matrices."""
    folder.mkdir(parents=True)
    for number in range(files):
        stars = number * rows + np.arange(rows)
        fibermap = {"TARGETID": 39_627_000_000_000_001 + stars, "TARGET_DEC": 20 + stars / 360}
        content = survey_files.desi(rows, fibermap=fibermap, first_seed=number * rows)
        (folder / f"coadd-{number}.fits").write_bytes(content)
    return _cached(folder)


def _cached(folder: Path) -> Path:
    """Put an archive on the disk, and in the page cache as far as it fits."""
    os.sync()
    for path in folder.rglob("*.fits*"):
        path.read_bytes()
    return folder


def _new_path(folder: Path, number: int) -> Path:
    """Give the path of an archive's file, with a thousand files to a folder."""
    path = folder / f"{number // 1000:03d}/HARPS.2012-03-24T08:37:{number:07d}_s1d_A.fits"
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def peak_of(pid: int) -> float:
    """Give the most memory that a process has held, in MB."""
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(found[1]) / 976.6  # type: ignore[index]  # a TypeError once the process has ended


def peak_megabytes(client: Client) -> float:
    return max(map(peak_of, client.run(os.getpid).values()))
