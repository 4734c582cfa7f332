"""Reading a label table: ours, a user's, or the paper's list as it was published."""

from pathlib import Path

import numpy as np
import pandas as pd

from survey_scorer.archives.files import is_fits_name
from survey_scorer.archives.listing import (
    archive_of,
    exposure_id,
    has_scheme,
    list_sources,
    source_in_table,
)
from survey_scorer.errors import UsageError
from survey_scorer.tables import ALIASES, booleans, numbers, positions, read_table

PARAMETERS = ("teff", "logg", "feh")
#: The column that names the model whose estimate `feh` is. It is absent for published values.
FEH_FROM = "feh_from"
_ALIASES = {
    **ALIASES,
    # The paper's lists.
    "jupiter_host": "host",
    "facility": "instrument",
    "fe_h": "feh",
    "log_g": "logg",
}


def read_spectrum_list(table: str | Path, spectra: str | Path | None = None) -> pd.DataFrame:
    """A table's `source`, `star`, `host`, `instrument`, `ra`, `dec`, `teff`, `logg` and `feh`.

    Only `path` need be there; it is relative to the table. An ESO archive id in its place means
    the file of that id under the folder `spectra`, or failing that the archive's. The column
    `member` says which spectrum is meant in a file of many.
    """
    table = archive_of(str(table)).table(str(table))
    text = ("path", "star", "instrument", FEH_FROM)
    given = read_table(table, ["path"], aliases=_ALIASES, text=text)
    if given.empty:
        raise UsageError(f"{table} lists no spectra")
    archived = _archived_files(spectra)

    def source(path: str) -> str:
        exposure = exposure_id(path)
        is_bare_id = exposure != path and "/" not in path and not is_fits_name(path)
        if is_bare_id and not has_scheme(path):
            return archived.get(exposure, exposure)
        return source_in_table(path, table)

    rows = given.reindex(columns=["star", "instrument"]).astype("string")
    rows["instrument"] = rows["instrument"].str.upper()
    rows.insert(0, "source", given["path"].map(source))
    rows.insert(1, "member", _members(given, table))
    rows["host"] = booleans(given, "host") if "host" in given else pd.NA
    rows["ra"], rows["dec"] = positions(given)
    for name in PARAMETERS:
        values = numbers(given, name) if name in given else np.nan
        rows[name] = np.where(np.isfinite(values), values, np.nan)
    if FEH_FROM in given:
        rows[FEH_FROM] = given[FEH_FROM].astype("string")
    return rows.astype({"host": "boolean"}).reset_index(drop=True)


def read_labels(table: str | Path, spectra: str | Path | None = None) -> pd.DataFrame:
    """As `read_spectrum_list`, for a table that must label both hosts and other stars."""
    labels = read_spectrum_list(table, spectra)
    given = labels["host"].dropna()
    if given.empty:
        raise UsageError(f"{table} has no labels: it needs a column `host`, of yes and no")
    if given.nunique() == 1:
        kind = "hosts" if given.iloc[0] else "non-hosts"
        raise UsageError(f"{table} has one class only: all its labelled spectra are of {kind}")
    return labels


def _members(given: pd.DataFrame, table: str) -> pd.Series:
    members = pd.Series(numbers(given, "member") if "member" in given else np.nan, given.index)
    wrong = members.notna() & ~(members.between(0, 2**31 - 1) & (members % 1 == 0))
    if wrong.any():
        raise UsageError(
            f"{table}: `member` counts a file's spectra from 0, and cannot be "
            f"{members[wrong].iloc[0]:g}"
        )
    return members.astype("Int32")


def _archived_files(folder: str | Path | None) -> dict[str, str]:
    if folder is None:
        return {}
    listing = list_sources([str(folder)])
    if listing.problems:
        raise UsageError(f"cannot list the spectra in {listing.problems[0]}")
    return {exposure_id(file.source): file.source for file in listing.files}
