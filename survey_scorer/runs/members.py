"""Matching a list of files to their spectra, where one file may hold many."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from numpy.typing import NDArray

SEVERAL_SPECTRA, NO_SUCH_MEMBER = "several spectra", "no such member"
#: The index of a spectrum that was not found.
_ABSENT = -1

#: For each member of one file, the index of its row. A file with one row has the member None.
_RowsOfFile = dict[int | None, int]


def choose_spectra(
    found: pd.DataFrame,
    sources: Sequence[str],
    members: Iterable[int | None] | None = None,
    *,
    expand: bool = False,
) -> pd.DataFrame:
    """Pick the rows of `found`, a table like `scores.parquet`, for a list of sources and members.

    A source that holds several spectra and is listed with no member stands for all of them if
    `expand` is set. Otherwise it gets one row that rejects it, since a label is of one star. A
    source that `found` lacks gets a row that has failed.

    Two columns are added: `list_index` is the row's place in `sources`, and `found_index` its
    place in `found`, or -1.
    """
    rows_of_files: defaultdict[str, _RowsOfFile] = defaultdict(dict)
    for index, (source, member) in enumerate(zip(found["source"], found["member"], strict=True)):
        rows_of_files[source][None if pd.isna(member) else int(member)] = index
    was_read = found["flux_digest"].notna().to_numpy()
    wanted = [None] * len(sources) if members is None else members

    chosen: list[tuple[int, str, int | None, int]] = []
    refusals: dict[int, tuple[str, str]] = {}
    for list_index, (source, member) in enumerate(zip(sources, wanted, strict=True)):
        member = None if pd.isna(member) else member
        meant = _rows_meant(rows_of_files[source], member, was_read, expand)
        if not meant and rows_of_files[source]:
            refusals[len(chosen)] = _refusal(member)
        for number, found_index in (meant or {member: _ABSENT}).items():
            chosen.append((list_index, source, number, found_index))

    asked = pd.DataFrame(chosen, columns=["list_index", "source", "member", "found_index"])
    rows = found.reset_index(drop=True).reindex(asked["found_index"]).reset_index(drop=True)
    rows = rows.astype(dict.fromkeys(("status", "cause", "reason"), "string"))
    rows = rows.assign(**asked.astype({"member": "Int32"}))
    rows["status"] = rows["status"].fillna("failed")
    for row, (cause, detail) in refusals.items():
        rows.loc[row, ["status", "cause", "reason"]] = "rejected", cause, f"{cause}: {detail}"
    return rows


def _rows_meant(
    rows: _RowsOfFile, member: int | None, was_read: NDArray[np.bool_], expand: bool
) -> _RowsOfFile:
    """Pick those of a file's rows that one entry of the list stands for."""
    if None in rows:
        # The file has one spectrum, which is member 0, or a row that says why it has none.
        is_another_member = member and was_read[rows[None]]
        if not is_another_member:
            return {None: rows[None]}
    if member in rows:
        return {member: rows[member]}
    if member is None and (expand or len(rows) == 1):
        return rows
    return {}


def _refusal(member: int | None) -> tuple[str, str]:
    """Return the cause and the detail for an entry that means none of its file's spectra."""
    if member is None:
        return SEVERAL_SPECTRA, "say which is meant, in a column `member`"
    return NO_SUCH_MEMBER, f"the file has no spectrum {member}"
