"""Making `scores.parquet`, by joining the ledger's three tables for one model."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from survey_scorer import __version__
from survey_scorer.columns import Column, columns_of, from_table, published_schema, schema_of
from survey_scorer.model.bundle import Bundle
from survey_scorer.model.verdict import Verdict
from survey_scorer.results.ledger import Ledger
from survey_scorer.results.published import FORMAT_VERSION, write_published
from survey_scorer.results.rows import (
    FILE_DAMAGED,
    FORGOTTEN,
    NOT_SCORED_YET,
    SUPERSEDED,
    SpectrumRow,
)
from survey_scorer.results.store import Store
from survey_scorer.spectra.classes import UNRANKED_CLASS, UNRANKED_CLASSES
from survey_scorer.spectra.exposure import Observation
from survey_scorer.spectra.flags import MAY_BE_SUNLIGHT, with_sun_flag
from survey_scorer.spectra.measurements import Measurements
from survey_scorer.spectra.stored import StoredSpectrum

#: A spectrum as the catalogues name it: its `source` and its `member`.
SpectrumName = tuple[str, int | None]


@dataclass(frozen=True)
class CatalogueRow:
    """A row of `scores.parquet`."""

    source: Annotated[str, Column("Path or URL of the file", "meta.ref.url")]
    member: Annotated[
        int | None,
        Column("Which spectrum of its file; null if there is only one", "meta.id.part"),
    ]
    status: Annotated[str, Column("scored, rejected, deferred or failed", "meta.code.status")]
    cause: Annotated[
        str | None,
        Column("Why there is no score, or what is wrong with the file now", "meta.code.error"),
    ]
    reason: Annotated[str | None, Column("The cause in full, as 'cause: detail'", "meta.note")]
    observation: Observation
    measured: Measurements
    verdict: Verdict
    flux_digest: Annotated[str | None, Column("Equal for copies of one spectrum", "meta.checksum")]
    added: Annotated[date, Column("Day (UTC) on which a run first saw the file", "time.processing")]
    model_id: Annotated[str, Column("Name and digest of the bundle", "meta.id;meta.modelled")]
    provider: Annotated[
        str | None, Column("ONNX Runtime provider that computed the score", "meta.software")
    ]


SCORES_SCHEMA = published_schema(CatalogueRow)

_SPECTRUM_COLUMNS = ", ".join(
    f'spectra."{name}"'
    for name in schema_of(SpectrumRow).names
    if name not in ("content", "member", "star", "ra", "dec", "cause", "detail")
)
_VERDICT_COLUMNS = ", ".join(
    f"CASE WHEN state['status'] = 'scored' THEN scores.{name} END AS {name}"
    for name in columns_of(Verdict)
)
#: SQL for the catalogue of the model `$model_id`. Beside the published columns it has those of
#: each spectrum's row, with `member_index` for its member, and `file_status` and `tried`.
CATALOGUE = f"""
    SELECT
        files.source,
        CASE WHEN several.content IS NOT NULL THEN spectra.member END AS member,
        -- The first case that applies gives the row's status, cause and detail.
        CASE
            WHEN list_contains(files.forgotten, coalesce(spectra.member, 0))
                THEN {{status: 'rejected', cause: '{FORGOTTEN}', detail: 'retracted by `forget`'}}
            WHEN files.superseded_by IS NOT NULL
                THEN {{status: 'rejected', cause: '{SUPERSEDED}', detail: 'by ' || superseded_by}}
            WHEN scores.status = 'scored' AND files.status = 'rejected'
                THEN {{
                    status: 'scored',
                    cause: '{FILE_DAMAGED}',
                    detail: concat_ws(': ', files.cause, files.detail)
                }}
            WHEN scores.status = 'scored'
                THEN {{status: 'scored', cause: files.cause, detail: files.detail}}
            WHEN files.status != 'read'
                THEN {{status: files.status, cause: files.cause, detail: files.detail}}
            WHEN spectra.cause IS NOT NULL
                THEN {{status: 'rejected', cause: spectra.cause, detail: spectra.detail}}
            WHEN scores.status IS NOT NULL
                THEN {{status: scores.status, cause: scores.cause, detail: scores.detail}}
            ELSE {{status: 'deferred', cause: '{NOT_SCORED_YET}', detail: NULL}}
        END AS state,
        state['status'] AS status,
        state['cause'] AS cause,
        state['cause'] || coalesce(': ' || state['detail'], '') AS reason,
        -- A manifest's name for a file cannot be that of all the stars in it.
        coalesce(if(several.content IS NULL, files.listed_star, NULL), spectra.star) AS star,
        -- A manifest's position is used if the header has none, which pipelines write as 0, 0.
        several.content IS NULL AND listed_ra + listed_dec IS NOT NULL
            AND coalesce(abs(spectra.ra) + abs(spectra.dec), 0) = 0 AS placed_by_manifest,
        if(placed_by_manifest, listed_ra, spectra.ra) AS ra,
        if(placed_by_manifest, listed_dec, spectra.dec) AS "dec",
        {_SPECTRUM_COLUMNS},
        {_VERDICT_COLUMNS},
        files.added,
        $model_id::VARCHAR AS model_id,
        scores.provider,
        files.content,
        coalesce(spectra.member, 0) AS member_index,
        files.status AS file_status,
        files.tried
    FROM files
    LEFT JOIN spectra ON spectra.content = files.content
    LEFT JOIN (SELECT DISTINCT content FROM spectra WHERE member > 0) AS several
        ON several.content = files.content
    LEFT JOIN (FROM scores WHERE model_id = $model_id) AS scores
        ON scores.content = spectra.content AND scores.member = spectra.member
