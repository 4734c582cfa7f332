"""Which of millions of discs on the sky overlap."""

from itertools import combinations_with_replacement
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

#: Discs are searched in classes, in each of which the radii differ by less than this factor.
_CLASS_FACTOR = 4.0


class Discs(NamedTuple):
    owner: NDArray[np.uint64]
    centre: NDArray[np.float32]
    """(n, 3), from `sky_vectors`."""
    radius: NDArray[np.float32]
    """In arcsec, and at least 4."""

    def where(self, rows: NDArray[Any]) -> "Discs":
        return Discs(*(values[rows] for values in self))


def overlapping(discs: Discs, aloof: NDArray[np.bool_]) -> NDArray[np.uint64]:
    """Pairs (n, 2) of owners, which connect the discs that overlap and a few that nearly do.

    Two discs that are both `aloof` need not be connected.
    """
    from scipy.spatial import KDTree

    kind = 2 * (np.log(discs.radius) / np.log(_CLASS_FACTOR)).astype(np.int8) + aloof
    pairs, classes = [np.empty((0, 2), np.uint64)], []
    for number in pd.unique(kind).tolist():
        exponent, is_aloof = divmod(number, 2)
        thinned, same_cell = _thin(discs.where(kind == number), _CLASS_FACTOR**exponent / 2)
        tree = KDTree(thinned.centre, balanced_tree=False, compact_nodes=False)
        classes.append((thinned, tree, is_aloof))
        pairs.append(same_cell)
    for first, second in combinations_with_replacement(classes, 2):
        (ones, tree, is_aloof), (others, other_tree, is_other_aloof) = first, second
        if is_aloof and is_other_aloof:
            continue
        reach = ones.radius.max() + others.radius.max()
        if tree is other_tree:
            one, other = tree.query_pairs(reach, output_type="ndarray").T
        else:
            near = tree.sparse_distance_matrix(other_tree, reach, output_type="ndarray")
            one, other = near["i"], near["j"]
        apart = np.linalg.norm(ones.centre[one] - others.centre[other], axis=1)
        touch = apart <= ones.radius[one] + others.radius[other]
        pairs.append(np.stack([ones.owner[one[touch]], others.owner[other[touch]]], axis=1))
    return np.concatenate(pairs)


def _thin(discs: Discs, arcsec: float) -> tuple[Discs, NDArray[np.uint64]]:
    """Keep one disc in each cube of this size, widened to cover the others, and pair their owners.

    Otherwise a thousand spectra of one place would make a million pairs. The discs come in the
    order of their cubes, in which a tree is built and searched much faster.
    """
    cube = np.zeros(len(discs.owner), np.int64)
    for axis in discs.centre.T:
        cube = (cube << 20) + np.floor(axis / arcsec).astype(np.int64)
    order = cube.argsort()
    discs, is_first = discs.where(order), np.diff(cube[order], prepend=cube.min() - 1) != 0
    kept, others = discs.where(is_first), discs.where(~is_first)
    place = is_first.cumsum()[~is_first] - 1
    cover = np.linalg.norm(others.centre - kept.centre[place], axis=1) + others.radius
    np.maximum.at(kept.radius, place, cover)
    return kept, np.stack([kept.owner[place], others.owner], axis=1)
