"""Checking an output folder: the tables against the ledger, and the store against both."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from survey_scorer.archives.listing import fingerprint_now
from survey_scorer.archives.source import MISSING
from survey_scorer.columns import from_row
from survey_scorer.errors import FileError, SurveyScorerError
from survey_scorer.model import half
from survey_scorer.model.bundle import Bundle
from survey_scorer.model.scorer import Scorer
from survey_scorer.model.verdict import Verdict
from survey_scorer.results.catalogue import SCORES_SCHEMA, score_pages
from survey_scorer.results.head import IncompleteLedgerError
from survey_scorer.results.ledger import Ledger
from survey_scorer.results.lock import locked
from survey_scorer.results.opening import existing_output, open_writer, read_ledger
from survey_scorer.results.output import CANDIDATES, SCORES
from survey_scorer.results.packing import find_misplaced
from survey_scorer.results.published import (
    FORMAT_VERSION,
    last_published,
    provenance,
    read_published,
)
from survey_scorer.results.rows import ScoreRow, SpectrumRow
from survey_scorer.results.store import Store
from survey_scorer.text import counted

#: The most by which a score may differ on another device or processor.
TOLERANCE = 1e-4


class Damage(NamedTuple):
    """A spectrum that is lost from the store, or whose score could not be repeated."""

    source: str
    """The file that it came from."""
    spectrum: SpectrumRow
    """Its row in the ledger's table of spectra, as `mark` writes it."""
    score: ScoreRow
    """Its row in the table of scores, likewise. The `cause` there says what is wrong."""


@dataclass
class Verification:
    """What `verify` checked and found."""

    spectra: int = 0
    """How many spectra were read from the store and checked against their digests."""
    rescored: int = 0
    """How many of them were scored again."""
    damaged: list[Damage] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """A sentence for each fault of the ledger or the published tables. A run repairs these."""

    @property
    def sound(self) -> bool:
        """Whether nothing is wrong."""
        return not self.damaged and not self.problems


def verify(
    out: str | Path,
    *,
    sample: int = 100,
    mark: bool = False,
    progress: Callable[[int, int], None] | None = None,
) -> Verification:
    """Check an output folder for damage.

    This reads every stored spectrum and checks it against its digest, compares the published
    tables with the ledger, and scores a sample of the spectra again.

    Parameters
    ----------
    out
        The output folder of a run, or its `s3://` URL.
    sample
        How many spectra, chosen at random, to score again.
    mark
        Mark the damaged spectra, so that the next run redoes them. Without this nothing is changed.
    progress
        A function to call with the number of spectra checked so far, and their total.

    Returns
    -------
    Verification
        Its `sound` is true if nothing is wrong. Otherwise `damaged` lists the spectra, and
        `problems` the faults of the ledger and the tables.

    Raises
    ------
    UsageError
        If `out` is not the output folder of a run.
    SurveyScorerError
        If a run is using the folder, or its disk cannot be read.
    """
    output = existing_output(out)
    result = Verification()
    with locked(output) as lock:
        try:
            with read_ledger(output) as ledger:
                bundle = _check_tables(ledger, result)
                _check_store(ledger, bundle, sample, result, progress)
        except IncompleteLedgerError as error:
            result.problems.append(str(error))
        if mark and result.damaged:
            with open_writer(output, lock) as writer:
                writer.add("spectra", [damage.spectrum for damage in result.damaged])
                writer.add("scores", [damage.score for damage in result.damaged])
                writer.commit()
    return result


def _check_tables(ledger: Ledger, result: Verification) -> Bundle | None:
    """Note in `result` what is wrong with the published tables.

    Returns the bundle that gave their scores, or None if it or they cannot be read.
    """
    output = ledger.output
    missing = [name for name in (SCORES, CANDIDATES) if not output.exists(name)]
    if missing:
        result.problems.append(f"{output} has no {missing[0]}")
        return None
    try:
        scores = provenance(output.read_schema(SCORES))
        candidates = provenance(output.read_schema(CANDIDATES))
        bundle = output.load_bundle(scores.get("model_id", "unnamed"))
        same = _same_scores(ledger, bundle, scores.get("format_version"))
        for _ in output.read_pages(CANDIDATES):  # each page is checked against its checksum
            pass
    except SurveyScorerError as error:
        result.problems.append(str(error))
        return None
    if not same:
        result.problems.append(
            f"{SCORES} differs from the ledger: it was edited, or a run was interrupted"
        )
    if candidates.get("scores_digest") != scores.get("scores_digest"):
        result.problems.append(
            f"{CANDIDATES} was not made from this {SCORES}: a run was interrupted"
        )
    return bundle


