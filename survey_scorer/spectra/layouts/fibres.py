"""What the layouts of the fibre surveys have in common."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from survey_scorer.spectra.exposure import check_spectra

#: The error of a fibre's position. It is a catalogue's, and two catalogues agree to about this.
POINTING_ARCSEC = 2.0
#: A file of many spectra is read this many rows at a time, which for DESI is 20 MB.
ROWS_AT_A_TIME = 128


def row_ranges(rows: int) -> Iterator[slice]:
    """Yield the ranges of rows in which to read a file of `rows` spectra."""
    check_spectra(rows)
    for start in range(0, rows, ROWS_AT_A_TIME):
        yield slice(start, min(start + ROWS_AT_A_TIME, rows))


def mask_unweighted(flux: NDArray, weight: NDArray) -> NDArray:
    """Put NaN in the pixels that have no weight, which is how surveys mark bad ones."""
    return np.where(weight > 0, flux, np.nan)


def position(ra: float | None, dec: float | None) -> tuple[float | None, float | None]:
    """Check a position in degrees. NaN, -9999 and (0, 0) stand for none, and give (None, None)."""
    if ra is None or dec is None or not (0 <= ra <= 360 and abs(dec) <= 90) or ra == dec == 0:
        return None, None
    return float(ra), float(dec)
