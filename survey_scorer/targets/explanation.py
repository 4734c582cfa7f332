"""Why a star has its score: the votes of its best spectrum, and the features behind them."""

import logging
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.errors import SurveyScorerError, UsageError
from survey_scorer.model.manifest import Manifest
from survey_scorer.model.scorer import Scorer
from survey_scorer.results.catalogue import SpectrumName, stored_spectra
from survey_scorer.results.opening import read_ledger
from survey_scorer.results.output import Output
from survey_scorer.results.published import read_velocities_of
from survey_scorer.spectra.grid import Flux
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.preprocessing import Preprocessing
from survey_scorer.spectra.resolution import fwhm_angstrom
from survey_scorer.targets.candidates import spectrum_names
from survey_scorer.targets.candidates_file import CandidatesFile
from survey_scorer.targets.linelists import (
    BLEND_SEPARATOR,
    Medium,
    built_in_lines,
    identify,
    read_lines,
)
from survey_scorer.targets.lookup import find_candidate
from survey_scorer.targets.occlusion import blend_twin, occlude

logger = logging.getLogger(__name__)

_BEST = ["best_source", "best_member"]
#: The least and the most stars that a twin is blended from.
TWIN_STARS = (3, 24)
#: Normalised flux above this is brighter than its surroundings, and so is no absorption line.
_PEAK_FLUX = 1.02


@dataclass(frozen=True)
class Explanation:
    candidate: pd.Series
    """The star's row of the candidates. `best_source` is the spectrum that is explained."""
    model_id: str
    manifest: Manifest
    flux: Flux
    """As the model sees it."""
    baseline: Flux
    """What its windows were hidden with: a twin from `blend_twin`, or the continuum."""
    against: str
    """The baseline, in words."""
    votes: NDArray[np.float32]
    windows: pd.DataFrame
    """From `occlude`."""
    features: pd.DataFrame
    """`wavelength_air`, `effect` and `line`, from the largest effect down."""
    velocities: pd.DataFrame
    """The star's rows of `velocities.parquet`, which took its score to `p_giant`."""


def explain_star(
    out: str | Path,
    star: str,
    *,
    lines: str | Path | None = None,
    medium: Medium | None = None,
    continuum: bool = False,
) -> Explanation:
    """Explain a star of a run, named in any usual way. `lines` and `medium` go to `read_lines`.

    It is set against a twin blended from the other half of the ranking, or against the
    `continuum` if that is asked for or there are too few stars.
    """
    if medium and not lines:
        raise UsageError("--medium describes a line list; give one with --lines")
    line_list = read_lines(lines, medium) if lines else built_in_lines()
    candidates = CandidatesFile(out)
    candidate = find_candidate(candidates, star)
    output = Output(out)
    (own,) = spectrum_names(candidate.to_frame().T, "best_")
    bundle = output.load_bundle(candidates.provenance["model_id"])
    preprocessing = bundle.manifest.preprocessing
    names = [own, *([] if continuum else _other_half(candidates, candidate))]
    with read_ledger(output) as ledger:
        stored = stored_spectra(ledger, names)
    if own not in stored:
        raise SurveyScorerError(f"the store lacks {own[0]}; `survey-scorer verify` checks it")
    flux, *others = (normalise(stored[n], preprocessing).flux for n in names if n in stored)

    scorer = Scorer(bundle, threads=0)  # ONNX Runtime then uses every core
    if len(others) >= TWIN_STARS[0]:
        baseline = blend_twin(scorer, flux, np.stack(others))
        score = scorer.predict(baseline[None]).score[0]
        against = f"a twin blended from {len(others)} stars, which scores {score:.3f}"
    else:
        baseline, against = np.ones_like(flux), "the continuum"
        if not continuum:
            logger.warning("Too few stars are ranked to blend a twin, so deep lines will stand out")
    windows = occlude(scorer, flux, baseline)
    return Explanation(
        candidate, bundle.model_id, bundle.manifest, flux, baseline, against,
        votes=scorer.predict(flux[None]).votes[0], windows=windows,
        features=find_features(windows, flux, baseline, preprocessing, line_list),
        velocities=read_velocities_of(output, [candidate["star"]]),
    )  # fmt: skip


def _other_half(catalogue: CandidatesFile, candidate: pd.Series) -> list[SpectrumName]:
    """The spectra of stars spread evenly over the half of the scores that this one is not in."""
    candidates = catalogue.columns(["rank", "score"])
    ranked = candidates[candidates["rank"].notna()].sort_values(
        "score", ascending=False, kind="stable"
    )
    is_high = ranked["score"] >= (middle := ranked["score"].median())
    half = ranked[is_high != (candidate["score"] >= middle)]
    chosen = np.linspace(0, len(half) - 1, min(len(half), TWIN_STARS[1]))
    return spectrum_names(catalogue.rows(half.index[chosen.round().astype(int)], _BEST), "best_")


def find_features(
    windows: pd.DataFrame,
    flux: Flux,
    baseline: Flux,
    preprocessing: Preprocessing,
    lines: pd.DataFrame,
    most: int = 50,
) -> pd.DataFrame:
    """The strongest resolved windows, each placed where the contrast with the baseline peaks.

    A line that falls across two windows is one feature, with the sum of their effects. At a low
    resolution a feature may be a peak between lines, which rises as they deepen, and is so named.
    """
    contrast = np.abs(flux - baseline)
    resolved = windows[windows["resolved"] & (windows["effect"] != 0)]
    edges = resolved[["start", "stop"]].to_numpy()
    pixels = [
        _summit(contrast, start + contrast[start:stop].argmax(), stop - start)
        for start, stop in edges
    ]
    effect = resolved["effect"].groupby(np.array(pixels, dtype=int)).sum()
    effect = effect[effect.abs().nlargest(most).index]
    wavelength = preprocessing.grid.centres[effect.index]
    tolerance = np.maximum(
        fwhm_angstrom(preprocessing.resolving_power, wavelength) / 2, preprocessing.grid.step
    )
    line = [identify(lines, *place) for place in zip(wavelength, tolerance, strict=True)]
    is_peak = ((flux > _PEAK_FLUX) & (baseline >= 1))[effect.index]
    line = [
        f"peak near {name.split(BLEND_SEPARATOR)[0]}" if name and peak else name
        for name, peak in zip(line, is_peak, strict=True)
    ]
    return pd.DataFrame({"wavelength_air": wavelength, "effect": effect.to_numpy(), "line": line})


def _summit(contrast: Flux, pixel: int, steps: int) -> int:
    """Climb from a line's flank to its core."""
    for _ in range(steps):
        first = max(pixel - 1, 0)
        pixel = first + int(contrast[first : pixel + 2].argmax())
    return pixel
