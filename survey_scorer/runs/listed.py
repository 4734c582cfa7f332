"""Tonight's listing, compared with the ledger.

Of millions of files, nearly all are listed just as the ledger knows them. They are compared once,
here, so that the later steps of a run have only the differences to look at.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from itertools import groupby, islice
from operator import attrgetter

import pyarrow as pa

from survey_scorer.archives.listing import merged
from survey_scorer.archives.source import MISSING, SourceFile
from survey_scorer.columns import from_table, schema_of, to_table
from survey_scorer.results.ledger import PAGE_ROWS, Ledger, Result
from survey_scorer.results.rows import UNKNOWN
from survey_scorer.results.writing import LedgerWriter

#: SQL for a position in tonight's manifest. It is null where that is blank.
LISTED_RA, LISTED_DEC = "nullif(tonight.ra, 'NaN')", "nullif(tonight.dec, 'NaN')"
#: SQL that says whether tonight's manifest changes what the ledger has of a file's star.
_NEW_NAME = "tonight.star != coalesce(listed_star, '')"
_NEW_POSITION = f"""tonight.ra IS NOT NULL AND (
    {LISTED_RA} IS DISTINCT FROM listed_ra OR {LISTED_DEC} IS DISTINCT FROM listed_dec
)"""


@dataclass(frozen=True)
class Listed:
    """How a listing differs from the ledger."""

    count: int
    """How many files were listed."""
    news: Result
    """The `SourceFile` of each that is new, changed or missing, or whose manifest has changed."""
    unlisted: Result
    """The `source` and `fingerprint` of each of the ledger's files that was not listed."""


def hold_listing(ledger: Ledger, files: Iterable[SourceFile]) -> Result:
    """Hand files to the ledger's database as they are listed. Those listed twice are merged."""
    found = ledger.hold(_pages(files))
    # To count hashes takes a fraction of the memory that the paths would. No harm is done where
    # two paths share one.
    twice = "hash(source) IN (SELECT hash(source) FROM found GROUP BY 1 HAVING count(*) > 1)"
    repeats = ledger.select(f"FROM {found.name} WHERE {twice} ORDER BY source, rowid", found=found)
    if repeats:
        rows = (file for page in repeats.pages() for file in from_table(SourceFile, page))
        groups = (group for _, group in groupby(rows, attrgetter("source")))
        once = ledger.hold(_pages(reduce(merged, group) for group in groups))
        sql = "FROM found ANTI JOIN once USING (source) UNION ALL FROM once"
        distinct = ledger.select(sql, found=found, once=once)
        ledger.drop(found, once)
        found = distinct
    ledger.drop(repeats)
    return found


def compare_listing(ledger: Ledger, listing: Result) -> Listed:
    """Compare what `hold_listing` gave with the ledger's files."""
    differences = ledger.select(
        f"""
        SELECT tonight.*, files.source AS known_source, files.fingerprint AS known_fingerprint
        FROM tonight FULL JOIN files ON files.source = tonight.source
        WHERE tonight.fingerprint IS DISTINCT FROM files.fingerprint
            OR tonight.fingerprint = '{MISSING}' OR {_NEW_NAME} OR {_NEW_POSITION}
        """,
        tonight=listing,
    )
    news = ledger.select(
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
    return Listed(len(listing), news, unlisted)


def apply_manifests(ledger: LedgerWriter, listed: Listed) -> None:
    """Give known files the names and positions that tonight's manifests have for them."""
    if not ledger.column(
        "FROM news WHERE star IS NOT NULL OR ra IS NOT NULL LIMIT 1", news=listed.news
    ):
        return
    ledger.update(
        "files",
        f"""
        SELECT files.* REPLACE ({LISTED_RA} AS listed_ra, {LISTED_DEC} AS listed_dec)
        FROM files JOIN tonight USING (source) WHERE {_NEW_POSITION}
        """,
        tonight=listed.news,
    )
    ledger.update(
        "files",
        f"""
        SELECT files.* REPLACE (
            nullif(tonight.star, '') AS listed_star,
            -- Where version 0.1.0 kept only the manifest's name, the header's must be read.
            CASE WHEN tonight.star = '' AND header_unknown THEN '{UNKNOWN}'
                ELSE files.fingerprint END AS fingerprint
        )
        FROM files JOIN tonight USING (source) WHERE {_NEW_NAME}
        """,
        tonight=listed.news,
    )


def _pages(files: Iterable[SourceFile]) -> Iterator[pa.Table]:
    """The first page is empty, so that there is one even if there are no files."""
    yield schema_of(SourceFile).empty_table()
    files = iter(files)
    while page := list(islice(files, PAGE_ROWS)):
        yield to_table(SourceFile, page)
