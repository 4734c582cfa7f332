"""Which stars there are, and what decides whether each is a host."""

import math
from dataclasses import dataclass, replace
from statistics import NormalDist
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeInt, PositiveFloat, model_validator

from survey_scorer.settings import Settings
from survey_scorer.simulation.orbits import Orbit, draw_companion, draw_giant

Instrument = Literal["HARPS", "FEROS"]

FEH_MEAN, FEH_SIGMA = -0.05, 0.22  # like the FGK dwarfs near the Sun
PLANTED_SIGMA = 0.25


class Population(Settings):
    """The settings of a simulated survey, each described under its declaration."""

    stars: int = Field(default=100, ge=1, le=1_000_000)
    """The number of labelled stars."""
    per_star: int = Field(default=4, ge=1, le=10_000)
    """The number of spectra of each labelled star."""
    signal: float = Field(default=1.0, ge=0, le=1)
    """How strongly the cause, which by default is [Fe/H], decides who is a host: from 0 for not at
    all to 1 for wholly. It is their correlation, before the label is cut to yes or no."""
    seed: NonNegativeInt = 0
    """The same seed gives the same files."""
    host_fraction: float = Field(default=0.35, gt=0, lt=1)
    """The share of stars that host a giant planet."""
    feros_fraction: float = Field(default=0.2, ge=0, le=1)
    """The share of stars observed with FEROS, unless the instrument decides the label."""
    companion_fraction: float = Field(default=0.1, ge=0, le=1)
    """The share of stars with a stellar companion, among hosts and other stars alike."""
    snr: tuple[PositiveFloat, PositiveFloat] = (80.0, 250.0)
    """The range of S/N per 0.03 A at 5500 A, the same for both instruments."""
    planted_bins: tuple[Annotated[int, Field(ge=0, lt=25)], ...] = ()
    """Bins of the paper's grid. If any are given, the cause is not [Fe/H] but an invented element
    that has lines only in them."""
    label_by: Literal["chemistry", "instrument"] = "chemistry"
    """What decides the label. With `instrument`, FEROS observes the likely hosts, and chemistry
    plays no part."""
    unlabelled: int = Field(default=0, ge=0, le=1_000_000)
    """The number of other stars, with one spectrum each and no label."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.planted_bins and self.label_by == "instrument":
            raise ValueError("planted bins cannot decide labels that the instrument decides")
        if self.snr[0] > self.snr[1]:
            raise ValueError("give the lower S/N first")
        return self


@dataclass(frozen=True, kw_only=True)
class Star:
    """A simulated star, which by default is a copy of the Sun.

    Its position is in degrees, `teff` in K, and `logg` and the abundances in dex.
    """

    name: str = "SIM J000000.0-300000"
    ra: float = 0.0
    dec: float = -30.0
    teff: float = 5772.0
    logg: float = 4.44
    feh: float = 0.0
    alpha_fe: float = 0.0
    rv_kms: float = 0.0
    """The mean velocity, about which the orbits and the jitter move it."""
    vsini_kms: float = 2.0
    activity: float = 0.0
    """The height of the emission in the cores of Ca II H and K, where the continuum is 1."""
    planted_bins: tuple[int, ...] = ()
    """The bins in which it has lines of the invented element."""
    planted_abundance: float = 0.0
    instrument: Instrument = "HARPS"
    """The spectrograph that observes it."""
    host: bool = False
    host_probability: float = 0.0
    """The chance that it had of being drawn as a host."""
    planet: Orbit | None = None
    companion: Orbit | None = None
    jitter_ms: float = 0.0
    """The standard deviation of the velocity's own noise, which is new at every exposure."""

    def velocity_kms(self, mjd: float) -> float:
        """The barycentric velocity at a date. The same star and date give the same jitter."""
        seed = np.array([self.ra, self.dec, mjd], dtype=np.float64).view(np.uint64)
        jitter = np.random.default_rng(seed).normal(0, self.jitter_ms)
        orbits = sum(orbit.velocity_ms(mjd) for orbit in (self.planet, self.companion) if orbit)
        return self.rv_kms + (orbits + jitter) / 1000


def draw_stars(population: Population, *, labelled: bool = True) -> list[Star]:
    """Draw a population's labelled stars, or its unlabelled ones.

    Asking for more stars leaves the first ones as they were.
    """
    count = population.stars if labelled else population.unlabelled
    return [
        _draw_star(population, np.random.default_rng([population.seed, labelled, index]))
        for index in range(count)
    ]


def _draw_star(population: Population, rng: np.random.Generator) -> Star:
    # Each of these is standard normal, and one of them is the cause of the label.
    iron, planted, telescope = map(float, rng.standard_normal(3))
    if population.label_by == "instrument":
        cause, feros_fraction = telescope, population.host_fraction
    else:
        cause = planted if population.planted_bins else iron
        feros_fraction = population.feros_fraction
    probability = _host_probability(cause, population)
    feh = FEH_MEAN + FEH_SIGMA * iron
    teff = rng.uniform(4900, 6300)
    ra, dec = rng.uniform(0, 360), float(np.degrees(np.arcsin(rng.uniform(-1, 0.35))))
    star = Star(
        name=_designation(ra, dec),
        ra=ra,
        dec=dec,
        teff=teff,
        logg=4.42 - 0.00025 * (teff - 5772) + rng.normal(0, 0.1),
        feh=feh,
        alpha_fe=rng.normal(0.03, 0.04),
        rv_kms=rng.normal(0, 30),
        vsini_kms=rng.lognormal(np.log(2.2) + (teff - 5600) / 1500, 0.35),
        activity=rng.lognormal(np.log(0.05), 0.8),
        planted_bins=population.planted_bins,
        planted_abundance=PLANTED_SIGMA * planted,
        instrument="FEROS" if NormalDist().cdf(-telescope) < feros_fraction else "HARPS",
        host=bool(rng.random() < probability),
        host_probability=probability,
    )
    # Both orbits are drawn for every star, so that nothing but the planet depends on the label.
    planet, companion = draw_giant(rng), draw_companion(rng)
    return replace(
        star,
        planet=planet if star.host else None,
        companion=companion if rng.random() < population.companion_fraction else None,
        jitter_ms=math.hypot(2, 25 * star.activity, 0.7 * star.vsini_kms),
    )


def _host_probability(cause: float, population: Population) -> float:
    """The chance that ``signal * cause + sqrt(1 - signal**2) * luck`` is in the top fraction.

    Both are standard normal, so the share of hosts is the same at every signal.
    """
    margin = population.signal * cause - NormalDist().inv_cdf(1 - population.host_fraction)
    luck = (1 - population.signal**2) ** 0.5
    return NormalDist().cdf(margin / luck) if luck else float(margin > 0)


def _designation(ra: float, dec: float) -> str:
    """A name made from the position, so that no two seeds share one."""
    minutes, tenths = divmod(int(ra * 2400), 600)
    arcminutes, arcseconds = divmod(int(abs(dec) * 3600), 60)
    hours, minutes = divmod(minutes, 60)
    degrees, arcminutes = divmod(arcminutes, 60)
    sign = "-" if dec < 0 else "+"
    return (
        f"SIM J{hours:02}{minutes:02}{tenths / 10:04.1f}"
        f"{sign}{degrees:02}{arcminutes:02}{arcseconds:02}"
    )
