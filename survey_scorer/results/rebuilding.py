"""Making the ledger's rows from flat ones, which hold a file, its spectrum and its score at once.

Both `scores.parquet` and the ledger of version 1 are such tables. No FITS file is read.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import datetime, time
from itertools import groupby
from operator import itemgetter
from typing import Any

import pyarrow as pa

from survey_scorer.archives.listing import archive_of
from survey_scorer.columns import from_row, to_table
from survey_scorer.model.verdict import Verdict
from survey_scorer.results.rows import (
    DAMAGED_IN_STORE,
    FORGOTTEN,
    KILLS_WORKER,
    SUPERSEDED,
    TABLES,
    UNKNOWN,
    FileRow,
    ScoreRow,
    SpectrumRow,
    content_id,
)
from survey_scorer.results.temp_table import PAGE_ROWS
from survey_scorer.spectra.classes import UNRANKED_CLASS
from survey_scorer.spectra.exposure import Observation
from survey_scorer.spectra.flags import SUN
from survey_scorer.spectra.measurements import Measurements

FlatRow = dict[str, Any]
#: The array and the row in it, for each flux digest.
Places = Mapping[str, tuple[str, int]]

#: The place of a spectrum that the store has lost.
NOWHERE = ("0" * 16, 0)


def places_of(digests: Mapping[str, Sequence[str]]) -> Places:
    """Find the place of each spectrum, given the digests that each array holds."""
    places = {}
    for array_name, held in digests.items():
        for array_row, digest in enumerate(held):
            places[digest] = array_name, array_row
    return places


def to_ledger_rows(flat: pa.Table, places: Places, model_id: str) -> Iterator[dict[str, pa.Table]]:
    """Convert flat rows to those of the ledger's three tables, yielding a page of each at a time.

    `flat` is in order of source. `model_id` is that of the published scores.
    """
    found: dict[str, list[Any]] = {table: [] for table in TABLES}
    rows = (row for batch in flat.to_batches(PAGE_ROWS) for row in batch.to_pylist())
    for _, group in groupby(rows, itemgetter("source")):
        for table, converted in _convert_file(list(group), places, model_id).items():
            found[table] += converted
        if len(found["files"]) + len(found["spectra"]) >= PAGE_ROWS:
            yield _as_tables(found)
            found = {table: [] for table in TABLES}
    yield _as_tables(found)


def _as_tables(rows: dict[str, list[Any]]) -> dict[str, pa.Table]:
    return {name: to_table(table.row, rows[name]) for name, table in TABLES.items()}


def _convert_file(rows: list[FlatRow], places: Places, model_id: str) -> dict[str, list[Any]]:
    """Convert the flat rows of one file to its rows in each of the ledger's tables."""
    first, file = rows[0], _file_row(rows)
    has_header = first["simulated"] is not None  # every header says whether it is simulated
    has_spectrum = first["flux_digest"] or (has_header and first["status"] == "rejected")
    if not has_spectrum:
        # Version 0.1.0 blamed files for workers that died of other causes.
        status: Any = "failed" if first["cause"] == KILLS_WORKER else first["status"]
        return {
            "files": [replace(file, status=status, cause=first["cause"], detail=_detail(first))]
        }

    spectra = [_spectrum_row(row, places) for row in rows]
    content = content_id(spectra)
    spectra = [replace(spectrum, content=content) for spectrum in spectra]
    scores = [_score_row(*pair, model_id) for pair in zip(rows, spectra, strict=True)]
    # Only a row of the old ledger has a fingerprint, and says whether a manifest gave its name.
    header_unknown = file.listed_star is not None or not first.get("fingerprint")
    return {
        "files": [replace(file.after_reading(content), header_unknown=header_unknown)],
        "spectra": spectra,
        "scores": [score for score in scores if score],
    }


def _file_row(rows: list[FlatRow]) -> FileRow:
    first = rows[0]
    source, archive = first["source"], archive_of(first["source"])
    midnight = datetime.combine(first["added"], time())
    fingerprint = first.get("fingerprint")
    if not fingerprint:
        fingerprint = archive.fingerprint(source) if archive.immutable else UNKNOWN
    return FileRow(
        source,
        fingerprint,
        first["added"],
        seen=midnight,
        tried=midnight,
        reader_version=1,
        listed_star=first.get("listed_star"),
        superseded_by=first["reason"].split()[-1] if first["cause"] == SUPERSEDED else None,
        forgotten=[row["member"] or 0 for row in rows if row["cause"] == FORGOTTEN],
    )


def _spectrum_row(row: FlatRow, places: Places) -> SpectrumRow:
    # A manifest's name has replaced the header's. It belongs to the file, not to its content.
    header = row | {"star": None} if row.get("listed_star") else row
    spectrum = SpectrumRow("", row["member"] or 0, from_row(Observation, header))
    if not row["flux_digest"]:
        return replace(spectrum, cause=row["cause"], detail=_detail(row))
    double_lined = row.get("double_lined") or "double_lined" in (row["quality_flags"] or [])
    measured = replace(from_row(Measurements, row), double_lined=double_lined)
    spectrum = replace(spectrum, measured=measured, flux_digest=row["flux_digest"])
    place = places.get(row["flux_digest"], NOWHERE)
    if place == NOWHERE and row["cause"] == SUPERSEDED:  # version 0.1.0 did not keep these
        return spectrum
    was_written_off = row["status"] == "rejected" and row["cause"] == DAMAGED_IN_STORE
    return replace(spectrum.placed(*place), written_off=was_written_off or place == NOWHERE)


def _score_row(row: FlatRow, spectrum: SpectrumRow, model_id: str) -> ScoreRow | None:
    """Make a spectrum's row of scores, or None if the next run is still to score it."""
    if row["cause"] == DAMAGED_IN_STORE:
        return ScoreRow.damaged(spectrum, model_id)
    if row["provider"] is None or row["cause"] in (FORGOTTEN, SUPERSEDED):
        return None
    score = ScoreRow(spectrum.content, spectrum.member, row["model_id"], provider=row["provider"])
    if row["status"] != "scored":
        return replace(score, status=row["status"], cause=row["cause"], detail=_detail(row))
    flags = [flag for flag in row["quality_flags"] if flag not in (SUN, UNRANKED_CLASS)]
    return replace(score, verdict=replace(from_row(Verdict, row), quality_flags=flags))


def _detail(row: FlatRow) -> str | None:
    return row["reason"].removeprefix(row["cause"]).removeprefix(": ") or None
