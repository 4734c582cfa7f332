"""Deciding which spectra take the place of others, once the night's scores are in."""

from survey_scorer.archives.listing import ARCHIVES
from survey_scorer.results.writing import LedgerWriter


def settle(ledger: LedgerWriter, model_id: str | None) -> None:
    """Let sound replacements take over. Without a model, any stored spectrum is sound."""
    _accept_replacements(ledger, model_id)
    for archive in ARCHIVES:
        if archive.immutable:
            _mark_superseded(ledger, archive.prefix)


def _accept_replacements(ledger: LedgerWriter, model_id: str | None) -> None:
    """A changed file's new content takes over unless it is worth less than the old.

    A scored spectrum is worth more than one that is only stored, and that more than none.
    Otherwise the file keeps its old content, and its row says what is wrong with the new.
    """
    if not ledger.column("SELECT 1 FROM files WHERE replacement IS NOT NULL LIMIT 1"):
        return
    ledger.update(
        "files",
        """
        WITH changed AS (FROM files WHERE replacement IS NOT NULL),
        contents AS (
            SELECT
                content,
                count(*) AS members,
                max(if(status = 'scored', 2, if(array_name IS NOT NULL, 1, 0))) AS worth,
                first(if(spectra.cause IS NULL, status, 'rejected') ORDER BY member) AS status,
                first(coalesce(spectra.cause, scores.cause) ORDER BY member) AS cause,
                first(coalesce(spectra.detail, scores.detail) ORDER BY member) AS detail
            FROM spectra
            LEFT JOIN (FROM scores WHERE model_id = $model_id) AS scores USING (content, member)
            WHERE content IN (SELECT content FROM changed UNION SELECT replacement FROM changed)
            GROUP BY content
        ),
        judged AS (
            SELECT
                changed AS file,
                later,
                later.worth >= earlier.worth OR len(forgotten) = earlier.members AS sound,
                starts_with(replacement, changed.content) AS same
            FROM changed
            JOIN contents AS earlier ON earlier.content = changed.content
            JOIN contents AS later ON later.content = changed.replacement
        )
        SELECT file.* REPLACE (
            file.replacement AS content,
            NULL AS replacement,
            'read' AS status,
            NULL AS cause,
            NULL AS detail,
            CASE WHEN same THEN file.seen ELSE file.tried END AS seen,
            CASE WHEN same THEN file.forgotten ELSE [] END AS forgotten
        )
        FROM judged WHERE sound
        UNION ALL
        SELECT file.* REPLACE (
            later.status AS status, later.cause AS cause, later.detail AS detail
        )
        FROM judged
        WHERE NOT sound AND later.status IS NOT NULL AND later.cause IS DISTINCT FROM file.cause
        """,
        model_id=model_id,
    )


def _mark_superseded(ledger: LedgerWriter, prefix: str) -> None:
    """Of an archive's reductions of one exposure, the latest that is stored counts."""
    ledger.update(
        "files",
        """
        WITH reductions AS (
            SELECT
                source,
                max(source) FILTER (len(forgotten) = 0) OVER (PARTITION BY instrument, mjd)
                    AS latest,
                CASE WHEN latest > source THEN latest END AS later
            FROM files JOIN spectra USING (content)
            WHERE starts_with(source, $prefix) AND array_name IS NOT NULL AND mjd IS NOT NULL
        )
        SELECT files.* REPLACE (later AS superseded_by)
        FROM files JOIN reductions USING (source)
        WHERE later IS DISTINCT FROM superseded_by
        """,
        prefix=prefix,
    )
