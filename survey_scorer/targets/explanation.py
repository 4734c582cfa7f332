"""Explains a star's score by the votes of its best spectrum, and the features behind them."""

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

#: The least and the most stars that a twin is blended from.
_FEWEST_TWIN_STARS, _MOST_TWIN_STARS = 3, 24
_MOST_FEATURES = 50
#: Normalised flux above this is brighter than its surroundings, and so is no absorption line.
_PEAK_FLUX = 1.02


@dataclass(frozen=True)
class Explanation:
    """Why a star has its score. `survey_scorer.targets.figures.save_explanation` draws it."""

    candidate: pd.Series
    """The star's row of the candidates. Its `best_source` is the spectrum that is explained."""
    model_id: str
    """The id of the model that gave the score."""
    manifest: Manifest
    """That model's manifest. `manifest.preprocessing.grid.centres` has the wavelengths."""
    flux: Flux
    """The normalised spectrum, as the model sees it."""
    baseline: Flux
    """The spectrum that it is compared with: a twin blended from other stars, or the continuum."""
    against: str
    """The baseline, in words."""
    votes: NDArray[np.float32]
    """The vote of each bin in `manifest.voters`. It is NaN for a bin with no data."""
    windows: pd.DataFrame
    """A row for each range of pixels, from `start` to `stop`, with its `effect`: how much higher
    the model's output is than with that range taken from the baseline. `resolved` is false for a
    range that is wider than one line."""
    features: pd.DataFrame
    """The lines with the largest effects, largest first: `wavelength_air`, `effect`, and the name
    of the `line`, which is empty if it is not known. An effect is in dex of [Fe/H] for a model
    that predicts [Fe/H], and otherwise in log odds."""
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
    """Find which features of a star's best spectrum raise or lower its score.

    The spectrum is compared with a twin: a blend of stars from the other half of the ranking, made
    as like this star as it can be while it scores as they do. Each line of the star is replaced in
    turn by the twin's, and the change in the model's output is that line's effect.

    Parameters
    ----------
    out
        The output folder of a run.
    star
        Any of the star's names, in any usual spelling.
    lines
        A table of spectral lines by which to name the features, with `species` and
        `wavelength_air` or `wavelength_vacuum` in Angstrom. By default the strong lines of a
        Sun-like star are used.
    medium
        Whether the wavelengths of `lines` are in `"air"` or `"vacuum"`, if their column is only
        called `wavelength`.
    continuum
        Compare with the continuum, and not with a twin. Deep lines then stand out, whether or not
        they tell stars apart. This is also done if the other half has fewer than three stars.

    Returns
    -------
    Explanation
        The star's row as `candidate`, its `flux`, `votes` and `velocities`, the `baseline` that it
        was compared with, the effect of all the `windows`, and the strongest `features`.

    Raises
    ------
    UsageError
        If no star or several have the name, or if the table of lines cannot be understood.
    SurveyScorerError
        If the folder's candidates, its model or the star's spectrum cannot be read.
    """
    if medium and not lines:
        raise UsageError("--medium describes a line list; give one with --lines")
    line_list = read_lines(lines, medium) if lines else built_in_lines()
    candidates = CandidatesFile(out)
    candidate = find_candidate(candidates, star)
    output = candidates.output
    [own] = spectrum_names(candidate.to_frame().T, "best_")
    bundle = output.load_bundle(candidates.provenance["model_id"])
    preprocessing = bundle.manifest.preprocessing
    other_half = [] if continuum else _other_half(candidates, candidate)
    with read_ledger(output) as ledger:
        stored = stored_spectra(ledger, [own, *other_half])
    if own not in stored:
        raise SurveyScorerError(f"the store lacks {own[0]}; `survey-scorer verify` checks it")
    flux = normalise(stored[own], preprocessing).flux
    others = [normalise(stored[name], preprocessing).flux for name in other_half if name in stored]

    scorer = Scorer(bundle, threads=0)  # ONNX Runtime then uses every core
    if len(others) >= _FEWEST_TWIN_STARS:
        baseline = blend_twin(scorer, flux, np.stack(others))
        score = scorer.predict(baseline[None]).score[0]
        against = f"a twin blended from {len(others)} other stars, which scores {score:.3f}"
    else:
        baseline, against = np.ones_like(flux), "the continuum"
        if not continuum:
            logger.warning(
                "Too few stars are ranked to compare this one with, so it is compared with the "
                "continuum. Deep lines will stand out, whether or not they tell stars apart."
            )
    windows = occlude(scorer, flux, baseline)
    return Explanation(
        candidate=candidate,
        model_id=bundle.model_id,
        manifest=bundle.manifest,
        flux=flux,
        baseline=baseline,
        against=against,
        votes=scorer.predict(flux[None]).votes[0],
        windows=windows,
        features=find_features(windows, flux, baseline, preprocessing, line_list),
        velocities=read_velocities_of(output, [candidate["star"]]),
    )


def _other_half(file: CandidatesFile, candidate: pd.Series) -> list[SpectrumName]:
    """The spectra of stars spread evenly over the half of the scores that this one is not in."""
    stars = file.columns(["rank", "score"])
    scores = stars["score"][stars["rank"].notna()].sort_values(ascending=False, kind="stable")
    median = scores.median()
    half = scores[scores < median] if candidate["score"] >= median else scores[scores >= median]
    places = np.linspace(0, len(half) - 1, min(len(half), _MOST_TWIN_STARS)).round().astype(int)
    return spectrum_names(file.rows(half.index[places], ["best_source", "best_member"]), "best_")


def find_features(
    windows: pd.DataFrame,
    flux: Flux,
    baseline: Flux,
    preprocessing: Preprocessing,
    lines: pd.DataFrame,
) -> pd.DataFrame:
    """Name the strongest resolved windows, each at its largest contrast with the baseline.

    A line that falls across two windows is one feature, with the sum of their effects. At a low
    resolution a feature may be a peak between lines, which rises as they deepen, and is so named.
    """
    contrast = np.abs(flux - baseline)
    resolved = windows[windows["resolved"] & (windows["effect"] != 0)]
    edges = resolved[["start", "stop"]].to_numpy()
    cores = np.array([_line_core(contrast, start, stop) for start, stop in edges], dtype=int)
    effect = resolved["effect"].groupby(cores).sum()
    effect = effect[effect.abs().nlargest(_MOST_FEATURES).index]
    wavelength = preprocessing.grid.centres[effect.index]
    tolerance = np.maximum(
        fwhm_angstrom(preprocessing.resolving_power, wavelength) / 2, preprocessing.grid.step
    )
    names = []
    for pixel, centre, reach in zip(effect.index, wavelength, tolerance, strict=True):
        name = identify(lines, centre, reach)
        if name and flux[pixel] > _PEAK_FLUX and baseline[pixel] >= 1:
            name = f"peak near {name.split(BLEND_SEPARATOR)[0]}"
        names.append(name)
    return pd.DataFrame({"wavelength_air": wavelength, "effect": effect.to_numpy(), "line": names})


def _line_core(contrast: Flux, start: int, stop: int) -> int:
    """The pixel of a window's largest contrast, followed uphill in case that is a line's flank."""
    pixel = start + int(contrast[start:stop].argmax())
    for _ in range(stop - start):
        first = max(pixel - 1, 0)
        pixel = first + int(contrast[first : pixel + 2].argmax())
    return pixel
