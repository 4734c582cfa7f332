import io

import numpy as np
import pytest
import zarr

from survey_scorer.errors import UsageError
from survey_scorer.model import domain as domain_module
from survey_scorer.model.domain import Domain, beyond_limits, fit_domain

PIXELS = 6500  # wide enough to be binned
LINES = np.random.default_rng(0).random((2, PIXELS)) ** 8


def spectra(count, seed, *, strength=0.3, noise=0.01):
    """A family with two sets of lines, each of its own strength."""
    rng = np.random.default_rng(seed)
    depths = rng.normal(strength, 0.04, (count, 2))
    return (1 - depths @ LINES + rng.normal(0, noise, (count, PIXELS))).astype(np.float32)


@pytest.fixture(scope="module")
def domain():
    return fit_domain(spectra(100, 1))


def outside(domain, flux):
    return beyond_limits(domain.distances(flux))


def test_under_five_percent_of_new_stars_of_the_same_kind_are_outside(domain):
    assert outside(domain, spectra(400, 2)).mean() < 0.05


def test_a_far_more_extreme_star_of_the_same_family_is_outside_along_the_components(domain):
    along, _ = domain.distances(spectra(5, 3, strength=0.6)).T
    assert (along > 1).all()


def test_an_emission_line_is_outside_though_the_rest_is_ordinary(domain):
    flux = spectra(5, 4)
    flux[:, 3000:3010] += 1
    along, away = domain.distances(flux).T
    assert (along < 1).all()
    assert (away > 1).all()
    assert outside(domain, flux).all()


def test_a_spectrum_that_is_not_finite_is_outside(domain):
    assert outside(domain, np.full((1, PIXELS), np.nan)).all()


def test_repeated_exposures_of_few_stars_do_not_tighten_the_limits():
    def quirky(count, seed):
        return spectra(count, seed, noise=0.03)

    exposures = (
        np.repeat(quirky(8, 5), 10, axis=0) + spectra(80, 6, noise=0.002) - spectra(80, 6, noise=0)
    )
    by_star = fit_domain(exposures, stars=np.repeat(range(8), 10))
    assert outside(by_star, quirky(50, 7)).mean() < 0.1
    assert outside(fit_domain(exposures), quirky(50, 7)).all()


def test_a_star_with_most_of_the_spectra_does_not_crowd_out_the_others(monkeypatch):
    monkeypatch.setattr(domain_module, "MAX_FITTED_SPECTRA", 20)
    others = spectra(19, 8)
    flux = np.vstack([np.repeat(spectra(1, 9), 200, axis=0), others])
    fitted = fit_domain(flux, stars=[0] * 200 + [*range(1, 20)])
    np.testing.assert_allclose(fitted.mean, fit_domain(flux[199:]).mean, atol=1e-6)


def test_chosen_rows_of_a_zarr_matrix_give_the_same_domain(domain, tmp_path):
    flux = np.vstack([np.full((3, PIXELS), np.nan, np.float32), spectra(100, 1)])
    matrix = zarr.create_array(tmp_path / "inputs.zarr", data=flux)
    np.testing.assert_allclose(fit_domain(matrix, rows=range(3, 103)).limits, domain.limits, 1e-4)


def test_a_saved_domain_measures_the_same(domain, tmp_path):
    domain.save(tmp_path / "domain.npz")
    loaded = Domain.from_bytes((tmp_path / "domain.npz").read_bytes())
    np.testing.assert_array_equal(loaded.distances(spectra(4, 2)), domain.distances(spectra(4, 2)))


def test_a_later_format_is_refused():
    np.savez(content := io.BytesIO(), format_version=99)
    with pytest.raises(UsageError, match="upgrade"):
        Domain.from_bytes(content.getvalue())


def test_three_stars_are_enough_and_two_are_not():
    assert not outside(fit_domain(spectra(3, 1)), spectra(3, 1)).any()
    with pytest.raises(UsageError, match="2 stars"):
        fit_domain(spectra(4, 1), stars=[*"aabb"])
