"""The keys of a whole table of stars, as columns, so that millions are compared without a loop."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from survey_scorer.stars import names
from survey_scorer.stars.designations import ALREADY_A_KEY
from survey_scorer.stars.list_columns import list_items


def keys_of(table: pd.DataFrame) -> pd.Series:
    """The list of keys of each row: its `names`, or without that column the keys in `star`."""
    if "names" in table:
        return table["names"].reset_index(drop=True)
    return _parse_names(table.reindex(columns=["star"])["star"])


def key_rows(keys: pd.Series) -> pd.DataFrame:
    """Spread a column of lists of keys into a table with one row for each key, in order.

    Its columns are `row` (the position of the key's list), `key` and `identity`.
    """
    key = list_items(keys.reset_index(drop=True))
    rows = key.rename("key").rename_axis("row").reset_index()
    return rows.assign(identity=_identities(rows["key"]))


def written_keys(written: pd.Series) -> pd.DataFrame:
    """Parse a column of names, as they are written, into a table like that of `key_rows`.

    The keys of a list such as `A = B` keep its order. One more column, `text`, has the spelling of
    each key that follows no catalogue.
    """
    written = written.astype("string").reset_index(drop=True).dropna()
    is_key = written.str.fullmatch(ALREADY_A_KEY)
    found = []
    for row, text in zip(written.index[~is_key], written[~is_key].tolist(), strict=True):
        for name in text.split(" = "):
            keys = names.star_keys(name)
            is_free_text = len(keys) == 1 and not names.is_designation(keys[0])
            found += [(row, key, name.strip() if is_free_text else None) for key in keys]
    parsed = pd.DataFrame(found, columns=["row", "key", "text"])
    parsed = parsed.astype({"row": np.intp, "key": "string", "text": "string"})
    unparsed = written[is_key].rename("key").rename_axis("row").reset_index()
    rows = pd.concat([unparsed, parsed], ignore_index=True)
    if len(unparsed) and len(parsed):
        rows = rows.sort_values("row", kind="stable", ignore_index=True)
    return rows.assign(identity=_identities(rows["key"]))


def shared_names(ours: pd.DataFrame, theirs: pd.DataFrame) -> pd.DataFrame:
    """Find the rows of two tables that share an identity, given the `key_rows` of each.

    The result has a row for each pair: `row` is ours and `other` is theirs. The pairs of one of
    our rows come in the order of its keys.
    """
    ours = ours[is_among(ours["identity"], theirs["identity"])]
    theirs = theirs[is_among(theirs["identity"], ours["identity"])]
    pairs = ours.merge(theirs.rename(columns={"row": "other"}), on="identity", how="left")
    return pairs[["row", "other"]].drop_duplicates(ignore_index=True)


def find_by_name(written: pd.Series, stars: pd.DataFrame) -> NDArray[np.intp]:
    """Find stars by name, however it is spelt.

    A star's display name is tried first, then its own keys, and then those of its host.

    Parameters
    ----------
    written
        The names to look for. They may be repeated or missing.
    stars
        A table with `star` and `names`, as `gather_exposures` gives it. If it has the column
        `host_names` of `match_planets`, the aliases in the table of planets are tried too.

    Returns
    -------
    numpy.ndarray
        The position in `stars` for each name, or -1 if no star has the name or several have it.
    """
    spelling, spellings = pd.factorize(written.astype("string").str.strip())
    wanted = pd.Series(spellings)
    keys = key_rows(_parse_names(wanted))
    displayed = stars["star"].astype("string").reset_index(drop=True)
    displayed = displayed[is_among(displayed, wanted)]
    attempts = [
        pd.DataFrame({"row": spellings.get_indexer(displayed), "other": displayed.index}),
        shared_names(keys, key_rows(keys_of(stars))),
    ]
    if "host_names" in stars:
        attempts.append(shared_names(keys, key_rows(stars["host_names"])))

    found = np.full(len(wanted) + 1, -1)  # The last entry is for a missing name.
    for pairs in reversed(attempts):  # An earlier attempt overwrites a later one.
        is_ambiguous = pairs["row"].duplicated(keep=False)
        found[pairs["row"]] = pairs["other"].mask(is_ambiguous, -1)
    return found[spelling]


def is_among(values: pd.Series, others: pd.Series) -> NDArray[np.bool_]:
    """Whether each text is one of `others`. `Series.isin` would make a Python object of each."""
    ours = pa.array(values, pa.large_string())
    theirs = pa.array(others, pa.large_string())
    return np.asarray(pc.is_in(ours, value_set=theirs, skip_nulls=True), dtype=bool)


def _parse_names(written: pd.Series) -> pd.Series:
    """The keys in each name. A spelling that is repeated is parsed once."""
    spelling, spellings = pd.factorize(written.astype("string"))
    keys = [names.star_keys(name) for name in spellings.tolist()]
    keys.append(())  # for a missing name, whose spelling is -1
    return pd.Series(keys, dtype=object).take(spelling).reset_index(drop=True)


def _identities(key: pd.Series) -> pd.Series:
    """The identity of each key. Most keys are their own, so only the others are looked up."""
    identity = key.copy()
    differs = key.str.endswith((" A", " AB")) | key.isin(names.BUILT_IN_ALIASES)
    if differs.any():
        identity[differs] = [names.identity(name) for name in key[differs]]
    return identity