def _same_scores(ledger: Ledger, bundle: Bundle, format_version: int | None) -> bool:
    with contextlib.closing(score_pages(ledger, bundle)) as expected:
        if format_version == FORMAT_VERSION:
            pairs = zip_longest(ledger.output.read_pages(SCORES), expected)
            return all(published == page for published, page in pairs)
        # Migration rewords some of the rows that have no score, and lets copies share theirs.
        whole = pa.concat_tables([SCORES_SCHEMA.empty_table(), *expected])
        return _scored_rows(read_published(ledger.output, SCORES)).equals(_scored_rows(whole))


def _scored_rows(table: pa.Table) -> pa.Table:
    scored = table.filter(table["score"].is_valid())
    return scored.select(["source", "star", "flux_digest", "score"])


def _check_store(
    ledger: Ledger,
    bundle: Bundle | None,
    sample: int,
    result: Verification,
    progress: Callable[[int, int], None] | None,
) -> None:
    """Read every stored spectrum, score a `sample` of them again, and note both in `result`."""
    store = Store(ledger.output)
    # Spectra are scored one at a time here, so padding would multiply the work.
    scorer = Scorer(bundle, "cpu", padded=False) if bundle else None
    model_id = last_published(ledger.output).get("model_id", "")
    stored = ledger.select(
        """
        WITH chosen AS (
            FROM scores SEMI JOIN files USING (content)
            WHERE model_id = $model_id AND status = 'scored' ORDER BY random() LIMIT $sample
        )
        SELECT spectra.*, score, votes, provider
        FROM spectra SEMI JOIN files USING (content) LEFT JOIN chosen USING (content, member)
        WHERE array_name IS NOT NULL ORDER BY array_name
        """,
        model_id=model_id,
        sample=sample,
    )
    misplaced = {(row.content, row.member): row for row in find_misplaced(ledger, store)}
    if misplaced:
        spectra = counted(len(misplaced), "spectrum lies", "spectra lie")
        result.problems.append(f"{spectra} in other arrays than the ledger says")
    lost: list[SpectrumRow] = []
    wrong: list[SpectrumRow] = []
    for table in stored.groups("array_name"):
        entries = table.to_pylist()
        rows = [from_row(SpectrumRow, entry) for entry in entries]
        rows = [misplaced.get((row.content, row.member), row) for row in rows]
        for entry, row, spectrum in zip(entries, rows, store.load(rows), strict=True):
            if spectrum is None:
                lost.append(row)
            elif scorer and entry["score"] is not None:
                result.rescored += 1
                (verdict,) = scorer.judge([spectrum])
                if not _agrees(entry, verdict):
                    wrong.append(row)
        result.spectra += len(rows)
        if progress:
            progress(result.spectra, len(stored))
    result.damaged = _damage(ledger, model_id, lost=lost, wrong=wrong)


def _damage(
    ledger: Ledger, model_id: str, *, lost: list[SpectrumRow], wrong: list[SpectrumRow]
) -> list[Damage]:
    """Describe the spectra that are `lost` from the store, and those whose score is `wrong`."""
    sources = ledger.mapping(
        """
        SELECT content, list(source ORDER BY source) FROM files
        WHERE content IN (SELECT unnest($contents::VARCHAR[])) GROUP BY content
        """,
        contents=[row.content for row in lost + wrong],
    )
    damaged = []
    for row in lost:
        # With its files gone too, nothing can repair it, and it should not fail every run.
        gone = all(fingerprint_now(source) == MISSING for source in sources[row.content])
        marked = replace(row, written_off=gone)
        damaged.append(Damage(sources[row.content][0], marked, ScoreRow.damaged(marked, model_id)))
    error = FileError("wrong score", "scoring it again gives another")
    for row in wrong:
        score = ScoreRow.unscored(row, model_id, error)
        damaged.append(Damage(sources[row.content][0], row, score))
    return damaged


def _agrees(kept: dict[str, Any], verdict: Verdict | FileError) -> bool:
    """Tell whether a new verdict repeats the score and the votes that the ledger has `kept`."""
    if not isinstance(verdict, Verdict):
        return False
    if kept["provider"].endswith(half.HALF_SUFFIX):
        return abs(verdict.score - kept["score"]) <= half.TOLERANCE
    # The vote of a bin that abstains is None, which becomes NaN.
    again = np.array([verdict.score, *verdict.votes], dtype=float)
    before = np.array([kept["score"], *kept["votes"]], dtype=float)
    return np.allclose(again, before, rtol=0, atol=TOLERANCE, equal_nan=True)
