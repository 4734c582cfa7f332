from dataclasses import replace

import numpy as np
import pytest

from survey_scorer.errors import UnusableSpectrumError, UsageError
from survey_scorer.simulation import Star, observe
from survey_scorer.spectra.bridging import bridge_gaps
from survey_scorer.spectra.continuum import bridge_spikes
from survey_scorer.spectra.exposure import Exposure
from survey_scorer.spectra.flags import quality_flags
from survey_scorer.spectra.grid import PAPER_GRID, SPEED_OF_LIGHT_KMS, STORE_GRID, Grid
from survey_scorer.spectra.lines import common_lines, solar_lines
from survey_scorer.spectra.measurements import Measurements
from survey_scorer.spectra.normalise import normalise
from survey_scorer.spectra.preprocessing import BLANKED_BANDS, Preprocessing
from survey_scorer.spectra.reading import read_exposure
from survey_scorer.spectra.stored import StoredSpectrum, to_stored

DEFAULT, PAPER = Preprocessing(), Preprocessing(steps="paper")
COARSE = Preprocessing(
    grid=Grid(start=4000, step=0.9, pixels=3000), resolving_power=2200, continuum="gaussian"
)
COMPARED = PAPER_GRID.between(4400, 6800)


def prepared(exposure, preprocessing=DEFAULT):
    return normalise(to_stored(exposure), preprocessing).flux


def stored(flux, resolving_power=115_000):
    measured = Measurements(snr=100, resolving_power=resolving_power, rv_kms=0.0)
    return StoredSpectrum(flux.astype(np.float32), measured)


def test_the_papers_grid_has_25_bins_of_4174_pixels():
    assert (DEFAULT.bins, DEFAULT.bin_pixels, PAPER_GRID.step) == (25, 4174, 0.03)
    assert (DEFAULT.bin_range(0)[0], DEFAULT.bin_range(24)[1]) == pytest.approx((3781.5, 6912))


@pytest.mark.parametrize("preprocessing", [DEFAULT, COARSE])
@pytest.mark.parametrize("other", [{"rv_kms": 80}, {"rv_kms": -450}, {"instrument": "FEROS"}])
def test_velocity_and_instrument_leave_little_trace(preprocessing, other):
    first, second = (prepared(observe(Star(**s), snr=3000), preprocessing) for s in ({}, other))
    assert np.median(np.abs(first - second)) < 0.002


@pytest.mark.parametrize("rv_kms", [-500, 0, 500])
def test_the_gap_and_telluric_bands_are_blank_at_any_velocity(rv_kms):
    normalised = normalise(to_stored(observe(Star(rv_kms=0.99 * rv_kms))), DEFAULT)
    assert normalised.coverage > 0.999
    for band in BLANKED_BANDS:
        assert (normalised.flux[PAPER_GRID.between(*band)] == 1).all()


@pytest.mark.parametrize(("preprocessing", "fwhm"), [(DEFAULT, 5500 / 48_000), (COARSE, 2.5)])
def test_a_line_is_blurred_to_the_models_resolution(preprocessing, fwhm):
    sigma = 5500 / 115_000 / 2.3548
    line = 1 - 0.5 * np.exp(-0.5 * ((STORE_GRID.centres - 5500) / sigma) ** 2)
    preprocessing = preprocessing.model_copy(
        update={"continuum": "percentile", "continuum_width": 90}
    )
    near = preprocessing.grid.between(5500 - 2 * fwhm, 5500 + 2 * fwhm)
    depth = 1 - normalise(stored(line), preprocessing).flux[near].astype(float)
    offsets = preprocessing.grid.centres[near] - 5500
    variance = np.average(offsets**2, weights=depth)
    assert 2.3548 * np.sqrt(variance) == pytest.approx(fwhm, rel=0.05)
    assert depth.sum() * preprocessing.grid.step == pytest.approx(0.5 * sigma * 2.5066, rel=0.01)


@pytest.mark.parametrize("preprocessing", [DEFAULT, PAPER, COARSE])
def test_a_gap_of_a_few_percent_is_flagged_and_the_gap_of_harps_is_not(preprocessing):
    whole = to_stored(observe(Star()))
    holed = replace(whole, flux=whole.flux.copy())
    holed.flux[STORE_GRID.between(4000, 4120)] = np.nan
    for spectrum, expected in (whole, []), (holed, ["partial_coverage"]):
        share = normalise(spectrum, preprocessing).coverage
        flags = quality_flags(whole.measured, model_power=1e5, coverage=share, out_of_domain=False)
        assert flags == expected


def test_a_narrow_gap_is_bridged_only_if_the_preprocessing_says_so():
    slope = 1 + 0.2 * np.sin(STORE_GRID.centres / 3)
    holed = slope.copy()
    holed[STORE_GRID.between(5000, 5002)] = holed[STORE_GRID.between(6000, 6008)] = np.nan
    bridging = COARSE.model_copy(update={"bridge": 3.0})
    whole = normalise(stored(slope), bridging).flux
    plain, bridged = (normalise(stored(holed), each) for each in (COARSE, bridging))
    narrow, wide = COARSE.grid.between(5000.5, 5001.5), COARSE.grid.between(6001, 6007)
    assert (plain.flux[narrow] == 1).any()
    assert bridged.flux[narrow] == pytest.approx(whole[narrow], abs=0.015)
    assert (bridged.flux[wide] == 1).all()
    assert plain.coverage < bridged.coverage < 1


