import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from survey_scorer.evaluation.assessment import write_metrics
from survey_scorer.model.bundle import STARTER
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import to_stored
from survey_scorer.tables import read_table
from survey_scorer.training.recipe import Recipe
from training.starter import assessment, exposures, real_spectra, rebuild
from training.starter.card import card_text
from training.starter.labels import PARAMETERS, derive_labels
from training.starter.miles import MILES_PREPROCESSING
from training.starter.occurrence import measure_occurrence, read_occurrence
from training.starter.sample import (
    BLENDED,
    OWN,
    SIMULATED,
    SINGLE_FAULTS,
    find_neighbours,
    make_training_set,
)
from training.starter.stars import EXAMPLES, assign_roles, split_rows, with_folds

EXAMPLE = Path(__file__).parents[2] / "examples/HD_217014.fits"


@pytest.fixture
def stars():
    """400 dwarfs, of which the first are the examples, and then 100 other stars."""
    rng = np.random.default_rng(0)
    feh = rng.normal(0, 0.3, 500)
    table = pd.DataFrame(
        {
            "star": [*EXAMPLES, *(f"star {i}" for i in range(500 - len(EXAMPLES)))],
            "teff": np.r_[rng.uniform(4500, 6500, 450), [3000] * 25, [20_000] * 25],
            "logg": np.r_[[4.4] * 400, [2.0] * 100],
            "feh": feh,
            "brewer_feh": np.where(np.arange(500) % 2, np.nan, feh),
            "adibekyan_feh": np.where(np.arange(500) % 4, np.nan, feh),
            "host": feh > 0.3,
        }
    )
    return with_folds(assign_roles(table), 5, 0)


@pytest.fixture(scope="module")
def spectrum():
    return to_stored(read_exposure(EXAMPLE))


def test_the_recipe_is_valid_and_keeps_every_voter():
    assert Recipe.load(rebuild.RECIPE).false_discovery_rate == 1


def test_every_star_is_held_out_once_with_all_its_spectra_and_no_example_is_fitted(stars):
    rows = stars.loc[stars.index.repeat(3)].assign(weight=1.0)
    splits = split_rows(rows, stars)
    assert set(rows["star"][splits.test]) == set(EXAMPLES)
    held = np.concatenate([held for _, held in splits.folds])
    assert sorted(held) == np.flatnonzero(~splits.test).tolist()
    for fitted, held in splits.folds:
        assert not splits.test[fitted].any()
        assert not set(rows["star"].iloc[fitted]) & set(rows["star"].iloc[held])


def labelled(stars):
    """Spectra that show the true parameters, and published values that are noisy and too low."""
    rng, pixels = np.random.default_rng(1), np.arange(200)
    depth = 0.3 + np.outer(stars["feh"], 0.1 * np.sin(pixels)) + 0.1 * np.cos(3 * pixels)
    depth += np.outer(stars["teff"].clip(3000, 8000) - 5500, 5e-5 * np.sin(2 * pixels))
    offset = 0.1 + 0.05 * (stars["teff"] - 5772) / 1000
    return stars.assign(feh=stars["feh"] - offset + rng.normal(0, 0.13, 500)), 1 - depth


def test_labels_lose_the_noise_of_the_published_values_and_take_the_reference_scale(stars):
    labels, scale = derive_labels(*labelled(stars))
    error = (labels["feh"] - stars["feh"])[stars["dwarf"] & ~stars["example"]]
    assert abs(error.mean()) < 0.01
    assert error.std() < 0.04
    assert (scale.offset, scale.per_1000_k) == pytest.approx((0.1, 0.05), abs=0.03)
    assert labels.columns.tolist() == PARAMETERS
    assert labels["feh"][450:].isna().all()


