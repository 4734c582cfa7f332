"""Sets of spectra that are each of one star, and the first such sets, which their names give."""

from collections import defaultdict

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from survey_scorer.stars import names
from survey_scorer.stars.name_comparison import are_different_stars


class Groups:
    """Disjoint sets of spectra, each with its names, that refuse to hold two different stars."""

    def __init__(self, keys: list[list[str]]) -> None:
        self._parent = np.arange(len(keys))
        self.keys = keys
        """The keys of each group, best first. A list is replaced when it grows, never changed."""
        self.doubtful: set[int] = set()

    def __len__(self) -> int:
        return len(self._parent)

    def add(self, count: int) -> NDArray[np.intp]:
        """Make so many groups that have no name."""
        added = np.arange(len(self), len(self) + count)
        self._parent = np.append(self._parent, added)
        self.keys += [[] for _ in added]
        return added

    def root(self, group: int) -> int:
        """The group that this one has become a part of."""
        parent = self._parent
        while parent[group] != group:
            parent[group] = parent[parent[group]]
            group = parent[group]
        return int(group)

    def roots(self, groups: NDArray[np.intp]) -> NDArray[np.intp]:
        """As `root`, and -1 stays -1."""
        while (self._parent[self._parent] != self._parent).any():
            self._parent = self._parent[self._parent]
        return np.append(self._parent, -1)[groups]

    def join(self, kept: int, other: int) -> bool:
        """Make one group of two, unless their names forbid it. Says whether they are one now."""
        kept, other = self.root(kept), self.root(other)
        if kept != other:
            if are_different_stars(self.keys[kept], self.keys[other]):
                return False
            self._parent[other] = kept
            self.keys[kept] = sorted({*self.keys[kept], *self.keys[other]}, key=names.preference)
        return True


def group_names(keys: pd.DataFrame, spellings: int) -> tuple[Groups, NDArray[np.intp]]:
    """Join the names that some spellings share, given the table of `written_keys`.

    Gives the groups, and the group of each spelling or -1, with one more -1 at the end.
    """
    distinct = keys.drop_duplicates("key").sort_values("key")
    number, identities = pd.factorize(distinct["identity"])
    is_first = ~pd.Series(number).duplicated().to_numpy()
    known_as = distinct["key"][is_first].to_numpy(object)[:, None].tolist()
    for group, key in zip(number[~is_first], distinct["key"][~is_first], strict=True):
        known_as[group] = sorted([*known_as[group], key], key=names.preference)
    groups = Groups(known_as)

    identity = pd.factorize(keys["identity"])[0]
    group_of_identity = np.empty(len(identities), dtype=np.intp)
    group_of_identity[identity[distinct.index]] = number
    keys = keys.assign(group=group_of_identity[identity])
    lists = defaultdict(list)
    several = keys.loc[keys["row"].duplicated(keep=False), ["row", "key", "group"]]
    for row, key, group in several.itertuples(index=False):
        lists[row].append((key, group))
    # Where the names in a list contradict each other, the first one written decides.
    for (_, first), *others in sorted(lists.values()):
        for _, other in others:
            if not groups.join(first, other):
                groups.doubtful.add(first)

    firsts = keys.drop_duplicates("row")
    of_spelling = np.full(spellings + 1, -1)
    of_spelling[firsts["row"]] = firsts["group"]
    return groups, groups.roots(of_spelling)
