"""The plan: what a run has to do, given what the archives list and what the ledger knows."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from survey_scorer.archives.files import size_in
from survey_scorer.archives.listing import ARCHIVES, fingerprint_now
from survey_scorer.archives.source import MISSING, SourceFile
from survey_scorer.columns import schema_of
from survey_scorer.results.ledger import Ledger
from survey_scorer.results.rows import DAMAGED_IN_STORE
from survey_scorer.results.temp_table import TempTable
from survey_scorer.results.writing import CONTENTS_IN_USE, LedgerWriter
from survey_scorer.runs.batches import Batch, ToRead, ToScore
from survey_scorer.runs.listing_changes import LISTED_DEC, LISTED_RA, ListingChanges
from survey_scorer.spectra import reading

#: The most files in a batch: enough that the overhead of Dask and Zarr is small beside the work,
#: and few enough that a kill loses little.
BATCH_SIZE = 256
#: The most files in a batch of downloads, each of which takes a hundred times as long as a read.
DOWNLOAD_BATCH_SIZE = 16
#: The most bytes of files in a batch. A full batch of LAMOST's fits, but only a few files that hold
#: a thousand spectra each.
BATCH_BYTES = 400 * 10**6
#: A file that is not known to be small counts as at least the usual size. So a batch has 64 spectra
#: of an echelle, which make one array of the store.
SMALL_FILE_BYTES, USUAL_FILE_BYTES = 500_000, BATCH_BYTES // 64

#: SQL for the files that are tried again although they have not changed.
_TO_RETRY = f"""
    FROM files
    WHERE superseded_by IS NULL AND (content IS NOT NULL OR len(forgotten) = 0) AND (
        status IN ('deferred', 'failed')
        OR content IN (
            SELECT content FROM scores WHERE model_id = $model_id AND cause = '{DAMAGED_IN_STORE}'
        )
        OR reader_version != $reader_version AND (
            status = 'rejected'
            OR content IN (SELECT content FROM spectra WHERE cause IS NOT NULL)
            -- A model's rejection may come of a misreading, such as a wrong resolving power.
            OR content IN (SELECT content FROM scores WHERE status = 'rejected')
        )
    )
