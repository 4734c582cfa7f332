"""Letting the ledger's rows follow files that have been moved, renamed or gzipped.

A row follows only if its file is no longer listed and is gone. A copy gets a row of its own.
Here a *departure* is such a file, and an *arrival* is a file that may be its new place. The two
are paired by a series of keys, from the surest to the least sure.
"""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pyarrow as pa

from survey_scorer.archives.fetching import Fetcher
from survey_scorer.archives.listing import ARCHIVES, has_left
from survey_scorer.archives.source import MISSING, SourceFile
from survey_scorer.errors import FileError
from survey_scorer.results.rows import without_names
from survey_scorer.results.temp_table import TempTable
from survey_scorer.results.writing import LedgerWriter
from survey_scorer.runs.listing_changes import ListingChanges
from survey_scorer.spectra import reading

#: How many files are looked at together. That is mostly waiting for a disk or a server.
THREADS = 16

#: A move writes a row for the new path, and one that removes the old.
_ROWS_PER_MOVE = 2
#: SQL for the name of a file, without its folder and any `.gz`.
_NAME = r"regexp_replace(source, '^.*/|\.[gG][zZ]$', '', 'g')"


def follow_unread(ledger: LedgerWriter, changes: ListingChanges, fetcher: Fetcher) -> int:
    """Move the rows of files that turn up elsewhere with their old size, date and probe.

    Only a few kB of each file are read. Returns the number of files that have moved.
    """
    if not changes.unlisted or not changes.changed:
        return 0
    # The files of an immutable archive do not move, and all have one fingerprint.
    prefixes = [archive.prefix for archive in ARCHIVES if archive.immutable]
    movable = " AND ".join(f"NOT starts_with(source, '{prefix}')" for prefix in prefixes)
    arrivals = f"FROM (FROM changed WHERE {movable}) ANTI JOIN files USING (source)"
    gone = _gone(
        ledger,
        f"SELECT source FROM unlisted WHERE fingerprint IN (SELECT fingerprint {arrivals})",
        changed=changes.changed,
        unlisted=changes.unlisted,
    )
    if not len(gone):
        return 0
    to_probe = ledger.select(
        f"""
        SELECT source, fingerprint {arrivals} WHERE fingerprint != '{MISSING}'
        AND fingerprint IN (SELECT fingerprint FROM files SEMI JOIN gone USING (source))
        """,
        changed=changes.changed,
        gone=gone,
    )
    probed = _probes(to_probe, fetcher)
    # Version 0.1.0 kept no probes. Its rows follow by name, if no other file could be meant.
    by_name = f"CASE WHEN count(*) OVER (PARTITION BY fingerprint, {_NAME}) = 1 THEN {_NAME} END"
    keys = [
        (f"probe || {_NAME}", f"probe || {_NAME}"),
        ("probe", "probe"),
        (f"CASE WHEN probe IS NULL THEN {by_name} END", by_name),
    ]
    moved = 0
    for old_key, new_key in keys:
        departures = f"""
            SELECT source, seen, fingerprint || {old_key} AS key
            FROM files SEMI JOIN gone USING (source)
        """
        new_paths = f"""
            SELECT source, 'infinity'::TIMESTAMP AS seen, fingerprint || {new_key} AS key
            FROM probed ANTI JOIN files USING (source) WHERE probe IS NOT NULL
        """
        sql = f"""
            WITH pairs AS ({_pairs(departures, new_paths)})
            SELECT files.* REPLACE (pairs.arrival AS source)
            FROM files JOIN pairs USING (source)
            UNION ALL
            SELECT files.* REPLACE (true AS removed) FROM files JOIN pairs USING (source)
        """
        moved += ledger.update("files", sql, gone=gone, probed=probed) // _ROWS_PER_MOVE
    return moved


def follow_read(ledger: LedgerWriter, changes: ListingChanges) -> int:
    """Merge the rows of files that are gone into those of later files with the same content.

    This runs after the new files are read, and finds what `follow_unread` cannot: files that were
    gzipped, or got a new date on their way. Returns the number of files that have moved.
    """
    if not changes.unlisted:
        return 0
    alike = _alike(ledger, changes)
    if not alike:
        return 0
    rows = "FROM files JOIN alike USING (source)"
    moved = 0
    for old_key, new_key in _keys_of_read_files():
        old = f"SELECT source, seen, {old_key} AS key {rows} WHERE unlisted"
        new = f"SELECT source, seen, {new_key} AS key {rows} WHERE NOT unlisted"
        gone = _gone(
            ledger,
            f"""
            SELECT source FROM ({old}) AS old
            JOIN (SELECT key, max(seen) AS latest FROM ({new}) GROUP BY key) USING (key)
            WHERE latest > old.seen
            """,
            alike=alike,
        )
        if not len(gone):
            continue
        sql = f"""
            WITH pairs AS ({_pairs(f"FROM ({old}) SEMI JOIN gone USING (source)", new)})
            SELECT later.* REPLACE (
                least(earlier.added, later.added) AS added,
                earlier.seen AS seen,
                coalesce(later.listed_star, earlier.listed_star) AS listed_star,
                coalesce(later.listed_ra, earlier.listed_ra) AS listed_ra,
                coalesce(later.listed_dec, earlier.listed_dec) AS listed_dec,
                list_distinct(later.forgotten || earlier.forgotten) AS forgotten
            )
            FROM pairs
            JOIN files AS earlier ON earlier.source = pairs.source
            JOIN files AS later ON later.source = pairs.arrival
            UNION ALL
            SELECT files.* REPLACE (true AS removed) FROM files JOIN pairs USING (source)
        """
        moved += ledger.update("files", sql, alike=alike, gone=gone) // _ROWS_PER_MOVE
    return moved


