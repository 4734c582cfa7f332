"""The names of a whole table of stars as arrays, so that millions are compared without a loop."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from survey_scorer.stars import names
from survey_scorer.stars.list_columns import list_items


def keys_of(table: pd.DataFrame) -> pd.Series:
    """The keys of each star: its `names`, or without that column those in `star`."""
    if "names" in table:
        return table["names"].reset_index(drop=True)
    return parse_names(table.reindex(columns=["star"])["star"])


def parse_names(written: pd.Series) -> pd.Series:
    """The keys in each name. A spelling that is repeated is parsed once."""
    spelling, spellings = pd.factorize(written.astype("string"))
    keys = pd.Series([*map(names.star_keys, spellings.tolist()), ()], dtype=object)
    return keys.take(spelling).reset_index(drop=True)


def key_rows(keys: pd.Series) -> pd.DataFrame:
    """A row for each key in some lists, in order: `row` (its list's), `key` and `identity`."""
    key = list_items(keys.reset_index(drop=True))
    rows = key.rename("key").rename_axis("row").reset_index()
    return rows.assign(identity=_identities(rows["key"]))


def written_keys(written: pd.Series) -> pd.DataFrame:
    """As `key_rows`, for names as they are written. A list such as `A = B` keeps its order.

    The column `text` has the spelling of each key that follows no catalogue.
    """
    written = written.astype("string").reset_index(drop=True).dropna()
    is_key = written.str.fullmatch(names.OWN_KEY)
    parsed = []
    for row, listed in zip(written.index[~is_key], written[~is_key].tolist(), strict=True):
        for name in listed.split(" = "):
            keys = names.star_keys(name)
            is_free = len(keys) == 1 and not names.is_designation(keys[0])
            parsed += [(row, key, name.strip() if is_free else None) for key in keys]
    others = pd.DataFrame(parsed, columns=["row", "key", "text"])
    others = others.astype({"row": np.intp, "key": "string", "text": "string"})
    own = written[is_key].rename("key").rename_axis("row").reset_index()
    rows = pd.concat([own, others], ignore_index=True)
    if len(own) and len(others):
        rows = rows.sort_values("row", kind="stable", ignore_index=True)
    return rows.assign(identity=_identities(rows["key"]))


def _identities(key: pd.Series) -> pd.Series:
    identity = key.copy()
    special = key.str.endswith((" A", " AB")) | key.isin(names.BUILT_IN_ALIASES)
    if special.any():
        identity[special] = [names.identity(name) for name in key[special]]
    return identity


def shared_names(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """The pairs of `row` and `other` that share a name, from two tables of `key_rows`.

    The pairs of a row come in the order of its keys.
    """
    ours = ours[is_among(ours["identity"], theirs["identity"])]
    theirs = theirs[is_among(theirs["identity"], ours["identity"])]
    pairs = ours.merge(theirs.rename(columns={"row": "other"}), on="identity", how="left")
    return pairs[["row", "other"]].drop_duplicates(ignore_index=True)


def find_by_name(written: pd.Series, stars: pd.DataFrame) -> NDArray[np.intp]:
    """Find stars by name, however it is spelt.

    Parameters
    ----------
    written
        The names to look for. They may be repeated or missing.
    stars
        A table with `star` and `names`, as `gather_exposures` gives it. If it has the column
        `host_names` of `match_planets`, the aliases in the table of planets are tried too.

    Returns
    -------
    The position in `stars` for each name, or -1 if no star has the name or several have it.
    """
    spelling, spellings = pd.factorize(written.astype("string").str.strip())
    wanted = pd.Series(spellings)
    keys = key_rows(parse_names(wanted))
    titles = stars["star"].astype("string").reset_index(drop=True)
    titles = titles[is_among(titles, wanted)]
    attempts = [
        pd.DataFrame({"row": spellings.get_indexer(titles), "other": titles.index}),
        shared_names(keys, key_rows(keys_of(stars))),
    ]
    if "host_names" in stars:
        attempts.append(shared_names(keys, key_rows(stars["host_names"])))
    found = np.full(len(wanted) + 1, -1)
    for pairs in reversed(attempts):  # so that an earlier attempt has the last word
        found[pairs["row"]] = pairs["other"].mask(pairs["row"].duplicated(keep=False), -1)
    return found[spelling]


def is_among(values: pd.Series, others: pd.Series) -> NDArray[np.bool_]:
    """As `Series.isin`, which makes a Python object of each of `others`."""
    ours, theirs = (pa.array(texts, pa.large_string()) for texts in (values, others))
    return np.asarray(pc.is_in(ours, value_set=theirs, skip_nulls=True), dtype=bool)
