import numpy as np
import pandas as pd
import pytest
from scipy.optimize import brentq

from survey_scorer.simulation import Orbit, Population, Star, draw_stars, simulate
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import to_stored


def test_jupiter_moves_the_sun_by_12_and_a_half_metres_a_second():
    jupiter = Orbit(period_days=4332.6, msini_mjup=1, eccentricity=0.049)
    assert jupiter.k_ms == pytest.approx(12.5, abs=0.05)


@pytest.mark.parametrize("eccentricity", [0, 0.5, 0.9])
def test_the_velocity_is_the_rate_of_change_of_the_distance(eccentricity):
    orbit = Orbit(period_days=100, msini_mjup=2, eccentricity=eccentricity, omega_deg=40)
    root, omega = np.sqrt(1 - eccentricity**2), np.radians(40)

    def distance(mjd):
        mean = 2 * np.pi * (mjd - 58_000) / 100
        angle = brentq(lambda x: x - eccentricity * np.sin(x) - mean, mean - 1, mean + 1)
        along, across = np.cos(angle) - eccentricity, root * np.sin(angle)
        return (
            orbit.k_ms * root * 100 / 2 / np.pi * (along * np.sin(omega) + across * np.cos(omega))
        )

    for mjd in (57_990.0, 58_000.1, 58_031.0, 58_399.9):
        expected = (distance(mjd + 1e-4) - distance(mjd - 1e-4)) / 2e-4
        assert orbit.velocity_ms(mjd) == pytest.approx(expected, abs=0.01)


def test_jitter_has_its_size_and_is_the_same_for_the_same_date():
    star = Star(rv_kms=5, jitter_ms=4)
    velocities = [star.velocity_kms(mjd) for mjd in np.arange(55_000.0, 55_500)]
    assert np.std(velocities) == pytest.approx(0.004, rel=0.1)
    assert star.velocity_kms(55_000) == velocities[0]


def test_only_hosts_have_giants_and_no_single_velocity_betrays_them():
    stars = draw_stars(Population(stars=2000, signal=0))
    host = pd.Series([star.host for star in stars])
    assert [star.planet is not None for star in stars] == host.tolist()
    assert all(0.3 <= star.planet.msini_mjup <= 10 for star in stars if star.host)
    seen = pd.DataFrame(
        {
            "velocity": [star.velocity_kms(55_000) for star in stars],
            "jitter": [star.jitter_ms for star in stars],
            "binary": [star.companion is not None for star in stars],
        }
    )
    assert seen.assign(speed=seen["velocity"].abs()).corrwith(host).abs().max() < 0.07
    assert seen["binary"].mean() == pytest.approx(0.1, abs=0.025)


@pytest.mark.parametrize("feros_fraction", [0, 1])
def test_the_files_give_the_tables_velocities_to_a_few_metres_a_second(tmp_path, feros_fraction):
    fractions = {"host_fraction": 0.99, "companion_fraction": 1, "feros_fraction": feros_fraction}
    simulate(tmp_path, Population(stars=1, per_star=8, **fractions))
    truth = pd.read_csv(tmp_path / "labels.csv")
    measured = [to_stored(read_exposure(tmp_path / path)).measured.rv_kms for path in truth["path"]]
    assert (truth["rv_kms"] - measured).std() < 0.004

    orbits = [
        Orbit(**{name: truth[f"{body}_{name}"][0] for name in Orbit.__dataclass_fields__})
        for body in ("planet", "companion")
    ]
    motion = [sum(orbit.velocity_ms(mjd) for orbit in orbits) for mjd in truth["mjd"]]
    jitter = 1000 * (truth["rv_kms"] - truth["mean_rv_kms"]) - motion
    assert np.ptp(motion) > 100
    assert (jitter.abs() < 4 * truth["jitter_ms"]).all()
