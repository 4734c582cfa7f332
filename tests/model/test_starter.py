"""The shipped bundle, on stars that it was not trained on. Expected values are published ones."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from astropy.io import fits
from scipy.ndimage import gaussian_filter1d
from scipy.special import expit
from typer.testing import CliRunner

from survey_scorer import explain_star, read_scores, run
from survey_scorer.cli import app
from survey_scorer.model.bundle import STARTER, load_bundle
from survey_scorer.model.scorer import Scorer
from survey_scorer.simulation import Star, observe
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import to_stored
from training.starter.occurrence import read_occurrence
from training.starter.real_spectra import compare_lamost, score_lamost

EXAMPLES = Path(__file__).parents[2] / "examples"
NOT_DWARFS = {"HD 85503", "HD 95735", "HD 97633"}  # a giant, an M dwarf and an A star


@pytest.fixture(scope="module")
def judge():
    scorer = Scorer(load_bundle(), "cpu")
    return lambda exposure: scorer.judge([to_stored(exposure)])[0]


@pytest.fixture(scope="module")
def examples():
    exposures = map(read_exposure, EXAMPLES.glob("*.fits"))
    return {exposure.observation.star: exposure for exposure in exposures}


@pytest.fixture(scope="module")
def dwarfs(examples):
    return [examples[star] for star in sorted(set(examples) - NOT_DWARFS)]


def noisy(exposure, snr, seed=0):
    """With white noise, at this S/N in a pixel."""
    level = gaussian_filter1d(exposure.flux, 50)
    noise = np.random.default_rng(seed).standard_normal(level.size) * level / snr
    return replace(exposure, flux=exposure.flux + noise)


def without(exposure, missing):
    return replace(exposure, flux=np.where(missing, np.nan, exposure.flux))


@pytest.fixture
def judge_real(judge, test_data):
    return lambda pattern: [
        judge(read_exposure(path)) for path in test_data.glob(f"spectra/{pattern}")
    ]


def test_the_starter_is_25_voters_in_under_5_mb_and_says_what_it_is_not():
    manifest = load_bundle().manifest
    assert len(manifest.voters) == 25
    assert sum(path.stat().st_size for path in STARTER.rglob("*")) < 5e6
    assert "not the paper's model" in manifest.meaning


def test_the_card_is_of_this_model_and_its_law_is_the_fitted_one():
    bundle = load_bundle()
    assert bundle.model_id in (STARTER / "README.md").read_text(encoding="utf-8")
    assert bundle.manifest.score.logistic.model_dump() == read_occurrence()["law"]


def test_every_example_has_a_position(examples):
    assert all(exposure.observation.dec is not None for exposure in examples.values())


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
    assert verdict.score == pytest.approx(expit(-2.04 + 3.69 * verdict.feh), rel=0.05)


def test_of_the_examples_only_those_that_are_not_fgk_dwarfs_are_flagged(judge, examples):
    flags = {star: judge(exposure).quality_flags for star, exposure in examples.items()}
    assert {star for star in flags if flags[star]} == NOT_DWARFS
    assert all("out_of_domain" in flags[star] for star in NOT_DWARFS)


def test_a_blaze_left_in_the_spectrum_moves_the_metallicity_little(judge, examples):
    moves = {}
    for star in set(examples) - NOT_DWARFS:
        exposure = examples[star]
        blaze = 1 + 0.1 * np.cos(2 * np.pi * 612_000 / exposure.wavelength_air)  # HARPS's orders
        verdict = judge(replace(exposure, flux=exposure.flux * blaze))
        assert verdict.quality_flags == []
        moves[star] = verdict.feh - judge(exposure).feh
    assert abs(moves.pop("HD 103095")) < 0.15  # at -1.4, its lines are weak beside the blaze
    assert np.abs([*moves.values()]).max() < 0.06


def test_a_dwarf_with_strong_emission_is_out_of_the_domain(judge, examples):
    exposure = examples["HD 22049"]
    h_alpha = 1 + 5 * np.exp(-0.5 * ((exposure.wavelength_air - 6562.8) / 3) ** 2)
    assert "out_of_domain" in judge(replace(exposure, flux=exposure.flux * h_alpha)).quality_flags


def test_noise_widens_the_error_and_does_not_read_as_a_lack_of_metals(judge, dwarfs):
    clean = [judge(exposure) for exposure in dwarfs]
    spoilt = [judge(noisy(exposure, 30, seed)) for seed, exposure in enumerate(dwarfs)]
    assert abs(np.mean([b.feh - a.feh for a, b in zip(clean, spoilt, strict=True)])) < 0.04
    assert all(b.feh_error > a.feh_error for a, b in zip(clean, spoilt, strict=True))
    assert not any(verdict.quality_flags for verdict in spoilt)


def test_a_noisy_spectrum_of_a_rich_star_leans_to_the_mean(judge, examples):
    rich = examples["HD 145675"]
    spoilt = [judge(noisy(rich, 12, seed)).feh for seed in range(20)]
    assert np.mean(spoilt) < judge(rich).feh - 0.02


def test_a_spectrum_that_is_mostly_noise_gets_the_mean_and_a_wide_error(judge, dwarfs):
    for seed, exposure in enumerate(dwarfs):
        verdict = judge(noisy(exposure, 2, seed))
        assert verdict.feh == pytest.approx(read_occurrence()["population"]["mean"], abs=0.12)
        assert 0.25 < verdict.feh_error < 0.7


def test_a_giant_is_not_ranked_on_a_noisy_red_half(judge, examples):
    giant = examples["HD 85503"]
    red = [without(noisy(giant, 12, seed), giant.wavelength_air < 5396) for seed in range(30)]
    assert all(judge(exposure).quality_flags for exposure in red)


def test_low_snr_follows_the_noise_that_the_model_sees_and_not_that_of_a_pixel(judge, examples):
    assert "low_snr" in judge(noisy(examples["HD 217014"], 8)).quality_flags
    assert "low_snr" not in judge(observe(Star(), snr=12)).quality_flags


@pytest.mark.parametrize("blue", [True, False])
def test_half_of_the_range_is_unflagged_with_a_wider_error_and_the_rest_abstains(
    judge, dwarfs, blue
):
    for exposure in dwarfs:
        whole = judge(exposure)
        half = judge(without(exposure, (exposure.wavelength_air > 5396) == blue))
        assert half.quality_flags == []
        assert half.feh == pytest.approx(whole.feh, abs=2 * half.feh_error)
        assert half.feh_error > whole.feh_error
        assert [vote is None for vote in half.votes[:12]] == [not blue] * 12
        assert [vote is None for vote in half.votes[13:]] == [blue] * 12


def test_a_third_of_the_range_is_flagged_and_a_fifth_is_refused(judge, examples):
    exposure = examples["HD 217014"]
    third, fifth = (judge(without(exposure, exposure.wavelength_air > red)) for red in (5000, 4560))
    assert third.quality_flags == ["partial_coverage"]
    assert fifth.cause == "too little coverage"


def test_a_spectrum_on_which_every_voter_abstains_is_refused(judge, examples):
    exposure = examples["HD 217014"]
    verdict = judge(without(exposure, exposure.wavelength_air % 28 > 12))
    assert "every bin" in str(verdict)


def test_narrow_gaps_are_bridged(judge, dwarfs):
    for exposure in dwarfs:
        whole, holed = judge(exposure), judge(without(exposure, np.arange(4300) % 400 < 3))
        assert holed.feh == pytest.approx(whole.feh, abs=0.02)
        assert (holed.quality_flags, holed.coverage) == ([], whole.coverage)


@pytest.mark.parametrize(("power", "flags"), [(1500, []), (1000, ["broad_lines"])])
def test_a_file_far_coarser_than_it_says_has_broad_lines(judge, examples, power, flags):
    exposure = examples["HD 217014"]
    sigma = np.sqrt((5500 / power) ** 2 - 2.5**2) / 2.355 / 0.9
    verdict = judge(
        replace(exposure, flux=gaussian_filter1d(exposure.flux, sigma), resolving_power=1800)
    )
    assert verdict.quality_flags == flags
    assert flags or verdict.feh == pytest.approx(judge(exposure).feh, abs=0.1)


def test_a_run_with_abstentions_can_be_verified_explained_and_reported(client, tmp_path):
    folder, out = shutil.copytree(EXAMPLES, tmp_path / "spectra"), tmp_path / "out"
    with fits.open(folder / "HD_217014.fits", mode="update") as hdus:
        hdus[0].data[2100:] = np.nan  # beyond 5430 A
    run(folder, out, client=client)
    scores = read_scores(out).set_index("star")
    assert np.isnan(scores["votes"]["HD 217014"]).sum() == 12
    assert (scores["feh_error"] > 0).all()
    explanation = explain_star(out, "HD 217014")
    assert explanation.candidate["rank"] > 0
    assert explanation.features["wavelength_air"].max() < 5430
    for command in ["verify", out], ["explain", out, "HD 217014"], ["report", out]:
        result = CliRunner().invoke(app, list(map(str, command)))
        assert result.exit_code == 0, result.output


def test_on_lamost_the_starter_ranks_dwarfs_as_the_pipeline_does_and_knows_its_error(
    test_data, client
):
    figures = compare_lamost(score_lamost(test_data / "surveys/MANIFEST.csv", STARTER, client))
    assert figures["ranked"] >= 0.9
    assert figures["giants_ranked"] < 0.05
    assert abs(figures["offset"]) <= 0.05
    assert figures["scatter_over_50"] <= 0.06
    assert figures["scatter_20_to_50"] <= 0.10
    assert figures["rank_correlation"] >= 0.95
    assert 0.9 <= figures["within_range"] <= 0.99


@pytest.mark.parametrize(
    ("pattern", "feh"),  # Procyon's is that of the Gaia benchmark stars, version 3
    [("gaia_benchmark/*Procyon*", -0.02), ("sun/HARPS.Archive_Sun*", 0)],
)
def test_real_files_with_70_percent_of_the_range_are_right_and_unflagged(judge_real, pattern, feh):
    (verdict,) = judge_real(pattern)
    assert verdict.feh == pytest.approx(feh, abs=0.12)
    assert verdict.quality_flags == []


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
