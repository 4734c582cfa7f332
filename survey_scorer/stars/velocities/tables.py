"""Reading tables of velocities: our own layout, the HARPS RVBank, DACE's exports and the like."""

import logging
import re
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.stars import names
from survey_scorer.stars.velocities import headings, units
from survey_scorer.stars.velocities.instruments import UNKNOWN, known_spectrograph
from survey_scorer.tables import ALIASES, booleans, column_name, numbers, read_table, refuse_rows

logger = logging.getLogger(__name__)

#: No star that a survey sees moves faster.
_FASTEST_MS = 3e6
#: The years 1886 to 2105.
_EARLIEST_MJD, _LATEST_MJD = 10_000, 90_000
#: Catalogues write -99.9, 9999 or the like for a missing value.
_NINES = [float("9" * whole + "." + "9" * part) for whole in range(2, 11) for part in range(7)]
_SENTINELS = [*(-value for value in _NINES), *(value for value in _NINES if value > 100)]
_TEXT_COLUMNS = (*headings.STARS, *headings.INSTRUMENTS, *headings.REDUCTIONS)


def read_velocities(path: str | Path) -> pd.DataFrame:
    """Read a table of velocities as `star`, `mjd`, `rv_ms`, `rv_error_ms` and `instrument`.

    Rows that are flagged, or lack a time, a velocity or a positive error, are left out with a
    warning. A table that cannot be understood raises `UsageError`.
    """
    table = read_table(path, text=_TEXT_COLUMNS, expected=headings.HEADINGS, wanted=_may_be_needed)
    stem = re.sub(r"(?i)(?:\.[a-z]\w*)+$", "", PurePosixPath(str(path)).name)
    if not headings.first_of(headings.STARS, table):
        table["star"] = names.designation_in_file(stem)
        if table["star"].isna().any():
            raise UsageError(
                f"{path} does not say which star it is of; add a column `star`, "
                "or name the file after the star, as in HD10700.rdb"
            )
    return _standardise(table, known_spectrograph(stem) or UNKNOWN)


def as_velocities(frame: pd.DataFrame) -> pd.DataFrame:
    """Convert a table in memory as `read_velocities` does a file. Its index may hold the stars."""
    named = any(name is not None and name not in frame for name in frame.index.names)
    table = frame.reset_index(drop=not named)
    table = table.set_axis([column_name(str(name)) for name in table], axis=1)
    twice = [name for name in table.columns[table.columns.duplicated()] if name]
    if twice:
        raise UsageError(f"the velocities have two columns called `{twice[0]}`; rename one")
    table.attrs["path"] = "the table of velocities"
    others = [other for other, ours in ALIASES.items() if ours == "star"]
    star = headings.first_of(["star", *others, *headings.STARS], table)
    if not star:
        raise _no_column(table, "`star`")
    return _standardise(table.rename(columns={star: "star"}), UNKNOWN)


def _may_be_needed(column: str) -> bool:
    """Whether to read a column. The RVBank has more than fifty, of which five matter."""
    return bool(
        column in (*_TEXT_COLUMNS, *headings.RVBANK_FLAGS, "drs_qc")
        or re.search("rv|vrad|vel|err|unc|sigma", column)
        or headings.find_time([column])
    )


def _standardise(table: pd.DataFrame, default_instrument: str) -> pd.DataFrame:
    """The usable rows of a table, under our names and in our units."""
    time, velocity, error = _find_columns(table)
    rv, rv_error = _measured(table, velocity.name), _measured(table, error)
    mjd = _mjd(table, time)
    usable = mjd.notna() & rv.notna() & (rv_error > 0) & ~_flagged(table, velocity)
    if len(table) and not usable.any():
        raise UsageError(
            f"{table.attrs['path']} has no usable row: each needs a `{time.name}`, a "
            f"`{velocity.name}` and a `{error}` above zero, and must not be flagged as bad"
        )
    if not usable.all():
        logger.warning(
            "%s: left out %d of %d rows, which are flagged or lack a time, a velocity or an error",
            table.attrs["path"],
            (~usable).sum(),
            len(table),
        )
    table, rv, rv_error = table[usable], rv[usable], rv_error[usable]
    star = headings.first_of(headings.STARS, table) or "star"
    refuse_rows(table, star, table[star].isna(), "fill it in or remove the row")
    scale, error_scale = units.unit_sizes(table, velocity, rv, rv_error)
    advice = "no star is so fast; check the unit, or remove the row"
    refuse_rows(table, velocity.name, (rv * scale).abs() > _FASTEST_MS, advice)
    if velocity.quantity in headings.RVBANK:
        # Each of the bank's targets is measured against a template of its own.
        instrument = "HARPS RVBank " + table[star].astype("string")
    else:
        instrument = _instruments(table, default_instrument)
    columns = {
        "star": table[star],
        "mjd": mjd[usable],
        "rv_ms": rv * scale,
        "rv_error_ms": rv_error * error_scale,
        "instrument": instrument,
    }
    velocities = pd.DataFrame(columns).reset_index(drop=True)
    units.check_scatter(velocities, table, velocity, error)
    return velocities


