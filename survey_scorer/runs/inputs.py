"""Reading a list of files for labelling or training, through the same ingestion as a run's.

For training they go through a store, so an interrupted download resumes and the networks see
exactly what scoring would.
"""

import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from survey_scorer.archives.listing import locate
from survey_scorer.columns import from_table, schema_of
from survey_scorer.errors import FileError, UnusableSpectrumError
from survey_scorer.results.catalogue import CATALOGUE
from survey_scorer.results.lock import locked
from survey_scorer.results.opening import mended_ledger
from survey_scorer.results.output import Output
from survey_scorer.results.rows import DAMAGED_IN_STORE, NOT_SCORED_YET, UNKNOWN, SpectrumRow
from survey_scorer.results.settling import settle
from survey_scorer.results.store import Store, codec
from survey_scorer.results.writing import LedgerWriter
from survey_scorer.runs.execution import Workers, carry_out
from survey_scorer.runs.job import Job
from survey_scorer.runs.listed import compare_listing, hold_listing
from survey_scorer.runs.members import choose_spectra
from survey_scorer.runs.moves import follow_unread
from survey_scorer.runs.plan import make_plan
from survey_scorer.runs.recording import Progress
from survey_scorer.spectra.exposure import Observation
from survey_scorer.spectra.measurements import Measurements
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.preprocessing import Preprocessing

if TYPE_CHECKING:
    import pandas as pd
    import zarr
    from distributed import Client

CHUNK_ROWS = 128
_DESCRIBED = [
    "source",
    "member",
    "status",
    "cause",
    "reason",
    *schema_of(Observation).names,
    *schema_of(Measurements).names,
    "flux_digest",
]


def describe_files(
    sources: Sequence[str],
    client: "Client | None" = None,
    *,
    workers: int | None = None,
    members: Iterable[int | None] | None = None,
    expand: bool = False,
    progress: Progress | None = None,
) -> "pd.DataFrame":
    """A row for each source, with its header and measurements. No spectrum is kept.

    A row's `status` is `ready`, or else says with `cause` and `reason` why there is no spectrum.
    For files of many spectra, `members` and `expand` are as in `choose_spectra`. The files are
    read by your own `client`, or by `workers` on this machine.
    """
    with tempfile.TemporaryDirectory() as folder:
        output = Output(folder)
        with locked(output) as lock, mended_ledger(output, lock)[0] as ledger:
            job = Job(output, None, keep_spectra=False)
            table, located = _ingest(
                sources, ledger, job, Workers(workers, client=client), progress
            )
    frame = choose_spectra(table.select(_DESCRIBED).to_pandas(), located, members, expand=expand)
    return _as_listed(frame, sources)


def prepare_inputs(
    sources: Sequence[str],
    preprocessing: Preprocessing,
    matrix: str | Path,
    client: "Client",
    *,
    members: Iterable[int | None] | None = None,
    expand: bool = False,
    store: str | Path | None = None,
    progress: Progress | None = None,
) -> "pd.DataFrame":
    """Write a model's inputs to `matrix`, as a float32 Zarr array of shape (spectra, pixels).

    Gives the rows of `describe_files`. The flux of one that is not `ready` is NaN. Spectra are
    kept in the folder `store`, by default beside `matrix`, and only what it lacks is read.
    """
    import zarr

    output = Output(store or Path(matrix).with_suffix(".store"))
    with locked(output) as lock, mended_ledger(output, lock)[0] as ledger:
        job = Job(output, None)
        table, located = _ingest(sources, ledger, job, Workers(client=client), progress)
        described, stored = table.select(_DESCRIBED).to_pandas(), from_table(SpectrumRow, table)
        frame = choose_spectra(described, located, members, expand=expand)
        rows = [
            stored[place] if status == "ready" else None
            for place, status in zip(frame["place"], frame["status"], strict=True)
        ]
        array = zarr.create_array(
            Path(matrix).resolve(),
            shape=(len(rows), preprocessing.grid.pixels),
            chunks=(CHUNK_ROWS, preprocessing.bin_pixels),
            dtype="float32",
            fill_value=np.nan,
            compressors=codec(np.dtype("float32")),
            overwrite=True,
        )
        futures = [
            client.submit(
                _write_chunk,
                array,
                start,
                rows[start : start + CHUNK_ROWS],
                output.location,
                preprocessing,
                pure=False,
            )
            for start in range(0, len(rows), CHUNK_ROWS)
        ]
        errors = {row: error for chunk in client.gather(futures) for row, error in chunk.items()}
        for row, error in errors.items():
            frame.loc[row, ["status", "cause", "reason"]] = error.status, error.cause, str(error)
        damaged = frame["source"][frame["cause"].eq(DAMAGED_IN_STORE).fillna(False)].tolist()
        ledger.update(
            "files",
            f"""SELECT * REPLACE ('{UNKNOWN}' AS fingerprint) FROM files
            WHERE source IN (SELECT unnest($damaged::VARCHAR[]))""",
            damaged=damaged,
        )
        ledger.merge()
    return _as_listed(frame, sources)


def _as_listed(frame: "pd.DataFrame", sources: Sequence[str]) -> "pd.DataFrame":
    """The rows with each source spelt as the caller gave it."""
    return frame.drop(columns="place").assign(source=[sources[turn] for turn in frame["turn"]])


def _ingest(
    sources: Sequence[str],
    ledger: LedgerWriter,
    job: Job,
    workers: Workers,
    progress: Progress | None,
) -> tuple[pa.Table, list[str]]:
    """Read what the ledger lacks. Gives the files' rows, and each source as they spell it."""
    files = [locate(source) for source in sources]
    listing = hold_listing(ledger, files)
    listed = compare_listing(ledger, listing)
    follow_unread(ledger, listed, job.fetcher)
    if plan := make_plan(ledger, listed, None):
        carry_out(plan, job, ledger, workers, device=None, progress=progress)
    settle(ledger, None)
    table = ledger.query(
        f"""
        SELECT catalogue.* REPLACE (
            CASE WHEN cause = '{NOT_SCORED_YET}' THEN 'ready' ELSE status END AS status,
            nullif(cause, '{NOT_SCORED_YET}') AS cause,
            nullif(reason, '{NOT_SCORED_YET}') AS reason
        )
        FROM ({CATALOGUE}) AS catalogue SEMI JOIN listing USING (source)
        ORDER BY source, member
        """,
        listing=listing,
        model_id=None,
    )
    return table, [file.source for file in files]


def _write_chunk(
    array: "zarr.Array",
    start: int,
    rows: list[SpectrumRow | None],
    location: str,
    preprocessing: Preprocessing,
) -> dict[int, FileError]:
    """Gives what went wrong, by the row of the matrix."""
    flux = np.full((len(rows), array.shape[1]), np.nan, dtype=np.float32)
    stored = {index: row for index, row in enumerate(rows) if row}
    spectra = Store(Output(location)).load(list(stored.values()))
    errors: dict[int, FileError] = {}
    for index, spectrum in zip(stored, spectra, strict=True):
        if spectrum is None:
            errors[start + index] = FileError(DAMAGED_IN_STORE, "it is read again next time")
            continue
        try:
            flux[index] = normalise(spectrum, preprocessing).flux
        except UnusableSpectrumError as error:
            errors[start + index] = error
    array[start : start + len(rows)] = flux
    return errors
