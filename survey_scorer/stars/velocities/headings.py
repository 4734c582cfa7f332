"""Which columns of a table hold the time, the velocity and its error, and in what units."""

import re
from collections.abc import Iterable
from itertools import product

#: Columns are named as `column_name` gives them, and the first of each list is preferred.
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
_ERROR_FORMS = ("{}_error", "{}_err", "e_{}", "s{}", "{}err", "e{}", "err_{}", "error_{}", "err{}")
_ERROR_FORMS_LESS_USUAL = (
    "sig_{}",
    "sigma_{}",
    "{}_sigma",
    "{}_uncertainty",
    "{}_unc",
    "{}_e",
    "d{}",
)
_BARE_ERRORS = ("errvel", "error", "err", "uncertainty", "unc", "sigma")
#: Each way to write a unit, and the m/s in it.
UNITS = {
    prefix + spelling: scale
    for prefix, scale in (("", 1.0), ("k", 1000.0), ("c", 0.01))
    for spelling in ("ms", "m_s", "mps", "m_s_1", "ms_1", "m_s1", "m_per_s", "m_sec")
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
_TIME = re.compile(
    rf"(?:obj_date_)?({'|'.join(_TIMES)})(?:_?(?:tdb|utc|tt|obs|mid))*"
    r"(?:_(?:minus_)?(2_?4\d\d_?\d{3})(?:_(\d+))?|_(\d{5}))?(?:_(?:d|days?))?"
)
#: Names by which the line that heads a table is known.
HEADINGS = (
    *("mjd", "bjd", "jd", "rjd", "jdb"),
    *VELOCITIES,
    *map("_".join, product(VELOCITIES, UNITS)),
)


def first_of(names: Iterable[str], columns: Iterable[str]) -> str | None:
    """The first of `names` that is a column."""
    return next((name for name in names if name in columns), None)


def find_time(columns: Iterable[str]) -> tuple[str, float | None] | None:
    """The column of times, and the Julian date at which it is 0 if its name says so."""
    matches = [match for name in columns if (match := _TIME.fullmatch(name))]
    if not matches:
        return None
    match = min(matches, key=lambda match: list(_TIMES).index(match[1]))
    if match[2]:
        return match[0], float(f"{match[2].replace('_', '')}.{match[3] or 0}")
    return match[0], (_TIMES[match[1]] or 2400000) + int(match[4]) if match[4] else _TIMES[match[1]]


def find_velocity(columns: Iterable[str]) -> tuple[str, str] | None:
    """The column of velocities, and its name without a unit."""
    return _with_any_unit(VELOCITIES, set(columns))


def find_error(columns: Iterable[str], velocity: str) -> tuple[str, str] | None:
    """The column of a velocity's errors, and its name without a unit."""
    forms, columns = (*_ERROR_FORMS, *_ERROR_FORMS_LESS_USUAL), set(columns)
    names = [form.format(name) for name in (velocity, "rv") for form in forms]
    if found := _with_any_unit([*names, *_BARE_ERRORS], columns):
        return found
    for form, unit in product(forms, UNITS):  # as in `rv_kms_err`
        if (name := form.format(f"{velocity}_{unit}")) in columns:
            return name, form.format(velocity)
    return None


def unit_in_name(column: str) -> float | None:
    """The m/s in the unit that a column's name states, if it states one."""
    return next((scale for unit, scale in UNITS.items() if f"_{unit}_" in f"{column}_"), None)


def _with_any_unit(names: Iterable[str], columns: set[str]) -> tuple[str, str] | None:
    for name in names:
        if column := first_of([*(f"{name}_{unit}" for unit in UNITS), name], columns):
            return column, name
    return None
