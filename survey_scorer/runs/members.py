"""Finding the spectra that a list means, where a file may hold many."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import pandas as pd

SEVERAL_SPECTRA, NO_SUCH_MEMBER = "several spectra", "no such member"


def choose_spectra(
    found: pd.DataFrame,
    sources: Sequence[str],
    members: Iterable[int | None] | None = None,
    *,
    expand: bool = False,
) -> pd.DataFrame:
    """The rows of `found`, a table like `scores.parquet`, for a list of sources and members.

    A source that holds several spectra and is listed with no member stands for all of them if
    `expand` is set. Otherwise it gets one row that rejects it, since a label is of one star.
    Two columns are added: `turn`, the place in the list, and `place`, that in `found` or -1.
    """
    places: defaultdict[str, dict[int | None, int]] = defaultdict(dict)
    for place, (source, member) in enumerate(zip(found["source"], found["member"], strict=True)):
        places[source][None if pd.isna(member) else int(member)] = place
    wanted = [None] * len(sources) if members is None else members
    was_read = found["flux_digest"].notna().to_numpy()
    chosen: list[tuple[int, str, int | None, int]] = []
    refused: dict[int, tuple[str, str]] = {}
    for turn, (source, member) in enumerate(zip(sources, wanted, strict=True)):
        own, member = places[source], None if pd.isna(member) else member
        if None in own and not (member and was_read[own[None]]):
            chosen.append((turn, source, None, own[None]))  # the file's one spectrum, or its fault
        elif member in own:
            chosen.append((turn, source, member, own[member]))
        elif member is None and own and (expand or len(own) == 1):
            chosen += [(turn, source, number, place) for number, place in own.items()]
        else:
            if own:
                refused[len(chosen)] = _refusal(member)
            chosen.append((turn, source, member, -1))
    asked = pd.DataFrame(chosen, columns=["turn", "source", "member", "place"])
    rows = found.reset_index(drop=True).reindex(asked["place"]).reset_index(drop=True)
    rows = rows.astype(dict.fromkeys(("status", "cause", "reason"), "string"))
    rows = rows.assign(**asked.astype({"member": "Int32"}), status=rows["status"].fillna("failed"))
    for row, (cause, detail) in refused.items():
        rows.loc[row, ["status", "cause", "reason"]] = "rejected", cause, f"{cause}: {detail}"
    return rows


def _refusal(member: int | None) -> tuple[str, str]:
    if member is None:
        return SEVERAL_SPECTRA, "say which is meant, in a column `member`"
    return NO_SUCH_MEMBER, f"the file has no spectrum {member}"