def test_a_bridge_continues_a_straight_line_and_leaves_the_ends_open():
    line = np.linspace(1, 2, 60, dtype=np.float32)
    holed = line.copy()
    holed[:2] = holed[10] = holed[20:28] = holed[40:49] = holed[-1] = np.nan
    expected = line.copy()
    expected[:2] = expected[40:49] = expected[-1] = np.nan
    np.testing.assert_allclose(bridge_gaps(holed, 8), expected, atol=1e-6)


def test_the_least_coverage_is_the_preprocessings_own():
    flux = np.where(STORE_GRID.centres < 5300, 1 + 0.1 * np.sin(STORE_GRID.centres), np.nan)
    assert normalise(stored(flux), COARSE.model_copy(update={"min_coverage": 0.4})).coverage < 0.6
    with pytest.raises(UnusableSpectrumError, match="it needs 60%"):
        normalise(stored(flux), COARSE.model_copy(update={"min_coverage": 0.6}))


def test_in_a_coarse_spectrum_a_cosmic_ray_is_masked_and_a_wide_emission_line_is_not():
    grid = Grid(start=4000, step=0.75, pixels=2000)
    line = 1 + 5 * np.exp(-0.5 * ((grid.centres - 5000) / 3) ** 2).astype(np.float32)
    struck = line.copy()
    struck[300:304] = 9
    np.testing.assert_allclose(bridge_spikes(struck, grid), line, atol=1e-6)


def test_spikes_are_masked_and_leave_their_neighbours_alone():
    exposure = observe(Star(), snr=300)
    flux = exposure.flux.copy()
    flux[5000::9000] = 3000 * np.median(flux)
    flux[9000::9000] = -365 * np.median(flux)
    for preprocessing, limit in (DEFAULT, 0.25), (COARSE, 0.05):
        spiked = prepared(replace(exposure, flux=flux), preprocessing)
        difference = np.abs(spiked - prepared(exposure, preprocessing))
        assert difference.max() < limit
        assert np.median(difference) < 1e-3


def test_the_level_of_noise_does_not_move_the_default_continuum():
    blaze = 0.03 + 0.02 * np.sin(STORE_GRID.centres / 10)
    flux = normalise(stored(np.random.default_rng(0).normal(1, blaze)), DEFAULT).flux
    noisier = np.sin(PAPER_GRID.centres / 10) > 0
    assert flux[noisier].mean() == pytest.approx(flux[~noisier].mean(), abs=2e-4)


def test_noise_is_not_mistaken_for_spikes():
    flux = np.random.default_rng(0).normal(1, 0.5, STORE_GRID.pixels).astype(np.float32)
    np.testing.assert_array_equal(bridge_spikes(flux, STORE_GRID), flux)


def test_the_papers_steps_divide_by_a_cubic_and_mask_where_it_is_not_above_zero():
    x = (STORE_GRID.centres - 4000) / 1000
    cubic = x + 0.1 * x**3
    flux = normalise(stored(cubic), PAPER).flux
    np.testing.assert_allclose(flux[PAPER_GRID.between(4100, 6912)], 1, atol=2e-3)
    assert (flux[PAPER_GRID.between(3781, 4000)] == 0).all()


def test_the_papers_steps_keep_the_velocity_and_the_gap():
    flux = prepared(observe(Star(rv_kms=100)), PAPER)
    near = PAPER_GRID.between(6555, 6575)
    core = PAPER_GRID.centres[near][np.argmin(flux[near])]
    assert core == pytest.approx(6562.8 * (1 + 100 / SPEED_OF_LIGHT_KMS), abs=0.3)
    assert (flux[PAPER_GRID.between(5310, 5330)] == 0).all()


@pytest.mark.parametrize("preprocessing", [DEFAULT, PAPER])
def test_a_spectrum_that_is_too_short_or_too_coarse_is_refused(preprocessing):
    exposure = observe(Star())

    def from_(blue):
        kept = exposure.wavelength_air > blue
        return to_stored(Exposure(exposure.wavelength_air[kept], exposure.flux[kept], 115_000))

    assert 0.8 < normalise(from_(4300), preprocessing).coverage < 0.85
    with pytest.raises(UnusableSpectrumError, match=r"^too little coverage: 7\d% "):
        normalise(from_(4450), preprocessing)
    with pytest.raises(UnusableSpectrumError, match=r"^resolution too low"):
        prepared(replace(exposure, resolving_power=20_000), preprocessing)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"bins": 24}, "do not divide"),
        ({"grid": {"start": 3000, "step": 1, "pixels": 100}}, "must lie within"),
        ({"grid": {"start": 4000, "step": 0.01, "pixels": 100}}, "finer"),
        ({"continum": "gaussian"}, "continum: unknown key"),
    ],
)
def test_impossible_preprocessing_is_refused_by_name(values, message):
    with pytest.raises(UsageError, match=message):
        Preprocessing.parse(values)


@pytest.fixture(scope="module")
def suns(test_data):
    return [
        read_exposure(test_data / f"spectra/sun/sun_harps_{n}.fits") for n in ("ganymede", "rv")
    ]


def test_two_real_solar_spectra_differ_by_under_0_4_percent(suns):
    first, second = map(prepared, suns)
    assert np.median(np.abs(first - second)[COMPARED]) < 0.004


def test_the_line_table_is_what_the_code_measures_in_the_sun(suns):
    np.testing.assert_allclose(common_lines(*suns), solar_lines(), atol=1e-3)


def test_the_line_table_has_well_known_lines_where_the_laboratory_puts_them():
    wavelength, _ = solar_lines()
    for laboratory in 5250.209, 6173.334, 6302.494, 5895.924:  # three of Fe I, and Na D1
        assert np.abs(wavelength - laboratory).min() < 0.015
