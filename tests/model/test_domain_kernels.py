import numpy as np
import pytest

from survey_scorer.errors import UsageError
from survey_scorer.model.noisy_domain import NOISE_SIGMAS, STRETCH, NoisyDomain


def upper_medians(values):
    stretches = [values[start : start + STRETCH] for start in range(0, values.size, STRETCH)]
    return np.array([upper_median(stretch) for stretch in stretches])


def upper_median(values):
    known = np.sort(values[~np.isnan(values)])
    return known[known.size // 2] if known.size else np.nan


def plain_examination(domain, flux):
    present = flux != 1
    design = np.vstack([domain.components[:, present].T, np.diag(0.03 / domain.spreads)])
    target = np.r_[(flux - domain.mean)[present], np.zeros(len(domain.spreads))]
    along = np.linalg.lstsq(design, target)[0]
    residual = np.where(present, flux - domain.mean - along @ domain.components, np.nan)
    usual = 1.4826 * np.repeat(upper_medians(np.abs(residual)), STRETCH)[: flux.size]
    features = np.maximum(np.abs(residual) - NOISE_SIGMAS * usual, 0)[present]
    noise = 1.4826 / 2**0.5 * upper_median(upper_medians(np.abs(np.diff(residual))))
    return np.sqrt([np.mean((along / domain.spreads) ** 2), np.mean(features**2)]), noise


@pytest.mark.parametrize("pixels", [10 * STRETCH, 10 * STRETCH + 1, 700])
def test_the_examination_is_that_of_plain_least_squares_whatever_else_is_in_the_batch(pixels):
    rng = np.random.default_rng(0)
    components = np.linalg.qr(rng.normal(size=(pixels, 5)))[0].T
    parts = rng.normal(1, 0.05, pixels), components, np.linspace(1, 0.2, 5), np.ones(2)
    domain = NoisyDomain(*(part.astype(np.float32) for part in parts))
    flux = domain.mean + rng.normal(size=(4, 5)) @ components + rng.normal(0, 0.02, (4, pixels))
    flux = flux.astype(np.float32)
    flux[1, :300] = flux[2, ::7] = 1
    flux[:, 400:403] += 0.8
    distances, noise = domain.examine(flux)
    for row, spectrum in enumerate(flux):
        expected_distances, expected_noise = plain_examination(domain, spectrum)
        np.testing.assert_allclose(distances[row], expected_distances, rtol=1e-4)
        assert noise[row] == pytest.approx(expected_noise, rel=1e-4)
        alone = domain.examine(spectrum[None])
        assert (list(alone[0][0]), alone[1][0]) == (list(distances[row]), noise[row])


def test_an_input_of_another_length_is_refused():
    domain = NoisyDomain(*(np.ones(shape, np.float32) for shape in (700, (5, 700), 5, 2)))
    with pytest.raises(UsageError, match="700 pixels, and its input 100"):
        domain.examine(np.zeros((1, 100)))
