"""What a worker does with a batch. Rows go in and come out; spectra stay on the worker."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

import pyarrow as pa

from survey_scorer.archives.fetching import Fetcher
from survey_scorer.columns import from_table, schema_of, to_table
from survey_scorer.errors import ArchiveStoppedError, FileError, UnusableSpectrumError
from survey_scorer.model.scorer import Scorer
from survey_scorer.model.verdict import Verdict
from survey_scorer.results.rows import FileRow, ScoreRow, SpectrumRow, content_id
from survey_scorer.results.store import Store, flux_digest
from survey_scorer.runs.batches import Batch, ToRead, ToScore
from survey_scorer.runs.file_reading import FileReading
from survey_scorer.spectra import reading
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.stored import StoredSpectrum, measure_again, to_stored
from survey_scorer.timing import timing

#: Spectra are stored and scored once there are this many, or their flux has this many bytes.
#: So these also bound an array of the store.
PIECE_SPECTRA, PIECE_BYTES = 256, 16 * 2**20


@dataclass(eq=False)
class _Found:
    """A spectrum on its way through a task. Its `content` is known only at the end of its file."""

    row: SpectrumRow
    spectrum: StoredSpectrum | None = None
    """Its flux. It is None if it is unusable or lost, and once it has been stored and scored."""
    gets_score_row: bool = False
    """Whether it has been through the step of scoring, with or without success."""
    verdict: Verdict | UnusableSpectrumError | None = None
    """What the model made of it. This stays None if the spectrum is lost from the store."""


@dataclass
class Outcome:
    """The rows that a batch adds to the ledger's tables."""

    files: pa.Table = field(default_factory=schema_of(FileRow).empty_table)
    spectra: pa.Table = field(default_factory=schema_of(SpectrumRow).empty_table)
    scores: pa.Table = field(default_factory=schema_of(ScoreRow).empty_table)
    seconds: dict[str, float] = field(default_factory=dict)
    """Time spent in each stage."""
    stop: ArchiveStoppedError | None = None
    """Why it is no use to download anything more in this run."""
    fallback: dict[str, str] = field(default_factory=dict)
    """The worker's address and why it scores on its CPU, if it should have used a GPU."""


