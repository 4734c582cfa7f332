"""The shipped bundle, on stars that it was not trained on. Expected values are published ones."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from survey_scorer.model.bundle import STARTER, load_bundle
from survey_scorer.model.scorer import Scorer
from survey_scorer.spectra.reading import read_spectrum
from survey_scorer.spectra.stored import to_stored

EXAMPLES = Path(__file__).parents[2] / "examples"
NOT_DWARFS = {"HD 85503", "HD 95735", "HD 97633"}  # a giant, an M dwarf and an A star


@pytest.fixture(scope="module")
def judge():
    scorer = Scorer(load_bundle(), "cpu")
    return lambda exposure: scorer.judge([to_stored(exposure)])[0]


@pytest.fixture(scope="module")
def examples():
    exposures = map(read_spectrum, EXAMPLES.glob("*.fits"))
    return {exposure.observation.star: exposure for exposure in exposures}


@pytest.fixture
def judge_real(judge, test_data):
    return lambda pattern: [
        judge(read_spectrum(path)) for path in test_data.glob(f"spectra/{pattern}")
    ]


def test_it_is_25_voters_in_under_5_mb_and_says_what_it_is_not():
    manifest = load_bundle().manifest
    assert len(manifest.voters) == 25
    assert sum(path.stat().st_size for path in STARTER.rglob("*")) < 5e6
    assert "not the paper's model" in manifest.meaning


def test_the_card_is_of_this_model_and_its_error_is_the_measured_one():
    bundle = load_bundle()
    metrics = json.loads((STARTER / "metrics.json").read_bytes())
    assert bundle.model_id in (STARTER / "README.md").read_text(encoding="utf-8")
    assert bundle.manifest.score.feh_error == round(metrics["test"]["feh_scatter"], 3)


def test_no_example_was_trained_on(examples):
    trained = {star.name for star in load_bundle().manifest.training_stars}
    assert len(examples) == 24
    assert "HD 1461" in trained
    assert not trained & set(examples)


@pytest.mark.parametrize(
    ("star", "teff", "feh"),  # from SWEET-Cat
    [("HD 10700", 5295, -0.54), ("HD 217014", 5810, 0.21), ("HD 145675", 5360, 0.37)],
)
def test_well_studied_stars_get_their_parameters(judge, examples, star, teff, feh):
    verdict = judge(examples[star])
    assert verdict.teff == pytest.approx(teff, abs=170)
    assert verdict.feh == pytest.approx(feh, abs=0.15)
    assert verdict.score == pytest.approx(0.03 * 10 ** (2 * verdict.feh))


def test_of_the_examples_only_those_that_are_not_fgk_dwarfs_are_flagged(judge, examples):
    flags = {star: judge(exposure).quality_flags for star, exposure in examples.items()}
    assert {star for star in flags if flags[star]} == NOT_DWARFS
    assert all("out_of_domain" in flags[star] for star in NOT_DWARFS)


def test_a_blaze_left_in_the_spectrum_moves_the_metallicity_by_less_than_its_error(judge, examples):
    moves = []
    for star in set(examples) - NOT_DWARFS:
        exposure = examples[star]
        blaze = 1 + 0.1 * np.cos(2 * np.pi * 612_000 / exposure.wavelength_air)  # HARPS's orders
        moves.append(judge(replace(exposure, flux=exposure.flux * blaze)).feh - judge(exposure).feh)
    assert np.abs(moves).max() < 0.1


def test_a_dwarf_with_strong_emission_is_out_of_the_domain(judge, examples):
    exposure = examples["HD 22049"]
    h_alpha = 1 + 5 * np.exp(-0.5 * ((exposure.wavelength_air - 6562.8) / 3) ** 2)
    assert "out_of_domain" in judge(replace(exposure, flux=exposure.flux * h_alpha)).quality_flags


def test_the_sun_from_harps_is_solar(judge_real):
    verdicts = judge_real("sun/sun_harps_*.fits")
    assert [verdict.feh for verdict in verdicts] == pytest.approx([0, 0], abs=0.1)
    assert [verdict.teff for verdict in verdicts] == pytest.approx([5772, 5772], abs=170)


def test_two_exposures_of_hd_189733_agree_though_their_blaze_differs(judge_real):
    first, second = judge_real("harps_s1d/HARPS.200[67]-*.fits")
    assert first.feh == pytest.approx(second.feh, abs=0.1)


@pytest.mark.parametrize(
    ("pattern", "ranked"),
    [
        pytest.param("harps_s1d/HARPS.2012-*", True, id="alpha Cen B"),
        pytest.param("harps_s1d/HARPS.200[67]-*", True, id="HD 189733"),
        pytest.param("feros_adp/ADP.2016-09-20*", True, id="HD 114386"),
        pytest.param("harps_s1d_reprocessed/*", True, id="HD 17051"),
        pytest.param("harps_s1d/HARPS.2010-*", False, id="Gl 581"),
        pytest.param("feros_adp/ADP.2016-09-27*", False, id="alpha Cet"),
        pytest.param("feros_adp/ADP.2017-*", False, id="EX Lup"),
        pytest.param("feros_adp/ADP.2016-09-23*", False, id="GQ Lup"),
        pytest.param("elodie_s1d/*", False, id="gamma Peg"),
    ],
)
def test_real_fgk_dwarfs_are_in_the_domain_and_other_stars_are_not(judge_real, pattern, ranked):
    assert {"out_of_domain" not in v.quality_flags for v in judge_real(pattern)} == {ranked}
