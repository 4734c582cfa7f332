"""Deciding which spectra take the place of others, once a run has scored what is new."""

from survey_scorer.archives.listing import ARCHIVES
from survey_scorer.results.rows import without_names
from survey_scorer.results.writing import LedgerWriter

#: A new reduction may mask a little more of an exposure than the old one did.
MOST_COVERAGE_LOST = 0.05
#: The middles of two reductions of one arm lie closer than this, and those of two arms do not.
SAME_ARM_ANGSTROM = 300
#: Positions closer than this are of one fibre. FLAMES cannot put two within twice this distance.
SAME_FIBRE_ARCSEC = 5
#: The instruments that give one product for an exposure, with no other arm or fibre.
ONE_ARM = ["HARPS", "FEROS", "ESPRESSO"]


def apply_replacements(ledger: LedgerWriter, model_id: str | None) -> None:
    """Replace the spectra of files that have changed, and of exposures that were reduced again.

    With no `model_id` nothing is scored, so a new spectrum need only have been stored.
    """
    _accept_replacements(ledger, model_id)
    for archive in ARCHIVES:
        if archive.immutable:
            _mark_superseded(ledger, archive.prefix)


def _accept_replacements(ledger: LedgerWriter, model_id: str | None) -> None:
    """Give each changed file its new content, unless that is worse than the old.

    A content that has been scored is better than one that is only stored, and that is better than
    one that could not be stored. The new one is also worse if it is the same exposure with a part
    missing, as an interrupted copy leaves it. The file then keeps its old content, and its row
    says what is wrong with the new. If all the old spectra are forgotten, anything replaces them.
    """
    if not ledger.column("SELECT 1 FROM files WHERE replacement IS NOT NULL LIMIT 1"):
        return
    ledger.update(
        "files",
        f"""
        WITH changed AS (FROM files WHERE replacement IS NOT NULL),
        ever_scored AS (
            SELECT content FROM scores WHERE status = 'scored' AND $model_id IS NOT NULL
        ),
        contents AS (
            SELECT
                content,
                count(*) AS members,
                -- 2 if a model has scored it, 1 if it is only stored, and otherwise 0.
                if(content IN (FROM ever_scored), 2, sign(count(array_name))) AS worth,
                first((mjd, ra, "dec", instrument) ORDER BY member) AS exposure,
                avg(coverage) AS coverage,
                bool_or(list_contains(quality_flags, 'partial_coverage')) AS partial,
                first(if(spectra.cause IS NULL, status, 'rejected') ORDER BY member) AS status,
                first(coalesce(spectra.cause, scores.cause) ORDER BY member) AS cause,
                first(coalesce(spectra.detail, scores.detail) ORDER BY member) AS detail
            FROM spectra
            LEFT JOIN (FROM scores WHERE model_id = $model_id) AS scores USING (content, member)
            WHERE content IN (SELECT content FROM changed UNION SELECT replacement FROM changed)
            GROUP BY content
        ),
        compared AS (
            SELECT
                changed AS file,
                later.exposure IS NOT DISTINCT FROM earlier.exposure AND (
                    earlier.coverage - later.coverage > {MOST_COVERAGE_LOST}
                    OR later.partial AND NOT earlier.partial
                ) IS TRUE AS cut_off,
                later.worth >= earlier.worth AND NOT cut_off OR len(forgotten) = earlier.members
                    AS accepted,
                -- It differs only by the header's name for the star, which had not been kept.
                header_unknown
                    AND {without_names("replacement")} = {without_names("changed.content")}
                    AS same,
                if(cut_off, 'rejected', later.status) AS new_status,
                if(cut_off, 'part missing', later.cause) AS new_cause,
                if(cut_off, printf(
                    'it covers %.0f%% of the model''s range, and covered %.0f%%',
                    floor(100 * later.coverage), floor(100 * earlier.coverage)
                ), later.detail) AS new_detail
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
            false AS header_unknown,
            if(same, file.seen, file.tried) AS seen,
            if(same, file.forgotten, []) AS forgotten
        )
        FROM compared WHERE accepted
        UNION ALL
        SELECT file.* REPLACE (new_status AS status, new_cause AS cause, new_detail AS detail)
        FROM compared
        WHERE NOT accepted AND new_cause IS NOT NULL AND new_cause IS DISTINCT FROM file.cause
        """,
        model_id=model_id,
    )


def _mark_superseded(ledger: LedgerWriter, prefix: str) -> None:
    """Mark each of an archive's products that a later, stored reduction has superseded.

    Two products are of one spectrum if they share their exposure, their arm of the spectrograph
    and their fibre. The one whose source sorts last is the later.
    """
    # Given as a range, the prefix lets DuckDB skip the parts that have no such source.
    products = "FROM files WHERE source >= $prefix AND source < $beyond"
    sources = {"prefix": prefix, "beyond": prefix[:-1] + chr(ord(prefix[-1]) + 1)}
    if not ledger.column(f"SELECT 1 {products} LIMIT 1", **sources):
        return
    ledger.update(
        "files",
        f"""
        WITH products AS MATERIALIZED ({products}),
        reductions AS MATERIALIZED (
            SELECT
                source, len(forgotten) = 0 AS counts, instrument, mjd, middle_angstrom,
                radians(ra) AS ra, radians("dec") AS de,
                list_contains($one_arm, upper(instrument)) IS TRUE AS one_arm
            FROM products JOIN spectra USING (content)
            WHERE array_name IS NOT NULL AND mjd IS NOT NULL
        ),
        successors AS (
            SELECT own.source, max(other.source) FILTER (
                other.counts AND other.source > own.source AND coalesce(
                    abs(other.middle_angstrom - own.middle_angstrom) < {SAME_ARM_ANGSTROM},
                    own.one_arm
                ) AND (own.one_arm OR coalesce(
                    sin(own.de) * sin(other.de)
                        + cos(own.de) * cos(other.de) * cos(own.ra - other.ra)
                        > cos(radians({SAME_FIBRE_ARCSEC} / 3600)),
                    true
                ))
            ) AS later
            FROM reductions AS own JOIN reductions AS other
                ON other.mjd = own.mjd AND other.instrument IS NOT DISTINCT FROM own.instrument
            GROUP BY own.source
        )
        SELECT products.* REPLACE (later AS superseded_by)
        FROM products JOIN successors USING (source)
        WHERE later IS DISTINCT FROM superseded_by
        """,
        one_arm=ONE_ARM,
        **sources,
    )