@dataclass
class Task:
    """The work on one batch.

    An error in a file is written to that file's row. An error of the store or the model is raised,
    and ends the run.
    """

    store: Store | None
    """Where the spectra are kept. Without a store they are only measured."""
    scorer: Scorer | None
    """The model. Without one, nothing is scored."""
    fetcher: Fetcher = field(default_factory=Fetcher)
    begin_step: Callable[[float], None] = lambda seconds: None
    """Called at each step, with any seconds that it may take beyond the usual limit."""
    outcome: Outcome = field(default_factory=Outcome)
    _waiting: list[_Found] = field(default_factory=list)
    """The spectra that have been read, and are not yet stored and scored."""
    _waiting_bytes: int = 0

    def carry_out(self, batch: Batch) -> Outcome:
        """Read files into the store, or load spectra from it. Then score, if there is a scorer."""
        found = self._ingest(batch.files) if isinstance(batch, ToRead) else self._load(batch)
        if self.scorer:
            scores = [_score_row(item, self.scorer) for item in found if item.gets_score_row]
            self.outcome.scores = to_table(ScoreRow, scores)
        return self.outcome

    def _load(self, batch: ToScore) -> list[_Found]:
        """Load stored spectra and score them, a piece at a time."""
        assert self.store
        rows, had_result = from_table(SpectrumRow, batch.spectra), batch.has_result
        found: list[_Found] = []
        measured: list[SpectrumRow] = []
        for start in range(0, len(rows), PIECE_SPECTRA):
            self.begin_step(0)
            with timing(self.outcome.seconds, "load"):
                loaded = self.store.load(rows[start : start + PIECE_SPECTRA])
            # A spectrum that is lost, but has a result from this model, keeps that result.
            piece = [
                _Found(rows[index], spectrum)
                for index, spectrum in enumerate(loaded, start)
                if spectrum or not had_result[index]
            ]
            del loaded  # so that each spectrum's memory is freed once it is scored
            measured += self._remeasure(piece)
            self._score(piece)
            found += piece
        self.outcome.spectra = to_table(SpectrumRow, measured)
        return found

    def _remeasure(self, piece: Sequence[_Found]) -> Iterator[SpectrumRow]:
        """Measure again the velocities that version 0.1.0 gave no error, and yield their rows."""
        for item in piece:
            old = item.spectrum
            if old and old.measured.rv_kms is not None and old.measured.rv_error_kms is None:
                with timing(self.outcome.seconds, "measure"):
                    measured = measure_again(old, item.row.observation)
                item.spectrum = replace(old, measured=measured)
                item.row = replace(item.row, measured=measured)
                yield item.row

    def _ingest(self, files: Sequence[FileRow]) -> list[_Found]:
        """Read files, and store and score their spectra."""
        tried, found = [], []
        for file in files:
            row, spectra = self._read(file)
            tried.append(row)
            found += spectra
        self._finish_waiting()
        self.outcome.files = to_table(FileRow, tried)
        self.outcome.spectra = to_table(SpectrumRow, [item.row for item in found])
        return found

    def _read(self, file: FileRow) -> tuple[FileRow, list[_Found]]:
        """Read and measure one file. Returns its new row, and its spectra.

        A file that fails half-way gives no spectra, so the ledger keeps those that it had before.
        """
        opened = FileReading(file.file, self.fetcher, self.outcome.seconds)
        file = replace(file, reader_version=reading.reader_version())
        found = []
        try:
            for exposure in opened.exposures(self.begin_step):
                with timing(self.outcome.seconds, "measure"):
                    found.append(_measure(exposure))
                self._add_waiting(found[-1])
        except FileError as error:
            if isinstance(error, ArchiveStoppedError):
                self.outcome.stop = error
            self._drop_waiting(set(found))
            return replace(file, probe=opened.probe).after_error(error), []
        content = content_id([item.row for item in found])
        for item in found:
            item.row = replace(item.row, content=content)
        return replace(file, probe=opened.probe).after_reading(content), found

    def _drop_waiting(self, dropped: set[_Found]) -> None:
        self._waiting = [item for item in self._waiting if item not in dropped]
        spectra = [item.spectrum for item in self._waiting if item.spectrum]
        self._waiting_bytes = sum(spectrum.flux.nbytes for spectrum in spectra)

    def _add_waiting(self, item: _Found) -> None:
        if item.spectrum:
            self._waiting.append(item)
            self._waiting_bytes += item.spectrum.flux.nbytes
        if len(self._waiting) >= PIECE_SPECTRA or self._waiting_bytes >= PIECE_BYTES:
            self._finish_waiting()

    def _finish_waiting(self) -> None:
        """Store and score the spectra that are waiting."""
        piece, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if self.store and piece:
            self.begin_step(0)
            spectra = [item.spectrum for item in piece if item.spectrum]
            with timing(self.outcome.seconds, "store"):
                placed = self.store.write([item.row for item in piece], spectra)
            for item, row in zip(piece, placed, strict=True):
                item.row = row
        self._score(piece)

    def _score(self, piece: Sequence[_Found]) -> None:
        """Score some spectra, if there is a scorer, and free their flux."""
        if self.scorer:
            self.begin_step(0)
            with timing(self.outcome.seconds, "score"):
                present = [item for item in piece if item.spectrum]
                verdicts = self.scorer.judge(_take_spectra(present))
            for item, verdict in zip(present, verdicts, strict=True):
                item.verdict = verdict
        for item in piece:
            item.spectrum = None
            item.gets_score_row = self.scorer is not None


def _measure(exposure: Exposure) -> _Found:
    """Resample and measure a spectrum. An unusable one gets a row that says why."""
    make_row = partial(SpectrumRow, "", exposure.member, exposure.observation)
    try:
        spectrum = to_stored(exposure)
    except UnusableSpectrumError as error:
        return _Found(make_row(cause=error.cause, detail=error.detail))
    except Exception as error:  # a bug of ours, which must fail this file and not the whole run
        raise FileError(type(error).__name__, str(error)) from error
    middle = float(exposure.axis[0] + exposure.axis[-1]) / 2
    row = make_row(spectrum.measured, flux_digest(spectrum.flux), middle_angstrom=middle)
    return _Found(row, spectrum)


def _take_spectra(piece: Sequence[_Found]) -> Iterator[StoredSpectrum]:
    """Yield each spectrum and take it out of its item.

    Its memory is then freed at once, and is still in the processor's cache when the next reuses it.
    """
    for item in piece:
        spectrum, item.spectrum = item.spectrum, None
        assert spectrum
        yield spectrum


def _score_row(item: _Found, scorer: Scorer) -> ScoreRow:
    row, model_id, provider = item.row, scorer.model_id, scorer.provider
    if item.verdict is None:
        return ScoreRow.damaged(row, model_id)
    if isinstance(item.verdict, UnusableSpectrumError):
        return replace(ScoreRow.unscored(row, model_id, item.verdict), provider=provider)
    return ScoreRow(row.content, row.member, model_id, provider=provider, verdict=item.verdict)
