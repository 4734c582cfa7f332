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
from survey_scorer.results.opening import open_or_rebuild, open_writer
from survey_scorer.results.output import Output
from survey_scorer.results.replacements import apply_replacements
from survey_scorer.results.rows import DAMAGED_IN_STORE, NOT_SCORED_YET, UNKNOWN, SpectrumRow
from survey_scorer.results.store import Store, codec
from survey_scorer.results.writing import LedgerWriter
from survey_scorer.runs.context import RunContext
from survey_scorer.runs.execution import Workers, carry_out
from survey_scorer.runs.listing_changes import compare_listing, load_listing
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

#: The rows in one chunk of a matrix of inputs, which one task writes.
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
    """Read files and return a row for each, with its header and measurements. Nothing is stored.

    A row's `status` is `ready`, or else says with `cause` and `reason` why there is no spectrum.
    For files of many spectra, `members` and `expand` are as in `choose_spectra`. The files are
    read by your own `client`, or by `workers` on this machine.
    """
    with tempfile.TemporaryDirectory() as folder:
        output = Output(folder)
        with locked(output) as lock, open_writer(output, lock) as ledger:
            context = RunContext(output, None, keep_spectra=False)
            readers = Workers(workers, client=client)
            table, located = _ingest(sources, ledger, context, readers, progress)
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

    Returns the rows of `describe_files`, one for each row of the matrix. The flux of one that is
    not `ready` is NaN. Spectra are kept in the folder `store`, by default beside `matrix`, and only
    the files that it lacks are read.
    """
    output = Output(store or Path(matrix).with_suffix(".store"))
    with locked(output) as lock, open_or_rebuild(output, lock)[0] as ledger:
        context = RunContext(output, None)
        table, located = _ingest(sources, ledger, context, Workers(client=client), progress)
        frame = choose_spectra(
            table.select(_DESCRIBED).to_pandas(), located, members, expand=expand
        )
        stored = from_table(SpectrumRow, table)
        rows = [
            stored[index] if status == "ready" else None
            for index, status in zip(frame["found_index"], frame["status"], strict=True)
        ]
        errors = _write_matrix(Path(matrix), rows, output, preprocessing, client)
        for row, error in errors.items():
            frame.loc[row, ["status", "cause", "reason"]] = error.status, error.cause, str(error)
        # Without its fingerprint, a file whose spectrum was damaged is read again next time.
        is_damaged = frame["cause"].eq(DAMAGED_IN_STORE).fillna(False)
        ledger.update(
            "files",
            f"""SELECT * REPLACE ('{UNKNOWN}' AS fingerprint) FROM files
            WHERE source IN (SELECT unnest($damaged::VARCHAR[]))""",
            damaged=frame["source"][is_damaged].tolist(),
        )
        ledger.merge()
    return _as_listed(frame, sources)


def _as_listed(frame: "pd.DataFrame", sources: Sequence[str]) -> "pd.DataFrame":
    """Return the rows with each source spelt as the caller gave it."""
    as_given = [sources[index] for index in frame["list_index"]]
    return frame.drop(columns="found_index").assign(source=as_given)


def _ingest(
    sources: Sequence[str],
    ledger: LedgerWriter,
    context: RunContext,
    workers: Workers,
    progress: Progress | None,
) -> tuple[pa.Table, list[str]]:
    """Read what the ledger lacks. Returns the files' rows, and each source as those spell it."""
    files = [locate(source) for source in sources]
    listing = load_listing(ledger, files)
    changes = compare_listing(ledger, listing)
    follow_unread(ledger, changes, context.fetcher)
    plan = make_plan(ledger, changes, None)
    if plan:
        carry_out(plan, context, ledger, workers, device=None, progress=progress)
    apply_replacements(ledger, None)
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


def _write_matrix(
    matrix: Path,
    rows: list[SpectrumRow | None],
    output: Output,
    preprocessing: Preprocessing,
    client: "Client",
) -> dict[int, FileError]:
    """Create the matrix, and have a task fill each chunk of rows. Returns the errors, by row."""
    import zarr

    array = zarr.create_array(
        matrix.resolve(),
        shape=(len(rows), preprocessing.grid.pixels),
        chunks=(CHUNK_ROWS, preprocessing.bin_pixels),
        dtype="float32",
        fill_value=np.nan,
        compressors=codec(np.dtype("float32")),
        overwrite=True,
    )
    futures = []
    for start in range(0, len(rows), CHUNK_ROWS):
        arguments = array, start, rows[start : start + CHUNK_ROWS], output.location, preprocessing
        futures.append(client.submit(_write_chunk, *arguments, pure=False))
    errors: dict[int, FileError] = {}
    for of_chunk in client.gather(futures):
        errors.update(of_chunk)
    return errors


def _write_chunk(
    array: "zarr.Array",
    start: int,
    rows: list[SpectrumRow | None],
    location: str,
    preprocessing: Preprocessing,
) -> dict[int, FileError]:
    """Normalise stored spectra into the matrix from row `start`. Returns the errors, by row."""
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
