"""Keplerian orbits of giant planets and stellar companions, as they move their star."""

from dataclasses import dataclass

import numpy as np

JUPITER_MASSES_PER_SUN = 1047.6
#: The semi-amplitude that Jupiter's mass gives the Sun, in a circular orbit of a year.
JUPITER_IN_A_YEAR_MS = 28.4329
YEAR_DAYS = 365.25


@dataclass(frozen=True, kw_only=True)
class Orbit:
    """The Keplerian motion of a star of one solar mass, caused by one body.

    Parameters
    ----------
    period_days
        The orbital period.
    msini_mjup
        The body's mass times the sine of the inclination, in Jupiter masses.
    eccentricity
        From 0 up to 1.
    omega_deg
        The star's argument of periastron.
    periastron_mjd
        The date of any one passage of periastron.
    """

    period_days: float
    msini_mjup: float
    eccentricity: float = 0.0
    omega_deg: float = 0.0
    periastron_mjd: float = 58_000.0

    @property
    def k_ms(self) -> float:
        """The semi-amplitude of the star's velocity."""
        total_mass = 1 + self.msini_mjup / JUPITER_MASSES_PER_SUN
        circular = self.msini_mjup * (YEAR_DAYS / self.period_days / total_mass**2) ** (1 / 3)
        return JUPITER_IN_A_YEAR_MS * circular / (1 - self.eccentricity**2) ** 0.5

    def velocity_ms(self, mjd: float) -> float:
        """The star's radial velocity about its mean."""
        e, omega = self.eccentricity, np.radians(self.omega_deg)
        # `mean`, `eccentric` and `true` are the three anomalies, in radians.
        mean = 2 * np.pi * ((mjd - self.periastron_mjd) / self.period_days % 1)
        eccentric = np.pi  # from here Newton's method solves Kepler's equation for any orbit
        for _ in range(20):
            eccentric -= (eccentric - e * np.sin(eccentric) - mean) / (1 - e * np.cos(eccentric))
        true = np.arctan2((1 - e**2) ** 0.5 * np.sin(eccentric), np.cos(eccentric) - e)
        return float(self.k_ms * (np.cos(true + omega) + e * np.cos(omega)))


def draw_giant(rng: np.random.Generator) -> Orbit:
    """Draw a giant planet from the power laws of Cumming et al. (2008), over their ranges."""
    period_days = _power_law(rng, 2, 2000, 0.26)
    msini_mjup = _power_law(rng, 0.3, 10, -0.31)
    return _orbit(rng, period_days, msini_mjup)


def draw_companion(rng: np.random.Generator) -> Orbit:
    """Draw a stellar companion of 0.08-0.5 solar masses, too faint for its lines to show."""
    period_days = float(np.exp(rng.uniform(np.log(10), np.log(10_000))))
    return _orbit(rng, period_days, rng.uniform(0.08, 0.5) * JUPITER_MASSES_PER_SUN)


def _orbit(rng: np.random.Generator, period_days: float, msini_mjup: float) -> Orbit:
    """Complete an orbit with a random eccentricity, orientation and phase."""
    eccentricity = min(rng.beta(0.867, 3.03), 0.9)  # Kipping (2013)
    return Orbit(
        period_days=period_days,
        msini_mjup=msini_mjup,
        eccentricity=eccentricity if period_days > 10 else 0.0,  # tides make short orbits round
        omega_deg=rng.uniform(0, 360),
        periastron_mjd=58_000 + rng.uniform(0, period_days),
    )


def _power_law(rng: np.random.Generator, least: float, most: float, index: float) -> float:
    """Draw a value whose density in the logarithm goes as `value ** index`."""
    return rng.uniform(*sorted((least**index, most**index))) ** (1 / index)
