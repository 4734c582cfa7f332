"""Finds which wavelengths move a score, by replacing each in turn and running the model again."""

import logging
from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.model.manifest import Manifest, OccurrenceLaw
from survey_scorer.model.scorer import Scorer
from survey_scorer.spectra.grid import Flux
from survey_scorer.spectra.resolution import REFERENCE_WAVELENGTH
from survey_scorer.stars.odds import finite_logit

logger = logging.getLogger(__name__)

#: A window is this many resolution elements wide, so that it covers one line.
WINDOW_FWHM = 2.5
#: The model runs about this often in each of at most two passes, however many windows there are.
RUNS_PER_PASS = 800
_RUNS_AT_ONCE = 64
#: The penalty on a twin's weights, as a share of the mean variance of the spectra blended.
_RIDGE = 0.1


def effect_unit(manifest: Manifest) -> str:
    """The unit of a window's effect on this model, in words."""
    return "dex of [Fe/H]" if isinstance(manifest.score, OccurrenceLaw) else "log-odds"


def blend_twin(scorer: Scorer, flux: Flux, others: Flux) -> Flux:
    """Make the blend of `others` that is most like `flux` but scores as they do: the star's *twin*.

    `others` is (spectra, pixels). The twin is a better baseline than the continuum, which is far
    from any spectrum that the model has seen: replacing a deep line by that moves the output
    whether or not the line tells stars apart.
    """
    others = _with_gaps_of(flux, others)
    mean = others.mean(axis=0)
    output = _raw_score(scorer, others)[:, None]
    output -= output.mean()
    # These are the ways in which the spectra differ, less the part that moves the model's output.
    differences = (others - mean).astype(np.float64)
    differences -= output @ np.linalg.pinv(output) @ differences
    gram = differences @ differences.T
    gram += _RIDGE * gram.diagonal().mean() * np.eye(len(gram))
    weights = np.linalg.lstsq(gram, differences @ (flux - mean))[0]
    return (mean + weights @ differences).astype(np.float32)


def occlude(scorer: Scorer, flux: Flux, baseline: Flux) -> pd.DataFrame:
    """Measure what each window of a spectrum adds to the model's output.

    A window's effect is the output, less the output with that window taken from `baseline`. If
    windows of one line each are too many, they are replaced in blocks, and then singly within the
    blocks that mattered most.

    It returns a row for each window, and together they cover the voters' bins. The columns are
    `start` and `stop` (pixels), `effect` (in `effect_unit`) and `resolved`, which is false for a
    block that was only replaced whole.
    """
    preprocessing = scorer.manifest.preprocessing
    fwhm = REFERENCE_WAVELENGTH / preprocessing.resolving_power
    width = max(round(WINDOW_FWHM * fwhm / preprocessing.grid.step), 2)
    bins = [preprocessing.bin_slice(index) for index in sorted(scorer.manifest.voters)]
    windows_per_block = int(np.ceil(len(_split(bins, width)) / RUNS_PER_PASS))
    blocks = _split(bins, width * windows_per_block)
    coarse = _effects(scorer, flux, baseline, blocks)
    if windows_per_block == 1:
        return coarse.assign(resolved=True)

    strongest = coarse["effect"].abs().nlargest(max(RUNS_PER_PASS // windows_per_block, 1)).index
    windows = _split([blocks[block] for block in strongest], width)
    fine = _effects(scorer, flux, baseline, windows).assign(resolved=True)
    weaker = coarse.drop(strongest).assign(resolved=False)
    return pd.concat([weaker, fine]).sort_values("start", ignore_index=True)


def _with_gaps_of(flux: Flux, others: Flux) -> Flux:
    """Give spectra the gaps of `flux` and no others, so that no gap is taken for a feature.

    A gap's pixels are exactly 1. Those of `others` are filled with the mean of the rest.
    """
    is_present = others != 1
    n_present = is_present.sum(axis=0)
    mean = np.where(is_present, others, 0).sum(axis=0) / np.maximum(n_present, 1)
    mean[n_present == 0] = flux[n_present == 0]
    filled = np.where(is_present, others, mean)
    return np.where(flux == 1, 1, filled).astype(np.float32)


def _split(ranges: Sequence[slice], width: int) -> list[slice]:
    """Cut each range of pixels into pieces of at most `width`."""
    return [
        slice(start, min(start + width, whole.stop))
        for whole in ranges
        for start in range(whole.start, whole.stop, width)
    ]


def _effects(scorer: Scorer, flux: Flux, baseline: Flux, windows: Sequence[slice]) -> pd.DataFrame:
    """The `start`, `stop` and `effect` of each window."""
    logger.info(f"Measuring the effect of {len(windows):,} ranges of wavelength")
    with_all = _raw_score(scorer, flux[None])[0]
    without = []
    for first in range(0, len(windows), _RUNS_AT_ONCE):
        batch = windows[first : first + _RUNS_AT_ONCE]
        changed = np.tile(flux, (len(batch), 1))
        for row, window in zip(changed, batch, strict=True):
            row[window] = baseline[window]
        without.append(_raw_score(scorer, changed))
    edges = [(window.start, window.stop) for window in windows]
    table = pd.DataFrame(edges, columns=["start", "stop"])
    return table.assign(effect=with_all - np.concatenate(without))


def _raw_score(scorer: Scorer, flux: Flux) -> NDArray[np.float64]:
    """Score spectra on a scale that does not saturate: in [Fe/H], or else in log odds."""
    prediction = scorer.predict(flux)
    if isinstance(scorer.manifest.score, OccurrenceLaw):
        return prediction.parameters["feh"].astype(np.float64)
    return finite_logit(prediction.score)
