"""A Dask worker's preload that answers with made-up LAMOST rows, and reads and stores nothing.

A file's number, which is in its name, decides its star. The first `SURVEY_SPECTRA` files, a number
that the environment gives, are of half as many stars, and a star's two files lie far apart in the
archive. Of the later files, every other is of a new star.
"""

import os

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.special import expit, ndtri

from survey_scorer.columns import schema_of
from survey_scorer.results.rows import FileRow, ScoreRow, SpectrumRow
from survey_scorer.runs import tasks
from survey_scorer.runs.batches import Batch, ToRead
from survey_scorer.spectra import reading
from survey_scorer.spectra.layouts.fibres import POINTING_ARCSEC

#: To multiply by a prime shuffles the numbers below any count that it does not divide.
PRIME = 15_485_863


def dask_setup(_: object) -> None:
    tasks.Task.carry_out = answer  # type: ignore[method-assign, assignment]


def answer(task: tasks.Task, batch: Batch) -> tasks.Outcome:
    assert isinstance(batch, ToRead)
    assert task.store
    assert task.scorer
    count, spectra = len(batch), int(os.environ["SURVEY_SPECTRA"])
    digits = pc.utf8_slice_codeunits(
        batch.rows["source"], -len("00000000.fits.gz"), -len(".fits.gz")
    )
    number = digits.cast(pa.int64()).to_numpy()
    is_new_star = (number >= spectra) & (number % 2 == 0)
    star = np.where(is_new_star, number, number * PRIME % spectra // 2)
    rng = np.random.default_rng(number[0])

    def digests(length: int) -> pa.Array:
        return pa.array(np.frombuffer(rng.bytes(count * length // 2).hex().encode(), f"S{length}"))

    content, array = pc.binary_join_element_wise(digests(16), digests(16), b"-"), rng.bytes(8).hex()
    os.mkdir(f"{task.store.location}/{array}")  # noqa: PTH102
    ra, dec = 360 * _trait(star, 1), np.degrees(np.arcsin(1.04 * _trait(star, 2) - 0.17))
    feh = -0.1 + 0.25 * ndtri(_trait(star, 3)) + rng.normal(0, 0.06, count)
    files = {name: batch.rows[name] for name in schema_of(FileRow).names} | {
        "status": "read",
        "content": content,
        "probe": digests(16),
        "reader_version": reading.reader_version(),
    }
    headers = {
        "content": content,
        "member": 0,
        "star": list(map(_designation, ra.tolist(), dec.tolist())),
        "ra": ra,
        "dec": dec,
        "mjd": rng.uniform(55_800, 60_000, count),
        "instrument": "LAMOST",
        "barycentric": True,
        "simulated": False,
        "pointing_arcsec": POINTING_ARCSEC,
        "object_class": "star",
        "coadded": False,
        "reduction": "2",
        "snr": rng.uniform(20, 200, count),
        "resolving_power": 1800.0,
        "rv_kms": 30 * ndtri(_trait(star, 4)) + rng.normal(0, 5, count),
        "line_fwhm_kms": rng.normal(230, 10, count),
        "ca_hk_index": rng.uniform(0.1, 0.5, count),
        "double_lined": False,
        "rv_error_kms": rng.uniform(5, 6, count),
        "at_rest": False,
        "flux_digest": digests(16),
        "array_name": array,
        "array_row": np.arange(count),
        "written_off": False,
    }
    scores = {
        "content": content,
        "member": 0,
        "model_id": task.scorer.model_id,
        "status": "scored",
        "provider": task.scorer.provider,
        "coverage": 1.0,
        "score": expit(-2.04 + 3.69 * feh),
        "votes": pa.FixedSizeListArray.from_arrays(rng.random(25 * count, np.float32), 25),
        "teff": 4800 + 1500 * _trait(star, 5) + rng.normal(0, 50, count),
        "logg": rng.normal(4.4, 0.1, count),
        "feh": feh,
        "feh_error": rng.uniform(0.05, 0.1, count),
        "quality_flags": [["low_snr"] if draw < 0.1 else [] for draw in rng.random(count)],
    }
    return tasks.Outcome(
        _table(FileRow, files, count),
        _table(SpectrumRow, headers, count),
        _table(ScoreRow, scores, count),
    )


def _trait(star: NDArray, which: int) -> NDArray:
    """Give a random-looking number from 0 to 1 that depends only on the star, by SplitMix64."""
    bits = (star.astype(np.uint64) * 8 + which) * 0x9E3779B97F4A7C15
    bits = (bits ^ bits >> 30) * 0xBF58476D1CE4E5B9
    bits = (bits ^ bits >> 27) * 0x94D049BB133111EB
    return ((bits ^ bits >> 31) >> 12).astype(float) / 2**52 + 2**-53


def _designation(ra: float, dec: float) -> str:
    time, arc, sign = int(ra * 24_000), int(abs(dec) * 36_000), "-" if dec < 0 else "+"
    return (
        f"LAMOST J{time // 360_000:02}{time // 6000 % 60:02}{time % 6000 / 100:05.2f}"
        f"{sign}{arc // 36_000:02}{arc // 600 % 60:02}{arc % 600 / 10:04.1f}"
    )


def _table(record: type, columns: dict, count: int) -> pa.Table:
    """Make a table of records. A single value fills its column, and a missing column is null."""
    arrays = []
    for field in schema_of(record):
        values = columns.get(field.name)
        if values is None or np.isscalar(values):
            values = pa.repeat(pa.scalar(values, field.type), count)
        arrays.append(values)
    return pa.table(arrays, names=schema_of(record).names).cast(schema_of(record))
