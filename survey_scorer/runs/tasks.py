"""What a worker does with a batch. Rows go in and come out; spectra stay on the worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import pyarrow as pa

from survey_scorer.archives.fetching import Fetcher
from survey_scorer.archives.probes import probe_content
from survey_scorer.columns import from_table, schema_of, to_table
from survey_scorer.errors import ArchiveStoppedError, FileError, UnusableSpectrumError
from survey_scorer.model.scorer import Scorer
from survey_scorer.results.rows import FileRow, ScoreRow, SpectrumRow, content_id
from survey_scorer.results.store import Store, flux_digest
from survey_scorer.runs.plan import Batch, ToRead
from survey_scorer.spectra import reading
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.stored import StoredSpectrum, to_stored
from survey_scorer.timing import timing

#: A spectrum's row, and the spectrum itself unless it is unusable or lost.
_Held = tuple[SpectrumRow, StoredSpectrum | None]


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

    def carry_out(self, batch: Batch) -> Outcome:
        """Read files into the store, or load spectra from it. Then score, if there is a scorer."""
        held = self._ingest(batch.files) if isinstance(batch, ToRead) else self._load(batch.spectra)
        if self.scorer:
            self.begin_step(0)
            with timing(self.outcome.seconds, "score"):
                self.outcome.scores = to_table(ScoreRow, _score(held, self.scorer))
        return self.outcome

    def _load(self, spectra: pa.Table) -> list[_Held]:
        assert self.store
        rows = from_table(SpectrumRow, spectra)
        with timing(self.outcome.seconds, "load"):
            return list(zip(rows, self.store.load(rows), strict=True))

    def _ingest(self, files: Sequence[FileRow]) -> list[_Held]:
        tried, held = [], []
        for file in files:
            self.begin_step(self.fetcher.seconds_allowed(file.file))
            row, found = self._read(file)
            tried.append(row)
            held += found
        usable = [(row, spectrum) for row, spectrum in held if spectrum]
        if self.store and usable:
            self.begin_step(0)
            spectra = [spectrum for _, spectrum in usable]
            with timing(self.outcome.seconds, "store"):
                placed = self.store.write([row for row, _ in usable], spectra)
            usable = list(zip(placed, spectra, strict=True))
        unusable = [row for row, spectrum in held if not spectrum]
        self.outcome.files = to_table(FileRow, tried)
        self.outcome.spectra = to_table(SpectrumRow, [row for row, _ in usable] + unusable)
        return list(usable)

    def _read(self, file: FileRow) -> tuple[FileRow, list[_Held]]:
        seconds, probe = self.outcome.seconds, None
        parsing: dict[str, float] = {}  # not `seconds`, which a read that was left behind may alter

        def parse(content: bytes) -> list[Exposure]:
            nonlocal probe
            with timing(parsing, "read"):
                probe = probe_content(content)
                return reading.read_exposures(content)

        file = replace(file, reader_version=reading.READER_VERSION)
        try:
            with timing(seconds, "fetch"):
                exposures = self.fetcher.read(file.file, parse, limit=reading.MAX_BYTES + 1)
            with timing(seconds, "measure"):
                held = [_measure(member, exposure) for member, exposure in enumerate(exposures)]
        except FileError as error:
            if isinstance(error, ArchiveStoppedError):
                self.outcome.stop = error
            return replace(file, probe=probe).troubled(error), []
        finally:
            seconds["fetch"] -= parsing.get("read", 0)
            seconds["read"] = seconds.get("read", 0) + parsing.get("read", 0)
        content = content_id([row for row, _ in held])
        held = [(replace(row, content=content), spectrum) for row, spectrum in held]
        return replace(file, probe=probe).read_as(content), held


def _measure(member: int, exposure: Exposure) -> _Held:
    row = SpectrumRow("", member, exposure.observation)
    try:
        spectrum = to_stored(exposure)
    except UnusableSpectrumError as error:
        return replace(row, cause=error.cause, detail=error.detail), None
    except Exception as error:  # a fault of ours, which must not cost the other files their night
        raise FileError(type(error).__name__, str(error)) from error
    return replace(
        row, measured=spectrum.measured, flux_digest=flux_digest(spectrum.flux)
    ), spectrum


def _score(held: Sequence[_Held], scorer: Scorer) -> list[ScoreRow]:
    verdicts = iter(scorer.judge([spectrum for _, spectrum in held if spectrum]))
    scores = []
    for row, spectrum in held:
        if spectrum is None:
            scores.append(ScoreRow.damaged(row, scorer.model_id))
            continue
        verdict = next(verdicts)
        if isinstance(verdict, UnusableSpectrumError):
            score = ScoreRow.unscored(row, scorer.model_id, verdict)
        else:
            score = ScoreRow(row.content, row.member, scorer.model_id, verdict=verdict)
        scores.append(replace(score, provider=scorer.provider))
    return scores
