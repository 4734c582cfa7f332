"""Checking an output folder: the tables against the ledger, and the store against both."""

import contextlib
import random
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from survey_scorer.archives.listing import locate
from survey_scorer.archives.source import MISSING
from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.model import half
from survey_scorer.model.bundle import Bundle
from survey_scorer.model.scorer import Scorer, Verdict
from survey_scorer.results.catalogue import provenance, read_published, scores_table
from survey_scorer.results.ledger import Ledger, by_batch
from survey_scorer.results.lock import locked
from survey_scorer.results.output import CANDIDATES, SCORES, STORE, Output
from survey_scorer.results.rows import DAMAGED, Row
from survey_scorer.results.store import Store
from survey_scorer.runs.runner import Progress
from survey_scorer.runs.tasks import load_spectra

#: What a change of device or of processor may move a score by.
TOLERANCE = 1e-4


@dataclass
class Verification:
    spectra: int = 0
    """Read from the store and checked against their digests."""
    rescored: int = 0
    damaged: list[Row] = field(default_factory=list)
    """Rows as they must become for the next run to redo them."""
    problems: list[str] = field(default_factory=list)
    """Faults of the published tables, which any run writes afresh."""

    @property
    def sound(self) -> bool:
        return not self.damaged and not self.problems


def verify(
    out: str | Path, *, sample: int = 100, mark: bool = False, progress: Progress | None = None
) -> Verification:
    """Read the whole store and rescore a random `sample`. With `mark`, the next run redoes
    what is damaged; without it nothing is changed."""
    output = existing_output(out)
    result = Verification()
    with locked(output) as lock:
        ledger = Ledger(output, lock)
        bundle = _check_tables(output, ledger.table, result)
        _check_store(output, ledger.table, bundle, sample, result, progress)
        if mark:
            ledger.record(result.damaged)
    return result


def existing_output(out: str | Path) -> Output:
    output = Output(out)
    if not output.exists(STORE):
        raise UsageError(f"{output} has no {STORE}; give the --out folder of a run")
    Store(output.url(STORE)).check()
    return output


def _check_tables(output: Output, ledger: pa.Table, result: Verification) -> Bundle | None:
    """Gives the bundle of the published scores, if it and they can be read."""
    try:
        scores, candidates = read_published(output, SCORES), read_published(output, CANDIDATES)
        bundle = output.load_bundle(provenance(scores).get("model_id", "unnamed"))
    except SurveyScorerError as error:
        result.problems.append(str(error))
        return None
    if not scores.equals(scores_table(ledger, bundle)):
        result.problems.append(f"{SCORES} differs from the ledger: edited, or a run was cut off")
    if provenance(candidates).get("scores_digest") != provenance(scores).get("scores_digest"):
        result.problems.append(f"{CANDIDATES} was not made from these scores: a run was cut off")
    return bundle


def _check_store(
    output: Output,
    ledger: pa.Table,
    bundle: Bundle | None,
    sample: int,
    result: Verification,
    progress: Progress | None,
) -> None:
    store, scorer = Store(output.url(STORE)), bundle and Scorer(bundle, "cpu")
    scored = pc.and_(
        ledger["score"].is_valid(), pc.equal(ledger["model_id"], bundle.model_id if bundle else "")
    )
    sources = ledger.filter(scored)["source"].to_pylist()
    chosen = set(random.sample(sources, min(sample, len(sources))))
    total = len(ledger) - ledger["batch"].null_count
    for rows in by_batch(ledger):
        for row, spectrum in zip(rows, load_spectra(store, rows), strict=True):
            if spectrum is None:
                result.damaged.append(_damaged(row))
            elif scorer and row.source in chosen:
                result.rescored += 1
                if not _agrees(row, *scorer.judge([spectrum])):
                    result.damaged.append(row.unscored("failed", "wrong score: it is not repeated"))
        result.spectra += len(rows)
        if progress:
            progress(result.spectra, total)


def _damaged(row: Row) -> Row:
    """With its file gone too, nothing can mend it, and it should not fail every night to come."""
    with contextlib.suppress(OSError):
        if locate(row.source).fingerprint == MISSING:
            return row.unscored("rejected", f"{DAMAGED}: and its file is gone")
    return row.damaged()


def _agrees(row: Row, verdict: object) -> bool:
    if not isinstance(verdict, Verdict):
        return False
    if (row.provider or "").endswith(half.HALF_SUFFIX):
        return abs(verdict.score - (row.score or 0)) <= half.TOLERANCE
    ours, stored = [verdict.score, *verdict.votes], [row.score or 0, *(row.votes or [])]
    return np.allclose(ours, stored, rtol=0, atol=TOLERANCE)
