"""Scoring with a bundle: from stored spectra to scores, parameters and flags."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.model.bundle import DOMAIN_FILE, Bundle
from survey_scorer.model.domain import Domain, beyond_limits
from survey_scorer.model.half import HALF_SUFFIX, HalfPrecision, to_half
from survey_scorer.model.manifest import Manifest, OccurrenceLaw
from survey_scorer.model.noisy_domain import NoisyDomain
from survey_scorer.model.session import CUDA, Device, Outputs, open_session
from survey_scorer.model.verdict import Verdict
from survey_scorer.spectra.flags import quality_flags
from survey_scorer.spectra.measurements import Measurements
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.stored import StoredSpectrum

#: A Gaussian has 5% of its weight further than this below its mean.
_SIGMAS_OF_5_PERCENT = 1.645


@dataclass(frozen=True)
class Prediction:
    """The model's outputs, with a row for each spectrum."""

    score: NDArray[np.float64]
    votes: NDArray[np.float32]
    """The vote of each voter, or NaN where it abstains."""
    parameters: dict[str, NDArray[np.float32]]
    """The values of each stellar parameter, by its name."""
    errors: dict[str, NDArray[np.float64]] = field(default_factory=dict)
    """The 1-sigma errors of each parameter, if the model gives them."""


class Scorer:
    """A bundle that is loaded on a device, ready to score spectra. Threads may share one."""

    def __init__(
        self,
        bundle: Bundle,
        device: Device = "auto",
        threads: int = 1,
        *,
        half: bool = False,
        padded: bool = True,
    ) -> None:
        """Load a bundle on a `device`, where a CPU uses so many `threads`.

        `half` asks for half precision, which only a GPU uses. For `padded`, see `Session`.
        """
        self.model_id = bundle.model_id
        self.manifest = bundle.manifest
        self._session = open_session(bundle.graph, device, threads=threads, padded=padded)
        self._half = None
        if half and self._session.provider == CUDA:
            self._half = HalfPrecision(self._session, open_session(to_half(bundle.graph), "cuda"))
        self._domain = _read_domain(bundle)

    @property
    def provider(self) -> str:
        """The name of ONNX Runtime's provider, with a suffix if it uses half precision."""
        return self._session.provider + (HALF_SUFFIX if self._half else "")

    def predict(self, flux: NDArray[np.float32]) -> Prediction:
        """Run the model on normalised flux of shape (spectra, pixels)."""
        if self._half:
            return self._interpret(self._half.run(flux, lambda out: self._interpret(out).score))
        return self._interpret(self._session.run(flux))

    def _interpret(self, outputs: Outputs) -> Prediction:
        """Name the graph's outputs, and turn them into scores as the manifest says."""
        names: Sequence[str] = self.manifest.parameters
        parameters = {name: outputs["parameters"][:, i] for i, name in enumerate(names)}
        to_score = self.manifest.score
        raw = parameters["feh"] if isinstance(to_score, OccurrenceLaw) else outputs["probability"]
        errors = {}
        if "errors" in outputs:
            errors = dict(zip(names, outputs["errors"].T.astype(np.float64), strict=True))
            if isinstance(to_score, OccurrenceLaw):
                voting = np.isfinite(outputs["votes"]).mean(axis=1)
                errors["feh"] = to_score.total_error(errors["feh"], voting)
        return Prediction(to_score(raw), outputs["votes"], parameters, errors)

    def judge(self, spectra: Iterable[StoredSpectrum]) -> list[Verdict | UnusableSpectrumError]:
        """Normalise, score and flag spectra, and give a result for each, in their order.

        The result for a spectrum that the model cannot take is the error that says why. No spectrum
        is kept once it is normalised, so `spectra` may be a generator of any length.
        """
        preprocessing = self.manifest.preprocessing
        flux = np.empty((self._session.batch_size, preprocessing.grid.pixels), dtype=np.float32)
        results: dict[int, Verdict | UnusableSpectrumError] = {}
        # The measurements and the coverage of each spectrum that is in `flux`, by its index.
        batch: dict[int, tuple[Measurements, float]] = {}
        for index, spectrum in enumerate(spectra):
            try:
                coverage = normalise(spectrum, preprocessing, out=flux[len(batch)]).coverage
            except UnusableSpectrumError as error:
                results[index] = error
                continue
            batch[index] = spectrum.measured, coverage
            if len(batch) == len(flux):
                results.update(zip(batch, self._verdicts(flux, batch.values()), strict=True))
                batch = {}
        if batch:
            verdicts = self._verdicts(flux[: len(batch)], batch.values())
            results.update(zip(batch, verdicts, strict=True))
        return [results[index] for index in range(len(results))]

    def _verdicts(
        self, flux: NDArray[np.float32], known: Iterable[tuple[Measurements, float]]
    ) -> Iterator[Verdict | UnusableSpectrumError]:
        """Score and flag one batch, given each spectrum's measurements and coverage."""
        manifest, prediction = self.manifest, self.predict(flux)
        outside, noise = check_domain(flux, prediction.parameters, self._domain, manifest)
        if noise is not None:
            prediction = _shrink_to_prior(prediction, noise, manifest)
        least_logg = None
        if "logg" in prediction.errors:
            margin = _SIGMAS_OF_5_PERCENT * prediction.errors["logg"]
            least_logg = prediction.parameters["logg"] - margin
        for row, (measured, coverage) in enumerate(known):
            flags = quality_flags(
                measured,
                model_power=manifest.preprocessing.resolving_power,
                coverage=coverage,
                out_of_domain=outside[row],
                noise=None if noise is None else noise[row],
                least_logg=None if least_logg is None else least_logg[row],
                limits=manifest.flag_limits,
            )
            yield _verdict(prediction, row, flags, coverage)


