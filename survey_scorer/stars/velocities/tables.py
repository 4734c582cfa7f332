"""Users' tables of velocities: our own layout, the HARPS RVBank, DACE's exports and their like."""

import logging
import re
from pathlib import Path, PurePosixPath

import numpy as np
import pandas as pd

from survey_scorer.errors import UsageError
from survey_scorer.stars import names
from survey_scorer.stars.velocities import headings
from survey_scorer.stars.velocities.instruments import UNKNOWN, known_spectrograph
from survey_scorer.tables import ALIASES, booleans, column_name, numbers, read_table, refuse_rows

logger = logging.getLogger(__name__)

#: No star that a survey sees moves faster.
FASTEST_MS = 3e6
#: The years 1886 to 2105.
_EARLIEST_MJD, _LATEST_MJD = 10_000, 90_000
#: Catalogues write -99.9, 9999 or the like for a missing value.
_NINES = [float("9" * whole + "." + "9" * part) for whole in range(2, 11) for part in range(7)]
_SENTINELS = [*(-value for value in _NINES), *(value for value in _NINES if value > 100)]
#: Noise moves a velocity by about its error. Steps under this share of it need explaining, if
#: there are so many of them.
_SMALLEST_STEP, _FEWEST_STEPS = 0.1, 4
_LABELS = (*headings.STARS, *headings.INSTRUMENTS, *headings.REDUCTIONS)


def read_velocities(path: str | Path) -> pd.DataFrame:
    """Read a table of velocities as `star`, `mjd`, `rv_ms`, `rv_error_ms` and `instrument`.

    Rows that are flagged, or lack a time, a velocity or a positive error, are left out with a
    warning. A table that cannot be understood raises `UsageError`.
    """
    aliases = ALIASES | {name: name for name in headings.HEADINGS}
    table = _below_the_rule(read_table(path, aliases=aliases, text=_LABELS, wanted=_may_be_needed))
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
    """What `read_velocities` gives, for a table in memory. Its index may hold the stars."""
    named = any(name is not None and name not in frame for name in frame.index.names)
    table = frame.reset_index(drop=not named)
    table = table.set_axis([column_name(str(name)) for name in table], axis=1)
    if twice := [name for name in table.columns[table.columns.duplicated()] if name]:
        raise UsageError(f"the velocities have two columns called `{twice[0]}`; rename one")
    table.attrs["path"] = "the table of velocities"
    others = [other for other, ours in ALIASES.items() if ours == "star"]
    if not (star := headings.first_of(["star", *others, *headings.STARS], table)):
        raise _no_column(table, "`star`")
    return _standardise(table.rename(columns={star: "star"}), UNKNOWN)


def _may_be_needed(column: str) -> bool:
    """Whether to read a column. The RVBank has more than fifty, of which five matter."""
    return bool(
        column in (*_LABELS, *headings.RVBANK_FLAGS, "drs_qc")
        or re.search("rv|vrad|vel|err|unc|sigma", column)
        or headings.find_time([column])
    )


def _below_the_rule(table: pd.DataFrame) -> pd.DataFrame:
    """Drop the dashes under the header of an .rdb or VizieR file, and take any row of units."""
    for position in range(min(len(table), 2)):
        cells = table.iloc[position].dropna().astype(str)
        stated = {name: cell for name, cell in cells.items() if column_name(cell) in headings.UNITS}
        is_units = stated and pd.to_numeric(cells, errors="coerce").isna().all()
        if not is_units and not cells.str.fullmatch(r"[-=]+|\d*[NS]").all():
            return table.iloc[position:].copy()
        table.attrs["units"] = table.attrs.get("units", {}) | stated
    return table.iloc[2:].copy()


