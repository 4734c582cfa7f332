"""The ways in which a table or an image marks its bad pixels."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache, reduce

import numpy as np
from numpy.typing import NDArray

from survey_scorer.errors import UnusableSpectrumError
from survey_scorer.spectra.compiling import kernel
from survey_scorer.spectra.medians import positive_median

BadPixels = NDArray[np.bool_]

#: What programs write where they cannot write NaN.
_PLACEHOLDERS = np.array([-1, -99, -999, -9999, -99999, -32768])
#: A flux or an error that is this many times the median stands for infinity.
_FAR_FLUX, _FAR_ERROR = 1e10, 1e5
#: In a mask of 0 and 1 that has at least this share of ones, 1 means a good pixel.
_MOSTLY_ONES = 0.9


def mask_bad_pixels(flux: NDArray, names: Iterable[str], load: Callable[[str], NDArray]) -> NDArray:
    """Put NaN in the flux wherever it, or one of the arrays beside it, marks a pixel as bad.

    `names` are those of the file's other columns or extensions, in small letters. `load` reads one
    of them, and is called only for those that hold errors, weights or flags.
    """
    marks = list(_placeholders(flux))
    for name in names:
        marked_by = _rule_for(name)
        if marked_by is None:
            continue
        values = load(name)
        is_numeric = values.dtype.kind in "fiub"
        # An array of one value throughout was never filled in.
        if values.shape == flux.shape and is_numeric and not _is_constant(values):
            marks.append(marked_by(values, flux))
    marks = [bad for bad in marks if bad.any()]
    return np.where(reduce(np.logical_or, marks), np.nan, flux) if marks else flux


def marks_pixels(name: str) -> bool:
    """Whether a name, in small letters, is that of an array of errors, weights or flags."""
    return _rule_for(name) is not None


def _placeholders(flux: NDArray) -> Iterator[BadPixels]:
    """Yield the pixels whose flux is a stand-in for NaN: a value such as -999, or a huge one.

    Most files have none, which one quick pass is enough to show.
    """
    limit = _FAR_FLUX * _typical(np.abs(_sample(flux)))
    if flux.dtype in (np.float32, np.float64) and not _may_have_placeholders(flux, limit):
        return
    yield np.isin(flux, _PLACEHOLDERS)
    highest, lowest = float(np.fmax.reduce(flux)), float(np.fmin.reduce(flux))
    if max(highest, -lowest) > limit:
        size = np.abs(flux.astype(float))
        # Far values that differ are no placeholder, but a sign that the file is corrupt.
        if np.unique(size[size > limit]).size <= 2:
            yield size > limit


@kernel
def _may_have_placeholders(flux: NDArray, limit: float) -> bool:
    """Whether any value is a negative whole number, or further than `limit` from zero."""
    found = False
    for i in range(flux.size):
        found |= (abs(flux[i]) > limit) | ((flux[i] < 0) & (flux[i] == np.floor(flux[i])))
    return found


def _by_weight(weight: NDArray, flux: NDArray) -> BadPixels:
    """Mark the pixels whose weight is next to nothing, negative or NaN."""
    return ~(weight > _typical(weight, otherwise=0) / _FAR_ERROR**2)


def _by_error(error: NDArray, flux: NDArray) -> BadPixels:
    """Mark the pixels whose error is huge, not above zero or NaN, unless that is most of them."""
    bad = ~((error > 0) & (error < _FAR_ERROR * _typical(error)))
    if np.count_nonzero(bad) > bad.size / 2:
        return np.zeros_like(bad)
    # An error that is the root of the flux is 0 or NaN in a dark pixel, which may well be good.
    return bad & ((flux > 0) | (error < 0))


def _by_quality(quality: NDArray, flux: NDArray) -> BadPixels:
    """Mark the pixels that have any quality bit set."""
    return quality != 0


def _by_mask(mask: NDArray, flux: NDArray) -> BadPixels:
    """Mark the bad pixels of a mask. Most programs set those, but some set the good ones."""
    bad = mask != 0
    share = np.count_nonzero(bad) / bad.size
    if share <= 0.5:
        return bad
    if mask.max() != 1:  # bits that are set in most pixels must note harmless things too
        return np.zeros_like(bad)
    if share < _MOSTLY_ONES:
        raise UnusableSpectrumError(
            "unclear mask",
            f"{share:.0%} of it is 1, which may mean good or bad; set the bad pixels to NaN",
        )
    return ~bad


def _typical(values: NDArray, *, otherwise: float = np.inf) -> float:
    """The median of a sample of the finite values above 0, or `otherwise` if there are none."""
    return positive_median(_sample(values)) or otherwise


def _sample(values: NDArray) -> NDArray:
    """About 500 of the values."""
    return values[:: max(values.size // 500, 1)].astype(float)


def _is_constant(values: NDArray) -> bool:
    """Whether all values are equal, or all are NaN."""
    if np.isnan(values[0]):
        return bool(np.isnan(np.fmax.reduce(values)))  # `fmax` gives NaN only if all are NaN
    return bool((values == values[0]).all())


def _named(words: str) -> re.Pattern[str]:
    """A pattern for any of some words, perhaps with what it is of, as in `flux_err`."""
    of = "flux|spec|spectrum|pix|pixel|data"
    return re.compile(f"(({of})_?)?({words})(_?({of}|reduced|el))?")


#: The rule that finds the bad pixels in an array, by the pattern of the array's name.
_RULES = {
    _named("ivar|ivariance|invvar|inverse_?variance|weights?|wht"): _by_weight,
    _named("e_flux|errs?|errors?|sig|sigma|std|std_?d?ev|noise|rms"): _by_error,
    _named("uncert|uncertainty|var|variance|stat"): _by_error,
    _named("qual|quality|dq|qual_?flag"): _by_quality,
    _named("mask|and_?mask|flags?|status|bpm|bad"): _by_mask,
}


@lru_cache
def _rule_for(name: str) -> Callable[[NDArray, NDArray], BadPixels] | None:
    return next((rule for pattern, rule in _RULES.items() if pattern.fullmatch(name)), None)
