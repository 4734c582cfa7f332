from functools import partial

import numpy as np
import pytest

from survey_scorer.errors import UsageError
from survey_scorer.model.domain import Domain, beyond_limits
from survey_scorer.model.noisy_domain import NoisyDomain, fit_noisy_domain
from survey_scorer.spectra.flags import FlagLimits, quality_flags
from survey_scorer.spectra.measurements import Measurements

PIXELS = np.arange(700)
PATTERNS = 0.05 * np.sin(np.outer(np.linspace(0.3, 2, 8), PIXELS))


def stars(count, noise=0.0, spread=1.0, seed=0):
    rng = np.random.default_rng(seed)
    flux = 0.9 + rng.normal(0, spread, (count, 8)) @ PATTERNS
    return (flux + rng.normal(0, noise, flux.shape)).astype(np.float32)


@pytest.fixture(scope="module")
def domain():
    return fit_noisy_domain(stars(200), stars(200, noise=0.02, seed=1))


@pytest.mark.parametrize("noise", [0.003, 0.06])
@pytest.mark.parametrize("missing", [0, 400])
def test_noise_is_measured_and_neither_it_nor_a_gap_is_outside(domain, noise, missing):
    flux = stars(50, noise, seed=2)
    flux[:, :missing] = 1
    assert np.median(domain.examine(flux)[1]) == pytest.approx(noise, rel=0.1)
    assert beyond_limits(domain.distances(flux)).mean() < 0.05


def test_an_emission_line_in_the_noise_and_an_extreme_star_are_outside(domain):
    emitting = stars(20, noise=0.04, seed=2) + np.exp(-0.5 * ((PIXELS - 300) / 1.5) ** 2)
    assert beyond_limits(domain.distances(emitting)).all()
    assert beyond_limits(domain.distances(stars(20, spread=6, seed=3))).all()


def test_a_spectrum_that_may_be_a_giants_is_too_poor_unless_it_is_known_to_be():
    measured = Measurements(snr=30, resolving_power=1800, rv_kms=0)
    flags = partial(
        quality_flags, measured, model_power=1300, coverage=1, limits=FlagLimits(logg=3)
    )
    assert flags(least_logg=3.2, out_of_domain=False) == []
    assert flags(least_logg=2.8, out_of_domain=False) == ["low_snr"]
    assert flags(least_logg=1.8, out_of_domain=True) == ["out_of_domain"]


def test_a_saved_noisy_domain_reads_back_and_is_not_taken_for_the_plain_kind(domain, tmp_path):
    domain.save(tmp_path / "domain.npz")
    content, flux = (tmp_path / "domain.npz").read_bytes(), stars(3, 0.01)
    assert (NoisyDomain.from_bytes(content).distances(flux) == domain.distances(flux)).all()
    with pytest.raises(UsageError, match="later survey-scorer"):
        Domain.from_bytes(content)


@pytest.mark.parametrize(
    ("snr", "noise", "flags"),
    [(8, 0.01, []), (8, 0.05, ["low_snr"]), (3, 0.01, ["low_snr"]), (90, 0.05, ["out_of_domain"])],
)
def test_what_is_unexplained_is_put_down_to_noise_only_in_a_noisy_file(snr, noise, flags):
    measured = Measurements(snr=snr, resolving_power=1800, rv_kms=0)
    known = {"model_power": 1300, "coverage": 1, "out_of_domain": False}
    limits = FlagLimits(snr=5, noise=0.03)
    assert quality_flags(measured, **known, noise=noise, limits=limits) == flags
