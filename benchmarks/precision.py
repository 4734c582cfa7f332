"""Measure the precision of `rv_kms` and check `rv_error_kms`, on real and simulated spectra.

SURVEY_SCORER_TEST_DATA=FOLDER python -m benchmarks.precision
"""

import os
import time
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.ndimage import gaussian_filter1d

from survey_scorer.simulation import Star, observe
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.grid import SPEED_OF_LIGHT_KMS, STORE_GRID
from survey_scorer.spectra.medians import SIGMA_PER_MAD
from survey_scorer.spectra.precision import FLOOR_KMS, precise_velocity
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import to_stored
from survey_scorer.spectra.velocity import find_peak

COPIES = 100
#: In Angstrom, clear of the Earth's water and oxygen.
CLEAR = ((4400, 5290), (5350, 5680), (6010, 6260))


def velocities_ms(exposures: Iterable[Exposure]) -> NDArray[np.float64]:
    """Give two rows: the velocities and their errors."""
    measured = [to_stored(exposure).measured for exposure in exposures]
    return 1000 * np.array([(each.rv_kms, each.rv_error_kms) for each in measured], float).T


def shift_error_ms(exposure: Exposure, shifts_kms: NDArray[np.float64]) -> float:
    """Give the largest error in recovering a shift."""
    dopplers = 1 + np.r_[0, shifts_kms] / SPEED_OF_LIGHT_KMS
    rv, _ = velocities_ms(
        replace(exposure, wavelength_air=exposure.wavelength_air * doppler) for doppler in dopplers
    )
    light = 1000 * SPEED_OF_LIGHT_KMS
    return float(np.abs((light + rv) / dopplers - light - rv[0]).max())


def change_ms(exposure: Exposure, factor: NDArray[np.float64]) -> float:
    """Measure how far the velocity moves when the flux is multiplied by a curve."""
    return float(
        np.ptp(velocities_ms([exposure, replace(exposure, flux=exposure.flux * factor)])[0])
    )


def rounding_change_ms(exposure: Exposure) -> float:
    rounded = to_stored(exposure).measured
    with mock.patch("survey_scorer.spectra.stored.narrow_to_float16", lambda flux: flux):
        exact = to_stored(exposure).measured
    return 1000 * abs((rounded.rv_kms or 0) - (exact.rv_kms or 0))


def by_own_template_ms(exposures: list[Exposure]) -> NDArray[np.float64]:
    """Measure velocities another way, by least squares against the star's mean spectrum."""
    wavelength, fluxes = STORE_GRID.centres, []
    for stored in map(to_stored, exposures):
        flux = np.nan_to_num(stored.despiked, nan=1).astype(float)
        fluxes.append(flux / gaussian_filter1d(flux, 60))
    spline = CubicSpline(wavelength, np.mean(fluxes, axis=0))
    clear = np.any([(wavelength > blue) & (wavelength < red) for blue, red in CLEAR], axis=0)
    slope = (-spline(wavelength, 1) * wavelength / SPEED_OF_LIGHT_KMS)[clear]
    return 1000 * (np.array(fluxes) - spline(wavelength))[:, clear] @ slope / (slope @ slope)


def with_noise(exposure: Exposure, snr: float, seed: int) -> Exposure:
    """Add photon and read noise, correlated between pixels as in a HARPS s1d."""
    photons = snr**2 * exposure.flux / np.median(exposure.flux)
    noise = gaussian_filter1d(np.random.default_rng(seed).standard_normal(photons.size), 0.6)
    noise *= np.sqrt(np.maximum(photons, 0) + 25) / noise.std()
    return replace(exposure, flux=np.where(exposure.flux == 0, 0, photons + noise))


def print_scatter(name: str, copies: Iterable[Exposure], clean: Exposure) -> None:
    """Compare the scatter of noisy copies with the stated error.

    Copies share the instrument's error, so they are also compared with the stated error without it.
    """
    rv, error = velocities_ms(copies)
    floor = 1000 * FLOOR_KMS[clean.observation.instrument or ""]
    noise, bias = np.sqrt(np.mean(error**2) - floor**2), rv.mean() - velocities_ms([clean])[0, 0]
    print(
        f"  {name}: scatter {rv.std():.1f} m/s, {rv.std() / noise:.2f} of the stated noise and "
        f"{rv.std() / error.mean():.2f} of the whole error; "
        f"bias {bias:+.1f} +- {rv.std() / rv.size**0.5:.1f}"
    )


