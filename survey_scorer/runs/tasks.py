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
    """None if it is unusable or lost, and once it has been stored and scored."""
    judged: bool = False
    """Whether it has had its turn with the scorer, and so gets a row of scores."""
    verdict: Verdict | UnusableSpectrumError | None = None
    """It stays None after judging if the spectrum is lost from the store."""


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
    """One batch's work. A file's troubles end in its row. Those of the store or the model are
    raised, and end the run."""

    store: Store | None
    """Without one, spectra are measured and not kept."""
    scorer: Scorer | None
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
        scores = [_score_row(item, self.scorer) for item in found if item.judged and self.scorer]
        self.outcome.scores = to_table(ScoreRow, scores)
        return self.outcome

    def _load(self, batch: ToScore) -> list[_Found]:
        assert self.store
        rows, judged = from_table(SpectrumRow, batch.spectra), batch.judged
        found: list[_Found] = []
        measured: list[SpectrumRow] = []
        for start in range(0, len(rows), PIECE_SPECTRA):
            self.begin_step(0)
            with timing(self.outcome.seconds, "load"):
                loaded = self.store.load(rows[start : start + PIECE_SPECTRA])
            piece = [
                _Found(rows[index], spectrum)
                for index, spectrum in enumerate(loaded, start)
                if spectrum or not judged[index]
            ]
            del loaded  # so that each spectrum's memory is freed once it is scored
            measured += self._complete(piece)
            self._score(piece)
            found += piece
        self.outcome.spectra = to_table(SpectrumRow, measured)
        return found

    def _complete(self, piece: Sequence[_Found]) -> Iterator[SpectrumRow]:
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
        tried, found = [], []
        for file in files:
            row, its_own = self._read(file)
            tried.append(row)
            found += its_own
        self._finish_waiting()
        self.outcome.files = to_table(FileRow, tried)
        self.outcome.spectra = to_table(SpectrumRow, [item.row for item in found])
        return found

    def _read(self, file: FileRow) -> tuple[FileRow, list[_Found]]:
        """A file that fails half-way gives no spectra, so it keeps those that it had before."""
        version = reading.reader_version()
        opened, found = FileReading(file.file, self.fetcher, self.outcome.seconds), []
        try:
            for exposure in opened.exposures(self.begin_step):
                with timing(self.outcome.seconds, "measure"):
                    found.append(_measure(exposure))
                self._hold(found[-1])
        except FileError as error:
            if isinstance(error, ArchiveStoppedError):
                self.outcome.stop = error
            its_own = set(found)
            self._waiting = [item for item in self._waiting if item not in its_own]
            self._waiting_bytes = sum(i.spectrum.flux.nbytes for i in self._waiting if i.spectrum)
            return replace(file, reader_version=version, probe=opened.probe).troubled(error), []
        content = content_id([item.row for item in found])
        for item in found:
            item.row = replace(item.row, content=content)
        return replace(file, reader_version=version, probe=opened.probe).read_as(content), found

    def _hold(self, item: _Found) -> None:
        if item.spectrum:
            self._waiting.append(item)
            self._waiting_bytes += item.spectrum.flux.nbytes
        if len(self._waiting) >= PIECE_SPECTRA or self._waiting_bytes >= PIECE_BYTES:
            self._finish_waiting()

    def _finish_waiting(self) -> None:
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
        """Score some spectra, if there is a scorer, and let go of their flux."""
        if self.scorer:
            self.begin_step(0)
            with timing(self.outcome.seconds, "score"):
                present = [item for item in piece if item.spectrum]
                verdicts = self.scorer.judge(_take_spectra(present))
            for item, verdict in zip(present, verdicts, strict=True):
                item.verdict = verdict
        for item in piece:
            item.spectrum, item.judged = None, self.scorer is not None


def _measure(exposure: Exposure) -> _Found:
    row = partial(SpectrumRow, "", exposure.member, exposure.observation)
    try:
        spectrum = to_stored(exposure)
    except UnusableSpectrumError as error:
        return _Found(row(cause=error.cause, detail=error.detail))
    except Exception as error:  # a fault of ours, which must not cost the other files their night
        raise FileError(type(error).__name__, str(error)) from error
    middle = float(exposure.axis[0] + exposure.axis[-1]) / 2
    return _Found(
        row(spectrum.measured, flux_digest(spectrum.flux), middle_angstrom=middle), spectrum
    )


def _take_spectra(piece: Sequence[_Found]) -> Iterator[StoredSpectrum]:
    """Hand over each spectrum, so that the next can reuse its memory while that is in the cache."""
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
