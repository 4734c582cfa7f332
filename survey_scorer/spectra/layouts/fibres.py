"""What the layouts of the fibre surveys have in common."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from survey_scorer.spectra.exposure import check_spectra

#: A fibre is put on a catalogue's position, and two catalogues agree on a star to about this.
POINTING_ARCSEC = 2.0
#: For DESI this is 20 MB of the file.
ROWS_AT_A_TIME = 128


def pieces(rows: int) -> Iterator[slice]:
    """The ranges of rows in which to read a file of many spectra."""
    check_spectra(rows)
    for start in range(0, rows, ROWS_AT_A_TIME):
        yield slice(start, min(start + ROWS_AT_A_TIME, rows))


def weighted(flux: NDArray, weight: NDArray) -> NDArray:
    """The flux with NaN in the pixels that have no weight, which is how surveys mark bad ones."""
    return np.where(weight > 0, flux, np.nan)


def position(ra: float | None, dec: float | None) -> tuple[float | None, float | None]:
    """A position in degrees, or None twice for the NaN, -9999 or (0, 0) that stands for none."""
    if ra is None or dec is None or not (0 <= ra <= 360 and abs(dec) <= 90) or ra == dec == 0:
        return None, None
    return float(ra), float(dec)
