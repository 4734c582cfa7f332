"""Scoring with a bundle: from stored spectra to scores, parameters and flags."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.model.bundle import DOMAIN_FILE, Bundle
from survey_scorer.model.domain import Domain
from survey_scorer.model.half import HALF_SUFFIX, HalfPrecision, to_half
from survey_scorer.model.manifest import OccurrenceLaw
from survey_scorer.model.session import CUDA, Device, Outputs, open_session
from survey_scorer.model.verdict import Verdict
from survey_scorer.spectra.flags import quality_flags
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.stored import StoredSpectrum


@dataclass(frozen=True)
class Prediction:
    """The model's outputs, with a row for each spectrum."""

    score: NDArray[np.float64]
    votes: NDArray[np.float32]
    parameters: dict[str, NDArray[np.float32]]


class Scorer:
    """A bundle, loaded. Threads may share one."""

    def __init__(
        self, bundle: Bundle, device: Device = "auto", threads: int = 1, *, half: bool = False
    ) -> None:
        """`half` asks for half precision, on a GPU only."""
        self.model_id = bundle.model_id
        self.manifest = bundle.manifest
        self._session = open_session(bundle.graph, device, threads=threads)
        self._half = None
        if half and self._session.provider == CUDA:
            self._half = HalfPrecision(self._session, open_session(to_half(bundle.graph), "cuda"))
        domain = bundle.files.get(DOMAIN_FILE)
        self._domain = Domain.from_bytes(domain) if domain else None

    @property
    def provider(self) -> str:
        return self._session.provider + (HALF_SUFFIX if self._half else "")

    def predict(self, flux: NDArray[np.float32]) -> Prediction:
        """Run the model on normalised flux of shape (spectra, pixels)."""
        if self._half:
            return self._interpret(self._half.run(flux, lambda out: self._interpret(out).score))
        return self._interpret(self._session.run(flux))

    def _interpret(self, outputs: Outputs) -> Prediction:
        names: Sequence[str] = self.manifest.parameters
        parameters = {name: outputs["parameters"][:, i] for i, name in enumerate(names)}
        to_score = self.manifest.score
        raw = parameters["feh"] if isinstance(to_score, OccurrenceLaw) else outputs["probability"]
        return Prediction(to_score(raw), outputs["votes"], parameters)

    def judge(self, spectra: Sequence[StoredSpectrum]) -> list[Verdict | UnusableSpectrumError]:
        """Normalise, score and flag. A spectrum that the model cannot take gets the reason."""
        preprocessing = self.manifest.preprocessing
        flux = np.empty((len(spectra), preprocessing.grid.pixels), dtype=np.float32)
        results: dict[int, Verdict | UnusableSpectrumError] = {}
        coverage: dict[int, float] = {}
        for index, spectrum in enumerate(spectra):
            try:
                normalised = normalise(spectrum, preprocessing)
            except UnusableSpectrumError as error:
                results[index] = error
            else:
                flux[len(coverage)] = normalised.flux
                coverage[index] = normalised.coverage
        if coverage:
            flux = flux[: len(coverage)]
            prediction = self.predict(flux)
            outside = self._outside(flux, prediction)
            for row, (index, covered) in enumerate(coverage.items()):
                flags = quality_flags(
                    spectra[index].measured,
                    model_power=preprocessing.resolving_power,
                    coverage=covered,
                    out_of_domain=outside[row],
                )
                results[index] = _verdict(prediction, row, flags, covered)
        return [results[index] for index in range(len(spectra))]

    def _outside(self, flux: NDArray[np.float32], prediction: Prediction) -> NDArray[np.bool_]:
        outside = self._domain.outside(flux) if self._domain else np.zeros(len(flux), dtype=bool)
        for name, (lowest, highest) in self.manifest.parameter_limits.items():
            values = prediction.parameters[name]
            outside = outside | (values < lowest) | (values > highest)
        return outside


def _verdict(
    prediction: Prediction, row: int, flags: list[str], coverage: float
) -> Verdict | UnusableSpectrumError:
    if not np.isfinite(prediction.score[row]):
        return UnusableSpectrumError("no score", "the model gives no number for this spectrum")
    return Verdict(
        score=float(prediction.score[row]),
        votes=prediction.votes[row].tolist(),
        quality_flags=flags,
        coverage=coverage,
        **{name: float(values[row]) for name, values in prediction.parameters.items()},
    )