def _read_domain(bundle: Bundle) -> Domain | None:
    """The bundle's domain test, if it has one."""
    content = bundle.files.get(DOMAIN_FILE)
    if not content:
        return None
    kind = Domain if bundle.manifest.flag_limits.noise is None else NoisyDomain
    return kind.from_bytes(content)


def check_domain(
    flux: NDArray[np.float32],
    parameters: Mapping[str, NDArray[np.float32]],
    domain: Domain | None,
    manifest: Manifest,
) -> tuple[NDArray[np.bool_], NDArray[np.float32] | None]:
    """Find which model inputs are outside the domain, or have parameters beyond their limits.

    Returns that mask, and each input's noise if the domain measures it.
    """
    outside, noise = np.zeros(len(flux), dtype=np.bool_), None
    if domain:
        distances, noise = domain.examine(flux)
        outside = beyond_limits(distances)
    for name, (lowest, highest) in manifest.parameter_limits.items():
        outside = outside | (parameters[name] < lowest) | (parameters[name] > highest)
    return outside, noise


def _shrink_to_prior(
    prediction: Prediction, noise: NDArray[np.float32], manifest: Manifest
) -> Prediction:
    """Draw the [Fe/H] of very noisy spectra towards the prior's mean, and widen its error.

    Within the limit on noise, the networks do this by themselves. Beyond it they were never
    trained, and guess, so their weight falls with the inverse of the variance.
    """
    law, limit = manifest.score, manifest.flag_limits.noise
    if not (isinstance(law, OccurrenceLaw) and law.population and limit and prediction.errors):
        return prediction
    prior = law.population
    prior_weight = 1 - (limit / np.fmax(noise, np.float32(limit))) ** 2
    feh, error = prediction.parameters["feh"], prediction.errors["feh"]
    feh = feh + prior_weight * (prior.mean - feh)
    variance = (1 - prior_weight) * error**2 + prior_weight * prior.spread**2
    error = np.maximum(error, np.sqrt(variance))
    return replace(
        prediction,
        score=law(feh),
        parameters=prediction.parameters | {"feh": feh},
        errors=prediction.errors | {"feh": error},
    )


def _verdict(
    prediction: Prediction, row: int, flags: list[str], coverage: float
) -> Verdict | UnusableSpectrumError:
    """The verdict for one row of a prediction, or the error if that row has no usable score."""
    score = float(prediction.score[row])
    votes = [None if math.isnan(vote) else vote for vote in prediction.votes[row].tolist()]
    if not math.isfinite(score):
        return UnusableSpectrumError("no score", "the model gives no number for this spectrum")
    if all(vote is None for vote in votes):
        return UnusableSpectrumError("too little coverage", "every bin lacks half of its pixels")
    return Verdict(
        score=score,
        votes=votes,
        quality_flags=flags,
        coverage=coverage,
        feh_error=float(prediction.errors["feh"][row]) if "feh" in prediction.errors else None,
        **{name: float(values[row]) for name, values in prediction.parameters.items()},
    )
