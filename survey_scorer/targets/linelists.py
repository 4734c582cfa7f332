"""Names for wavelengths: the strong lines of a Sun-like star, or a user's list of lines.

    python -m survey_scorer.targets.linelists G2.csv

rebuilds the table of strong lines from the G2 mask of ARVE, which is in vacuum.
"""

import sys
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.spectra.axis import vacuum_to_air
from survey_scorer.spectra.grid import STORE_GRID
from survey_scorer.tables import numbers, optional_numbers, read_table

Medium = Literal["air", "vacuum"]

STRONG_LINES = Path(__file__).with_name("strong_lines.csv")
_CREDIT = """\
# The lines of a G2 star that are at least 0.25 deep, in air. Derived by
# `python -m survey_scorer.targets.linelists G2.csv` from arve/aux_data/masks/G2.csv.zip of ARVE
# (github.com/almoulla/arve at 0081fc39712f, MIT licence), whose line data are from VALD.
"""
_SHALLOWEST = 0.25
BLEND_SEPARATOR = " + "
#: A blend is named after at most this many lines, each at least half as strong as the first.
_MOST_NAMED = 3
#: About half the width of an ordinary line, in Angstrom. A broad line counts as several of them.
_NARROW_REACH = 0.1

# fmt: off
#: Air wavelength, name, and how far the feature reaches on each side in the Sun, in Angstrom.
_WELL_KNOWN = [
    (3820.43, "Fe I", 1), (3832.30, "Mg I", 1), (3838.29, "Mg I", 1), (3933.66, "Ca II K", 8),
    (3944.01, "Al I", 0.3), (3961.52, "Al I", 0.3), (3968.47, "Ca II H", 6), (4030.76, "Mn I", 0.3),
    (4045.81, "Fe I", 1), (4063.59, "Fe I", 0.6), (4071.74, "Fe I", 0.6), (4077.71, "Sr II", 0.3),
    (4101.74, "H-delta", 2), (4143.87, "Fe I", 0.4), (4215.52, "Sr II", 0.2), (4226.73, "Ca I", 1),
    (4260.47, "Fe I", 0.3), (4271.76, "Fe I", 0.6), (4303.00, "CH G band", 11),
    (4325.76, "Fe I", 0.6), (4340.47, "H-gamma", 2), (4383.55, "Fe I", 1), (4404.75, "Fe I", 0.7),
    (4415.12, "Fe I", 0.3), (4528.61, "Fe I", 0.3), (4554.03, "Ba II", 0.2), (4702.99, "Mg I", 0.3),
    (4861.33, "H-beta", 2), (4891.49, "Fe I", 0.3), (4920.50, "Fe I", 0.4), (4957.60, "Fe I", 0.5),
    (5018.44, "Fe II", 0.2), (5167.32, "Mg b", 0.7), (5172.68, "Mg b", 1), (5183.60, "Mg b", 1.5),
    (5208.42, "Cr I", 0.3), (5269.54, "Fe I", 0.5), (5371.49, "Fe I", 0.3),
    (5405.77, "Fe I", 0.3), (5429.70, "Fe I", 0.3), (5446.92, "Fe I", 0.3), (5528.41, "Mg I", 0.3),
    (5586.76, "Fe I", 0.3), (5615.64, "Fe I", 0.3), (5688.21, "Na I", 0.2), (5889.95, "Na D", 0.8),
    (5895.92, "Na D", 0.6), (6102.72, "Ca I", 0.2), (6122.22, "Ca I", 0.3), (6162.17, "Ca I", 0.3),
    (6439.08, "Ca I", 0.2), (6494.98, "Fe I", 0.2), (6562.80, "H-alpha", 3), (6677.99, "Fe I", 0.3),
    (6707.80, "Li I", 0.3),
]
#: The features that are labelled on a figure of a whole spectrum, with their air wavelengths.
LANDMARKS = {
    "Ca II H, K": 3951.0, "H-delta": 4101.7, "G band": 4303.0,
    "H-beta": 4861.3, "Mg b": 5175.0, "Na D": 5893.0, "H-alpha": 6562.8,
}
# fmt: on
_ALIASES = {
    **dict.fromkeys(("wave", "lambda", "wl"), "wavelength"),
    **dict.fromkeys(("label", "name", "element", "ion"), "species"),
    **dict.fromkeys(("wave_air", "lambda_air", "wl_air"), "wavelength_air"),
    **dict.fromkeys(("wavelength_vac", "wave_vac", "lambda_vac", "wl_vac"), "wavelength_vacuum"),
}