def _keys_of_read_files() -> list[tuple[str, str]]:
    """Return SQL for each key that pairs read files: the departure's, and the arrival's."""
    content_and_name = f"content || {_NAME}"
    unnamed = without_names("content")
    # Another version of the reader may have stored other flux for the same file. Its name, date
    # and S/N together still tell it from any other.
    likeness = f"""{_NAME} || (
        SELECT any_value(concat_ws(' ', mjd, printf('%.6g', snr))) FROM spectra
        WHERE spectra.content = files.content AND array_name IS NOT NULL HAVING count(*) = 1
    )"""
    # A file that was rejected before it gave a header has only its name to be known by.
    no_content = f"CASE WHEN content IS NULL AND status = 'rejected' THEN cause || {_NAME} END"
    return [
        (content_and_name, content_and_name),
        ("content", "content"),
        (f"CASE WHEN header_unknown THEN {unnamed} END", unnamed),
        (f"CASE WHEN reader_version != {reading.reader_version()} THEN {likeness} END", likeness),
        (no_content, no_content),
    ]


def _alike(ledger: LedgerWriter, changes: ListingChanges) -> TempTable:
    """Select the files that may be each other's old and new place, each with `unlisted`.

    One of the two must be listed and the other not, and they must share their spectra or their
    name. Few do, so this one pass spares the finer comparisons nearly all of a large ledger.
    """
    marked = ledger.select(
        f"""
        SELECT
            source,
            unlisted.source IS NOT NULL AS unlisted,
            hash(coalesce({without_names("content")}, source)) AS spectra,
            hash({_NAME}) AS name
        FROM files LEFT JOIN unlisted USING (source)
        WHERE source NOT IN (SELECT source FROM changed WHERE fingerprint = '{MISSING}')
        """,
        changed=changes.changed,
        unlisted=changes.unlisted,
    )
    shared = "{0} IN (SELECT {0} FROM marked GROUP BY 1 HAVING min(unlisted) != max(unlisted))"
    alike = ledger.select(
        f"""
        SELECT source, unlisted FROM marked
        WHERE {shared.format("spectra")} OR {shared.format("name")}
        """,
        marked=marked,
    )
    ledger.drop(marked)
    return alike


def _pairs(departures: str, arrivals: str) -> str:
    """Return SQL that pairs each departure with at most one later arrival that has its key.

    Both queries give `source`, `seen` and `key`. The result has `source` and `arrival`. Where
    copies share a key, the oldest departure takes the newest arrival, since a copy that has been
    there all along is not a file's new place.
    """
    return f"""
        SELECT departure.source, arrival.source AS arrival
        FROM (
            SELECT *, row_number() OVER (PARTITION BY key ORDER BY seen, source) AS nth
            FROM ({departures})
        ) AS departure
        JOIN (
            SELECT *, row_number() OVER (PARTITION BY key ORDER BY seen DESC, source) AS nth
            FROM ({arrivals})
        ) AS arrival USING (key, nth)
        WHERE arrival.seen > departure.seen
    """


def _gone(ledger: LedgerWriter, sql: str, **values: object) -> pa.Table:
    """Run a query for sources, and return those whose files are certainly not there."""
    sources = ledger.select(sql, **values)
    gone = [pa.array([], pa.string())]
    with ThreadPoolExecutor(THREADS) as pool:
        for page in sources.pages():
            is_gone = list(pool.map(has_left, page["source"].to_pylist()))
            gone += page["source"].filter(is_gone).chunks
    ledger.drop(sources)
    return pa.table({"source": pa.chunked_array(gone)})


def _probes(files: TempTable, fetcher: Fetcher) -> pa.Table:
    """Add a `probe` to each `source` and `fingerprint`, or null if the file cannot be read."""

    def probe(file: dict[str, str]) -> str | None:
        with contextlib.suppress(FileError):
            return fetcher.probe(SourceFile(file["source"], file["fingerprint"]))
        return None

    schema = pa.schema(dict.fromkeys(("source", "fingerprint", "probe"), pa.string()))
    tables = [schema.empty_table()]
    with ThreadPoolExecutor(THREADS) as pool:
        for page in files.pages():
            probes = pa.array(pool.map(probe, page.to_pylist()), pa.string())
            tables.append(page.append_column("probe", probes))
    files.ledger.drop(files)
    return pa.concat_tables(tables)