def _standardise(table: pd.DataFrame, default_instrument: str) -> pd.DataFrame:
    where = table.attrs["path"]
    if not (time := headings.find_time(table)):
        raise _no_column(table, "of times, such as `mjd`, `jd`, `bjd` or `rjd`")
    if not (velocity := headings.find_velocity(table)):
        raise _no_column(table, "of velocities, such as `rv_ms` or `rv_kms`")
    if not (error := headings.find_error(table, velocity[1])):
        raise _no_column(table, "of errors, such as `rv_error_ms` (an estimate will do)")
    rv, rv_error = _measured(table, velocity[0]), _measured(table, error[0])
    mjd = _mjd(table, *time)
    usable = mjd.notna() & rv.notna() & (rv_error > 0) & ~_flagged(table, velocity[1])
    if len(table) and not usable.any():
        raise UsageError(
            f"{where} has no usable row: each needs a `{time[0]}`, a `{velocity[0]}` and a "
            f"`{error[0]}` above zero, and must not be flagged as bad"
        )
    if not usable.all():
        logger.warning(
            "%s: left out %d of %d rows, which are flagged or lack a time, a velocity or an error",
            where,
            (~usable).sum(),
            len(table),
        )
    table, rv, rv_error = table[usable], rv[usable], rv_error[usable]
    star = headings.first_of(headings.STARS, table) or "star"
    refuse_rows(table, star, table[star].isna(), "fill it in or remove the row")
    scale, error_scale = _scales(table, velocity, error[0], rv, rv_error)
    too_fast = (rv * scale).abs() > FASTEST_MS
    refuse_rows(
        table, velocity[0], too_fast, "no star is so fast; check the unit, or remove the row"
    )
    instrument = _instruments(table, default_instrument)
    if velocity[1] in headings.RVBANK:
        # Each of the bank's targets is measured against a template of its own.
        instrument = "HARPS RVBank " + table[star].astype("string")
    columns = {
        "star": table[star],
        "mjd": mjd[usable],
        "rv_ms": rv * scale,
        "rv_error_ms": rv_error * error_scale,
        "instrument": instrument,
    }
    velocities = pd.DataFrame(columns).reset_index(drop=True)
    if _steadier_than_their_errors(velocities):
        guessed = _stated_unit(table, velocity[0]) is None and velocity[1] not in headings.RVBANK
        may_be_kms = guessed and rv.nunique() > 1 and rv.abs().median() < 1000
        _doubt_the_unit(table, velocity[0], error[0], refuse=may_be_kms)
    return velocities


def _steadier_than_their_errors(velocities: pd.DataFrame) -> bool:
    """Whether the velocities change far less from one row to the next than their errors allow."""
    rows = velocities.drop_duplicates(["star", "instrument", "mjd"])
    steps = rows.groupby(["star", "instrument"])["rv_ms"].diff().abs() / rows["rv_error_ms"]
    return steps.count() >= _FEWEST_STEPS and steps.quantile(0.75) < _SMALLEST_STEP


def _doubt_the_unit(table: pd.DataFrame, velocity: str, error: str, *, refuse: bool) -> None:
    """Refuse velocities that are too steady, or warn of them. Km/s taken for m/s look so."""
    text = f"{table.attrs['path']}: `{velocity}` varies far less than the errors in `{error}` allow"
    if refuse:
        raise UsageError(
            f"{text}, so its unit is unclear; end the name of each column in `_ms` or `_kms`"
        )
    logger.warning("%s, so its stars will look flat; check the units of both", text)


def _no_column(table: pd.DataFrame, wanted: str) -> UsageError:
    return UsageError(
        f"{table.attrs['path']} needs a column {wanted}; found only {', '.join(table)}"
    )


def _measured(table: pd.DataFrame, column: str) -> pd.Series:
    values = numbers(table, column)
    return values.mask(values.isin(_SENTINELS) | np.isinf(values))