"""


@dataclass(frozen=True)
class Plan:
    """The work of one run. Its length is the number of files and spectra to do."""

    to_read: TempTable
    """The `FileRow` of each file to read, and whether its archive is `throttled`."""
    to_rescore: TempTable
    """The `SpectrumRow` of each stored spectrum to score, in order of their arrays. One that
    `has_result` from this model is here only to have its velocity measured again."""

    def __len__(self) -> int:
        return len(self.to_read) + len(self.to_rescore)

    def batches(self, *, workers: int) -> Iterator[Batch]:
        """Yield the work in batches that are small enough for every worker to get some."""
        yield from map(ToScore, self.to_rescore.groups("array_name"))
        half_share = max(len(self.to_read) // (2 * workers), 1)
        for page in self.to_read.pages(200 * BATCH_SIZE):
            downloads = page.filter(page["throttled"]).combine_chunks()
            others = page.filter(pc.invert(page["throttled"])).combine_chunks()
            yield from _batches_of(others, min(half_share, BATCH_SIZE))
            yield from _batches_of(downloads, min(half_share, DOWNLOAD_BATCH_SIZE))


def _batches_of(files: pa.Table, most: int) -> Iterator[ToRead]:
    """Cut files into batches of at most `most` files and `BATCH_BYTES` bytes.

    Each batch is a copy of its rows, because a slice would be sent to its worker with all the rest.
    """
    start, total = 0, 0
    for row, fingerprint in enumerate(files["fingerprint"].to_pylist()):
        size = size_in(fingerprint)
        if not 0 < size <= SMALL_FILE_BYTES:
            size = max(size, USUAL_FILE_BYTES)
        if row > start and (row - start == most or total + size > BATCH_BYTES):
            yield ToRead(files.take(np.arange(start, row)))
            start, total = row, 0
        total += size
    if len(files):
        yield ToRead(files.take(np.arange(start, len(files))))


def make_plan(
    ledger: LedgerWriter, changes: ListingChanges, model_id: str | None, *, may_drop: bool = True
) -> Plan:
    """Plan to read what is new, changed or to be tried again, and to score what lacks a score.

    Without a `model_id`, plan only to fill the store. With `may_drop`, files that were never read
    and have gone lose their rows.
    """
    retries = ledger.select(
        f"SELECT source, fingerprint {_TO_RETRY}",
        model_id=model_id,
        reader_version=reading.reader_version(),
    )
    # A file is tried again whether or not this run's sources list it.
    sources = ledger.column(
        "SELECT source FROM retries SEMI JOIN unlisted USING (source)",
        retries=retries,
        unlisted=changes.unlisted,
    )
    found = [{"source": source, "fingerprint": fingerprint_now(source)} for source in sources]
    located = pa.Table.from_pylist(found, schema_of(SourceFile))
    if retries or changes.changed:
        _give_up_on_missing(ledger, changes.changed, located, may_drop)
    to_read = _to_read(ledger, changes.changed, retries, located)
    ledger.drop(retries)
    return Plan(to_read, _to_rescore(ledger, to_read, model_id))


def _to_read(
    ledger: Ledger, changed: TempTable, retries: TempTable, located: pa.Table
) -> TempTable:
    """Select the files to read, each with the row that its task starts from.

    `located` has the present fingerprints of those `retries` that were not listed.
    """
    return ledger.select(
        f"""
        WITH listing AS (
            FROM changed
            UNION ALL BY NAME FROM located WHERE fingerprint != '{MISSING}'
            UNION ALL BY NAME
            FROM retries ANTI JOIN changed USING (source) ANTI JOIN located USING (source)
        )
        SELECT files.* REPLACE (
            listing.source AS source,
            listing.fingerprint AS fingerprint,
            coalesce(added, $now::DATE) AS added,
            CASE WHEN content IS NULL THEN $now ELSE seen END AS seen,
            $now AS tried,
            coalesce(status, 'deferred') AS status,
            coalesce(listed_star, nullif(listing.star, '')) AS listed_star,
            coalesce(listed_ra, {LISTED_RA}) AS listed_ra,
            coalesce(listed_dec, {LISTED_DEC}) AS listed_dec,
            CASE WHEN content IS NULL THEN [] ELSE forgotten END AS forgotten,
            coalesce(header_unknown, false) AS header_unknown,
            false AS removed
        ),
        len(list_filter($throttled, lambda prefix: starts_with(listing.source, prefix))) > 0
            AS throttled
        FROM listing LEFT JOIN files ON files.source = listing.source
        WHERE files.source IS NULL
            OR listing.fingerprint NOT IN (files.fingerprint, '{MISSING}')
            OR listing.source IN (SELECT source FROM retries)
                AND (listing.fingerprint != '{MISSING}' OR content IS NULL AND status != 'rejected')
        -- Files that keep failing go last, in a new order each run, so as to hold up no others.
        ORDER BY throttled, if(files.status = 'failed', random(), -1), listing.source
        """,
        changed=changed,
        retries=retries,
        located=located,
        now=datetime.now(UTC).replace(tzinfo=None),
        throttled=[archive.prefix for archive in ARCHIVES if archive.throttled],
    )


def _to_rescore(ledger: Ledger, to_read: TempTable, model_id: str | None) -> TempTable:
    """Select the stored spectra that lack a result from this model, or a velocity's error."""
    # They are chosen by a few columns first, so that only the chosen rows are read whole.
    chosen = ledger.select(
        f"""
        SELECT content, member, coalesce(scores.status, 'failed') != 'failed' AS has_result
        FROM spectra
        LEFT JOIN (FROM scores WHERE model_id = $model_id) AS scores USING (content, member)
        WHERE $model_id IS NOT NULL AND array_name IS NOT NULL AND CASE
            WHEN scores.cause = '{DAMAGED_IN_STORE}' THEN content NOT IN (
                SELECT content FROM to_read WHERE status = 'read' AND content IS NOT NULL
            )
            ELSE NOT has_result OR rv_kms IS NOT NULL AND rv_error_kms IS NULL AND NOT written_off
        END
        """,
        to_read=to_read,
        model_id=model_id,
    )
    to_rescore = ledger.select(
        f"""
        SELECT spectra.*, has_result FROM spectra
        JOIN (FROM chosen WHERE content IN ({CONTENTS_IN_USE})) USING (content, member)
        ORDER BY array_name, array_row
        """,
        chosen=chosen,
    )
    ledger.drop(chosen)
    return to_rescore


def _give_up_on_missing(
    ledger: LedgerWriter, changed: TempTable, located: pa.Table, may_drop: bool
) -> None:
    """Stop trying the files that have gone. One that has a content keeps its row."""
    ledger.update(
        "files",
        f"""
        WITH missing AS (
            FROM (FROM changed UNION ALL FROM located) WHERE fingerprint = '{MISSING}'
        ),
        waiting AS (
            FROM files SEMI JOIN missing USING (source) WHERE status IN ('deferred', 'failed')
        )
        SELECT * REPLACE (
            '{MISSING}' AS fingerprint, 'read' AS status, NULL AS cause, NULL AS detail
        )
        FROM waiting WHERE content IS NOT NULL
        UNION ALL
        SELECT * REPLACE (true AS removed)
        FROM waiting SEMI JOIN located USING (source) WHERE content IS NULL AND $may_drop
        """,
        changed=changed,
        located=located,
        may_drop=may_drop,
    )
