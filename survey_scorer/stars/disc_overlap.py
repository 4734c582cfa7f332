"""Finds which of millions of discs on the sky overlap."""

from collections.abc import Iterable
from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

#: Discs are searched in classes, in each of which the radii differ by less than this factor.
_CLASS_FACTOR = 4.0


class Discs(NamedTuple):
    """Some discs on the sky, as arrays with one entry for each."""

    owner: NDArray[np.uint64]
    """The id of the thing that the disc lies around."""
    centre: NDArray[np.float32]
    """The centres (n, 3), from `sky_vectors`."""
    radius: NDArray[np.float32]
    """The radius in arcsec, which must be at least 4."""

    def where(self, rows: NDArray[Any]) -> "Discs":
        """The discs that a mask or an array of positions selects."""
        return Discs(self.owner[rows], self.centre[rows], self.radius[rows])


class _SizeClass(NamedTuple):
    """Discs of about one radius, and the tree in which their centres are searched."""

    discs: Discs
    tree: Any
    is_exclusive: bool


def concatenate_discs(parts: Iterable[Discs]) -> Discs:
    """Put several sets of discs into one."""
    owners, centres, radii = zip(*parts, strict=True)
    return Discs(np.concatenate(owners), np.concatenate(centres), np.concatenate(radii))


def overlapping(discs: Discs, is_exclusive: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Find pairs (n, 2) of owners that connect all the discs that overlap, directly or in a chain.

    A few discs that only nearly overlap are connected too. Two discs that are both marked in
    `is_exclusive` need not be connected, however close they are.
    """
    from scipy.spatial import KDTree

    exponents = (np.log(discs.radius) / np.log(_CLASS_FACTOR)).astype(np.int8)
    class_of_disc = 2 * exponents + is_exclusive
    pairs, classes = [np.empty((0, 2), np.uint64)], []
    for number in pd.unique(class_of_disc).tolist():
        exponent, exclusive = divmod(number, 2)
        members = discs.where(class_of_disc == number)
        members, in_same_cube = _thin(members, arcsec=_CLASS_FACTOR**exponent / 2)
        tree = KDTree(members.centre, balanced_tree=False, compact_nodes=False)
        classes.append(_SizeClass(members, tree, bool(exclusive)))
        pairs.append(in_same_cube)
    for first, second in combinations_with_replacement(classes, 2):
        if not (first.is_exclusive and second.is_exclusive):
            pairs.append(_overlaps_between(first, second))
    return np.concatenate(pairs)


def _overlaps_between(first: _SizeClass, second: _SizeClass) -> NDArray[np.uint64]:
    """The owners (n, 2) of the discs of two classes that overlap. The two may be one class."""
    ones, others = first.discs, second.discs
    reach = ones.radius.max() + others.radius.max()
    if first is second:
        one, other = first.tree.query_pairs(reach, output_type="ndarray").T
    else:
        near = first.tree.sparse_distance_matrix(second.tree, reach, output_type="ndarray")
        one, other = near["i"], near["j"]
    apart = np.linalg.norm(ones.centre[one] - others.centre[other], axis=1)
    touch = apart <= ones.radius[one] + others.radius[other]
    return np.stack([ones.owner[one[touch]], others.owner[other[touch]]], axis=1)


def _thin(discs: Discs, arcsec: float) -> tuple[Discs, NDArray[np.uint64]]:
    """Keep one disc in each cube of this size, widened to cover the others, and pair their owners.

    Otherwise a thousand spectra of one place would make a million pairs. The discs come in the
    order of their cubes, in which a tree is built and searched much faster.
    """
    cube = np.zeros(len(discs.owner), np.int64)
    for axis in discs.centre.T:
        cube = (cube << 20) + np.floor(axis / arcsec).astype(np.int64)
    order = cube.argsort()
    discs = discs.where(order)
    is_first = np.diff(cube[order], prepend=cube.min() - 1) != 0
    kept, others = discs.where(is_first), discs.where(~is_first)
    kept_of_other = is_first.cumsum()[~is_first] - 1
    cover = np.linalg.norm(others.centre - kept.centre[kept_of_other], axis=1) + others.radius
    np.maximum.at(kept.radius, kept_of_other, cover)
    return kept, np.stack([kept.owner[kept_of_other], others.owner], axis=1)