"""


def score_pages(ledger: Ledger, bundle: Bundle) -> Generator[pa.Table, None, None]:
    """Yield the rows of `scores.parquet` for a model in pages, in order of source and member."""
    columns = ", ".join(f'"{name}"' for name in SCORES_SCHEMA.names)
    pages = ledger.stream(
        f"""
        SELECT * REPLACE (
            coalesce(votes, []) AS votes,
            CASE WHEN status = 'scored' AND list_contains($unranked, object_class)
                THEN list_append(quality_flags, '{UNRANKED_CLASS}')
                ELSE coalesce(quality_flags, [])
            END AS quality_flags
        )
        FROM (SELECT {columns} FROM ({CATALOGUE})) ORDER BY source, member
        """,
        model_id=bundle.model_id,
        unranked=list(UNRANKED_CLASSES),
    )
    for page in pages:
        yield _flag_sunlight(page.cast(SCORES_SCHEMA))


def write_scores(ledger: Ledger, bundle: Bundle, path: Path) -> None:
    """Write `scores.parquet` at a path on this machine."""
    write_score_pages(score_pages(ledger, bundle), bundle, path, ledger_commit=ledger.head.commit)


def write_score_pages(
    pages: Iterable[pa.Table], bundle: Bundle, path: Path, *, ledger_commit: int
) -> None:
    """Write pages of scores as one Parquet file, with the provenance in its metadata."""
    manifest = bundle.manifest
    digest, providers = xxhash.xxh3_64(), set()

    def tallied_pages() -> Iterator[pa.Table]:
        for page in pages:
            digest.update(page["score"].to_numpy().tobytes())
            providers.update(page["provider"].unique().drop_null().to_pylist())
            yield page

    def facts() -> dict[str, Any]:
        return {
            "format_version": FORMAT_VERSION,
            "survey_scorer_version": __version__,
            "ledger_commit": ledger_commit,
            "model_id": bundle.model_id,
            "providers": sorted(providers),
            "scores_digest": digest.hexdigest(),  # ties a table of candidates to its scores
            "caveats": manifest.caveats,
            "vote_bins_angstrom": [manifest.preprocessing.bin_range(i) for i in manifest.voters],
            **manifest.model_dump(
                mode="json",
                include={"meaning", "trained_on", "base_rate", "threshold", "preprocessing"},
            ),
        }

    write_published(path, SCORES_SCHEMA, tallied_pages(), facts)


def stored_spectra(
    ledger: Ledger, names: Sequence[SpectrumName]
) -> dict[SpectrumName, StoredSpectrum]:
    """Load some of the catalogue's spectra. One that is not in the store is left out."""
    wanted = pa.Table.from_pylist(
        [{"source": source, "index": member or 0} for source, member in names],
        pa.schema([("source", pa.string()), ("index", pa.int32())]),
    )
    found = ledger.query(
        """
        SELECT wanted.source, spectra.* FROM wanted
        JOIN files USING (source)
        JOIN spectra ON spectra.content = files.content AND spectra.member = wanted.index
        """,
        wanted=wanted,
    )
    rows = from_table(SpectrumRow, found)
    spectra = Store(ledger.output).load(rows)
    loaded = {}
    for source, row, spectrum in zip(found["source"].to_pylist(), rows, spectra, strict=True):
        loaded[source, row.member] = spectrum
    by_name = {}
    for source, member in names:
        spectrum = loaded.get((source, member or 0))
        if spectrum:
            by_name[source, member] = spectrum
    return by_name


def _flag_sunlight(table: pa.Table) -> pa.Table:
    """Add the flag `sun` to the rows whose name shows that they are of sunlight.

    The ledger's scores do not hold that flag, because a manifest may change the name.
    """
    # Arrow finds the few rows whose names are worth a closer look.
    named = pc.coalesce(table["star"], table["source"])
    suspect = pc.match_substring_regex(named, MAY_BE_SUNLIGHT, ignore_case=True)
    rows = np.flatnonzero(pc.and_(suspect, pc.equal(table["status"], "scored")).to_numpy())
    if not rows.size:
        return table
    field = table.field("quality_flags")
    suspects = table.select([field.name, "star", "source"]).take(rows).to_pylist()
    lists = [with_sun_flag(row["quality_flags"], row["star"], row["source"]) for row in suspects]
    flagged = pa.array(lists, field.type)
    # The new lists are put after the old ones, and taken from there for the rows in question.
    order = np.arange(len(table))
    order[rows] = len(table) + np.arange(rows.size)
    flags = pa.chunked_array([*table[field.name].chunks, flagged]).take(order)
    return table.set_column(table.column_names.index(field.name), field, flags)
