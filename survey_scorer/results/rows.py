"""All that is known of one input file: a row of the ledger, and in part of the table of scores."""

from dataclasses import dataclass, fields, replace
from datetime import date
from typing import Literal, Self

from survey_scorer.archives.source import SourceFile
from survey_scorer.spectra.measurements import Measurements

DAMAGED = "damaged in the store"

Status = Literal["scored", "rejected", "deferred", "failed"]


@dataclass(frozen=True)
class Row:
    """`catalogue.SCORES_SCHEMA` describes the fields that users see."""

    source: str
    fingerprint: str
    added: date
    listed_star: str | None = None
    status: Status = "deferred"
    reason: str | None = "not scored yet"
    # From the header
    star: str | None = None
    ra: float | None = None
    dec: float | None = None
    mjd: float | None = None
    instrument: str | None = None
    barycentric: bool | None = None
    simulated: bool | None = None
    # Measured, and where the spectrum is stored
    snr: float | None = None
    resolving_power: float | None = None
    rv_kms: float | None = None
    line_fwhm_kms: float | None = None
    ca_hk_index: float | None = None
    double_lined: bool | None = None
    flux_digest: str | None = None
    batch: str | None = None
    batch_row: int | None = None
    # From the model
    model_id: str | None = None
    provider: str | None = None
    coverage: float | None = None
    score: float | None = None
    votes: list[float] | None = None
    teff: float | None = None
    logg: float | None = None
    feh: float | None = None
    quality_flags: list[str] | None = None

    @property
    def file(self) -> SourceFile:
        return SourceFile(self.source, self.fingerprint, self.listed_star)

    @property
    def measured(self) -> Measurements:
        return Measurements(**{f.name: getattr(self, f.name) for f in fields(Measurements)})

    def unscored(self, status: Status, reason: object) -> Self:
        """This row without anything that a model has said."""
        return replace(
            self,
            status=status,
            reason=" ".join(str(reason).split()),
            model_id=None,
            provider=None,
            coverage=None,
            score=None,
            votes=None,
            teff=None,
            logg=None,
            feh=None,
            quality_flags=None,
        )

    def dropped(self, status: Status, reason: object) -> Self:
        """This row without a score, and without its spectrum in the store."""
        return replace(self.unscored(status, reason), batch=None, batch_row=None)

    def damaged(self) -> Self:
        """This row when its spectrum cannot be loaded. It keeps its place in the store, which
        may yet be restored, and the next run reads its file again if that is still there."""
        return (
            self
            if self.is_damaged
            else self.unscored("failed", f"{DAMAGED}: the next run redoes it")
        )

    @property
    def is_damaged(self) -> bool:
        return (self.reason or "").startswith(DAMAGED)
