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
from survey_scorer.tables import (
    ALIASES,
    booleans,
    optional_numbers,
    positions,
    read_table,
    refuse_rows,
)

#: The stellar parameters that a label table may give.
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
    """Read a table that lists spectra, with or without labels.

    Only the column `path` need be there, and it is relative to the table. An ESO archive id in
    its place means the file of that id under the folder `spectra`, or else the archive's own.

    The result has `source`, `member` (which spectrum is meant in a file of many), `star`,
    `instrument`, `host`, `ra`, `dec`, `teff`, `logg` and `feh`, and `feh_from` if the table has it.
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
    rows.insert(1, "member", _members(given))
    rows["host"] = booleans(given, "host") if "host" in given else pd.NA
    rows["ra"], rows["dec"] = positions(given)
    for name in PARAMETERS:
        values = optional_numbers(given, name)
        rows[name] = np.where(np.isfinite(values), values, np.nan)
    if FEH_FROM in given:
        rows[FEH_FROM] = given[FEH_FROM].astype("string")
    return rows.astype({"host": "boolean"}).reset_index(drop=True)


def read_labels(table: str | Path, spectra: str | Path | None = None) -> pd.DataFrame:
    """Read a table as `read_spectrum_list` does, and refuse it unless it has both labels."""
    labels = read_spectrum_list(table, spectra)
    given = labels["host"].dropna()
    if given.empty:
        raise UsageError(f"{table} has no labels: it needs a column `host`, of yes and no")
    if given.nunique() == 1:
        kind = "hosts" if given.iloc[0] else "non-hosts"
        raise UsageError(f"{table} has one class only: all its labelled spectra are of {kind}")
    return labels


def _members(given: pd.DataFrame) -> pd.Series:
    """The column `member` as whole numbers, which are missing where the table gives none."""
    members = optional_numbers(given, "member")
    wrong = members.notna() & ~(members.between(0, 2**31 - 1) & (members % 1 == 0))
    refuse_rows(given, "member", wrong, "`member` counts a file's spectra from 0")
    return members.astype("Int32")


def _archived_files(folder: str | Path | None) -> dict[str, str]:
    """The source of each file under a folder, by its archive id."""
    if folder is None:
        return {}
    listing = list_sources([str(folder)])
    if listing.problems:
        raise UsageError(f"cannot list the spectra in {listing.problems[0]}")
    return {exposure_id(file.source): file.source for file in listing.files}