def test_no_label_depends_on_an_example_or_on_a_reference_that_is_left_for_the_test(stars):
    published, flux = labelled(stars)
    changed = published.copy()
    changed.loc[stars["example"], "feh"] += 1
    changed.loc[~stars["sets_scale"], "reference_feh"] += 1
    first, second = (
        derive_labels(each, flux)[0][~stars["example"]] for each in (published, changed)
    )
    pd.testing.assert_frame_equal(first, second)


def test_noise_is_added_at_the_stated_snr_in_an_angstrom(spectrum):
    flat = replace(spectrum, flux=np.full_like(spectrum.flux, 7))
    noisy = exposures.with_noise(flat, 30, np.random.default_rng(0)).flux
    means = noisy[:4000].reshape(-1, round(3 / spectrum.grid.step)).mean(axis=1)
    assert 7 / means.std() == pytest.approx(30 * 3**0.5, rel=0.07)


def test_the_training_set_has_good_and_poor_exposures_and_single_faults_of_no_weight(
    stars, spectrum
):
    rows, flux = make_training_set(stars[:1], stars[:1], [spectrum], MILES_PREPROCESSING, 0)
    assert not {"host", "reference_feh"} & set(rows)
    assert set(rows["kind"][rows["weight"] == 0]) == set(SINGLE_FAULTS)
    own = normalise(spectrum, MILES_PREPROCESSING).flux
    assert (flux[rows["kind"] == OWN] == own).all()
    simulated = flux[rows["kind"] == SIMULATED]
    difference = np.ma.masked_where(simulated == 1, simulated - own)
    assert difference.std(axis=1).min() < 0.005 < 0.025 < difference.std(axis=1).max()
    assert abs(difference.mean()) < 0.001
    assert 0.05 < ((simulated == 1).mean(axis=1) > 0.3).mean() < 0.4


def test_a_star_is_blended_only_with_similar_stars_of_its_own_fold(stars):
    labels, fold = stars[PARAMETERS].to_numpy(), stars["fold"].to_numpy()
    neighbours = find_neighbours(labels, fold)
    assert sum(map(len, neighbours)) > 2000
    for star, near in enumerate(neighbours):
        assert star not in near
        assert (fold[near] == fold[star]).all()
        assert (abs(labels[near, 0] - labels[star, 0]) < 750).all()


def test_a_blends_label_follows_the_depth_of_its_lines(stars, spectrum):
    flat = exposures.remove_shape(spectrum)
    weak = replace(flat, flux=(1 + flat.flux) / 2)
    pair = stars[:2].assign(teff=5800.0, feh=[0.0, -0.5])
    rows, flux = make_training_set(pair, pair, [flat, weak], MILES_PREPROCESSING, 0)
    depth, blended = 1 - flux[0], (rows["kind"] == BLENDED).to_numpy()
    strength = (1 - flux[blended]) @ depth / ((flux[blended] != 1) @ depth**2)
    slope, solar = np.polyfit(rows["feh"][blended], strength, 1)
    assert (slope, solar) == pytest.approx((1, 1), abs=0.1)


def test_the_figures_are_those_of_known_errors_on_the_dwarfs_alone(stars):
    rng = np.random.default_rng(1)
    truth = stars[PARAMETERS]
    noisy = truth + rng.normal(0, [80, 0.2, 0.1], (500, 3))
    noisy[400:] = 0
    own = noisy.assign(group=stars["group"], kind=OWN, feh_error=0.06, outside=stars.index >= 390)
    simulated = own.assign(kind=SIMULATED, feh=own["feh"] - 0.02)
    predicted = pd.concat([own, simulated], ignore_index=True)
    metrics = assessment.measure_starter(stars, predicted, truth + 0.25)
    assert metrics["n_stars"] == 400
    assert metrics["n_reference"]["brewer_feh"] == 12 + 63  # examples, and a third of the others
    for key, expected in (("teff_scatter", 80), ("feh_scatter", 0.1), ("brewer_feh_scatter", 0.1)):
        assert metrics["test"][key] == pytest.approx(expected, rel=0.15)
    assert 0.9 < metrics["test"]["roc_auc"] < metrics["published"]["roc_auc"] == 1
    ridge = metrics["ridge"]
    assert (ridge["feh_scatter"], ridge["brewer_feh_offset"]) == pytest.approx((0, 0.25), abs=1e-9)
    assert metrics["out_of_domain"]["FGK dwarfs"]["own"] == 10 / 400
    assert metrics["trials"][SIMULATED]["shift"] == pytest.approx(-0.02)
    assert assessment.shared_error(stars, noisy) == pytest.approx(0.1, abs=0.02)


