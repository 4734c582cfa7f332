"""The nearest neighbours of points on the sky."""

from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

#: So many pairs are all measured in less time than it takes to import SciPy's tree.
_FEW_PAIRS = 100_000


class SkyIndex:
    """Positions from `sky_vectors`, ready to be searched. Those that are NaN are never found."""

    def __init__(self, position: NDArray[np.float64]) -> None:
        self._placed = np.flatnonzero(np.isfinite(position[:, 0]))
        self._position = position[self._placed]

    def nearest(
        self, position: NDArray[np.float64], count: int, arcsec: float = np.inf
    ) -> tuple[NDArray[np.float64], NDArray[np.intp]]:
        """The `count` points that are nearest to each position, and closer than `arcsec`.

        Gives their distances and their rows, both (n, count) and nearest first. Where there are
        too few, the distance is infinite and the row is -1.
        """
        if len(position) * len(self._position) > _FEW_PAIRS:
            ranks = range(1, count + 1)
            distance, near = self._tree.query(position, ranks, distance_upper_bound=arcsec)
        else:
            distance = np.linalg.norm(position[:, None] - self._position, axis=2)
            distance = np.pad(distance, [(0, 0), (0, count)], constant_values=np.inf)
            near = distance.argsort(axis=1, kind="stable")[:, :count]
            distance = np.take_along_axis(distance, near, axis=1)
            too_far = distance >= arcsec
            distance[too_far], near[too_far] = np.inf, len(self._placed)
        return distance, np.append(self._placed, -1)[near]

    def within(self, position: NDArray[np.float64], arcsec: float) -> NDArray[np.intp]:
        """The rows of all the points that are no further than `arcsec` from one position."""
        if len(self._position) ** 2 > _FEW_PAIRS:
            return self._placed[self._tree.query_ball_point(position, arcsec)]
        return self._placed[np.linalg.norm(self._position - position, axis=1) <= arcsec]

    @cached_property
    def _tree(self) -> Any:
        from scipy.spatial import KDTree

        return KDTree(self._position, balanced_tree=False)
