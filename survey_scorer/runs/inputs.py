"""A model's inputs for a list of files, as one Zarr matrix that training reads a bin at a time.

The files go through a store, as in a run, so an interrupted download resumes and training sees
exactly what scoring would.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow.compute as pc
import zarr
from distributed import Client

from survey_scorer.archives.listing import locate
from survey_scorer.archives.source import Listing
from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.results.ledger import Ledger, to_rows
from survey_scorer.results.lock import locked
from survey_scorer.results.output import STORE, Output
from survey_scorer.results.rows import Row
from survey_scorer.results.store import CODEC, Store
from survey_scorer.runs.plan import make_plan
from survey_scorer.runs.runner import Progress, Runner
from survey_scorer.runs.tasks import load_spectra
from survey_scorer.runs.worker import Job
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.preprocessing import Preprocessing

if TYPE_CHECKING:
    import pandas as pd

CHUNK_ROWS = 128
COLUMNS = "source status reason star ra dec mjd instrument simulated snr rv_kms flux_digest"


def prepare_inputs(
    sources: Sequence[str],
    preprocessing: Preprocessing,
    matrix: str | Path,
    client: Client,
    *,
    store: str | Path | None = None,
    progress: Progress | None = None,
) -> "pd.DataFrame":
    """Write a float32 array of shape (sources, pixels) to `matrix`, and give a row for each.

    A row's `status` is `ready`, or else says with `reason` why its flux is NaN. Spectra are kept
    in the folder `store`, by default beside `matrix`; only what it lacks is read.
    """
    output = Output(store or Path(matrix).with_suffix(".store"))
    files = [locate(source) for source in sources]
    with locked(output) as lock:
        Store(output.url(STORE)).create()
        ledger = Ledger(output, lock)
        plan = make_plan(Listing(list(dict.fromkeys(files))), ledger.table, None)
        if plan:
            job = Job(output.url(STORE), None)
            Runner(client, job, ledger, device=None, progress=progress).run(plan)
        positions = pc.index_in([file.source for file in files], ledger.table["source"])
        table = ledger.table.take(positions)
        rows = to_rows(table)

        array = zarr.create_array(
            Path(matrix).resolve(),
            shape=(len(rows), preprocessing.grid.pixels),
            chunks=(CHUNK_ROWS, preprocessing.bin_pixels),
            dtype="float32",
            fill_value=np.nan,
            compressors=CODEC,
            overwrite=True,
        )
        futures = [
            client.submit(
                _write_chunk, array, start, rows[start : start + CHUNK_ROWS],
                output.url(STORE), preprocessing, pure=False,
            )
            for start in range(0, len(rows), CHUNK_ROWS)
        ]  # fmt: skip
        outcomes = [row for chunk in client.gather(futures) for row in chunk]
        ledger.record([row for row in outcomes if row.is_damaged])
        ledger.compact()

    frame = table.select(COLUMNS.split()).to_pandas()
    frame["status"] = ["ready" if row.reason is None else row.status for row in outcomes]
    frame["reason"] = [row.reason for row in outcomes]
    return frame.assign(source=list(sources))


def _write_chunk(
    array: zarr.Array, start: int, rows: list[Row], store: str, preprocessing: Preprocessing
) -> list[Row]:
    """Gives the rows back, with no `reason` where the spectrum was written."""
    flux = np.full((len(rows), array.shape[1]), np.nan, dtype=np.float32)
    stored = sorted((row.batch, index) for index, row in enumerate(rows) if row.batch)
    outcomes = list(rows)
    for _, group in groupby(stored, key=lambda pair: pair[0]):
        indices = [index for _, index in group]
        spectra = load_spectra(Store(store), [rows[index] for index in indices])
        for index, spectrum in zip(indices, spectra, strict=True):
            if spectrum is None:
                outcomes[index] = rows[index].damaged()
                continue
            try:
                flux[index] = normalise(spectrum, preprocessing).flux
                outcomes[index] = replace(rows[index], reason=None)
            except UnusableSpectrumError as error:
                outcomes[index] = rows[index].unscored("rejected", error)
    array[start : start + len(rows)] = flux
    return outcomes
