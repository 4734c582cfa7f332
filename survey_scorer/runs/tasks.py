"""What a worker does with a batch. Rows go in and come out; spectra stay on the worker."""

import contextlib
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from survey_scorer.archives.fetching import Fetcher, check_settled
from survey_scorer.archives.source import FetchError
from survey_scorer.errors import NotAvailableError, UnusableSpectrumError
from survey_scorer.model.scorer import Scorer, Verdict
from survey_scorer.results.rows import Row
from survey_scorer.results.store import Store, flux_digest
from survey_scorer.spectra.flags import is_sunlight
from survey_scorer.spectra.reading import MAX_BYTES, read_spectrum
from survey_scorer.spectra.stored import StoredSpectrum, to_stored


@dataclass
class Outcome:
    rows: list[Row] = field(default_factory=list)
    seconds: defaultdict[str, float] = field(default_factory=lambda: defaultdict(float))
    """Time spent in each stage."""

    @contextlib.contextmanager
    def timing(self, stage: str) -> Iterator[None]:
        start = time.perf_counter()
        try:
            yield
        finally:
            self.seconds[stage] += time.perf_counter() - start


def process_batch(
    rows: Sequence[Row], store: Store, scorer: Scorer | None, *, fetcher: Fetcher | None = None
) -> Outcome:
    """Read new files into the store, or load one batch from it; then score, given a `scorer`.

    A file's troubles end in its row. Those of the store or the model are raised, and end the run.
    """
    outcome = Outcome()
    if rows[0].batch:
        with outcome.timing("load"):
            spectra = load_spectra(store, rows)
        outcome.rows = [r if s else r.damaged() for r, s in zip(rows, spectra, strict=True)]
    else:
        spectra = _ingest(rows, store, outcome, fetcher or Fetcher())
    if scorer:
        present = {index: spectrum for index, spectrum in enumerate(spectra) if spectrum}
        with outcome.timing("score"):
            verdicts = scorer.judge(list(present.values()))
        for index, verdict in zip(present, verdicts, strict=True):
            outcome.rows[index] = _judged(outcome.rows[index], verdict, scorer)
    return outcome


def load_spectra(store: Store, rows: Sequence[Row]) -> list[StoredSpectrum | None]:
    """The spectra of rows of one batch, with None for any that is damaged."""
    fluxes = store.read(
        rows[0].batch or "", [r.batch_row or 0 for r in rows], [r.flux_digest or "" for r in rows]
    )
    return [
        None if flux is None else StoredSpectrum(flux, row.measured)
        for row, flux in zip(rows, fluxes, strict=True)
    ]


def _ingest(
    rows: Sequence[Row], store: Store, outcome: Outcome, fetcher: Fetcher
) -> list[StoredSpectrum | None]:
    prepared = [_prepare(row, outcome, fetcher) for row in rows]
    outcome.rows, spectra = [row for row, _ in prepared], [spectrum for _, spectrum in prepared]
    if present := {index: spectrum for index, spectrum in enumerate(spectra) if spectrum}:
        with outcome.timing("store"):
            batch = store.write(np.stack([spectrum.flux for spectrum in present.values()]))
        for batch_row, index in enumerate(present):
            outcome.rows[index] = replace(outcome.rows[index], batch=batch, batch_row=batch_row)
    return spectra


def _prepare(row: Row, outcome: Outcome, fetcher: Fetcher) -> tuple[Row, StoredSpectrum | None]:
    row = replace(row, star=row.listed_star)
    try:
        try:
            with outcome.timing("fetch"):
                content = fetcher.fetch(row.file, limit=MAX_BYTES + 1)
            with outcome.timing("read"):
                exposure = read_spectrum(content)
            header = replace(exposure.observation, star=row.star or exposure.observation.star)
            row = replace(row, **vars(header))
            with outcome.timing("measure"):
                spectrum = to_stored(exposure)
        except UnusableSpectrumError as error:
            check_settled(row.file)
            return row.unscored("rejected", error), None
    except NotAvailableError as error:
        return row.unscored("deferred", error), None
    except FetchError as error:
        return row.unscored("failed", error), None
    except OSError as error:
        return row.unscored("failed", f"unreadable: {error.strerror or error}"), None
    except Exception as error:  # a storage backend's own error, or a fault of ours
        return row.unscored("failed", f"{type(error).__name__}: {error}"), None
    return replace(row, **vars(spectrum.measured), flux_digest=flux_digest(spectrum.flux)), spectrum


def _judged(row: Row, verdict: Verdict | UnusableSpectrumError, scorer: Scorer) -> Row:
    if isinstance(verdict, UnusableSpectrumError):
        row = row.unscored("rejected", verdict)
    else:
        verdict.quality_flags.extend(["sun"] * is_sunlight(row.star, row.source))
        row = replace(row, status="scored", reason=None, **vars(verdict))
    return replace(row, model_id=scorer.model_id, provider=scorer.provider)
