"""Chooses, among the velocities measured from the spectra, those that can be trusted."""

import pandas as pd

from survey_scorer.spectra.flags import SUN
from survey_scorer.spectra.frame import NEAR_REST_KMS
from survey_scorer.spectra.resolution import MODES, RESOLVING_POWER
from survey_scorer.stars.list_columns import lists_contain
from survey_scorer.stars.velocities.instruments import UNKNOWN

#: Under this S/N in a pixel, moonlight, the detector and false peaks outweigh the stated error.
LOWEST_SNR = 10.0
#: The blend of two stars' lines can move the peak by this share of its width.
DOUBLE_LINED_ERROR = 0.05


def measured_velocities(exposures: pd.DataFrame) -> pd.DataFrame:
    """Make a table of the exposures' velocities that can be compared from night to night.

    Parameters
    ----------
    exposures
        A row for each distinct exposure, as `gather_exposures` gives them.

    Returns
    -------
    pandas.DataFrame
        The usable rows, under their index in `exposures`, with `star` (its `group`), `mjd`,
        `rv_ms`, `rv_error_ms` and `instrument`, which has one label for each zero point. A
        double-lined spectrum has an error so large that it can show a companion but no planet.
    """
    mjd, error = exposures["mjd"].astype(float), exposures["rv_error_kms"].astype(float)
    usable = has_true_velocity(exposures) & ~_is_true(exposures["coadded"])
    usable &= mjd.notna() & (error > 0) & (exposures["snr"] >= LOWEST_SNR)
    blending = DOUBLE_LINED_ERROR * exposures["line_fwhm_kms"].astype(float)
    is_double_lined = lists_contain(exposures["quality_flags"], "double_lined")
    error = error.mask(is_double_lined & (blending > error), blending)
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

    It is not for sunlight, for another frame, or for a spectrum that was shifted to rest. A sum
    over several nights counts, since it gives the star's mean velocity. `exposures` are from
    `gather_exposures`.
    """
    rv = exposures["rv_kms"].astype(float)
    true = rv.notna() & _is_true(exposures["barycentric"]) & ~_is_true(exposures["at_rest"])
    unchecked = true & exposures["at_rest"].isna()
    near_rest = _near_rest(rv[unchecked], exposures["group"][unchecked])
    true &= ~near_rest.reindex(true.index, fill_value=False)
    return true & ~_shifted_with_others(exposures) & ~lists_contain(exposures["quality_flags"], SUN)


def _shifted_with_others(exposures: pd.DataFrame) -> pd.Series:
    """Which spectra were probably shifted to rest, as others of their star and zero point were.

    Only a spectrum within `NEAR_REST_KMS` of zero is checked for that. A series that was shifted to
    about this limit would therefore keep the half that lies beyond it, and look flat. A series in
    which any spectrum passed the check is trusted.
    """
    at_rest = _is_true(exposures["at_rest"]) & _is_true(exposures["barycentric"])
    rows = exposures[exposures["group"].isin(exposures["group"][at_rest])]
    rv, error = rows["rv_kms"].astype(float), rows["rv_error_kms"].astype(float)
    at_rest = at_rest[rows.index]
    series = [rows["group"], _zero_points(rows)]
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
    """Label each exposure by its instrument and its reduction, or else its resolution's mode."""
    instrument = exposures["instrument"].astype("string").fillna(UNKNOWN)
    modes = {RESOLVING_POWER[mode]: mode for mode in MODES}
    mode = exposures["resolving_power"].map(modes).astype("string")
    reduction = exposures["reduction"].astype("string").fillna(mode)
    return (instrument + " " + reduction).fillna(instrument)


def _is_true(column: pd.Series) -> pd.Series:
    """A column of truth values, with false for each that is missing."""
    return column.astype("boolean").fillna(False).astype(bool)
