"""The name by which an astronomer would know a star."""

import re

import numpy as np
import pandas as pd

from survey_scorer.stars import names
from survey_scorer.stars.name_keys import key_rows, keys_of

#: The kinds of name, the best known first. A table's title is what it calls the star. A proper name
#: that is only an alias comes after the others, since 51 Peg is better known than Helvetios.
_KINDS = ("title", "Bayer", "Flamsteed", "proper", "planet survey", "HD", "GJ", "HIP", "HR")
#: Every key of one of those kinds matches this, and few others do.
_MAY_BE_FAMILIAR = r"^(?:HD|GJ|HIP|HR) |^\w+ [A-Z][A-Za-z]{1,2}(?: [A-Z]+)?$"
_ALPHA_CENTAURI = {"HD 128620": "alf Cen A", "HD 128621": "alf Cen B", "GJ 551": "Proxima Cen"}


def familiar_names(
    stars: pd.DataFrame,
    titles: pd.Series | None = None,
    aliases: pd.Series | None = None,
    proper_names: pd.Series | None = None,
) -> pd.Series:
    """The best known name of each star, or nothing if that is no better than `star`.

    Parameters
    ----------
    stars
        A table with `star` and `names`, and perhaps the `familiar_name` found so far.
    titles, aliases, proper_names
        For each star, what another table calls it, its keys there, and its proper name there.
    """
    own = stars.reindex(columns=["star", "familiar_name"]).astype("string").reset_index(drop=True)
    offers = [_of_keys(keys_of(stars))]
    if aliases is not None:
        offers.append(_of_keys(aliases))
    if proper_names is not None:
        offers.append(_ranked(proper_names.reset_index(drop=True).dropna(), "proper"))
    # The first of equals is taken, so a newer title comes before the name found so far.
    offers.insert(0, _of_titles(own["familiar_name"]))
    if titles is not None:
        offers.insert(0, _of_titles(titles.reset_index(drop=True)))
    best = pd.concat(offers).sort_values("rank", kind="stable")
    best = best[~best.index.duplicated()]
    star = own["star"][best.index]
    star = star[star.ne(best["name"]).fillna(True)]
    present = _of_titles(star)["rank"].reindex(star.index, fill_value=len(_KINDS))
    better = star.index[best["rank"][star.index] < present]
    return best["name"][better].reindex(own.index).set_axis(stars.index)


def _of_keys(keys: pd.Series) -> pd.DataFrame:
    rows = key_rows(keys).set_index("row").rename_axis(None)
    built_in = rows["identity"][rows["identity"].isin(_ALPHA_CENTAURI)].map(_ALPHA_CENTAURI)
    found = rows["key"][rows["key"].str.contains(_MAY_BE_FAMILIAR)]
    kinds = [names.catalogue(key) if names.is_designation(key) else "" for key in found]
    return pd.concat([_ranked(built_in, "title"), _ranked(found, kinds)])


def _of_titles(titles: pd.Series) -> pd.DataFrame:
    titles = titles.astype("string").dropna()
    titles = titles[~titles.str.contains(r"\d{7}|J\d{4}")]  # which spares a survey the loop
    described = [_describe(title) for title in titles]
    shown = pd.Series([name for name, _ in described], titles.index)
    return _ranked(shown, [kind for _, kind in described])


def _describe(title: str) -> tuple[str, str]:
    """A title as it is shown, and its kind."""
    key = names.star_key(title)
    if key is None or not names.is_designation(key):
        title = title.removeprefix("NAME").strip()
        is_proper = key is not None and re.fullmatch(r"[A-Z][a-z]+[A-Za-z' ]*", title)
        return title, "title" if is_proper else ""
    kind = names.catalogue(key)
    if kind in ("Bayer", "Flamsteed"):
        return key, "title"
    return key, "planet survey" if kind in names.PLANET_SURVEYS else kind


def _ranked(shown: pd.Series, kinds: str | list[str]) -> pd.DataFrame:
    """The names that are of one of `_KINDS`, with their places in it."""
    rank = pd.Index(_KINDS).get_indexer([kinds] * len(shown) if isinstance(kinds, str) else kinds)
    offers = pd.DataFrame({"name": shown.astype("string"), "rank": np.asarray(rank, dtype=int)})
    return offers[offers["rank"] >= 0]
