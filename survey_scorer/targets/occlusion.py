"""Which wavelengths move a score: hide each in turn, and run the model again."""

import logging
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.model.manifest import Manifest, OccurrenceLaw
from survey_scorer.model.scorer import Scorer
from survey_scorer.spectra.grid import Flux
from survey_scorer.spectra.resolution import REFERENCE_WAVELENGTH

logger = logging.getLogger(__name__)

#: A window is this many resolution elements wide, so that it covers one line.
WINDOW_FWHM = 2.5
#: The model runs about twice this often, however many windows there are.
RUNS_PER_PASS = 800
_RUNS_AT_ONCE = 64
#: The penalty on a twin's weights, as a share of the mean variance of the spectra blended.
_RIDGE = 0.1


def effect_unit(manifest: Manifest) -> str:
    return "dex of [Fe/H]" if isinstance(manifest.score, OccurrenceLaw) else "log-odds"


def blend_twin(scorer: Scorer, flux: Flux, others: Flux) -> Flux:
    """The blend of `others`, (spectra, pixels), that is most like `flux` but scores as they do.

    It is a better baseline than the continuum, which is far from any spectrum that the model has
    seen: hiding a deep line with that moves the output whether or not the line tells stars apart.
    The twin has the gaps of `flux` and no others, so that no gap is taken for a feature.
    """
    present = others != 1
    mean = (others * present).sum(axis=0) / np.maximum(present.sum(axis=0), 1)
    mean[~present.any(axis=0)] = flux[~present.any(axis=0)]
    others = np.where(flux == 1, 1, np.where(present, others, mean)).astype(np.float32)
    mean, output = others.mean(axis=0), _output(scorer, others)[:, None]
    output -= output.mean()
    spread = (others - mean).astype(np.float64)
    spread -= output @ np.linalg.pinv(output) @ spread  # leaves what does not move the output
    gram = spread @ spread.T
    gram += _RIDGE * gram.diagonal().mean() * np.eye(len(gram))
    weights = np.linalg.lstsq(gram, spread @ (flux - mean))[0]
    return (mean + weights @ spread).astype(np.float32)


def occlude(
    scorer: Scorer, flux: Flux, baseline: Flux, *, runs_per_pass: int = RUNS_PER_PASS
) -> pd.DataFrame:
    """`start` and `stop` (pixels), `effect` and `resolved` for windows that tile the voters' bins.

    The effect is what the spectrum's features in a window add to the model's output, in
    `effect_unit`: the output, less the output with that window taken from `baseline`. If windows
    of one line each are too many, they are hidden in blocks, and then singly within the blocks
    that mattered most. The other blocks are returned whole, with `resolved` false.
    """
    preprocessing = scorer.manifest.preprocessing
    fwhm = REFERENCE_WAVELENGTH / preprocessing.resolving_power
    width = max(round(WINDOW_FWHM * fwhm / preprocessing.grid.step), 2)
    bins = [preprocessing.bin_slice(index) for index in sorted(scorer.manifest.voters)]
    measure = _measuring(scorer, flux, baseline)
    per_block = int(np.ceil(len(_split(bins, width)) / runs_per_pass))
    blocks = _split(bins, width * per_block)
    coarse = measure(blocks).assign(resolved=per_block == 1)
    if per_block == 1:
        return coarse
    strongest = coarse["effect"].abs().nlargest(max(runs_per_pass // per_block, 1)).index
    fine = measure(_split([blocks[block] for block in strongest], width)).assign(resolved=True)
    return pd.concat([coarse.drop(strongest), fine]).sort_values("start", ignore_index=True)


def _split(ranges: Sequence[slice], width: int) -> list[slice]:
    return [
        slice(start, min(start + width, whole.stop))
        for whole in ranges
        for start in range(whole.start, whole.stop, width)
    ]


def _measuring(
    scorer: Scorer, flux: Flux, baseline: Flux
) -> Callable[[Sequence[slice]], pd.DataFrame]:
    whole = _output(scorer, flux[None])[0]

    def measure(windows: Sequence[slice]) -> pd.DataFrame:
        logger.info(f"Hiding {len(windows):,} ranges of wavelength in turn")
        outputs = []
        for first in range(0, len(windows), _RUNS_AT_ONCE):
            batch = windows[first : first + _RUNS_AT_ONCE]
            hidden = np.tile(flux, (len(batch), 1))
            for row, window in zip(hidden, batch, strict=True):
                row[window] = baseline[window]
            outputs.append(_output(scorer, hidden))
        table = pd.DataFrame([(w.start, w.stop) for w in windows], columns=["start", "stop"])
        return table.assign(effect=whole - np.concatenate(outputs))

    return measure


def _output(scorer: Scorer, flux: Flux) -> NDArray[np.float64]:
    """The score, on a scale where it does not saturate."""
    prediction = scorer.predict(flux)
    if isinstance(scorer.manifest.score, OccurrenceLaw):
        return prediction.parameters["feh"].astype(np.float64)
    score = np.clip(prediction.score, 1e-15, 1 - 1e-15)
    return np.log(score / (1 - score))
