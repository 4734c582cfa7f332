"""Comparing the files that a run has listed with those that the ledger knows.

Of millions of files, nearly all are listed just as the ledger knows them. They are compared once,
here, so that the later steps of a run have only the differences to look at.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import chain, groupby, islice
from operator import attrgetter

import pyarrow as pa

from survey_scorer.archives.listing import merge_entries
from survey_scorer.archives.source import MISSING, SourceFile
from survey_scorer.columns import from_table, schema_of, to_table
from survey_scorer.results.ledger import Ledger
from survey_scorer.results.rows import UNKNOWN
from survey_scorer.results.temp_table import PAGE_ROWS, TempTable
from survey_scorer.results.writing import LedgerWriter

#: SQL for the position that a manifest gives. It is null where the manifest leaves it blank.
LISTED_RA, LISTED_DEC = "nullif(listing.ra, 'NaN')", "nullif(listing.dec, 'NaN')"
#: SQL that says whether a manifest gives a file another name, or position, than the ledger has.
_NEW_NAME = "listing.star != coalesce(listed_star, '')"
_NEW_POSITION = f"""listing.ra IS NOT NULL AND (
    {LISTED_RA} IS DISTINCT FROM listed_ra OR {LISTED_DEC} IS DISTINCT FROM listed_dec
)"""


@dataclass(frozen=True)
class ListingChanges:
    """How a listing differs from the ledger."""

    n_listed: int
    """How many files were listed."""
    changed: TempTable
    """The `SourceFile` of each that is new, changed or missing, or whose manifest has changed."""
    unlisted: TempTable
    """The `source` and `fingerprint` of each of the ledger's files that was not listed."""


def load_listing(ledger: Ledger, files: Iterable[SourceFile]) -> TempTable:
    """Copy files into a temporary table as they are listed, with one row for each source."""
    found = ledger.load(_pages(files))
    # Counting hashes takes a fraction of the memory that counting paths would. If two paths share
    # a hash, they are only looked at needlessly.
    twice = "hash(source) IN (SELECT hash(source) FROM found GROUP BY 1 HAVING count(*) > 1)"
    repeats = ledger.select(f"FROM {found.name} WHERE {twice} ORDER BY source, rowid", found=found)
    if repeats:
        once = ledger.load(_pages(_merge_repeats(repeats)))
        sql = "FROM found ANTI JOIN once USING (source) UNION ALL FROM once"
        distinct = ledger.select(sql, found=found, once=once)
        ledger.drop(found, once)
        found = distinct
    ledger.drop(repeats)
    return found


def _merge_repeats(repeats: TempTable) -> Iterator[SourceFile]:
    """Combine the rows of each file that was listed more than once. They are sorted by source."""
    files = chain.from_iterable(from_table(SourceFile, page) for page in repeats.pages())
    for _, rows_of_file in groupby(files, attrgetter("source")):
        yield reduce(merge_entries, rows_of_file)


def compare_listing(ledger: Ledger, listing: TempTable) -> ListingChanges:
    """Compare what `load_listing` returned with the ledger's files."""
    differences = ledger.select(
        f"""
        SELECT listing.*, files.source AS known_source, files.fingerprint AS known_fingerprint
        FROM listing FULL JOIN files ON files.source = listing.source
        WHERE listing.fingerprint IS DISTINCT FROM files.fingerprint
            OR listing.fingerprint = '{MISSING}' OR {_NEW_NAME} OR {_NEW_POSITION}
        """,
        listing=listing,
    )
    changed = ledger.select(
        "SELECT * EXCLUDE (known_source, known_fingerprint) FROM differences "
        "WHERE source IS NOT NULL",
        differences=differences,
    )
    unlisted = ledger.select(
        "SELECT known_source AS source, known_fingerprint AS fingerprint FROM differences "
        "WHERE differences.source IS NULL",
        differences=differences,
    )
    ledger.drop(differences)
    return ListingChanges(len(listing), changed, unlisted)


def apply_manifests(ledger: LedgerWriter, changes: ListingChanges) -> None:
    """Give known files the names and positions that this run's manifests have for them."""
    if not ledger.column(
        "FROM changed WHERE star IS NOT NULL OR ra IS NOT NULL LIMIT 1", changed=changes.changed
    ):
        return
    ledger.update(
        "files",
        f"""
        SELECT files.* REPLACE ({LISTED_RA} AS listed_ra, {LISTED_DEC} AS listed_dec)
        FROM files JOIN listing USING (source) WHERE {_NEW_POSITION}
        """,
        listing=changes.changed,
    )
    ledger.update(
        "files",
        f"""
        SELECT files.* REPLACE (
            nullif(listing.star, '') AS listed_star,
            -- If a name is blanked and the header's was not kept, the file must be read again.
            CASE WHEN listing.star = '' AND header_unknown THEN '{UNKNOWN}'
                ELSE files.fingerprint END AS fingerprint
        )
        FROM files JOIN listing USING (source) WHERE {_NEW_NAME}
        """,
        listing=changes.changed,
    )


def _pages(files: Iterable[SourceFile]) -> Iterator[pa.Table]:
    """Yield files as Arrow tables. The first is empty, so that there is one even with no files."""
    yield schema_of(SourceFile).empty_table()
    files = iter(files)
    while page := list(islice(files, PAGE_ROWS)):
        yield to_table(SourceFile, page)