def print_harps(folder: Path) -> None:
    table = pd.read_csv(folder / "pipeline.csv")
    exposures = [read_exposure(folder / "spectra" / name) for name in table["file"]]
    rv, error = velocities_ms(exposures)
    difference = (rv - table["pipeline_rv_ms"]).dropna()
    print(
        f"HD 189733, {len(difference)} spectra, minus the pipeline: {difference.std():.2f} m/s "
        f"about {difference.mean():.0f}; stated error {error[difference.index].mean():.1f}"
    )
    nights = table.index[table["star"] == "alpha Cen B"]
    series = [exposures[night] for night in nights]
    dates = [exposure.observation.mjd or 0 for exposure in series]
    about_a_line = np.sqrt(np.polyfit(dates, rv[nights], 1, full=True)[1][0] / (len(dates) - 2))
    print(
        f"alpha Cen B, {len(series)} nights: {about_a_line:.2f} m/s about a line; minus its own "
        f"template's {np.std(rv[nights] - by_own_template_ms(series), ddof=1):.2f}"
    )

    rng = np.random.default_rng(0)
    for limit in (1, 100):
        worst = max(shift_error_ms(each, rng.uniform(-limit, limit, 8)) for each in exposures)
        print(f"Shifts of up to {limit} km/s: largest error {worst:.2f} m/s")
    colour = max(change_ms(each, (each.wavelength_air / 5500) ** 2) for each in exposures)
    ripple = max(
        change_ms(each, 1 + 0.05 * np.cos(2 * np.pi * 612_000 / each.wavelength_air))
        for each in exposures
    )
    print(
        f"Flux times wavelength squared: {colour:.2f} m/s; a 5% ripple of the blaze: {ripple:.2f}"
    )
    print(f"Rounding to float16: {max(map(rounding_change_ms, exposures)):.2f} m/s")

    print(f"{COPIES} noisy copies:")
    for snr in (10, 20, 50):
        copies = (with_noise(series[0], snr, seed) for seed in range(COPIES))
        print_scatter(f"alpha Cen B at S/N {snr}", copies, series[0])


def print_simulated() -> None:
    stars = {
        "Sun": Star(rv_kms=20),
        "warm metal-poor star": Star(rv_kms=-40, teff=6300, feh=-0.5),
        "rotator of 15 km/s": Star(rv_kms=5, vsini_kms=15),
        "Sun with FEROS": Star(rv_kms=20, instrument="FEROS"),
    }
    for name, star in stars.items():
        copies = (observe(star, snr=40, seed=seed) for seed in range(COPIES))
        print_scatter(f"simulated {name} at S/N 40", copies, observe(star, snr=5000))
    rv, _ = velocities_ms(observe(stars["Sun"], snr=5000, seed=seed) for seed in range(40))
    print(f"Simulated Sun through the year, without noise: {rv.std():.2f} m/s")


def print_lamost(folder: Path) -> None:
    table = pd.read_csv(folder / "MANIFEST.csv").dropna(subset="rv_kms")
    table = table[table["path"].str.startswith("lamost_dr10/")]
    rv, error = velocities_ms(read_exposure(folder / path) for path in table["path"]) / 1000
    table = table.assign(difference=rv - table["rv_kms"], error=error).dropna(subset="error")
    table["difference"] -= table["difference"].median()
    print("LAMOST minus its pipeline, by thirds of the stated error:")
    for _, part in table.groupby(pd.qcut(table["error"], 3), observed=True):
        ratio = (part["difference"] / part["error"]).abs()
        print(
            f"  {len(part)} spectra: stated {part['error'].median():.1f} km/s, scatter "
            f"{SIGMA_PER_MAD * part['difference'].abs().median():.1f}, "
            f"{(ratio > 3).sum()} beyond 3 errors"
        )


def print_cost() -> None:
    flux = to_stored(observe(Star())).despiked
    peak = find_peak(flux)
    assert peak
    start = time.process_time()
    for _ in range(1000):
        precise_velocity(flux, STORE_GRID, peak, snr=100, power=115_000, instrument="HARPS")
    print(f"The refinement and the error take {time.process_time() - start:.2f} ms of CPU time")


if __name__ == "__main__":
    data = Path(os.environ["SURVEY_SCORER_TEST_DATA"])
    print_harps(data / "velocities")
    print_simulated()
    print_lamost(data / "surveys")
    print_cost()
