"""Groups of spectra that are each of one star, and the first such groups, which names give."""

from collections import defaultdict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.stars import names
from survey_scorer.stars.name_comparison import are_different_stars


class Groups:
    """Numbered groups that can be joined, unless their names say that they are different stars.

    It is a union-find structure: a group that has been joined to another points towards it.
    """

    def __init__(self, keys: list[list[str]]) -> None:
        self._parent = np.arange(len(keys))
        self.keys = keys
        """The keys of each group, best first. A list is replaced when it grows, never changed."""
        self.doubtful: set[int] = set()
        """The groups that may hold another star's spectra, or lack some of their own."""

    def __len__(self) -> int:
        return len(self._parent)

    def add(self, count: int) -> NDArray[np.intp]:
        """Add so many groups that have no name, and return their numbers."""
        added = np.arange(len(self), len(self) + count)
        self._parent = np.append(self._parent, added)
        self.keys += [[] for _ in added]
        return added

    def root(self, group: int) -> int:
        """The group that this one has become a part of, which may be itself."""
        parent = self._parent
        while parent[group] != group:
            parent[group] = parent[parent[group]]
            group = parent[group]
        return int(group)

    def roots(self, groups: NDArray[np.intp]) -> NDArray[np.intp]:
        """The `root` of each of many groups. A -1, for no group, stays -1."""
        while (self._parent[self._parent] != self._parent).any():
            self._parent = self._parent[self._parent]
        return np.append(self._parent, -1)[groups]

    def join(self, kept: int, other: int) -> bool:
        """Make one group of two, unless their names forbid it. Return whether they are one now."""
        kept, other = self.root(kept), self.root(other)
        if kept != other:
            if are_different_stars(self.keys[kept], self.keys[other]):
                return False
            self._parent[other] = kept
            self.keys[kept] = sorted({*self.keys[kept], *self.keys[other]}, key=names.preference)
        return True


def group_names(keys: pd.DataFrame, n_spellings: int) -> tuple[Groups, NDArray[np.intp]]:
    """Make a group for each identity, and join those that one spelling names together.

    `keys` is what `written_keys` gives for the distinct spellings. It returns the groups, and the
    group of each spelling, which is -1 if it has no key. One more -1 ends that array, so that the
    code that `pandas.factorize` gives to a missing name finds no group either.
    """
    groups, group_of_key = _group_for_each_identity(keys)
    keys = keys.assign(group=group_of_key)
    _join_names_written_together(groups, keys)

    first_keys = keys.drop_duplicates("row")
    of_spelling = np.full(n_spellings + 1, -1)
    of_spelling[first_keys["row"]] = first_keys["group"]
    return groups, groups.roots(of_spelling)


def _group_for_each_identity(keys: pd.DataFrame) -> tuple[Groups, NDArray[np.intp]]:
    """The groups, numbered in the order of their keys, and the group of each row of `keys`."""
    distinct = keys.drop_duplicates("key").sort_values("key")
    group, identities = pd.factorize(distinct["identity"])
    # Nearly every group has one key, so only the further keys take a loop.
    is_first = ~pd.Series(group).duplicated().to_numpy()
    keys_of_group = distinct["key"][is_first].to_numpy(object)[:, None].tolist()
    for number, key in zip(group[~is_first], distinct["key"][~is_first], strict=True):
        keys_of_group[number] = sorted([*keys_of_group[number], key], key=names.preference)

    identity = pd.factorize(keys["identity"])[0]
    group_of_identity = np.empty(len(identities), dtype=np.intp)
    group_of_identity[identity[distinct.index]] = group
    return Groups(keys_of_group), group_of_identity[identity]


def _join_names_written_together(groups: Groups, keys: pd.DataFrame) -> None:
    """Join the groups of the keys that share a spelling, as those in `HD18884_alphaCet` do."""
    of_spelling = defaultdict(list)
    several = keys.loc[keys["row"].duplicated(keep=False), ["row", "key", "group"]]
    for row, key, group in several.itertuples(index=False):
        of_spelling[row].append((key, group))
    # Sorting makes the result independent of the order of the spectra.
    for together in sorted(of_spelling.values()):
        # Where the names contradict each other, the first one written decides.
        first, *others = [group for _, group in together]
        for other in others:
            if not groups.join(first, other):
                groups.doubtful.add(first)
