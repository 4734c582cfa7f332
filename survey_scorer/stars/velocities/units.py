"""Deciding whether a user's velocities and their errors are in m/s or km/s."""

import logging

import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.stars.velocities import headings
from survey_scorer.tables import column_name, numbers

logger = logging.getLogger(__name__)

#: Noise moves a velocity by about its error. Steps under this share of the error suggest a wrong
#: unit, if a table has at least so many steps.
_SMALLEST_STEP, _FEWEST_STEPS = 0.1, 4


def unit_sizes(
    table: pd.DataFrame, velocity: headings.VelocityColumn, rv: pd.Series, rv_error: pd.Series
) -> tuple[float, float]:
    """The size in m/s of the unit of the velocities, and of the unit of their errors.

    `rv` and `rv_error` are the table's values, each named after its column. A unit that is
    neither stated nor evident is refused.
    """
    error, usual_error = str(rv_error.name), rv_error.median()
    scale, error_scale = _stated_unit(table, velocity.name), _stated_unit(table, error)
    # No spectrograph is good to 5 cm/s, so such errors are in km/s.
    tiny_errors = usual_error < 0.05
    from_dace = velocity.quantity == "rv" and ("ins_name" in table or "drs_qc" in table)
    published_in_ms = from_dace or velocity.quantity in (*headings.RVBANK, "mnvel")
    if scale is None and published_in_ms and not tiny_errors:
        scale = 1
    if scale is None and velocity.quantity == "vrad" and error == "svrad":
        # Geneva's .rdb files come in both units, but always from planet searches.
        too_large_for_kms = rv.abs().median() > 1000 or usual_error >= 0.5
        if tiny_errors != too_large_for_kms:
            scale = error_scale = 1000 if tiny_errors else 1
    # Papers often give velocities in km/s beside errors in m/s.
    if error_scale is None and (scale != 1000 or usual_error < 0.2 or table.empty):
        error_scale = scale
    if scale is None or error_scale is None:
        unclear = velocity.name if scale is None else error
        raise UsageError(
            f"{table.attrs['path']}: the unit of `{unclear}` is unclear; "
            f"rename it `{unclear}_ms` if it is in m/s, or `{unclear}_kms` if it is in km/s"
        )
    if usual_error * error_scale < 0.01:
        raise UsageError(
            f"{table.attrs['path']}: the errors in `{error}` are under 1 cm/s, which no "
            "spectrograph reaches; if they are in km/s, use the names `rv_kms` and `rv_error_kms`"
        )
    return scale, error_scale


def check_scatter(
    velocities: pd.DataFrame, table: pd.DataFrame, velocity: headings.VelocityColumn, error: str
) -> None:
    """Catch km/s that were taken for m/s, which vary far less than their errors allow.

    `velocities` were converted from the columns `velocity` and `error` of `table`. They are
    refused if their unit was guessed and could be km/s, and otherwise give a warning.
    """
    rows = velocities.drop_duplicates(["star", "instrument", "mjd"])
    steps = rows.groupby(["star", "instrument"])["rv_ms"].diff().abs() / rows["rv_error_ms"]
    if steps.count() < _FEWEST_STEPS or steps.quantile(0.75) >= _SMALLEST_STEP:
        return
    fault = (
        f"{table.attrs['path']}: `{velocity.name}` varies far less than the errors in "
        f"`{error}` allow"
    )
    is_stated = _stated_unit(table, velocity.name) or velocity.quantity in headings.RVBANK
    written = numbers(table, velocity.name)
    if not is_stated and written.nunique() > 1 and written.abs().median() < 1000:
        raise UsageError(
            f"{fault}, so its unit is unclear; end the name of each column in `_ms` or `_kms`"
        )
    logger.warning("%s, so its stars will look flat; check the units of both", fault)


def _stated_unit(table: pd.DataFrame, column: str) -> float | None:
    """The size in m/s of the unit that a column declares or has in its name, or else None."""
    named, declared = headings.unit_in_name(column), table.attrs.get("units", {}).get(column)
    if declared is None:
        return named
    scale = headings.UNITS.get(column_name(declared))
    if scale is None or named not in (None, scale):
        raise UsageError(
            f"{table.attrs['path']}: `{column}` is declared to be in {declared}; "
            "its unit must be m/s or km/s, and agree with its name"
        )
    return scale
