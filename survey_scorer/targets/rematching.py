"""Matches stars to the known planets again, once a joined table has said more about them."""

import pandas as pd

from survey_scorer.results.output import Output
from survey_scorer.stars import names
from survey_scorer.stars.matching import match_stars
from survey_scorer.stars.planets import match_planets
from survey_scorer.targets.candidates import known_as
from survey_scorer.targets.schema import PLANET_COLUMNS, STAR_FLAGS
from survey_scorer.targets.user_tables import remembered_planets

#: The columns that a new match fills where they are empty.
_COMPLETED = ("familiar_name", "vmag")


def match_planets_again(
    stars: pd.DataFrame, joined_name: pd.Series, placed: pd.Series, output: Output
) -> pd.DataFrame:
    """Update the candidates for which a new position or name decides a doubt or reveals a host.

    Parameters
    ----------
    stars
        Rows of `candidates.parquet`, with the positions that the joined table gave them.
    joined_name
        That table's name for each star whose match to it is sure, under the index of `stars`.
    placed
        Whether each star has its position from that table.
    output
        The folder whose tables of planets are used.
    """
    changed = _with_new_name_or_position(stars.loc[joined_name.index], joined_name, placed)
    hosts = remembered_planets(output) if len(changed) else None
    if hosts is None:
        return stars
    described = changed.reset_index(drop=True)
    found = match_planets(described, hosts).set_axis(changed.index)
    # The run knew each star's dates and neighbours too, so only a name can overrule its match.
    by_name = match_stars(described, hosts)["by_name"].to_numpy()
    found = found[by_name | placed[found.index]]

    stars = stars.copy()
    for name in PLANET_COLUMNS:
        kept = stars[name].drop(found.index)
        stars[name] = pd.concat([kept, found[name].astype(kept.dtype)])
    for name in _COMPLETED:
        stars[name] = stars[name].fillna(found[name].astype(stars[name].dtype))
    raised = found.filter(STAR_FLAGS).astype(bool)
    flags = stars["quality_flags"].to_numpy(copy=True)
    for row, is_raised in zip(stars.index.get_indexer(found.index), raised.to_numpy(), strict=True):
        unrelated = [flag for flag in flags[row] if flag not in raised.columns]
        flags[row] = [*unrelated, *raised.columns[is_raised]]
    return stars.assign(quality_flags=flags)


def _with_new_name_or_position(
    stars: pd.DataFrame, joined_name: pd.Series, placed: pd.Series
) -> pd.DataFrame:
    """The stars that are not known hosts and have gained either, as `match_planets` takes them."""
    stars = stars[~stars["known_host"].fillna(False).astype(bool)]
    keys, has_new_name = [], []
    for own, name in zip(known_as(stars), joined_name[stars.index], strict=True):
        gained = [key for key in names.star_keys(name) if names.is_designation(key)]
        keys.append(list(dict.fromkeys([*own, *gained])))
        has_new_name.append(not set(gained) <= set(own))
    conflict = ["name_conflict" in flags for flags in stars["quality_flags"]]
    described = stars[["star", "ra", "dec"]].assign(names=keys, name_conflict=conflict)
    return described[placed[stars.index] | pd.Series(has_new_name, stars.index, dtype=bool)]
