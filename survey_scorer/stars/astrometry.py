"""Where a star was seen and how it moves, from the positions in its spectra's headers."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

ARCSEC_PER_RADIAN = 180 * 3600 / np.pi
#: How far a header's position, which is the telescope's pointing, may lie from the star.
POINTING_ARCSEC = 22.0
FEROS_POINTING_ARCSEC = 120.0
#: A position with no larger error than this is from a catalogue.
CATALOGUE_ARCSEC = 5.0
#: Barnard's star, the fastest, in arcsec a year.
FASTEST_MOTION = 10.4


def sky_vectors(ra: ArrayLike, dec: ArrayLike) -> NDArray[np.float64]:
    """Vectors (n, 3) whose small differences are separations in arcsec.

    They are NaN for an impossible position and for (0, 0), which pipelines write for "unknown".
    """
    ra, dec = np.radians(np.asarray(ra, dtype=float)), np.radians(np.asarray(dec, dtype=float))
    valid = np.isfinite(ra) & (np.abs(dec) <= np.pi / 2) & ((ra != 0) | (dec != 0))
    ra, dec = np.where(valid, ra, np.nan), np.where(valid, dec, np.nan)
    unit = np.stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)], axis=-1)
    return unit * ARCSEC_PER_RADIAN


def sky_degrees(vectors: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    x, y, z = vectors.T
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


@dataclass(frozen=True)
class Tracks:
    """A straight-line fit of position against time for each of n stars; NaN where none is known.

    It is held as weighted sums, so joining two stars costs the same however many spectra they have.
    """

    sums: NDArray[np.float64]
    """(n, 9): of 1, t, t^2, the position and t times the position."""
    pointing: NDArray[np.float64]
    """(n,): the error in arcsec of the star's best instrument."""

    @classmethod
    def fit(
        cls,
        star: NDArray[np.intp],
        position: NDArray[np.float64],
        year: NDArray[np.float64],
        pointing: NDArray[np.float64],
        stars: int,
    ) -> Self:
        """Fit spectra, given each one's star. One of star -1, or with no position, is unused."""
        used = (star >= 0) & np.isfinite(position[:, 0])
        star, year, weight = star[used], year[used], pointing[used] ** -2.0
        terms = [year**0, year, year**2, *position[used].T, *(position[used].T * year)]
        sums = np.stack([np.bincount(star, weight * term, stars) for term in terms], axis=1)
        best = np.full(stars, np.inf)
        np.minimum.at(best, star, pointing[used])
        return cls(sums.astype(float), best)

    def __getitem__(self, stars: ArrayLike) -> "Tracks":
        return Tracks(self.sums[np.asarray(stars)], self.pointing[np.asarray(stars)])

    @property
    def is_catalogued(self) -> NDArray[np.bool_]:
        """Whether a star's position is a catalogue's, as in a fibre survey, and not a telescope's.

        Such a position does not follow the star's motion from one year to the next.
        """
        return self.pointing <= CATALOGUE_ARCSEC

    def join(self, kept: int, other: int) -> None:
        self.sums[kept] += self.sums[other]
        self.pointing[kept] = min(self.pointing[kept], self.pointing[other])

    def _mean(self, columns: slice) -> NDArray[np.float64]:
        with np.errstate(invalid="ignore"):
            return self.sums[:, columns] / self.sums[:, :1]

    @property
    def year(self) -> NDArray[np.float64]:
        return self._mean(slice(1, 2))[:, 0]

    @property
    def position(self) -> NDArray[np.float64]:
        """Where the star was at `year`."""
        return self._mean(slice(3, 6))

    def motion(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The proper motion (n, 3) and how far it may be wrong (n,), in arcsec a year.

        Over a short span the pointing errors swamp the motion, so the fit is shrunk towards 0.
        """
        year = self.year
        covariance = self._mean(slice(6, 9)) - year[:, None] * self.position
        variance = self._mean(slice(2, 3))[:, 0] - year**2
        variance += (self.pointing / 2 / FASTEST_MOTION) ** 2
        motion = covariance / variance[:, None]
        excess = np.maximum(np.linalg.norm(motion, axis=1) / FASTEST_MOTION, 1)
        with np.errstate(invalid="ignore"):
            return motion / excess[:, None], self.pointing / 2 / np.sqrt(variance)

    def miss(self, position: NDArray[np.float64], year: NDArray[np.float64]) -> NDArray[np.float64]:
        """How far each position is from its star, in arcsec.

        Some headers give a catalogue's position and not that of the date, so either may fit.
        """
        offset = position - self.position
        moved = offset - self.motion()[0] * (year - self.year)[:, None]
        return np.minimum(np.linalg.norm(offset, axis=1), np.linalg.norm(moved, axis=1))