def well_known_lines() -> pd.DataFrame:
    """The features that have names of their own, with the columns that `read_lines` gives."""
    lines = pd.DataFrame(_WELL_KNOWN, columns=["wavelength_air", "species", "reach"])
    return lines.assign(depth=np.nan)


def built_in_lines() -> pd.DataFrame:
    """The well-known features, and the other strong lines."""
    known = well_known_lines().assign(depth=1.0)
    strong = pd.read_csv(STRONG_LINES, comment="#").assign(reach=0.0)
    offsets = strong["wavelength_air"].to_numpy()[:, None] - known["wavelength_air"].to_numpy()
    is_new = np.abs(offsets).min(axis=1) > _NARROW_REACH
    return pd.concat([known, strong[is_new]], ignore_index=True)


def derive_strong_lines(path: str | Path) -> pd.DataFrame:
    """The rows of `STRONG_LINES`, from a list in vacuum with species such as `Fe 1` and `CH 1`."""
    lines = read_lines(path, "vacuum")
    lines = lines[lines["depth"] >= _SHALLOWEST].copy()
    spellings = {r"^([A-Z]{2}|C2|MgH) 1$": r"\1", r" 1$": " I", r" 2$": " II"}
    lines["species"] = lines["species"].replace(spellings, regex=True)
    return lines[["wavelength_air", "species", "depth"]].round(2)


def read_lines(path: str | Path, medium: Medium | None = None) -> pd.DataFrame:
    """Read a list of lines in Angstrom as `wavelength_air`, `species`, `reach` and `depth`.

    Air and vacuum differ by several lines' widths, so the column's name or `medium` must say which.
    """
    table = read_table(path, ["species"], aliases=_ALIASES, text=["species"])
    stated = next((kind for kind in ("air", "vacuum") if f"wavelength_{kind}" in table), None)
    if not stated and "wavelength" not in table:
        raise UsageError(f"{path} needs a column `wavelength_air` or `wavelength_vacuum`")
    if not stated and not medium:
        raise UsageError(
            f"{path} does not say whether its wavelengths are in air or vacuum; "
            "give --medium air or --medium vacuum"
        )
    if stated and medium and f"wavelength_{medium}" not in table:
        raise UsageError(f"{path} has wavelengths in {stated}, not in {medium}")
    wavelength = numbers(table, f"wavelength_{stated}" if stated else "wavelength").to_numpy()
    if (stated or medium) == "vacuum":
        wavelength = vacuum_to_air(wavelength)
    columns = {
        "wavelength_air": wavelength,
        "species": table["species"],
        "reach": 0.0,
        "depth": optional_numbers(table, "depth"),
    }
    lines = pd.DataFrame(columns)
    lines = lines[lines["wavelength_air"].between(STORE_GRID.start, STORE_GRID.end)]
    if lines.empty:
        raise UsageError(
            f"{path} has no line from {STORE_GRID.start:.0f} to {STORE_GRID.end:.0f}; "
            "its wavelengths must be in Angstrom"
        )
    return lines


def identify(lines: pd.DataFrame, wavelength_air: float, tolerance: float) -> str:
    """Name the strongest lines near a wavelength, as in `Fe I 4647.43 + Cr I 4646.16`.

    `tolerance` is how far from it a line may be, in Angstrom. A list without depths gives the
    nearest line. The result is empty if no line is near.
    """
    centre, reach = lines["wavelength_air"].to_numpy(float), lines["reach"].to_numpy(float)
    distance = np.abs(centre - wavelength_air)
    near = np.flatnonzero(distance <= tolerance + reach)
    breadth = 1 + np.minimum(reach[near], tolerance) / _NARROW_REACH
    strength = lines["depth"].to_numpy(float)[near] * breadth
    greatest = np.fmax.reduce(strength, initial=-np.inf)
    n_named = np.clip(np.count_nonzero(strength >= greatest / 2), 1, _MOST_NAMED)
    strongest_first = near[np.lexsort((distance[near], -strength))]
    return BLEND_SEPARATOR.join(
        f"{lines['species'].iat[line]} {centre[line]:.2f}" for line in strongest_first[:n_named]
    )


if __name__ == "__main__":
    STRONG_LINES.write_text(_CREDIT + derive_strong_lines(sys.argv[1]).to_csv(index=False))
