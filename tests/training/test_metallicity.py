from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from astropy.io import fits

from survey_scorer import read_spectrum, score
from survey_scorer.evaluation.assessment import assess
from survey_scorer.evaluation.cross_validation import cross_validate
from survey_scorer.labels.splits import make_splits
from survey_scorer.training.metallicity import find_shortfall, lacks_feh, starter_feh

EXAMPLES = Path(__file__).parents[2] / "examples"


def shortfall_with(noise):
    """That of a model which reads [Fe/H] with this error, where only [Fe/H] and luck make hosts."""
    feh, luck, error = np.random.default_rng(0).standard_normal((3, 200))
    rows = pd.DataFrame({"group": range(200), "feh": feh, "host": feh + luck > 1})
    probability = 1 / (1 + np.exp(-feh - noise * error))
    return find_shortfall(assess(rows, make_splits(rows), probability).metrics)


def test_only_a_model_that_is_measurably_worse_than_metallicity_falls_short():
    assert shortfall_with(0) is None
    assert shortfall_with(0.1) is None
    shortfall = shortfall_with(3)
    assert shortfall.roc_auc < shortfall.feh_roc_auc - 0.1


def test_a_few_stars_with_metallicity_cannot_show_that_a_model_falls_short():
    """The model is right about all stars but the two of the test that have an [Fe/H]."""
    rows = pd.DataFrame({"group": range(80), "host": np.arange(80) % 2 == 0})
    splits = make_splits(rows)
    pair = rows.index.isin(rows[splits.test].drop_duplicates("host").index)
    rows["feh"] = (0.2 * rows["host"]).where(pair)
    metrics = assess(rows, splits, np.where(rows["host"] ^ pair, 0.9, 0.1)).metrics
    assert metrics["test"]["controls"]["feh"]["intervals"]["auc_difference"] == [-1, -1]
    assert find_shortfall(metrics) is None


def test_cross_validation_exposes_a_model_that_only_remembers_its_stars():
    rng = np.random.default_rng(0)
    feh = rng.standard_normal(100).repeat(4)
    rows = pd.DataFrame({"group": np.arange(400) // 4, "feh": feh, "host": feh > 0})
    rows.loc[rows["group"] >= 90, "feh"] = np.nan
    metrics = assess(rows, make_splits(rows, "paper"), np.where(rows["host"], 0.9, 0.1)).metrics
    assert find_shortfall(metrics) is None
    guessing = cross_validate(rows, lambda fit, held: rng.random(len(held)), repeats=1)
    shortfall = find_shortfall(metrics | {"cross_validation": guessing})
    assert (shortfall.stars, shortfall.feh_roc_auc) == (90, pytest.approx(1))
    assert shortfall.roc_auc == pytest.approx(0.5, abs=0.1)


def test_a_star_with_metallicity_in_any_row_needs_no_estimate():
    rows = pd.DataFrame({"group": [0, 0, 1], "feh": [0.1, np.nan, np.nan]})
    assert lacks_feh(rows).tolist() == [False, False, True]


def test_the_starter_gives_what_a_run_would_and_nothing_outside_its_domain(client, tmp_path):
    sun, odd = EXAMPLES / "HD_186427.fits", tmp_path / "odd.fits"
    with fits.open(sun) as hdus:
        flux = hdus[0].data if hdus[0].data is not None else hdus[1].data["FLUX"]
        flux *= 0.3 + np.arange(flux.shape[-1]) % 150 / 150  # like the bands of an M dwarf
        hdus.writeto(odd)
    rows = pd.DataFrame({"source": [str(sun), str(odd)], "member": None}, index=[3, 8])
    feh = starter_feh(rows, tmp_path / "inputs.zarr", tmp_path / "store", client)
    scores = score([read_spectrum(sun), read_spectrum(odd)])
    assert [list(flags)[:1] for flags in scores["quality_flags"]] == [[], ["out_of_domain"]]
    assert feh[3] == pytest.approx(scores["feh"][0], abs=1e-3)
    assert np.isnan(feh[8])
