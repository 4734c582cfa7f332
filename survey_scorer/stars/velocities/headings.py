"""Which columns of a table hold the time, the velocity and its error, and in what units."""

import re
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

# Columns are named as `column_name` gives them, and the first of each list is preferred.
STARS = ("star", "name", "obj_id_catname", "object_name", "main_id_simbad", "hostname", "star_id")
INSTRUMENTS = (
    *("instrument", "ins_name", "instrument_name", "inst", "instr", "ins", "instrume"),
    *("spectrograph", "spectrometer", "tel", "telescope", "facility", "observatory", "dataset"),
)
#: DACE lists each reduction and mode, which have zero points of their own.
REDUCTIONS = ("drs_version", "ins_drs_version", "ins_mode")
#: The HARPS RVBank's best velocity, from SERVAL less the nightly zero point, and its flag: as
#: its authors name them, and as VizieR does.
RVBANK, RVBANK_FLAGS = ("rv_mlc_nzp", "drvmlcnzp"), ("f_rv", "flag")
VELOCITIES = (
    *RVBANK,
    "rv",
    "vrad",
    "mnvel",
    "radial_velocity",
    "radvel",
    "rvel",
    "velocity",
    "vel",
)
#: How the name of an error is made from that of its velocity.
_ERROR_FORMS = (
    *("{}_error", "{}_err", "e_{}", "s{}", "{}err", "e{}", "err_{}", "error_{}", "err{}"),
    *("sig_{}", "sigma_{}", "{}_sigma", "{}_uncertainty", "{}_unc", "{}_e", "d{}"),
)
_BARE_ERRORS = ("errvel", "error", "err", "uncertainty", "unc", "sigma")
_METRES_A_SECOND = ("ms", "m_s", "mps", "m_s_1", "ms_1", "m_s1", "m_per_s", "m_sec")
#: Each way to write a unit of velocity, and its size in m/s.
UNITS = {
    prefix + spelling: scale
    for prefix, scale in (("", 1.0), ("k", 1000.0), ("c", 0.01))
    for spelling in _METRES_A_SECOND
}

JD_OF_MJD_ZERO = 2400000.5
#: Each name of a time, and the Julian date at which it is 0; None if only its values tell.
_TIMES = {
    **dict.fromkeys(("mjd", "bmjd", "mbjd"), JD_OF_MJD_ZERO),
    **dict.fromkeys(("bjd", "jd", "hjd")),
    **dict.fromkeys(("rjd", "rbjd", "jdb"), 2400000.0),
    "btjd": 2457000.0,
    "bkjd": 2454833.0,
    **dict.fromkeys(("time", "epoch", "date", "t")),
}
#: A time's name, its scale, what was taken off it, and its unit, as in `bjd_tdb_2450000_days`.
_TIME = re.compile(
    rf"(?:obj_date_)?(?P<kind>{'|'.join(_TIMES)})(?:_?(?:tdb|utc|tt|obs|mid))*"
    r"(?:_(?:minus_)?(?P<jd>2_?4\d\d_?\d{3})(?:_(?P<decimals>\d+))?|_(?P<days>\d{5}))?"
    r"(?:_(?:d|days?))?"
)
#: Names by which the line that heads a table is known.
HEADINGS = (
    *("mjd", "bjd", "jd", "rjd", "jdb"),
    *VELOCITIES,
    *map("_".join, product(VELOCITIES, UNITS)),
)


class TimeColumn(NamedTuple):
    """The column of times."""

    name: str
    zero_jd: float | None
    """The Julian date at which its values are 0, or None if its name does not say."""


class VelocityColumn(NamedTuple):
    """The column of velocities."""

    name: str
    quantity: str
    """Its name without any unit: one of `VELOCITIES`."""


def first_of(names: Iterable[str], columns: Iterable[str]) -> str | None:
    """The first of `names` that is a column."""
    return next((name for name in names if name in columns), None)


def find_time(columns: Iterable[str]) -> TimeColumn | None:
    """The column of times, or None if there is none."""
    matches = list(filter(None, map(_TIME.fullmatch, columns)))
    if not matches:
        return None
    match = min(matches, key=lambda match: list(_TIMES).index(match["kind"]))
    zero_jd = _TIMES[match["kind"]]
    if match["jd"]:  # as in `BJD-2400000.5`
        zero_jd = float(f"{match['jd'].replace('_', '')}.{match['decimals'] or 0}")
    elif match["days"]:  # as in `MJD-50000`
        zero_jd = (zero_jd or 2400000) + int(match["days"])
    return TimeColumn(match[0], zero_jd)


def find_velocity(columns: Iterable[str]) -> VelocityColumn | None:
    """The column of velocities, or None if there is none."""
    columns = set(columns)
    for quantity in VELOCITIES:
        name = _with_any_unit(quantity, columns)
        if name:
            return VelocityColumn(name, quantity)
    return None


def find_error(columns: Iterable[str], quantity: str) -> str | None:
    """The column of the errors of a velocity called `quantity`, or None if there is none."""
    columns = set(columns)
    errors = [form.format(velocity) for velocity, form in product((quantity, "rv"), _ERROR_FORMS)]
    for error in (*errors, *_BARE_ERRORS):
        name = _with_any_unit(error, columns)
        if name:
            return name
    # The unit may also come in the middle, as in `rv_kms_err`.
    errors = [form.format(f"{quantity}_{unit}") for form, unit in product(_ERROR_FORMS, UNITS)]
    return first_of(errors, columns)


def unit_in_name(column: str) -> float | None:
    """The size in m/s of the unit that a column's name states, or None if it states none."""
    return next((scale for unit, scale in UNITS.items() if f"_{unit}_" in f"{column}_"), None)


def _with_any_unit(name: str, columns: set[str]) -> str | None:
    """The column that has this name, with a unit after it or else without."""
    return first_of([*(f"{name}_{unit}" for unit in UNITS), name], columns)
