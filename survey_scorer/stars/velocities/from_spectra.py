"""The velocities that a catalogue's own spectra give, and which of them can be believed."""

import pandas as pd

from survey_scorer.spectra.flags import SUN
from survey_scorer.spectra.frame import NEAR_REST_KMS
from survey_scorer.spectra.resolution import MODES, RESOLVING_POWER
from survey_scorer.stars.list_columns import lists_contain

#: Under this S/N in a pixel, moonlight, the detector and false peaks outweigh the stated error.
LOWEST_SNR = 10.0
#: The blend of two stars' lines can move the peak by this share of its width.
DOUBLE_LINED_ERROR = 0.05
UNKNOWN_INSTRUMENT = "unknown"


def measured_velocities(exposures: pd.DataFrame) -> pd.DataFrame:
    """The velocities that can be compared from night to night.

    Parameters
    ----------
    exposures
        A row for each distinct exposure, as `gather_exposures` gives them.

    Returns
    -------
    The usable rows, under their index in `exposures`, with `star` (its `group`), `mjd`, `rv_ms`,
    `rv_error_ms` and `instrument`, which has one label for each zero point. A double-lined
    spectrum has an error so large that it can show a stellar companion and no planet.
    """
    mjd, error = exposures["mjd"].astype(float), exposures["rv_error_kms"].astype(float)
    usable = has_true_velocity(exposures) & ~_is_true(exposures["coadded"])
    usable &= mjd.notna() & (error > 0) & (exposures["snr"] >= LOWEST_SNR)
    blending = DOUBLE_LINED_ERROR * exposures["line_fwhm_kms"].astype(float)
    error = error.mask(
        lists_contain(exposures["quality_flags"], "double_lined") & (blending > error), blending
    )
    return pd.DataFrame(
        {
            "star": exposures["group"][usable],
            "mjd": mjd[usable],
            "rv_ms": 1000 * exposures["rv_kms"][usable].astype(float),
            "rv_error_ms": 1000 * error[usable],
            "instrument": _zero_points(exposures[usable]),
        }
    )


def has_true_velocity(exposures: pd.DataFrame) -> "pd.Series[bool]":
    """Whether each exposure's `rv_kms` is the barycentric velocity of a star.

    Parameters
    ----------
    exposures
        A row for each distinct exposure, as `gather_exposures` gives them.

    Returns
    -------
    False for sunlight, another frame and a spectrum that was shifted to rest. A sum over several
    nights counts, since it gives the star's mean velocity.
    """
    rv = exposures["rv_kms"].astype(float)
    true = rv.notna() & _is_true(exposures["barycentric"]) & ~_is_true(exposures["at_rest"])
    unchecked = true & exposures["at_rest"].isna()
    near_rest = _near_rest(rv[unchecked], exposures["group"][unchecked])
    true &= ~near_rest.reindex(true.index, fill_value=False)
    return true & ~_shifted_with_others(exposures) & ~lists_contain(exposures["quality_flags"], SUN)


def _shifted_with_others(exposures: pd.DataFrame) -> pd.Series:
    """Which spectra lie just too far from zero to have been checked, beside some that are at rest.

    A series that was shifted to about the limit would otherwise keep one half, and look flat. A
    series in which any spectrum passed the check is believed.
    """
    at_rest = _is_true(exposures["at_rest"]) & _is_true(exposures["barycentric"])
    rows = exposures[exposures["group"].isin(exposures["group"][at_rest])]
    rv, error = rows["rv_kms"].astype(float), rows["rv_error_kms"].astype(float)
    series, at_rest = [rows["group"], _zero_points(rows)], at_rest[rows.index]
    passed = (~at_rest & (rv.abs() <= NEAR_REST_KMS)).groupby(series).transform("any")
    offset = rv - rv.where(at_rest).groupby(series).transform("median")
    shifted = ~passed & (offset.abs() < (3 * error).clip(lower=NEAR_REST_KMS / 2))
    return shifted.reindex(exposures.index, fill_value=False)


def _near_rest(rv: pd.Series, star: pd.Series) -> pd.Series:
    """Which of the rows from version 0.1.0, whose files were not checked, may be at rest.

    A series near the limit is kept or dropped whole, since cutting it would make it look flatter.
    """
    usual = rv.groupby(star).transform("median")
    is_usual = (rv - usual).abs() < NEAR_REST_KMS / 2
    return usual.where(is_usual, rv).abs() < NEAR_REST_KMS


def _zero_points(exposures: pd.DataFrame) -> pd.Series:
    """Name the instrument and its reduction, or else the mode that its resolution shows."""
    instrument = exposures["instrument"].astype("string").fillna(UNKNOWN_INSTRUMENT)
    modes = {RESOLVING_POWER[mode]: mode for mode in MODES}
    mode = exposures["resolving_power"].map(modes).astype("string")
    reduction = exposures["reduction"].astype("string").fillna(mode)
    return (instrument + " " + reduction).fillna(instrument)


def _is_true(column: pd.Series) -> pd.Series:
    return column.astype("boolean").fillna(False).astype(bool)
