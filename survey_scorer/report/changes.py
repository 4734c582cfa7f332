"""What differs between two tables of candidates."""

import numpy as np
import pandas as pd

from survey_scorer.targets.joining import find_stars

#: A smaller change of score is rounding, or another device's arithmetic.
_SAME_SCORE = 5e-4


def compare_candidates(candidates: pd.DataFrame, previous: pd.DataFrame) -> pd.DataFrame:
    """`previous_rank`, `previous_score` and `change` for each candidate.

    The change is `new`, `now a known host`, `now ranked`, `no longer ranked`, `up`, `down` or
    empty. A star that others have merely pushed down the list has not changed.
    """
    found = find_stars(candidates, previous[["names", "ra", "dec"]])
    same_name = pd.Index(previous["star"]).get_indexer_for(candidates["star"])
    match = np.where(same_name >= 0, same_name, found["match"].mask(found["doubtful"], -1))
    before = previous.reset_index(drop=True).reindex(match).set_axis(candidates.index)
    rise = candidates["score"] - before["score"]
    ranked, was_ranked = candidates["rank"].notna(), before["rank"].notna()
    changes = {
        "new": pd.Series(match < 0),
        "now a known host": (candidates["known_host"] & ~before["known_host"]).fillna(False),
        "now ranked": ranked & ~was_ranked,
        "no longer ranked": was_ranked & ~ranked,
        "up": ranked & (rise > _SAME_SCORE),
        "down": ranked & (rise < -_SAME_SCORE),
    }
    change = np.select([test.to_numpy(bool) for test in changes.values()], [*changes], "")
    return pd.DataFrame(
        {"previous_rank": before["rank"], "previous_score": before["score"], "change": change}
    )