def test_the_lamost_figures_are_those_of_known_errors(stars):
    rng = np.random.default_rng(2)
    snr = rng.choice([10, 35, 100], 500)
    predicted = stars["feh"] + 0.2 + rng.normal(0, 1 / snr)
    table = stars.assign(snr_g=snr, feh_starter=predicted, feh_error=1.0, ranked=stars["dwarf"])
    figures = real_spectra.compare_lamost(table)
    assert (figures["ranked"], figures["giants_ranked"], figures["within_range"]) == (1, 0, 1)
    assert figures["offset"] == pytest.approx(0.2, abs=0.005)
    scatters = [figures[f"scatter_{key}"] for key in ("over_50", "20_to_50", "under_20")]
    assert scatters == pytest.approx([1 / 100, 1 / 35, 1 / 10], rel=0.25)


def test_echelle_spectra_are_compared_only_if_two_unflagged_stars_have_a_reference():
    spectra = pd.DataFrame({"star": ["a", "a", "b", "c"], "feh": [0.1, 0.3, 0.0, 0.9]})
    spectra = spectra.assign(reference_feh=0.0, flagged=[False] * 3 + [True]).convert_dtypes()
    compared = real_spectra.compare_echelle(spectra)
    assert (compared["stars"], compared["offset"]) == pytest.approx((2, 0.1))
    assert real_spectra.compare_echelle(spectra[spectra["star"] != "b"]) is None


def test_a_known_law_is_recovered_and_a_star_of_both_surveys_counts_once():
    rng = np.random.default_rng(0)
    feh = rng.uniform(-0.6, 0.5, 20_000)
    stars = pd.DataFrame({"feh": feh, "host": rng.random(feh.size) < expit(-2 + 4 * feh)})
    stars = stars.assign(star=stars.index, teff=5500, logg=4.4)
    giants = stars.assign(survey="HARPS GTO", star=-1 - stars.index, logg=2.5, host=True)
    first = stars[:12_000].assign(survey="HARPS GTO")
    second = stars[8000:].assign(survey="California Legacy")
    measured = measure_occurrence(pd.concat([first, second, giants], ignore_index=True))
    assert measured["stars"] == 20_000
    assert measured["law"] == pytest.approx({"intercept": -2, "slope": 4}, abs=0.2)


def test_the_shipped_law_is_that_of_the_searched_stars_and_predicts_each_survey(test_data):
    measured = measure_occurrence(read_table(test_data / "catalogues/searched_stars.csv", ["star"]))
    assert measured["law"] == pytest.approx(read_occurrence()["law"], abs=0.002)
    for survey in measured["surveys"].values():
        assert survey["predicted"] == pytest.approx(survey["hosts"], rel=0.2)


def test_the_shipped_card_is_what_its_template_makes_of_the_shipped_metrics():
    assert card_text(STARTER) == (STARTER / "README.md").read_text(encoding="utf-8")


def test_the_card_has_a_dash_for_a_measure_that_had_no_stars(tmp_path):
    folder = shutil.copytree(STARTER, tmp_path / "starter")
    metrics = json.loads((folder / "metrics.json").read_bytes())
    metrics["lamost"] |= {"giants": 0, "giants_ranked": np.nan}
    write_metrics(folder / "metrics.json", metrics)
    assert "of 0 with a log g under 3 | - |" in card_text(folder)
