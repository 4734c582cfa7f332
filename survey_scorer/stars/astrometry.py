"""Positions on the sky, their errors, and the motion that a star's spectra show over the years."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

ARCSEC_PER_RADIAN = 180 * 3600 / np.pi
MJD_2000, YEAR_DAYS = 51544.5, 365.25
#: How far a header's position, which is the telescope's pointing, may lie from the star.
POINTING_ARCSEC = 22.0
FEROS_POINTING_ARCSEC = 120.0
#: A position with no larger error than this is from a catalogue.
CATALOGUE_ARCSEC = 5.0
#: Two positions of one star are never further apart than this, even with the worst pointing and
#: 30 years of the fastest motion.
REACH_ARCSEC = 450.0
#: How close a name such as `GJ 250 B` must be to one with no letter, which may be its primary.
COMPANION_ARCSEC = 5.0
#: The proper motion of Barnard's star, the fastest, in arcsec a year.
FASTEST_MOTION = 10.4
#: The motion that is allowed for where none is known, in arcsec a year.
USUAL_MOTION = 3.0

# The columns of `Tracks.sums`.
_WEIGHT, _YEAR, _YEAR_SQUARED = slice(0, 1), slice(1, 2), slice(2, 3)
_POSITION, _YEAR_TIMES_POSITION = slice(3, 6), slice(6, 9)


def sky_vectors(ra: ArrayLike, dec: ArrayLike) -> NDArray[np.float64]:
    """Convert positions in degrees to vectors (n, 3) whose small differences are in arcsec.

    They are NaN for an impossible position and for (0, 0), which pipelines write for "unknown".
    """
    ra, dec = np.radians(np.asarray(ra, dtype=float)), np.radians(np.asarray(dec, dtype=float))
    valid = np.isfinite(ra) & (np.abs(dec) <= np.pi / 2) & ((ra != 0) | (dec != 0))
    ra, dec = np.where(valid, ra, np.nan), np.where(valid, dec, np.nan)
    unit = np.stack([np.cos(dec) * np.cos(ra), np.cos(dec) * np.sin(ra), np.sin(dec)], axis=-1)
    return unit * ARCSEC_PER_RADIAN


def sky_degrees(vectors: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Convert vectors from `sky_vectors` back to right ascension and declination, in degrees."""
    x, y, z = vectors.T
    return np.degrees(np.arctan2(y, x)) % 360, np.degrees(np.arctan2(z, np.hypot(x, y)))


def has_position(vectors: NDArray[np.floating]) -> NDArray[np.bool_]:
    """Whether each vector from `sky_vectors` is a real position."""
    return np.isfinite(vectors[:, 0])


def pointing_errors(spectra: pd.DataFrame) -> NDArray[np.float64]:
    """The error of each spectrum's position in arcsec: its own, or else its telescope's."""
    instrument, instruments = pd.factorize(spectra["instrument"].astype("string"))
    is_feros = ["FEROS" in name.upper() for name in instruments]
    is_feros.append(False)  # for a missing instrument, whose code is -1
    usual = np.where(np.array(is_feros)[instrument], FEROS_POINTING_ARCSEC, POINTING_ARCSEC)
    stated = spectra["pointing_arcsec"].to_numpy(float, na_value=np.nan)
    return np.where(stated > 0, stated, usual)


@dataclass(frozen=True)
class Pointings:
    """Where and when each of n spectra was taken."""

    position: NDArray[np.float64]
    """The positions (n, 3), from `sky_vectors`."""
    year: NDArray[np.float64]
    """The years since 2000."""
    error_arcsec: NDArray[np.float64]


@dataclass(frozen=True)
class Tracks:
    """A straight-line fit of position against time for each of n stars; NaN where none is known.

    It is held as weighted sums, so joining two stars costs the same however many spectra they have.
    """

    sums: NDArray[np.float64]
    """The weighted sums (n, 9) of 1, t, t^2, the position, and t times the position."""
    error_arcsec: NDArray[np.float64]
    """The error of each star's best position."""

    @classmethod
    def fit(cls, pointings: Pointings, star: NDArray[np.intp], n_stars: int) -> Self:
        """Fit the tracks, given each spectrum's star. A spectrum of star -1 is not used."""
        used = (star >= 0) & has_position(pointings.position)
        star, year, error = star[used], pointings.year[used], pointings.error_arcsec[used]
        axes = pointings.position[used].T
        weight = error**-2.0
        terms = [np.ones_like(year), year, year**2, *axes, *(axes * year)]
        sums = np.stack([np.bincount(star, weight * term, n_stars) for term in terms], axis=1)
        least_error = np.full(n_stars, np.inf)
        np.minimum.at(least_error, star, error)
        return cls(sums.astype(float), least_error)

    def __getitem__(self, stars: ArrayLike) -> "Tracks":
        return Tracks(self.sums[np.asarray(stars)], self.error_arcsec[np.asarray(stars)])

    @property
    def is_catalogued(self) -> NDArray[np.bool_]:
        """Whether a star's position is a catalogue's, as in a fibre survey, and not a telescope's.

        Such a position does not follow the star's motion from one year to the next.
        """
        return self.error_arcsec <= CATALOGUE_ARCSEC

    @property
    def year(self) -> NDArray[np.float64]:
        """The mean date of each star's spectra, in years since 2000."""
        return self._mean(_YEAR)[:, 0]

    @property
    def position(self) -> NDArray[np.float64]:
        """Where each star was at its `year`."""
        return self._mean(_POSITION)

    def join(self, kept: int, other: int) -> None:
        """Add the spectra of the star `other` to the track of the star `kept`."""
        self.sums[kept] += self.sums[other]
        self.error_arcsec[kept] = min(self.error_arcsec[kept], self.error_arcsec[other])

    def motion(self) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The proper motion (n, 3) and how far it may be wrong (n,), in arcsec a year.

        Over a short span the pointing errors swamp the motion, so the fit is shrunk towards 0.
        It is never faster than `FASTEST_MOTION`.
        """
        year = self.year
        covariance = self._mean(_YEAR_TIMES_POSITION) - year[:, None] * self.position
        variance = self._mean(_YEAR_SQUARED)[:, 0] - year**2
        variance += (self.error_arcsec / 2 / FASTEST_MOTION) ** 2
        motion = covariance / variance[:, None]
        excess = np.maximum(np.linalg.norm(motion, axis=1) / FASTEST_MOTION, 1)
        with np.errstate(invalid="ignore"):
            return motion / excess[:, None], self.error_arcsec / 2 / np.sqrt(variance)

    def separation(
        self, position: NDArray[np.float64], year: NDArray[np.float64]
    ) -> NDArray[np.float64]:
        """How far each star is from a position that was seen in some year, in arcsec.

        Some headers give a catalogue's position and not that of the date, so the smaller of the
        separations with and without the star's motion is taken.
        """
        offset = position - self.position
        motion, _ = self.motion()
        moved = offset - motion * (year - self.year)[:, None]
        return np.minimum(np.linalg.norm(offset, axis=1), np.linalg.norm(moved, axis=1))

    def _mean(self, columns: slice) -> NDArray[np.float64]:
        with np.errstate(invalid="ignore"):
            return self.sums[:, columns] / self.sums[:, _WEIGHT]
