"""The ledger: what is known of every file, as numbered, immutable Parquet parts.

Only the run that holds the lock writes to it. The latest row of a source counts. A part named
`.all` is the whole ledger at that point, and replaces the parts before it.
"""

import json
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.results.catalogue import SCORES_SCHEMA
from survey_scorer.results.output import CURSORS, LEDGER, STORE, Output
from survey_scorer.results.rows import Row
from survey_scorer.results.store import Store
from survey_scorer.runs.tasks import load_spectra
from survey_scorer.spectra.stored import StoredSpectrum

if TYPE_CHECKING:
    from survey_scorer.results.lock import Lock

FORMAT_VERSION = 1
SCHEMA = pa.schema(
    [
        *(field.remove_metadata() for field in SCORES_SCHEMA),
        ("fingerprint", pa.string()),
        ("listed_star", pa.string()),
        ("double_lined", pa.bool_()),
        ("batch", pa.string()),
        ("batch_row", pa.int32()),
    ],
    metadata={"format_version": str(FORMAT_VERSION)},
)
#: In memory, a small part takes several times the room of its rows.
PARTS_TO_MERGE = 500
WHOLE = ".all.parquet"


class Ledger:
    def __init__(self, output: Output, lock: "Lock") -> None:
        self._output, self._lock = output, lock
        self._names = _part_names(output)
        self._parts = _read_parts(output, self._names)

    @property
    def table(self) -> pa.Table:
        """The latest row of each source."""
        self._parts = [_latest(self._parts)]
        return self._parts[0]

    def record(self, rows: Sequence[Row]) -> None:
        if rows:
            rows = sorted(rows, key=lambda row: row.source)
            part = pa.Table.from_pylist([vars(row) for row in rows], schema=SCHEMA)
            self._write(part, ".parquet")
            self._parts.append(part)
            if len(self._parts) % PARTS_TO_MERGE == 0:
                self._parts = [self.table]

    def compact(self, *, forget: Sequence[str] = ()) -> None:
        """Replace all parts by one, without the sources in `forget`."""
        if len(self._names) <= 1 and not forget:
            return
        if forget:
            self._parts = [self.table.filter(pc.invert(_is_in(self.table, forget)))]
        self._write(self.table, WHOLE)
        while len(self._names) > 1:
            self._output.remove(f"{LEDGER}/{self._names.pop(0)}")

    def cursors(self) -> dict[str, str]:
        """How far each archive query has been listed. An empty ledger starts them all afresh."""
        known = self._names and self._output.exists(CURSORS)
        return json.loads(self._output.read(CURSORS))["cursors"] if known else {}

    def keep_cursors(self, cursors: dict[str, str]) -> None:
        if cursors:
            self._lock.check()
            content = {"format_version": FORMAT_VERSION, "cursors": cursors}
            self._output.write(CURSORS, json.dumps(content, indent=1).encode())

    def _write(self, part: pa.Table, suffix: str) -> None:
        number = int(self._names[-1].partition(".")[0]) + 1 if self._names else 1
        name = f"{number:010d}{suffix}"
        self._lock.check()
        self._output.publish(f"{LEDGER}/{name}", part)
        self._names.append(name)


def read_ledger(output: Output) -> pa.Table:
    """The latest row of each source, for those who only read."""
    return _latest(_read_parts(output, _part_names(output)))


def to_rows(table: pa.Table) -> list[Row]:
    return [Row(**values) for values in table.to_pylist()]


def by_batch(table: pa.Table) -> Iterator[list[Row]]:
    """The stored rows, a batch of the store at a time."""
    table = table.filter(table["batch"].is_valid()).sort_by("batch")
    start = 0
    for count in pc.value_counts(table["batch"]).field("counts").to_pylist():
        yield to_rows(table.slice(start, count))
        start += count


def stored_spectra(output: Output, sources: Sequence[str]) -> dict[str, StoredSpectrum]:
    """The stored spectra of some sources. One that is not in the store is left out."""
    ledger, store = read_ledger(output), Store(output.url(STORE))
    spectra = {}
    for rows in by_batch(ledger.filter(_is_in(ledger, sources))):
        for row, spectrum in zip(rows, load_spectra(store, rows), strict=True):
            if spectrum:  # copied, or each would keep its whole batch in memory
                spectra[row.source] = StoredSpectrum(spectrum.flux.copy(), spectrum.measured)
    return spectra


def _is_in(table: pa.Table, sources: Sequence[str]) -> pa.ChunkedArray:
    return pc.is_in(table["source"], pa.array(sources, pa.string()))


def _part_names(output: Output) -> list[str]:
    names = output.names(LEDGER)
    return [name for name in names if name.endswith(".parquet") and name[:10].isdigit()]


def _read_parts(output: Output, names: list[str]) -> list[pa.Table]:
    first = max((i for i, name in enumerate(names) if name.endswith(WHOLE)), default=0)
    parts = []
    for name in names[first:]:
        try:
            part = output.read_table(f"{LEDGER}/{name}")
        except SurveyScorerError as error:
            advice = "If it is damaged, restore it, or delete it and its files are read again"
            raise SurveyScorerError(f"{error}. {advice}.") from error
        if int(part.schema.metadata[b"format_version"]) > FORMAT_VERSION:
            raise UsageError(f"{output} is from a later survey-scorer; upgrade to read it")
        parts.append(part.cast(SCHEMA))
    return parts


def _latest(parts: list[pa.Table]) -> pa.Table:
    """In order of `source`."""
    if len(parts) == 1:
        return parts[0]
    table = pa.concat_tables([SCHEMA.empty_table(), *parts])
    positions = pa.table({"source": table["source"], "position": np.arange(len(table))})
    last = positions.group_by("source").aggregate([("position", "max")])["position_max"]
    return table.take(last.take(pc.sort_indices(table["source"].take(last))))
