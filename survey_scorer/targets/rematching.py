"""Matching stars to the known planets again, once a joined table has said more about them."""

import pandas as pd

from survey_scorer.results.output import Output
from survey_scorer.stars import names
from survey_scorer.stars.matching import match_stars
from survey_scorer.stars.planets import match_planets
from survey_scorer.targets.candidates import known_as, remembered_planets
from survey_scorer.targets.schema import STAR_FLAGS

#: The columns that a new match replaces, with the flags that it sets.
_COLUMNS = ("known_host", "known_giant", "known_planets", "host_name")
#: The columns that it fills where they are empty.
_COMPLETED = ("familiar_name", "vmag")


def match_planets_again(
    stars: pd.DataFrame, joined_name: pd.Series, placed: pd.Series, output: Output
) -> pd.DataFrame:
    """`stars`, changed where a new position or name decides a doubt or reveals a host.

    `joined_name` has a row for each star whose match to the joined table is sure, and `placed`
    tells which stars have their position from that table.
    """
    changed = _with_news(stars.loc[joined_name.index], joined_name, placed)
    hosts = remembered_planets(output) if len(changed) else None
    if hosts is None:
        return stars
    described = changed.reset_index(drop=True)
    found = match_planets(described, hosts).set_axis(changed.index)
    # The run knew each star's dates and neighbours too, so only a name can overrule its match.
    found = found[match_stars(described, hosts)["by_name"].to_numpy() | placed[found.index]]

    stars = stars.copy()
    for name in found.columns.intersection(_COLUMNS):
        kept = stars[name].drop(found.index)
        stars[name] = pd.concat([kept, found[name].astype(kept.dtype)])
    for name in found.columns.intersection(_COMPLETED):
        stars[name] = stars[name].fillna(found[name].astype(stars[name].dtype))
    raised = found.filter(STAR_FLAGS).astype(bool)
    flags = stars["quality_flags"].to_numpy(copy=True)
    for row, is_raised in zip(stars.index.get_indexer(found.index), raised.to_numpy(), strict=True):
        others = [flag for flag in flags[row] if flag not in raised]
        flags[row] = [*others, *raised.columns[is_raised]]
    return stars.assign(quality_flags=flags)


def _with_news(stars: pd.DataFrame, joined_name: pd.Series, placed: pd.Series) -> pd.DataFrame:
    """Those that are not known hosts and have gained something, as `match_planets` takes them."""
    stars = stars[~stars["known_host"].fillna(False).astype(bool)]
    own = known_as(stars)
    keys = [
        list(dict.fromkeys([*old, *filter(names.is_designation, names.star_keys(name))]))
        for old, name in zip(own, joined_name[stars.index], strict=True)
    ]
    renamed = [len(new) > len(set(old)) for new, old in zip(keys, own, strict=True)]
    conflict = ["name_conflict" in flags for flags in stars["quality_flags"]]
    described = stars[["star", "ra", "dec"]].assign(names=keys, name_conflict=conflict)
    return described[placed[stars.index] | pd.Series(renamed, stars.index, dtype=bool)]
