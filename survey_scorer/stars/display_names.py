"""Chooses the name under which each star is published, in the column `star`."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.stars import names

#: Matches the display name of a star that has a position and no name, such as `J014404.1-155615`.
#: Its groups are the hours, minutes and seconds, the sign, and the degrees, minutes and seconds.
POSITION_NAME = r"J(\d\d)(\d\d)(\d\d\.\d)([+-])(\d\d)(\d\d)(\d\d)(?: \(\d+\))?"


def commonest_spellings(keys: pd.DataFrame, spelling: NDArray[np.intp]) -> dict[str, str]:
    """Map each key that follows no catalogue to the way in which most spectra spell it.

    `keys` is what `written_keys` gives for the distinct spellings, and `spelling` has the number
    of each spectrum's spelling, or -1.
    """
    free_text = keys[keys["text"].notna()]
    counts = np.bincount(spelling[spelling >= 0])[free_text["row"]]
    uses = zip(counts.tolist(), free_text["text"].tolist(), free_text["key"].tolist(), strict=True)
    return {key: text for _, text, key in sorted(uses)}  # The commonest is last, and so it stays.


def display_names(
    keys: list[list[str]],
    ra: NDArray[np.float64],
    dec: NDArray[np.float64],
    spellings: dict[str, str],
) -> pd.Series:
    """Name each star by its best key, or else by its position. With neither, it has no name.

    `spellings` is from `commonest_spellings`.
    """
    shown = [spellings.get(own[0], own[0]) if own else None for own in keys]
    for row in np.flatnonzero(np.isfinite(ra)).tolist():
        if shown[row] is None:
            shown[row] = _position_name(ra[row], dec[row])
    return pd.Series(shown, dtype="string")


def unique_display_names(star: pd.Series, source: pd.Series) -> pd.Series:
    """Give every star a display name of its own, given the `source` of its first spectrum.

    A star with no name takes its file's stem, or the whole path if another star has that stem.
    Names that are still repeated, as two stars at one position have, are numbered from `(2)`.
    """
    source, is_nameless = source.set_axis(star.index), star.isna()
    star = star.fillna(source[is_nameless].map(names.file_stem).astype("string"))
    star = star.mask(is_nameless & star.duplicated(keep=False), source)
    repeated = star[star.duplicated(keep=False)]
    n_before = repeated.groupby(repeated).cumcount()
    numbered = repeated + " (" + (n_before + 1).astype("string") + ")"
    return numbered[n_before > 0].reindex(star.index).fillna(star)


def _position_name(ra: float, dec: float) -> str:
    """A name of the form of `POSITION_NAME`. Its last digits are cut, not rounded."""
    minutes, tenths = divmod(int(ra * 2400), 600)  # in tenths of a second of time
    arcmin, arcsec = divmod(int(abs(dec) * 3600), 60)
    sign = "-" if dec < 0 else "+"
    return (
        f"J{minutes // 60:02}{minutes % 60:02}{tenths / 10:04.1f}"
        f"{sign}{arcmin // 60:02}{arcmin % 60:02}{arcsec:02}"
    )