def _mjd(table: pd.DataFrame, column: str, zero_jd: float | None) -> pd.Series:
    if pd.api.types.is_datetime64_any_dtype(table[column]):
        since = pd.to_datetime(table[column], utc=True) - pd.Timestamp("1858-11-17", tz="UTC")
        return since / pd.Timedelta(days=1)
    days = numbers(table, column)
    # 0 and 9999.9 can be real dates, so they mark a missing one only when far from the others.
    missing = days.isin([0, *_SENTINELS]) & ((days < 0) | ((days - days.median()).abs() > 20_000))
    days = days.mask(missing | np.isinf(days))
    reduced = days + ((zero_jd or 2400000) - headings.JD_OF_MJD_ZERO)
    mjd = reduced.mask(days > 2e6, days - headings.JD_OF_MJD_ZERO)
    impossible = (mjd < (_EARLIEST_MJD if zero_jd else 40_000)) | (mjd > _LATEST_MJD)
    if column != "mjd":
        advice = f"give the whole Julian date, or name what was taken off, as in `{column}-2450000`"
        refuse_rows(table, column, impossible, advice)
    elif impossible.any():
        # Days from any zero can still be weighed, as those of a simulation are.
        logger.warning(
            "%s: an `mjd` of %g is not a real date, so repeats and changes of zero point may be "
            "missed; name what was taken off, as in `mjd-50000`",
            table.attrs["path"],
            mjd[impossible].iloc[0],
        )
    return mjd


def _flagged(table: pd.DataFrame, velocity: str) -> pd.Series:
    """The rows that the RVBank or DACE marks as bad."""
    if velocity in headings.RVBANK and (flag := headings.first_of(headings.RVBANK_FLAGS, table)):
        return numbers(table, flag).fillna(0) != 0
    if "drs_qc" in table:
        return ~booleans(table, "drs_qc").fillna(True).astype(bool)
    return pd.Series(False, table.index)


def _scales(
    table: pd.DataFrame, velocity: tuple[str, str], error: str, rv: pd.Series, rv_error: pd.Series
) -> tuple[float, float]:
    """The m/s in a unit of the velocities, and in a unit of their errors."""
    column, name = velocity
    scale, error_scale = _stated_unit(table, column), _stated_unit(table, error)
    # No spectrograph is good to 5 cm/s, so such errors are in km/s.
    tiny_errors = rv_error.median() < 0.05
    from_dace = name == "rv" and ("ins_name" in table or "drs_qc" in table)
    if scale is None and (name in (*headings.RVBANK, "mnvel") or from_dace) and not tiny_errors:
        scale = 1
    if scale is None and name == "vrad" and error == "svrad":
        # Geneva's .rdb files come in both units, but always from planet searches.
        beyond_kms = rv.abs().median() > 1000
        if tiny_errors != (beyond_kms or rv_error.median() >= 0.5):
            scale = error_scale = 1000 if tiny_errors else 1
    # Papers often give velocities in km/s beside errors in m/s.
    if error_scale is None and (scale != 1000 or rv_error.median() < 0.2 or table.empty):
        error_scale = scale
    if scale is None or error_scale is None:
        unclear = column if scale is None else error
        raise UsageError(
            f"{table.attrs['path']}: the unit of `{unclear}` is unclear; "
            f"rename it `{unclear}_ms` if it is in m/s, or `{unclear}_kms` if it is in km/s"
        )
    if rv_error.median() * error_scale < 0.01:
        raise UsageError(
            f"{table.attrs['path']}: the errors in `{error}` are under 1 cm/s, which no "
            "spectrograph reaches; if they are in km/s, use the names `rv_kms` and `rv_error_kms`"
        )
    return scale, error_scale


def _stated_unit(table: pd.DataFrame, column: str) -> float | None:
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


def _instruments(table: pd.DataFrame, default: str) -> pd.Series:
    label = pd.Series(default, table.index, dtype="string")
    if column := headings.first_of(headings.INSTRUMENTS, table):
        label = table[column].astype("string").str.strip().replace("", None).fillna(default)
    for column in headings.REDUCTIONS:
        if column in table:
            label += (" (" + table[column].astype("string") + ")").fillna("")
    # `HARPS` and `harps` are one instrument, under the spelling that comes first.
    return label.groupby(label.str.lower()).transform("first")