def _find_columns(table: pd.DataFrame) -> tuple[headings.TimeColumn, headings.VelocityColumn, str]:
    """The columns of times, of velocities and of errors. A table that lacks one is refused."""
    time, velocity = headings.find_time(table), headings.find_velocity(table)
    if time is None:
        raise _no_column(table, "of times, such as `mjd`, `jd`, `bjd` or `rjd`")
    if velocity is None:
        raise _no_column(table, "of velocities, such as `rv_ms` or `rv_kms`")
    error = headings.find_error(table, velocity.quantity)
    if error is None:
        raise _no_column(table, "of errors, such as `rv_error_ms` (an estimate will do)")
    return time, velocity, error


def _no_column(table: pd.DataFrame, wanted: str) -> UsageError:
    return UsageError(
        f"{table.attrs['path']} needs a column {wanted}; found only {', '.join(table)}"
    )


def _measured(table: pd.DataFrame, column: str) -> pd.Series:
    """A column of numbers, with NaN for those that stand for a missing value."""
    values = numbers(table, column)
    return values.mask(values.isin(_SENTINELS) | np.isinf(values))


def _mjd(table: pd.DataFrame, time: headings.TimeColumn) -> pd.Series:
    """The times as Modified Julian Dates, with NaN where one is missing."""
    column, zero_jd = time
    if pd.api.types.is_datetime64_any_dtype(table[column]):
        since = pd.to_datetime(table[column], utc=True) - pd.Timestamp("1858-11-17", tz="UTC")
        return since / pd.Timedelta(days=1)
    days = numbers(table, column)
    # 0 and 9999.9 can be real dates, so they mark a missing one only when far from the others.
    is_far = (days < 0) | ((days - days.median()).abs() > 20_000)
    missing = days.isin([0, *_SENTINELS]) & is_far
    days = days.mask(missing | np.isinf(days))
    reduced = days + ((zero_jd or 2400000) - headings.JD_OF_MJD_ZERO)
    mjd = reduced.mask(days > 2e6, days - headings.JD_OF_MJD_ZERO)
    impossible = (mjd < (_EARLIEST_MJD if zero_jd else 40_000)) | (mjd > _LATEST_MJD)
    if column != "mjd":
        advice = f"give the whole Julian date, or name what was taken off, as in `{column}-2450000`"
        refuse_rows(table, column, impossible, advice)
    elif impossible.any():
        # Days counted from any other zero can still be used, as those of a simulation are.
        logger.warning(
            "%s: an `mjd` of %g is not a real date, so repeats and changes of zero point may be "
            "missed; name what was taken off, as in `mjd-50000`",
            table.attrs["path"],
            mjd[impossible].iloc[0],
        )
    return mjd


def _flagged(table: pd.DataFrame, velocity: headings.VelocityColumn) -> pd.Series:
    """Whether the RVBank or DACE marks each row as bad."""
    flag = headings.first_of(headings.RVBANK_FLAGS, table)
    if flag and velocity.quantity in headings.RVBANK:
        return numbers(table, flag).fillna(0) != 0
    if "drs_qc" in table:
        return ~booleans(table, "drs_qc").fillna(True).astype(bool)
    return pd.Series(False, table.index)


def _instruments(table: pd.DataFrame, default: str) -> pd.Series:
    """Each row's instrument, with any reduction or mode in brackets."""
    label = pd.Series(default, table.index, dtype="string")
    column = headings.first_of(headings.INSTRUMENTS, table)
    if column:
        label = table[column].astype("string").str.strip().replace("", None).fillna(default)
    for column in headings.REDUCTIONS:
        if column in table:
            label += (" (" + table[column].astype("string") + ")").fillna("")
    # `HARPS` and `harps` are one instrument, under the spelling that comes first.
    return label.groupby(label.str.lower()).transform("first")
