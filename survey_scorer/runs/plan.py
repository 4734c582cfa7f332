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
from survey_scorer.results.ledger import Ledger, Result
from survey_scorer.results.rows import DAMAGED_IN_STORE
from survey_scorer.results.writing import IN_USE, LedgerWriter
from survey_scorer.runs.batches import Batch, ToRead, ToScore
from survey_scorer.runs.listed import LISTED_DEC, LISTED_RA, Listed
from survey_scorer.spectra import reading

#: The most files in a batch: enough to hide Dask and Zarr, and few enough to lose little in a kill.
BATCH_SIZE = 256
#: A download takes a hundred times as long as a read.
DOWNLOAD_BATCH_SIZE = 16
#: The files of a batch. It has room for all of LAMOST's, but for few that hold a thousand spectra.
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
    to_read: Result
    """The rows of files, as a task starts from them, and whether each is `throttled`."""
    to_rescore: Result
    """The rows of stored spectra, in order of their arrays. This model has not `judged` them, or
    their velocities lack an error and must be measured again."""

    def __len__(self) -> int:
        return len(self.to_read) + len(self.to_rescore)

    def batches(self, *, workers: int) -> Iterator[Batch]:
        """The work, in batches that are small enough for every worker to get some."""
        yield from map(ToScore, self.to_rescore.groups("array_name"))
        share = max(len(self.to_read) // (2 * workers), 1)
        for page in self.to_read.pages(200 * BATCH_SIZE):
            for throttled, largest in (False, BATCH_SIZE), (True, DOWNLOAD_BATCH_SIZE):
                rows = page.filter(pc.equal(page["throttled"], throttled)).combine_chunks()
                yield from _batches_of(rows, min(share, largest))


def _batches_of(files: pa.Table, most: int) -> Iterator[ToRead]:
    """Each batch is a copy of its rows. A slice would be sent to its worker with all the rest."""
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
    ledger: LedgerWriter, listed: Listed, model_id: str | None, *, may_drop: bool = True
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
    # A file is tried again whether or not tonight's sources list it.
    sources = ledger.column(
        "SELECT source FROM retries SEMI JOIN unlisted USING (source)",
        retries=retries,
        unlisted=listed.unlisted,
    )
    found = [{"source": source, "fingerprint": fingerprint_now(source)} for source in sources]
    located = pa.Table.from_pylist(found, schema_of(SourceFile))
    if retries or listed.news:
        _give_up_on_missing(ledger, listed.news, located, may_drop)
    to_read = _to_read(ledger, listed.news, retries, located)
    ledger.drop(retries)
    return Plan(to_read, _to_rescore(ledger, to_read, model_id))


def _to_read(ledger: Ledger, news: Result, retries: Result, located: pa.Table) -> Result:
    """`located` has the fingerprints of the `retries` that were not listed."""
    return ledger.select(
        f"""
        WITH tonight AS (
            FROM news
            UNION ALL BY NAME FROM located WHERE fingerprint != '{MISSING}'
            UNION ALL BY NAME
            FROM retries ANTI JOIN news USING (source) ANTI JOIN located USING (source)
        )
        SELECT files.* REPLACE (
            tonight.source AS source,
            tonight.fingerprint AS fingerprint,
            coalesce(added, $now::DATE) AS added,
            CASE WHEN content IS NULL THEN $now ELSE seen END AS seen,
            $now AS tried,
            coalesce(status, 'deferred') AS status,
            coalesce(listed_star, nullif(tonight.star, '')) AS listed_star,
            coalesce(listed_ra, {LISTED_RA}) AS listed_ra,
            coalesce(listed_dec, {LISTED_DEC}) AS listed_dec,
            CASE WHEN content IS NULL THEN [] ELSE forgotten END AS forgotten,
            coalesce(header_unknown, false) AS header_unknown,
            false AS removed
        ),
        len(list_filter($throttled, lambda prefix: starts_with(tonight.source, prefix))) > 0
            AS throttled
        FROM tonight LEFT JOIN files ON files.source = tonight.source
        WHERE files.source IS NULL
            OR tonight.fingerprint NOT IN (files.fingerprint, '{MISSING}')
            OR tonight.source IN (SELECT source FROM retries)
                AND (tonight.fingerprint != '{MISSING}' OR content IS NULL AND status != 'rejected')
        -- Files that keep failing go last, in a new order each night, so that they hide no others.
        ORDER BY throttled, if(files.status = 'failed', random(), -1), tonight.source
        """,
        news=news,
        retries=retries,
        located=located,
        now=datetime.now(UTC).replace(tzinfo=None),
        throttled=[archive.prefix for archive in ARCHIVES if archive.throttled],
    )


def _to_rescore(ledger: Ledger, to_read: Result, model_id: str | None) -> Result:
    """The spectra are chosen by a few columns, so that only the chosen are read whole."""
    chosen = ledger.select(
        f"""
        SELECT content, member, coalesce(scores.status, 'failed') != 'failed' AS judged FROM spectra
        LEFT JOIN (FROM scores WHERE model_id = $model_id) AS scores USING (content, member)
        WHERE $model_id IS NOT NULL AND array_name IS NOT NULL AND CASE
            WHEN scores.cause = '{DAMAGED_IN_STORE}' THEN content NOT IN (
                SELECT content FROM to_read WHERE status = 'read' AND content IS NOT NULL
            )
            ELSE NOT judged OR rv_kms IS NOT NULL AND rv_error_kms IS NULL AND NOT written_off
        END
        """,
        to_read=to_read,
        model_id=model_id,
    )
    to_rescore = ledger.select(
        f"""
        SELECT spectra.*, judged FROM spectra
        JOIN (FROM chosen WHERE content IN ({IN_USE})) USING (content, member)
        ORDER BY array_name, array_row
        """,
        chosen=chosen,
    )
    ledger.drop(chosen)
    return to_rescore


def _give_up_on_missing(
    ledger: LedgerWriter, news: Result, located: pa.Table, may_drop: bool
) -> None:
    """Stop trying the files that have gone. One that has a content keeps its row."""
    ledger.update(
        "files",
        f"""
        WITH missing AS (FROM (FROM news UNION ALL FROM located) WHERE fingerprint = '{MISSING}'),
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
        news=news,
        located=located,
        may_drop=may_drop,
    )
