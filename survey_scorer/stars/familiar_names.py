"""Chooses the name by which an astronomer would know a star, such as tau Cet for HD 10700."""

import re

import numpy as np
import pandas as pd

from survey_scorer.stars import names
from survey_scorer.stars.name_keys import key_rows, keys_of

#: The kinds of name, the best known first. A "main" name is a proper, Bayer or Flamsteed name that
#: a table uses as the star's own. A proper name that is only an alias comes after the other two,
#: since 51 Peg is better known than Helvetios.
_KINDS = ("main", "Bayer", "Flamsteed", "proper", "planet survey", "HD", "GJ", "HIP", "HR")
#: Every key of one of those kinds matches this, and few others do.
_MAY_BE_FAMILIAR = r"^(?:HD|GJ|HIP|HR) |^\w+ [A-Z][A-Za-z]{1,2}(?: [A-Z]+)?$"
#: A survey's long numbers and positions are familiar to nobody.
_SURVEY_NAME = r"\d{7}|J\d{4}"
_ALPHA_CENTAURI = {"HD 128620": "alf Cen A", "HD 128621": "alf Cen B", "GJ 551": "Proxima Cen"}


def familiar_names(
    stars: pd.DataFrame,
    main_names: pd.Series | None = None,
    aliases: pd.Series | None = None,
    proper_names: pd.Series | None = None,
) -> pd.Series:
    """The best known name of each star. It is missing where that is no better than `star`.

    Parameters
    ----------
    stars
        A table with `star` and `names`, and perhaps the `familiar_name` found so far.
    main_names, aliases, proper_names
        For each star, what another table calls it, its keys there, and its proper name there.
    """
    own = stars.reindex(columns=["star", "familiar_name"]).astype("string").reset_index(drop=True)
    # Of two names of one kind, the earlier in this list is taken.
    choices = []
    if main_names is not None:
        choices.append(_from_main_names(main_names.reset_index(drop=True)))
    choices.append(_from_main_names(own["familiar_name"]))
    choices.append(_from_keys(keys_of(stars)))
    if aliases is not None:
        choices.append(_from_keys(aliases))
    if proper_names is not None:
        choices.append(_ranked(proper_names.reset_index(drop=True).dropna(), "proper"))
    best = pd.concat(choices).sort_values("rank", kind="stable")
    best = best[~best.index.duplicated()]

    displayed = own["star"][best.index]
    displayed = displayed[displayed.ne(best["name"]).fillna(True)]
    displayed_rank = _from_main_names(displayed)["rank"]
    displayed_rank = displayed_rank.reindex(displayed.index, fill_value=len(_KINDS))
    improved = displayed.index[best["rank"][displayed.index] < displayed_rank]
    return best["name"][improved].reindex(own.index).set_axis(stars.index)


def _from_keys(keys: pd.Series) -> pd.DataFrame:
    """The familiar names among each star's keys, as `_ranked` gives them."""
    rows = key_rows(keys).set_index("row").rename_axis(None)
    built_in = rows["identity"][rows["identity"].isin(_ALPHA_CENTAURI)].map(_ALPHA_CENTAURI)
    found = rows["key"][rows["key"].str.contains(_MAY_BE_FAMILIAR)]
    kinds = [names.catalogue(key) if names.is_designation(key) else "" for key in found]
    return pd.concat([_ranked(built_in, "main"), _ranked(found, kinds)])


def _from_main_names(written: pd.Series) -> pd.DataFrame:
    """The familiar names among those that a table calls its stars, as `_ranked` gives them."""
    written = written.astype("string").dropna()
    written = written[~written.str.contains(_SURVEY_NAME)]  # A survey then takes no loop.
    classified = [_classify(name) for name in written]
    shown = pd.Series([name for name, _ in classified], written.index)
    return _ranked(shown, [kind for _, kind in classified])


def _classify(main_name: str) -> tuple[str, str]:
    """The form in which a table's main name for a star is shown, and its kind."""
    key = names.star_key(main_name)
    if key is None or not names.is_designation(key):
        shown = main_name.removeprefix("NAME").strip()
        is_proper = key is not None and re.fullmatch(r"[A-Z][a-z]+[A-Za-z' ]*", shown)
        return shown, "main" if is_proper else ""
    kind = names.catalogue(key)
    if kind in ("Bayer", "Flamsteed"):
        return key, "main"
    return key, "planet survey" if kind in names.PLANET_SURVEYS else kind


def _ranked(shown: pd.Series, kinds: str | list[str]) -> pd.DataFrame:
    """A table of the names that are of one of `_KINDS`, with each one's place there as `rank`."""
    if isinstance(kinds, str):
        kinds = [kinds] * len(shown)
    rank = np.asarray(pd.Index(_KINDS).get_indexer(kinds), dtype=int)
    choices = pd.DataFrame({"name": shown.astype("string"), "rank": rank})
    return choices[choices["rank"] >= 0]
