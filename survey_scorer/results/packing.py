"""Keeping the store tight: one copy of each spectrum, in few arrays without unused rows.

An array is deleted only after all that is needed of it is safely elsewhere, and the ledger says so.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from survey_scorer.columns import from_table
from survey_scorer.results.ledger import Ledger
from survey_scorer.results.rebuilding import places_of
from survey_scorer.results.rows import SpectrumRow
from survey_scorer.results.store import Store
from survey_scorer.results.writing import IN_USE, LedgerWriter
from survey_scorer.spectra.grid import Grid
from survey_scorer.spectra.stored import StoredSpectrum

#: 64 HARPS spectra in float16, which is what a busy night puts in an array.
ARRAY_BYTES = 13_500_000
#: SQL for the stored spectra that some file points to.
NEEDED = f"FROM spectra WHERE array_name IS NOT NULL AND content IN ({IN_USE})"


def rows_in_use(ledger: Ledger) -> dict[str, int]:
    """How many rows of each array are needed."""
    counts = ledger.query(
        f"SELECT array_name, count(DISTINCT array_row) FROM ({NEEDED}) GROUP BY 1"
    )
    return dict(zip(*counts.to_pydict().values(), strict=True))


def unused_arrays(ledger: Ledger, store: Store) -> list[str]:
    kept = {*rows_in_use(ledger), *ledger.head.unaccounted}
    kept.update(row.array_name or "" for row in find_strays(ledger, store))
    return [name for name in store.names() if name not in kept]


def find_strays(ledger: Ledger, store: Store) -> list[SpectrumRow]:
    """The spectra whose array is missing but that lie in one that the ledger does not use, with
    their true places. That is how a store looks that has been restored from a backup."""
    present = set(store.names())
    if present >= set(ledger.column("SELECT DISTINCT array_name FROM spectra")) - {None}:
        return []  # this is much quicker to learn than which arrays are in use
    in_use = set(rows_in_use(ledger))
    if in_use <= present:
        return []
    places = places_of({name: store.digests(name) for name in present - in_use})
    rows = ledger.query(
        f"""{NEEDED} AND array_name IN (SELECT unnest($missing))
        AND flux_digest IN (SELECT unnest($found::VARCHAR[]))""",
        missing=list(in_use - present),
        found=list(places),
    )
    return [row.placed(*places[row.flux_digest or ""]) for row in from_table(SpectrumRow, rows)]


def store_once(ledger: LedgerWriter, store: Store) -> None:
    """Delete the further copies of spectra that are stored more than once, as they are after a
    file is read again."""
    twice = ledger.select(
        """
        SELECT flux_digest FROM spectra_history WHERE hash(flux_digest) IN (
            SELECT hash(flux_digest) FROM spectra_history WHERE array_name IS NOT NULL
            GROUP BY 1 HAVING count(*) > 1
        )
        GROUP BY flux_digest HAVING min((array_name, array_row)) != max((array_name, array_row))
        """
    )
    if not twice:
        return
    copies = ledger.select(
        f"""
        WITH kept AS (
            FROM ({NEEDED}) WHERE array_name IN (SELECT unnest($present))
            AND flux_digest IN (FROM twice)
            QUALIFY row_number() OVER (PARTITION BY flux_digest ORDER BY array_name, array_row) = 1
        )
        SELECT DISTINCT kept.*, other.array_name AS other_array
        FROM kept JOIN spectra_history AS other USING (flux_digest)
        WHERE (other.array_name, other.array_row) != (kept.array_name, kept.array_row)
            AND other.array_name IN (SELECT unnest($present))
        ORDER BY kept.array_name
        """,
        twice=twice,
        present=store.names(),
    )
    sound, emptied = set(), set()
    for table in copies.groups("array_name"):
        rows = from_table(SpectrumRow, table)
        store.sync(table["array_name"][0].as_py())
        others = table["other_array"].to_pylist()
        for row, spectrum, other in zip(rows, store.load(rows), others, strict=True):
            if spectrum:
                sound.add(row.flux_digest)
                emptied.add(other)
    if sound:
        ledger.update(
            "spectra",
            """
            SELECT DISTINCT spectra.* REPLACE (
                copies.array_name AS array_name, copies.array_row AS array_row
            )
            FROM spectra JOIN copies USING (flux_digest)
            WHERE flux_digest IN (SELECT unnest($sound))
                AND (spectra.array_name, spectra.array_row) != (copies.array_name, copies.array_row)
            """,
            copies=copies,
            sound=list(sound),
        )
    ledger.drop(twice, copies)
    repack(ledger, store, emptied)


def loose_arrays(ledger: Ledger, store: Store) -> list[str]:
    """The arrays that hold unused rows, and those that are small enough to merge with another."""
    wasteful = []
    small: defaultdict[tuple[Grid, np.dtype], list[str]] = defaultdict(list)
    for name, used in rows_in_use(ledger).items():
        shape = store.shape(name)
        if shape is None or name in ledger.head.unaccounted:
            continue
        if used < shape.rows:
            wasteful.append(name)
        if used * shape.row_bytes <= ARRAY_BYTES // 2:
            small[shape.grid, shape.dtype].append(name)
    mergeable = (name for names in small.values() if len(names) > 1 for name in names)
    return sorted({*wasteful, *mergeable})


def repack(ledger: LedgerWriter, store: Store, arrays: Collection[str]) -> None:
    """Move what is needed of some arrays into as few new ones as will hold it, and delete them.

    One with a damaged spectrum is left for `verify` to report.
    """
    arrays = set(arrays) - set(ledger.head.unaccounted)
    if not arrays:
        return
    _remove(ledger, store, arrays - rows_in_use(ledger).keys())
    needed = ledger.select(
        f"{NEEDED} AND array_name IN (SELECT unnest($arrays)) ORDER BY array_name",
        arrays=list(arrays),
    )
    loads: defaultdict[tuple[Grid, np.dtype], _Load] = defaultdict(_Load)
    for table in needed.groups("array_name"):
        rows = from_table(SpectrumRow, table)
        spectra = [spectrum for spectrum in store.load(rows) if spectrum]
        if len(spectra) < len(rows):
            continue
        kind = spectra[0].grid, spectra[0].flux.dtype
        size = len({row.array_row for row in rows}) * spectra[0].flux.nbytes
        if loads[kind].rows and loads[kind].size + size > ARRAY_BYTES:
            _move(ledger, store, loads.pop(kind))
        loads[kind].rows += rows
        loads[kind].spectra += spectra
        loads[kind].size += size
    ledger.drop(needed)
    for load in loads.values():
        _move(ledger, store, load)


@dataclass
class _Load:
    """The spectra that will share a new array."""

    rows: list[SpectrumRow] = field(default_factory=list)
    spectra: list[StoredSpectrum] = field(default_factory=list)
    size: int = 0


def _move(ledger: LedgerWriter, store: Store, load: _Load) -> None:
    moved = store.write(load.rows, load.spectra)
    store.sync(moved[0].array_name or "")
    ledger.add("spectra", moved)
    ledger.commit()
    _remove(ledger, store, {row.array_name or "" for row in load.rows})


def _remove(ledger: LedgerWriter, store: Store, arrays: Collection[str]) -> None:
    if arrays:
        store.note_commit(ledger.head.commit)
    for name in arrays:
        ledger.lock.check()
        store.remove(name)
