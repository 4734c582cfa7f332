import numpy as np
import pandas as pd
import pytest

from survey_scorer.training.recipe import Recipe
from training.starter import assessment, rebuild
from training.starter.stars import EXAMPLES, split_stars, training_rows


@pytest.fixture
def stars():
    """400 dwarfs, of which the first are the examples, and then 100 other stars."""
    rng = np.random.default_rng(0)
    feh = rng.normal(0, 0.3, 500)
    return pd.DataFrame(
        {
            "star": [*EXAMPLES, *(f"star {i}" for i in range(500 - len(EXAMPLES)))],
            "group": range(500),
            "teff": np.r_[rng.uniform(4500, 6500, 450), [3000] * 25, [20_000] * 25],
            "logg": np.r_[[4.4] * 400, [2.0] * 100],
            "feh": feh,
            "reference_feh": np.where(np.arange(500) % 4, np.nan, feh),
            "host": feh > 0.3,
            "flux_digest": "",
        }
    )


def test_the_recipe_is_valid_and_keeps_every_voter():
    assert Recipe.load(rebuild.RECIPE).false_discovery_rate == 1


def test_the_networks_are_told_of_no_planet_and_no_other_catalogue(stars):
    assert not {"host", "reference_feh"} & set(training_rows(stars))


def test_every_star_is_held_out_once_and_no_example_is_ever_fitted(stars):
    splits = split_stars(stars, 5, 0)
    assert set(stars["star"][splits.test]) == set(EXAMPLES)
    held = np.concatenate([held for _, held in splits.folds])
    assert sorted(held) == np.flatnonzero(~splits.test).tolist()
    for fitted, held in splits.folds:
        assert not splits.test[fitted].any()
        assert not set(fitted) & set(held)


def test_the_figures_are_those_of_known_errors_on_the_dwarfs_alone(stars):
    truth = stars[assessment.PARAMETERS]
    noisy = truth + np.random.default_rng(1).normal(0, [80, 0.2, 0.1], (500, 3))
    noisy[400:] = 0
    metrics = assessment.assess(stars, noisy, truth + 0.25, np.arange(500) >= 390)
    assert (metrics["n_stars"], metrics["n_reference"]) == (400, 100)
    for key, expected in (("teff_scatter", 80), ("feh_scatter", 0.1), ("reference_rms", 0.1)):
        assert metrics["test"][key] == pytest.approx(expected, rel=0.15)
    assert 0.9 < metrics["test"]["roc_auc"] < metrics["published"]["roc_auc"] == 1
    ridge = metrics["ridge"]
    assert (ridge["feh_scatter"], ridge["reference_offset"]) == pytest.approx((0, 0.25), abs=1e-9)
    assert metrics["out_of_domain"]["FGK dwarfs"] == {"stars": 400, "flagged": 10}
