"""Keeping the store small: one copy of each spectrum, in few arrays without unused rows.

An array is deleted only after all that is needed of it is safely elsewhere, and the ledger says so.
"""

from collections import defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field

import numpy as np

from survey_scorer.columns import from_table
from survey_scorer.results.arrays import ArrayInfo
from survey_scorer.results.ledger import Ledger
from survey_scorer.results.rebuilding import places_of
from survey_scorer.results.rows import SpectrumRow
from survey_scorer.results.store import Store
from survey_scorer.results.writing import CONTENTS_IN_USE, LedgerWriter
from survey_scorer.spectra.grid import Grid
from survey_scorer.spectra.stored import StoredSpectrum

#: The size of a full array. It is 64 HARPS spectra in float16, as a large run writes them.
ARRAY_BYTES = 13_500_000
#: SQL for the stored spectra that some file points to.
NEEDED = f"FROM spectra WHERE array_name IS NOT NULL AND content IN ({CONTENTS_IN_USE})"


def rows_in_use(ledger: Ledger) -> dict[str, int]:
    """Count the rows of each array that are still needed."""
    return ledger.mapping(
        f"SELECT array_name, count(DISTINCT array_row) FROM ({NEEDED}) GROUP BY 1"
    )


def unused_arrays(ledger: Ledger, store: Store) -> list[str]:
    """List the arrays that hold nothing that is needed, and so can be deleted."""
    kept = {*rows_in_use(ledger), *ledger.head.unaccounted}
    kept.update(row.array_name or "" for row in find_misplaced(ledger, store))
    return [name for name in store.names() if name not in kept]


def find_misplaced(ledger: Ledger, store: Store) -> list[SpectrumRow]:
    """Find the spectra whose array is missing, but which lie in an array that the ledger ignores.

    That happens when the store is restored from a backup. Returns their rows with the true places.
    """
    present = set(store.names())
    named = set(ledger.column("SELECT DISTINCT array_name FROM spectra")) - {None}
    if named <= present:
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


def remove_duplicates(ledger: LedgerWriter, store: Store) -> None:
    """Keep one copy of each spectrum that is stored several times, as after a file is read again.

    The copy that stays is read back from the disk before any other is deleted.
    """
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
    intact, with_duplicates = set(), set()
    for table in copies.groups("array_name"):
        rows = from_table(SpectrumRow, table)
        store.sync(table["array_name"][0].as_py())
        others = table["other_array"].to_pylist()
        for row, spectrum, other in zip(rows, store.load(rows), others, strict=True):
            if spectrum:
                intact.add(row.flux_digest)
                with_duplicates.add(other)
    if intact:
        ledger.update(
            "spectra",
            """
            SELECT DISTINCT spectra.* REPLACE (
                copies.array_name AS array_name, copies.array_row AS array_row
            )
            FROM spectra JOIN copies USING (flux_digest)
            WHERE flux_digest IN (SELECT unnest($intact))
                AND (spectra.array_name, spectra.array_row) != (copies.array_name, copies.array_row)
            """,
            copies=copies,
            intact=list(intact),
        )
    ledger.drop(twice, copies)
    repack(ledger, store, with_duplicates)


def arrays_to_repack(ledger: Ledger, store: Store) -> list[str]:
    """List the arrays that hold unused rows, and those small enough to merge with another."""
    chosen = set()
    small: defaultdict[tuple[Grid, np.dtype], list[str]] = defaultdict(list)
    for name, used in rows_in_use(ledger).items():
        info = store.info(name)
        if info is None or name in ledger.head.unaccounted:
            continue
        if used < info.rows:
            chosen.add(name)
        is_small = used * info.row_bytes <= ARRAY_BYTES // 2
        if is_small and not _would_grow(store, name, info, used):
            small[info.grid, info.dtype].append(name)
    for alike in small.values():
        if len(alike) > 1:
            chosen.update(alike)
    return sorted(chosen)


def repack(ledger: LedgerWriter, store: Store, arrays: Collection[str]) -> None:
    """Move what is needed of some arrays into as few new ones as will hold it, and delete them.

    An array with a damaged spectrum is left as it is, for `verify` to report. So is one that would
    take more room afterwards.
    """
    arrays = set(arrays) - set(ledger.head.unaccounted)
    if not arrays:
        return
    used = rows_in_use(ledger)
    _remove(ledger, store, arrays - used.keys())
    arrays &= used.keys()
    arrays -= {name for name in arrays if _would_grow(store, name, store.info(name), used[name])}
    if not arrays:
        return
    needed = ledger.select(
        f"{NEEDED} AND array_name IN (SELECT unnest($arrays)) ORDER BY array_name",
        arrays=list(arrays),
    )
    filling: defaultdict[tuple[Grid, np.dtype], _NewArray] = defaultdict(_NewArray)
    for table in needed.groups("array_name"):
        rows = from_table(SpectrumRow, table)
        spectra = [spectrum for spectrum in store.load(rows) if spectrum]
        if len(spectra) < len(rows):
            continue
        kind = spectra[0].grid, spectra[0].flux.dtype
        size = len({row.array_row for row in rows}) * spectra[0].flux.nbytes
        if filling[kind].rows and filling[kind].size + size > ARRAY_BYTES:
            _move(ledger, store, filling.pop(kind))
        filling[kind].rows += rows
        filling[kind].spectra += spectra
        filling[kind].size += size
    ledger.drop(needed)
    for new in filling.values():
        _move(ledger, store, new)


def _would_grow(store: Store, name: str, info: ArrayInfo | None, used: int) -> bool:
    """Tell whether `used` rows of an array would take more room in a new one than it takes now.

    That can be so for the arrays of version 0.1.0, which are compressed.
    """
    return info is not None and used * info.row_bytes > store.size(name)


@dataclass
class _NewArray:
    """The spectra that will share a new array, and its size in bytes."""

    rows: list[SpectrumRow] = field(default_factory=list)
    spectra: list[StoredSpectrum] = field(default_factory=list)
    size: int = 0


def _move(ledger: LedgerWriter, store: Store, new: _NewArray) -> None:
    """Write a new array, commit the spectra's new places, and only then delete the old arrays."""
    moved = store.write(new.rows, new.spectra)
    store.sync(moved[0].array_name or "")
    ledger.add("spectra", moved)
    ledger.commit()
    _remove(ledger, store, {row.array_name or "" for row in new.rows})


def _remove(ledger: LedgerWriter, store: Store, arrays: Collection[str]) -> None:
    """Delete arrays, after noting the ledger's commit in the store.

    An older ledger, which may need those arrays, is then recognised as out of date.
    """
    if arrays:
        store.note_commit(ledger.head.commit)
    for name in arrays:
        ledger.lock.check()
        store.remove(name)
