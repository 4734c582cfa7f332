"""Deleting what an output folder no longer needs. The published tables do not change."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from survey_scorer.errors import SurveyScorerError
from survey_scorer.results.catalogue import provenance, read_published
from survey_scorer.results.ledger import Ledger, by_batch
from survey_scorer.results.lock import locked
from survey_scorer.results.output import MODELS, SCORES, STORE, Output
from survey_scorer.results.store import Store, is_batch
from survey_scorer.results.verification import existing_output
from survey_scorer.runs.tasks import load_spectra


@dataclass(frozen=True)
class Cleaning:
    batches: int
    """Arrays deleted: left by killed runs, or holding spectra that have been superseded."""
    models: int
    freed_bytes: int


def clean(out: str | Path) -> Cleaning:
    """Delete superseded and orphaned spectra, copies of earlier models, and unfinished files."""
    output = existing_output(out)
    with locked(output) as lock:
        size = output.size()
        ledger = Ledger(output, lock)
        _check_ledger_is_whole(output, ledger)
        _repack(Store(output.url(STORE)), ledger)
        ledger.compact()

        in_use = set(ledger.table["batch"].unique().to_pylist())
        orphans = [name for name in output.names(STORE) if is_batch(name) and name not in in_use]
        for batch in orphans:
            lock.check()
            output.remove(f"{STORE}/{batch}")
        in_use = set(ledger.table["model_id"].unique().to_pylist())
        in_use.add(provenance(read_published(output, SCORES))["model_id"])
        models = [
            name for name in output.names(MODELS) if name not in in_use and _is_copy(output, name)
        ]
        for model in models:
            output.remove(f"{MODELS}/{model}")
        output.remove_drafts()
        return Cleaning(len(orphans), len(models), max(size - output.size(), 0))


def _is_copy(output: Output, name: str) -> bool:
    """A run names its copy of a bundle by the bundle's digest. Anything else is the user's."""
    try:
        bundle = output.load_bundle(name)
    except SurveyScorerError:
        return False
    return bundle.model_id == name and output.names(f"{MODELS}/{name}") == sorted(bundle.files)


def _check_ledger_is_whole(output: Output, ledger: Ledger) -> None:
    """To a ledger that has lost rows, their spectra would look like orphans."""
    scores = read_published(output, SCORES)
    scored = scores.filter(scores["score"].is_valid())["source"].to_pylist()
    if not set(scored) <= set(ledger.table["source"].to_pylist()):
        raise SurveyScorerError(
            f"the ledger of {output} lacks rows of {SCORES}; restore it or run again, then clean"
        )


def _repack(store: Store, ledger: Ledger) -> None:
    """Move the spectra still in use out of arrays that also hold superseded ones."""
    for rows in by_batch(ledger.table):
        if store.count_rows(rows[0].batch or "") > len(rows):
            spectra = [spectrum.flux for spectrum in load_spectra(store, rows) if spectrum]
            if len(spectra) == len(rows):  # a damaged array is left for `verify` to report
                batch = store.write(np.stack(spectra))
                ledger.record([replace(r, batch=batch, batch_row=i) for i, r in enumerate(rows)])
