"""Finds the nearest neighbours of points on the sky."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: Up to this many pairs are all measured, with no tree. Importing SciPy's tree takes 0.2 s, which
#: would add a fifth to the CPU time that the client of a short run takes.
_FEW_PAIRS = 100_000


class SkyIndex:
    """An index of positions from `sky_vectors`. A position that is NaN is never found."""

    def __init__(self, position: NDArray[np.float64]) -> None:
        self._rows = np.flatnonzero(np.isfinite(position[:, 0]))
        self._position = position[self._rows]

    def nearest(
        self, position: NDArray[np.float64], count: int, arcsec: float = np.inf
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """Find the `count` points that are nearest to each position, and closer than `arcsec`.

        It returns their distances in arcsec and their rows, both (n, count) and nearest first.
        Where there are too few, the distance is infinite and the row is -1.
        """
        if len(position) * len(self._position) > _FEW_PAIRS:
            ranks = range(1, count + 1)
            distance, near = self._tree.query(position, ranks, distance_upper_bound=arcsec)
        else:
            distance, near = self._query_without_tree(position, count, arcsec)
        # A missing neighbour is numbered one past the last point.
        return distance, np.append(self._rows, -1)[near]

    def within(self, position: NDArray[np.float64], arcsec: float) -> NDArray[np.intp]:
        """Find the rows of all the points that are no further than `arcsec` from one position."""
        # This is called for each point in turn, so all their pairs count.
        if len(self._position) ** 2 > _FEW_PAIRS:
            return self._rows[self._tree.query_ball_point(position, arcsec)]
        return self._rows[np.linalg.norm(self._position - position, axis=1) <= arcsec]

    def _query_without_tree(
        self, position: NDArray[np.float64], count: int, arcsec: float
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """Give what `KDTree.query` gives, by measuring every pair."""
        distance = np.linalg.norm(position[:, None] - self._position, axis=2)
        distance = np.pad(distance, [(0, 0), (0, count)], constant_values=np.inf)
        near = distance.argsort(axis=1, kind="stable")[:, :count]
        distance = np.take_along_axis(distance, near, axis=1)
        too_far = distance >= arcsec
        distance[too_far] = np.inf
        near[too_far] = len(self._position)
        return distance, near

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self._position, balanced_tree=False)
