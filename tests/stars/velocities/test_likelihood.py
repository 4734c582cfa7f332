import numpy as np
import pytest
from scipy.special import logsumexp
from scipy.stats import multivariate_normal

from survey_scorer.stars.velocities import kernels, populations
from survey_scorer.stars.velocities.kernels import POPULATIONS
from survey_scorer.stars.velocities.likelihood import Noise, StarNights, sample_periods
from survey_scorer.stars.velocities.populations import AMPLITUDES_MS

rng = np.random.default_rng(0)
DAYS = np.sort(rng.uniform(-500, 500, 12))
SERIES = StarNights(DAYS, rng.normal(0, 20, 12), rng.uniform(1, 30, 12), np.arange(12) // 7)


def sums_at(frequencies, noise):
    phase = 2 * np.pi * np.outer(DAYS, frequencies)
    return kernels.normal_equations(np.cos(phase), np.sin(phase), *noise.level(0))


@pytest.mark.parametrize("slope", [0, 0.05])
def test_the_closed_form_is_the_gaussian_likelihood_with_free_offsets(slope):
    def log_density(noise_ms, signal=0):
        offsets = 1e8 * (SERIES.zero_point[:, None] == SERIES.zero_point)
        white = np.diag(SERIES.error_ms**2 + noise_ms**2)
        covariance = white + offsets + slope**2 * np.outer(DAYS, DAYS) + signal
        return multivariate_normal(cov=covariance).logpdf(SERIES.rv_ms)

    noise = Noise.of(SERIES, np.array([4.0, 15.0]), slope)
    assert np.diff(noise.log_likelihood)[0] == pytest.approx(log_density(15) - log_density(4), 1e-4)

    frequencies, amplitudes = np.array([1 / 3, 1 / 70, 1 / 9000]), AMPLITUDES_MS[:10]
    flat = np.full((3, POPULATIONS), 1 / 3), np.zeros(3, int), np.ones((1, 73, POPULATIONS))
    gains = kernels.marginalise(sums_at(frequencies, noise), amplitudes, *flat)
    waves = [np.cos(2 * np.pi * frequency * (DAYS[:, None] - DAYS)) for frequency in frequencies]
    plain = [
        logsumexp([log_density(4, a**2 * wave) for wave in waves], b=1 / 3) for a in amplitudes
    ]
    np.testing.assert_allclose(gains[0], np.array(plain) - log_density(4), atol=1e-3)


def test_the_scan_agrees_with_sines_and_cosines():
    noise, turn = Noise.of(SERIES, np.array([4.0])), 2 * np.pi * DAYS
    scanned = kernels.scan(turn * 0.01, turn * 1e-4, 3, *noise.level(0))
    plain = sums_at(0.01 + 1e-4 * np.arange(3 * kernels.BLOCK), noise)
    np.testing.assert_allclose(scanned, plain, atol=1e-9)


def test_data_that_say_nothing_favour_no_population():
    by_period = np.ascontiguousarray(populations.period_shares().T)
    bins, sums = np.arange(len(by_period)), np.zeros((5, len(by_period)))
    gains = kernels.marginalise(
        sums, AMPLITUDES_MS, by_period, bins, populations.amplitude_shares()
    )
    prior = populations.signal_prior(populations.jitter_prior(3.0, known=True))
    np.testing.assert_allclose((prior * np.exp(gains)[:, None]).sum(axis=(1, 2)), 1, atol=0.01)


def test_samples_crowd_on_a_narrow_peak_and_still_cover_every_period():
    days = np.sort(np.random.default_rng(1).uniform(-3000, 3000, 40))
    orbit = StarNights(days, 50 * np.sin(2 * np.pi * days / 4.23), np.ones(40), np.zeros(40, int))
    periods, widths = sample_periods(orbit, 3.0, 0)
    assert (np.abs(1 / periods - 1 / 4.23) < 1 / 6000).mean() > 0.2
    whole = np.log(populations.LONGEST_DAYS / populations.SHORTEST_DAYS)
    assert widths.sum() == pytest.approx(whole, rel=0.03)
